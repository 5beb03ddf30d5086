"""What a run returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.config.platform import Platform
from npusim.findings import Finding, Judged
from npusim.host.timeline import Timeline
from npusim.models.needs import MemoryUse
from npusim.result.document import result_json
from npusim.result.outputs import crc32_of, dequantise


@dataclass(frozen=True)
class Layer:
    name: str
    operator: str
    unit: str  # "npu" or "cpu"
    cycles: int  # of that unit's clock
    time_ms: float
    bound: str  # macs, weight decoder, output unit, a memory's name, waiting, or cpu
    macs: int = 0
    mac_utilisation: float | None = None  # of the MAC array's peak, over the layer's whole time
    padding_waste: float | None = None  # the share of the array that idles while it is in use
    memory_bytes: Mapping[str, int] = field(default_factory=dict)  # moved by the NPU, by memory
    rough: bool = False  # no measurement stands behind the figure
    note: str = ""
    number: int | None = None  # of its operator in the source's first subgraph, if that is known
    fused: Sequence[Mapping[str, str]] = ()  # the name and operator of each layer counted with it
    host_reason: str = ""  # why Vela left it on the host


@dataclass(frozen=True)
class NpuTotals:
    config: str
    active_cycles: int = 0
    total_cycles: int = 0  # as the PMU counts them, between the driver's hooks
    pmu: Mapping[str, int] = field(default_factory=dict)
    pmu_not_modelled: Sequence[str] = ()


@dataclass(frozen=True)
class HostTotals:
    cpu: str
    cycles: int = 0  # operators and driver; waiting for the NPU is not counted
    driver_cycles: int = 0
    rough: bool = False


class Evidence(StrEnum):
    """What a platform's latency has been held against."""

    REFERENCE = "reference system"  # Arm's own model of this system
    MEASURED = "measured"  # this board, on networks that its values were not fitted to
    FITTED = "fitted only"  # this board, but only on the networks that they were fitted to
    OTHER_SETTINGS = "other settings"  # this board, with other clocks, memories or placement
    NONE = "unmeasured"


@dataclass(frozen=True)
class Confidence:
    """The error to expect in the time, and the reasons to expect more."""

    typical_error_percent: float | None
    worst_error_percent: float | None
    against: str
    caveats: Sequence[str] = ()
    evidence: Evidence = Evidence.NONE


@dataclass(frozen=True)
class Inference:
    """One job, run once with the chip to itself."""

    name: str
    input_notes: Sequence[str]
    output_tensors: Sequence[Tensor]
    are_scores: Sequence[bool]  # for each output, whether it looks like a row of class scores
    outputs: list[Array]  # empty if only timed, or if the firmware failed
    latency_ms: float | None  # of the interpreter's Invoke; None if the firmware failed
    npu: NpuTotals
    host: HostTotals
    layers: Sequence[Layer]
    uart: str
    timeline: Timeline = field(repr=False)
    model_sha256: str  # of the model as it was given, before any compile
    inputs_sha256: str | None  # of the input tensors; None if only timed
    platform: Platform = field(repr=False)  # of its core, with its own placement
    core: str = field(default="", kw_only=True)  # in a scenario with cores
    latency_range_ms: tuple[float, float] | None = field(default=None, kw_only=True)  # on a board
    energy_uj: float | None = field(default=None, kw_only=True)  # None unless powers are given

    @property
    def dequantised(self) -> list[Array]:
        return list(map(dequantise, self.outputs, self.output_tensors))

    @property
    def crc32(self) -> list[str]:
        return list(map(crc32_of, self.outputs))


@dataclass(frozen=True)
class Delay:
    """A part of a response in which a job did not advance at its own speed."""

    BACKLOG: ClassVar = "its earlier release"
    CHAIN: ClassVar = "its own work"  # of an earlier job of the chain

    job: str  # the job itself, or an earlier one of its chain
    waited_for: str  # cpu, npu, arena, the name of a memory, or one of the two above
    held_by: Sequence[str]  # the jobs and masters that had it
    time_ms: float


@dataclass(frozen=True)
class Release:
    release_ms: float  # in a chain, that of its first job
    end_ms: float
    response_ms: float
    delays: Sequence[Delay]  # the longest first


@dataclass(frozen=True)
class CoreResult:
    name: str  # empty in a scenario without cores
    platform: Platform
    memory: Sequence[MemoryUse]


@dataclass(frozen=True)
class JobResult:
    """One job's releases among the others."""

    name: str
    priority: int
    period_ms: float | None
    deadline_ms: float | None
    released: int
    missed: int
    median_response_ms: float
    p99_response_ms: float
    worst_response_ms: float  # of this one schedule
    alone: Inference
    worst_case_ms: float | None = None  # at any phasing that is allowed; None if it has no bound
    worst_slowing_ms: float = 0  # the most that other masters can add to its latency
    worst_release: Release | None = None
    misses: Sequence[Release] = ()  # the first thousand
    after: str | None = None
    every: int = 1
    worst_case_range_ms: tuple[float, float] | None = None  # in which a board's should lie

    @property
    def meets_deadline(self) -> bool:
        """Times are compared in whole picoseconds, as the simulation keeps them."""
        if self.deadline_ms is None:
            return True
        return self.worst_case_ms is not None and self.worst_case_ms <= round(self.deadline_ms, 9)


@dataclass(frozen=True)
class Result(Inference, Judged):
    """The fields of `Inference` are those of the first job; `uart` and `timeline` are of all."""

    memory: Sequence[MemoryUse]  # of all the cores
    confidence: Confidence
    findings: Sequence[Finding]
    inferences: Sequence[Inference]  # each job, as it ran alone
    cores: Sequence[CoreResult]
    jobs: Sequence[JobResult] = ()
    load: Mapping[str, float] = field(default_factory=dict)  # of the cpu, the npu and each memory
    mean_power_mw: float | None = None  # over the schedule, if powers are given

    def to_json(self) -> dict[str, Any]:
        return result_json(self)
