"""What a log says about one inference. None, or an empty field, means that it does not say."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import prod
from typing import Self

_ELEMENT_BYTES = (1, 2, 4, 8)
_STOCK_PRINT_BYTES = 512  # the limit in Arm's bare-metal application


class ScoreUnit(StrEnum):
    REAL = "real"  # dequantised, and perhaps after a softmax
    STEPS = "steps"  # the element itself
    PERCENT = "percent"  # of the type's range, rounded down
    SHARE = "share"  # of the type's range, from 0 to 1


@dataclass(frozen=True)
class LoggedScore:
    """A line of a classifier's result. It has a rank, an index or both."""

    value: float
    unit: ScoreUnit = ScoreUnit.REAL
    rank: int | None = None  # 0 for the highest score
    index: int | None = None  # the class's position in the output
    label: str | None = None  # the class's name, where the line gives no index
    is_ceiling: bool = False  # the line says only that no score reached `value`
    decimals: int = 6  # to which `value` is rounded


@dataclass(frozen=True)
class LoggedTensor:
    """An input or output, as far as it was printed.

    `data` is the tensor's first bytes, often not all of them. A row that the capture lost from a
    partial dump cannot be seen here, so if `printed_crc32` matches a simulation and `data` does
    not, the capture is at fault.

    ExecuTorch prints elements and no size: `values[n]` is the element at the flat position
    `indices[n]`. Indices rise, and skip where lines are missing. Floats have six decimals.

    A classifier prints `scores` of its first output, whose quantisation only the model tells.
    """

    shape: tuple[int, ...] | None = None
    dtype: str | None = None  # numpy's name; ExecuTorch's `int` is "int32"
    address: int | None = None
    size_bytes: int | None = None
    printed_crc32: int | None = None
    data: bytes = b""
    indices: Sequence[int] = ()
    values: Sequence[float] = ()
    scores: tuple[LoggedScore, ...] = ()
    lists_every_class: bool = False  # so there are as many scores as elements
    scale: float = 1
    zero_point: int = 0

    @property
    def has_only_scores(self) -> bool:
        return bool(self.scores) and self.crc32 is None and not (self.data or self.values)

    @property
    def is_whole(self) -> bool:
        """Whether `data` is all of the tensor.

        Blocks before 22.05 give a shape, but no type or size. Data that fills the shape with
        elements of some width is then assumed whole, unless it stops at the usual print limit.
        `LoggedInference.with_output_sizes` replaces that assumption with the model's sizes.
        """
        if self.size_bytes is not None:
            return len(self.data) == self.size_bytes
        if self.shape is None or not self.data or len(self.data) == _STOCK_PRINT_BYTES:
            return False
        return any(len(self.data) == prod(self.shape) * width for width in _ELEMENT_BYTES)

    @property
    def crc32(self) -> int | None:
        """The CRC of the whole tensor: the one printed, or else that of a whole dump."""
        if self.printed_crc32 is None and self.is_whole:
            return zlib.crc32(self.data)
        return self.printed_crc32

    @property
    def contradiction(self) -> str | None:
        """How the data contradicts the tensor's own size or CRC."""
        if self.size_bytes is not None and len(self.data) > self.size_bytes:
            return f"{len(self.data)} bytes are printed of a tensor of {self.size_bytes}"
        if self.is_whole and (computed := zlib.crc32(self.data)) != self.crc32:
            return f"its data has CRC {computed:08x}, but the log says {self.crc32:08x}"
        return None


@dataclass(frozen=True)
class LoggedNpu:
    product: str | None = None  # such as "ethos-u55"
    macs: int | None = None  # per cycle, such as 128; the driver prints its log2
    architecture: tuple[int, ...] | None = None  # major, minor, patch
    ruled_out: tuple[str, ...] = ()  # products that it is known not to be


@dataclass(frozen=True)
class LoggedOperator:
    name: str  # the NPU's is "ethos-u"
    cpu_cycles: int


class Runtime(StrEnum):
    """TFLite Micro's logs do not name their runtime, so it has no entry."""

    EXECUTORCH = "executorch"
    KIT_EXECUTORCH = "kit-executorch"  # inside the evaluation kit, which has its own pools


class Pool(StrEnum):
    """The memories from which ExecuTorch allocates."""

    METHOD = "method"
    TEMP = "temp"
    PLANNED = "planned"  # a buffer that the firmware gave the method
    PLANNED_FAST = "planned-fast"
    FILES = "files"


