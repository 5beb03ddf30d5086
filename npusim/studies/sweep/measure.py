"""Time one point, and say what it costs and whether it is feasible."""

import gc
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from npusim.errors import NpusimError, Unfinished
from npusim.findings import Kind, Severity
from npusim.models.fitting import Build
from npusim.models.vela import Compiled
from npusim.result.records import Result
from npusim.simulator.cache import Cache
from npusim.simulator.loader import ModelFile, Setup, build
from npusim.simulator.simulator import Simulator


@dataclass(frozen=True, slots=True)
class PointOutcome:
    """Plain values only, as it is kept in JSON. None is a figure that could not be found."""

    reason: str | None = None  # why the point is not feasible
    latency_ms: float | None = None
    npu: str | None = None
    npu_cycles: int | None = None
    macs: int | None = None
    sram_bytes: int | None = None
    bandwidth_mb_s: float | None = None
    jobs: list[dict[str, Any]] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)  # but for checks that passed

    @property
    def latencies_ms(self) -> list[float]:
        """Of each job, with the chip to itself."""
        latencies = [job["latency_ms"] for job in self.jobs] or [self.latency_ms]
        return [latency for latency in latencies if latency is not None]

    @property
    def costs(self) -> tuple[float, float, float]:
        return self.macs or 0, self.sram_bytes or 0, self.bandwidth_mb_s or 0


def measurer(
    files: tuple[ModelFile, ...], built: Mapping[Build, Compiled]
) -> Callable[[Setup], PointOutcome | Unfinished]:
    cache = Cache()

    def measure(setup: Setup) -> PointOutcome | Unfinished:
        # The last point's board holds its memories in a cycle: few objects, but many bytes.
        gc.collect(1)
        try:
            simulator = Simulator(build(replace(setup, files=files), cache, built))
            return _measurement(simulator, simulator.estimate())
        except Unfinished as error:
            return error
        except NpusimError as error:
            return PointOutcome(str(error))

    return measure


def _measurement(simulator: Simulator, result: Result) -> PointOutcome:
    platform = result.platform
    in_sram = [use for use in result.memory if platform.memories[use.memory].kind == "sram"]
    ran = result.latency_ms is not None
    return PointOutcome(
        reason="; ".join(dict.fromkeys(_reasons(simulator, result))) or None,
        latency_ms=result.latency_ms,
        npu=platform.npu,
        npu_cycles=result.npu.active_cycles if ran else None,
        macs=platform.spec.macs if platform.spec else 0,
        sram_bytes=sum(use.used_bytes for use in in_sram) if ran else None,
        bandwidth_mb_s=_bandwidth_mb_s(result) if ran else None,
        jobs=[
            {
                "name": job.name,
                "latency_ms": job.alone.latency_ms,
                "released": job.released,
                "missed": job.missed,
                "worst_response_ms": job.worst_response_ms,
                "worst_case_ms": job.worst_case_ms,
            }
            for job in result.jobs
        ],
        caveats=list(result.confidence.caveats),
        notes=result.notes,
        findings=[each.to_json() for each in result.findings if each.severity is not Severity.PASS],
    )


def _reasons(simulator: Simulator, result: Result) -> Iterator[str]:
    for workload in simulator.workloads:
        if not result.passed and workload.compiled_for not in (None, result.platform.npu):
            yield f"{workload.name} is compiled for {workload.compiled_for}; give its source model"
    for job in result.jobs:
        if job.missed:
            yield f"{job.name} misses {job.missed:,} of {job.released:,} deadlines"
    missing = {job.name for job in result.jobs if job.missed}
    for check in result.checks:
        if check.kind is Kind.DEADLINE and not check.passed and check.job not in missing:
            yield f"{check.job} fails its deadline: {check.detail}"
    yield from (c.detail for c in result.checks if not c.passed and c.kind is not Kind.DEADLINE)
    # A run goes on past these, but such a design cannot be built.
    too_large = Kind.FLASH, Kind.ARENA, Kind.FAST_SCRATCH, Kind.BUDGET
    yield from (each.detail for each in result.findings if each.kind in too_large)


def _bandwidth_mb_s(result: Result) -> float:
    """The peak at which the NPU can read the flash and DRAM that the models use."""
    platform, total = result.platform, 0.0
    if (spec := platform.spec) is None:
        return total
    for name in dict.fromkeys(use.memory for use in result.memory):
        memory, port_mb_s = platform.memories[name], spec.beat_bytes * platform.npu_mhz
        if memory.kind == "sram":
            continue
        own = (memory.bytes_per_cycle or spec.beat_bytes) * (memory.clock_mhz or platform.npu_mhz)
        period = memory.pulse_on_cycles + memory.pulse_off_cycles
        beats = min(memory.bandwidth_cap_beats or period, memory.pulse_on_cycles)
        share = beats / period if period else 1
        total += spec.ports[memory.port] * min(own, share * port_mb_s)
    return round(total, 3)
