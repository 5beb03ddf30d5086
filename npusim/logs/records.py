"""What a log says about one inference. None, or an empty field, means that it does not say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Self

from npusim.logs.fault_records import Fault
from npusim.logs.tensor_records import LoggedTensor

# Boards send noise as they power up, but no wrong baud rate gives so long a clean run after it.
_CLEAN_END = 40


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
    clean_characters: int = 0  # since the last one that is not plain ASCII
    lines_understood: int = 0
    unknown_error: str = ""  # the first error line that no rule knows

    @property
    def is_garbled(self) -> bool:
        """A wrong baud rate spoils most characters, or leaves only zero bytes."""
        garbled = self.garbled_characters
        is_legible = 1000 * self.lines_understood > garbled or 10 * garbled < self.characters
        return bool(self.size_bytes) and not is_legible and self.clean_characters < _CLEAN_END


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
    follows_boot: bool = False  # the firmware has printed its banner since the one before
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