class Stage(StrEnum):
    """What ExecuTorch was loading, setting up or running when it returned a status."""

    PROGRAM = "program"
    METHOD = "method"
    BACKEND = "backend"
    INPUTS = "inputs"
    KERNEL = "kernel"
    DELEGATE = "delegate"
    EXECUTION = "execution"


class FaultKind(StrEnum):
    """Each comment names the keys of `Fault.fields`. A key in brackets can be absent."""

    # field (as the driver names it), npu, optimizer: one fault per field. Values are as printed,
    # so product is 0, 1 or 2, macs_per_cc is log2, and a U85's counts of ports are plain numbers.
    CONFIG_MISMATCH = "config-mismatch"
    ARCH_MISMATCH = "arch-mismatch"  # npu, optimizer: each a string such as "1.0.6"
    NPU_ERROR = "npu-error"  # announces NPU_STATUS, which a log may then lack
    NPU_STATUS = "npu-status"  # status (the register), qread (bytes), [cmd_end_reached]
    STOPPED_EARLY = "stopped-early"  # qread, size_bytes (the stream's): drivers of 2021 and before
    TIMEOUT = "timeout"  # [qread]
    BUSY = "busy"  # a job was started while another held the driver
    NO_DRIVER = "no-driver"  # none is registered for the model's NPU: [product], [log2_macs]
    WRONG_DRIVER = "wrong-driver"  # it was built for another product: [got], [expected]
    BAD_PAYLOAD = "bad-payload"  # [found] (the first word), [size_bytes], [action]
    MISALIGNED = "misaligned"  # alignment_bytes, [address], [region]; none means the model
    FAST_MEMORY = "fast-memory"  # available_bytes, requested_bytes
    DRIVER_INIT = "driver-init"  # the NPU could not be set up, reset or powered
    ALLOCATION = "allocation"  # [requested_bytes], [available_bytes], [pool]
    NO_HEAP = "no-heap"  # the arena itself could not be allocated: [requested_bytes]
    MISSING_OPERATOR = "missing-operator"  # operator
    RESOLVER_FULL = "resolver-full"  # capacity
    RESOURCE_VARIABLES = "resource-variables"  # [capacity]; without it, there is no table at all
    INVALID_MODEL = "invalid-model"
    BUFFER_MISMATCH = "buffer-mismatch"  # the job's buffers do not fit: [given, network, index]
    # operator, number, stage ("prepare" or "invoke"), [status], [reason] (the kernel's own line)
    OPERATOR_FAILED = "operator-failed"
    INVOKE_FAILED = "invoke-failed"  # a consequence: the cause, if printed, is an earlier fault
    SETUP_FAILED = "setup-failed"  # likewise
    # cfsr (0 if not known), [exception], [pc], [lr], [bfar], [mmfar], [handler] (of an unexpected
    # interrupt); and Zephyr's [fatal], [assertion], [secure], [thread] and [interrupt].
    CPU_FAULT = "cpu-fault"
    IMPULSE_STATUS = "impulse-status"  # status: what Edge Impulse's run_classifier returned
    # These four are from the delegate under Linux.
    NO_DELEGATE = "no-delegate"  # the model is compiled, and the delegate is not loaded
    NOT_DELEGATED = "not-delegated"  # it is loaded, and takes no operator
    NOT_COMPILED = "not-compiled"  # it could not run Vela on the board
    NO_ANSWER = "no-answer"  # the Cortex-M did not report success
    # The rest are ExecuTorch's alone.
    STATUS = "status"  # stage, [status], [reason] (the error before it), [operator], [backend]
    MISSING_BACKEND = "missing-backend"  # backend
    EXTERNAL_DATA = "external-data"  # the program needs a .ptd
    NO_SUCH_NPU = "no-such-npu"  # no driver could be reserved
    ABORT = "abort"  # an assertion failed


@dataclass(frozen=True)
class Fault:
    """An error line of the driver, the interpreter or the application."""

    kind: FaultKind
    line: int
    text: str  # the message without its prefix; it is the user's text, so escape it
    fields: Mapping[str, int | str]


class VerdictKind(StrEnum):
    """Each comment names the keys of `Verdict.fields`."""

    EXPECTED_DATA = "expected-data"  # index, offset, expected, network: the first bad byte
    EXPECTED_SIZE = "expected-size"  # index, expected, network
    EXPECTED_COUNT = "expected-count"  # expected, network
    STATUS = "status"  # status: the job's, a number or a word
    EXIT = "exit"  # status: the application's exit code


@dataclass(frozen=True)
class Verdict:
    """The firmware's own opinion of the inference."""

    kind: VerdictKind
    passed: bool
    line: int
    text: str
    fields: Mapping[str, int | str]


