"""What a run returns."""

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from itertools import zip_longest
from math import prod
from typing import Any, ClassVar

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.config.platform import Platform
from npusim.findings import Finding, Judged, findings_json
from npusim.host.timeline import Timeline
from npusim.models.needs import MemoryUse

SCHEMA = 1
_MOST_CLASSES = 1 << 20  # a longer row is a signal, and costly to sort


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
        """Scripts rely on these keys: add to them, and change none."""
        return _result_json(self)


def dequantise(array: Array, tensor: Tensor) -> Array:
    quantization = tensor.quantization
    if quantization is None or array.dtype.kind not in "iu" or not any(quantization.scales):
        return array
    scales, zero_points = quantization.scales, quantization.zero_points
    along = [size if axis == quantization.axis else 1 for axis, size in enumerate(array.shape)]
    if len(scales) == len(zero_points) == prod(along):
        real = (array - np.reshape(zero_points, along).astype(float)) * np.reshape(scales, along)
    else:
        real = (array.astype(float) - quantization.zero_point) * quantization.scale
    return np.asarray(real, np.float32)


def crc32_of(output: Array) -> str:
    return f"{zlib.crc32(output.tobytes()):08x}"


def sha256_of(arrays: Sequence[Array]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def top_classes(inference: Inference, output: int, count: int = 5) -> list[tuple[int, float]]:
    """The highest scores, if the output is a row of class scores that was computed."""
    if not inference.outputs or not inference.are_scores[output]:
        return []
    array, tensor = inference.outputs[output], inference.output_tensors[output]
    if array.size > _MOST_CLASSES or (array.dtype.kind != "f" and tensor.quantization is None):
        return []
    scores = dequantise(array, tensor).ravel().astype(float)
    best = np.argsort(-scores, kind="stable")[:count]
    return [(int(index), float(scores[index])) for index in best if np.isfinite(scores[index])]


def _result_json(result: Result) -> dict[str, Any]:
    document = {
        "schema": SCHEMA,
        **_inference(result),
        "memory": [asdict(use) for use in result.memory],
        "confidence": asdict(result.confidence) | {"caveats": list(result.confidence.caveats)},
        "platform": _platform(result.platform),
        **findings_json(result.findings),
    }
    if any(core.name for core in result.cores):
        document["cores"] = {core.name: _platform(core.platform) for core in result.cores}
    if len(result.inferences) > 1 and not result.jobs:  # a failure left nothing to schedule
        document["unscheduled"] = list(map(_inference, result.inferences))
    if result.jobs:
        document |= {"jobs": [_job(job) for job in result.jobs], "load": dict(result.load)}
    return document | _if_known(mean_power_mw=result.mean_power_mw)


def _platform(platform: Platform) -> dict[str, Any]:
    return platform.model_dump(mode="json", exclude={"origins", "description"})


def _if_known(**figures: float | None) -> dict[str, float]:
    return {key: value for key, value in figures.items() if value is not None}


def _inference(inference: Inference) -> dict[str, Any]:
    crcs = zip_longest(range(len(inference.output_tensors)), inference.crc32)
    return {
        "name": inference.name,
        "model_sha256": inference.model_sha256,
        "inputs": list(inference.input_notes),
        "inputs_sha256": inference.inputs_sha256,
        "outputs": [_output(inference, index, crc) for index, crc in crcs],
        "latency_ms": inference.latency_ms,
        "latency_range_ms": inference.latency_range_ms and list(inference.latency_range_ms),
        **_if_known(energy_uj=inference.energy_uj),
        "npu": asdict(inference.npu) | {"pmu_not_modelled": list(inference.npu.pmu_not_modelled)},
        "host": asdict(inference.host),
        "layers": [_layer(layer) for layer in inference.layers],
    }


def _layer(layer: Layer) -> dict[str, Any]:
    """There can be tens of thousands, and `asdict` takes twenty times as long."""
    fused = [dict(each) for each in layer.fused]
    return vars(layer) | {"memory_bytes": dict(layer.memory_bytes), "fused": fused}


def _output(inference: Inference, index: int, crc32: str | None) -> dict[str, Any]:
    tensor = inference.output_tensors[index]
    top = top_classes(inference, index)
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "dtype": tensor.dtype.name,
        "crc32": crc32,
        "top_classes": [{"index": number, "score": score} for number, score in top],
    }


def _job(job: JobResult) -> dict[str, Any]:
    figures = {key: value for key, value in vars(job).items() if key != "alone"}
    return figures | {
        "core": job.alone.core or None,
        "worst_release": job.worst_release and _release(job.worst_release),
        "misses": list(map(_release, job.misses)),
        "alone": _inference(job.alone),
    }


def _release(release: Release) -> dict[str, Any]:
    delays = [vars(delay) | {"held_by": list(delay.held_by)} for delay in release.delays]
    return vars(release) | {"delays": delays}