class Gap(StrEnum):
    """How an inference lacks its end."""

    CUT = "cut"  # the log ends inside a report
    STALLED = "stalled"  # the log ends after the inference begins, and before any result
    UNFINISHED = "unfinished"  # the log goes on, so it is not cut short


@dataclass
class Capture:
    """What is known of a log as a whole. It grows while the log is read."""

    size_bytes: int = 0
    characters: int = 0
    garbled_characters: int = 0
    lines_understood: int = 0
    unknown_error: str = ""  # the first error line that no rule knows

    @property
    def is_garbled(self) -> bool:
        """A wrong baud rate spoils most characters, or leaves only zero bytes."""
        garbled = self.garbled_characters
        is_legible = 1000 * self.lines_understood > garbled or 10 * garbled < self.characters
        return bool(self.size_bytes) and not is_legible


@dataclass(frozen=True)
class LoggedInference:
    """One inference, or one report that averages several. Every count is per inference.

    An inference can pass only if it is `complete`, has no `damage` and has not `failed`. A log
    that is cut exactly between two reports, or two outputs, can look complete, so also compare
    the number of outputs, and the last of a tensor's `indices`, with the model's.
    """

    dialect: str  # such as core or mlek; driver if only it spoke
    line: int  # the first line that belongs to it, from 1
    gap: Gap | None
    # It stops after a whole line of outputs that have no end mark, so the model must tell.
    ends_in_outputs: bool = False
    runtime: Runtime | None = None
    job: str | None = None
    inferences: int = 1  # how many the counts are the mean of

    outputs: tuple[LoggedTensor, ...] = ()  # those whose CRC, data, values or scores were printed
    inputs: tuple[LoggedTensor, ...] = ()
    # The evaluation kit lists the model's outputs when it starts: shape, type and size only.
    model_outputs: tuple[LoggedTensor, ...] = ()

    npu_active_cycles: int | None = None
    npu_idle_cycles: int | None = None
    npu_total_cycles: int | None = None  # includes what the CPU did while the PMU was counting
    pmu: Mapping[str, int] = field(default_factory=dict)  # by Arm's name, without ETHOSU_PMU_
    pmu_events_assumed: bool = False  # the names are the runner's defaults; the log gives none
    pmu_counters: Mapping[int, int] = field(default_factory=dict)  # by number, if so printed
    overflowed: tuple[str, ...] = ()  # counters that wrapped round, and so are left out

    cpu_cycles: int | None = None
    operators: tuple[LoggedOperator, ...] = ()
    cpu_cycles_are_ticks: bool = False  # of TFLite Micro's timer, which is often the CPU's clock
    latency_ms: float | None = None  # of the whole inference, by the board's own clock
    latency_step_ms: float = 0  # the unit of its last printed digit
    arena_bytes: int | None = None

    npu: LoggedNpu = field(default_factory=LoggedNpu)  # what it ran on
    compiled_for: LoggedNpu = field(default_factory=LoggedNpu)
    stream_words: tuple[int, ...] = ()  # the different lengths of the command streams that ran
    streams_finished: int = 0  # of which the driver's debug lines say so
    stream_address: int | None = None  # QBASE, as the driver last set it
    region_addresses: Mapping[int, int] = field(default_factory=dict)  # BASEP, likewise

    verdicts: tuple[Verdict, ...] = ()
    faults: tuple[Fault, ...] = ()
    flaws: tuple[str, ...] = ()  # lost or garbled lines; `damage` includes them

    @property
    def complete(self) -> bool:
        """Whether every report that began also ended, if only in an error."""
        return self.gap is None

    @property
    def damage(self) -> tuple[str, ...]:
        """Why the capture cannot be trusted, which says nothing against the board."""
        return self.flaws + tuple(
            f"{role} {index}: {contradiction}"
            for role, tensors in (("input", self.inputs), ("output", self.outputs))
            for index, tensor in enumerate(tensors)
            if (contradiction := tensor.contradiction)
        )

    @property
    def failed(self) -> bool:
        """Whether the firmware itself reported a failure."""
        return bool(self.faults) or not all(verdict.passed for verdict in self.verdicts)

    def with_output_sizes(self, sizes_bytes: Sequence[int]) -> Self:
        """Fill in the sizes that the log leaves out, so that `crc32` and `damage` assume none."""
        outputs = tuple(
            replace(tensor, size_bytes=size) if tensor.size_bytes is None else tensor
            for tensor, size in zip(self.outputs, sizes_bytes, strict=False)
        )
        return replace(self, outputs=outputs + self.outputs[len(outputs) :])
