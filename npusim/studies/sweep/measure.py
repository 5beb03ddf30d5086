"""Time one point, and say what it costs and whether it is feasible."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npusim.errors import NpusimError, Unfinished
from npusim.findings import Kind, Severity
from npusim.models.fitting import Build
from npusim.models.vela import Compiled
from npusim.result.records import JobResult, Result
from npusim.simulator.cache import Cache
from npusim.simulator.loader import ModelFile, Setup, build
from npusim.simulator.simulator import Simulator
from npusim.studies.sweep.costs import energy_costs, hardware_costs, memory_needs

_NO_BUDGET_KIB = 1 << 40
_OF_TIME = Kind.DEADLINE, Kind.LOAD
# A run goes on past these, but such a design cannot be built.
_TOO_LARGE = Kind.FLASH, Kind.ARENA, Kind.FAST_SCRATCH, Kind.BUDGET


@dataclass(frozen=True, slots=True)
class PointOutcome:
    """Plain values only, as it is kept in JSON. None is a figure that could not be found."""

    reason: str | None = None  # why the point is not feasible
    is_unsound: bool = False  # whether any of the reason is other than time
    name: str = ""  # of the first job
    latency_ms: float | None = None
    latency_range_ms: list[float] | None = None
    npu: str | None = None
    npu_cycles: int | None = None
    macs: int | None = None
    npu_mhz: float | None = None
    cpu_mhz: float | None = None
    sram_bytes: int | None = None
    bandwidth_mb_s: float | None = None
    energy_uj: float | None = None
    mean_power_mw: float | None = None
    budget_kib: int = 0  # summed over the jobs
    memory: list[dict[str, Any]] = field(default_factory=list)
    load: dict[str, float] = field(default_factory=dict)
    jobs: list[dict[str, Any]] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)  # but for checks that passed

    @property
    def inferences(self) -> list[dict[str, Any]]:
        """Each job that ran, with the chip to itself."""
        only = {key: getattr(self, key) for key in ("name", "latency_ms", "latency_range_ms")}
        return [job for job in self.jobs or [only] if job["latency_ms"] is not None]

    @property
    def latencies_ms(self) -> list[float]:
        """Each job's latency with the most that other masters add, as a threshold judges it."""
        return [job["latency_ms"] + job.get("worst_slowing_ms", 0) for job in self.inferences]


@dataclass(frozen=True, eq=False)
class Measurer:
    """The start of tasks that time the same models. What it has decoded stays in its process."""

    files: tuple[ModelFile, ...]
    built: Mapping[Build, Compiled]
    cache: Cache = field(default_factory=Cache)

    def __reduce__(self) -> tuple[Any, ...]:
        return Measurer, (self.files, self.built)

    def __call__(self) -> Callable[[Setup], PointOutcome | Unfinished]:
        return self._measure

    def _measure(self, setup: Setup) -> PointOutcome | Unfinished:
        # The last point's board holds its memories in a cycle: few objects, but many bytes.
        gc.collect(1)
        setup = replace(setup, files=self.files)
        try:
            simulator = Simulator(build(setup, self.cache, self.built))
            return _measurement(setup, simulator, simulator.estimate())
        except Unfinished as error:
            return error
        except NpusimError as error:
            return PointOutcome(str(error), is_unsound=True)


def _measurement(setup: Setup, simulator: Simulator, result: Result) -> PointOutcome:
    needs, ran = list(memory_needs(simulator.workloads, setup)), result.latency_ms is not None
    faults = list(_faults(simulator, result)) or list(_overflows(needs))
    return PointOutcome(
        reason="; ".join(dict.fromkeys([*faults, *_lateness(result)])) or None,
        is_unsound=bool(faults),
        name=result.name,
        latency_ms=result.latency_ms,
        latency_range_ms=_listed(result.latency_range_ms),
        npu=result.platform.npu,
        npu_cycles=result.npu.active_cycles if ran else None,
        **hardware_costs(result, setup),
        **energy_costs(result, setup),
        budget_kib=sum(each.stated_budget_kib or _NO_BUDGET_KIB for each in setup.platforms),
        memory=needs,
        load=dict(result.load),
        jobs=list(map(_job, result.jobs)),
        caveats=list(result.confidence.caveats),
        notes=result.notes,
        findings=[each.to_json() for each in result.findings if each.severity is not Severity.PASS],
    )


def _job(job: JobResult) -> dict[str, Any]:
    return {
        "name": job.name,
        "core": job.alone.core or None,
        "latency_ms": job.alone.latency_ms,
        "latency_range_ms": _listed(job.alone.latency_range_ms),
        "energy_uj": job.alone.energy_uj,
        "worst_slowing_ms": job.worst_slowing_ms,
        "released": job.released,
        "missed": job.missed,
        "deadline_ms": job.deadline_ms,
        "worst_response_ms": job.worst_response_ms,
        "worst_case_ms": job.worst_case_ms,
        "worst_case_range_ms": _listed(job.worst_case_range_ms),
    }


def _listed(range_ms: tuple[float, float] | None) -> list[float] | None:
    return list(range_ms) if range_ms else None


def _faults(simulator: Simulator, result: Result) -> Iterator[str]:
    for workload, alone in zip(simulator.workloads, result.inferences, strict=True):
        if not result.passed and workload.compiled_for not in (None, alone.platform.npu):
            yield f"{workload.name} is compiled for {workload.compiled_for}; give its source model"
            return  # Whatever else failed follows from that.
    yield from (c.detail for c in result.checks if not c.passed and c.kind not in _OF_TIME)
    yield from (each.detail for each in result.findings if each.kind in _TOO_LARGE)


def _overflows(needs: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Where no platform is named, a run does not check what several users need together."""
    for need in (each for each in needs if not each["fits"]):
        yield "{memory} needs {needed_bytes:,} of its {size_bytes:,} bytes".format_map(need)


def _lateness(result: Result) -> Iterator[str]:
    for job in result.jobs:
        if job.missed:
            yield f"{job.name} misses {job.missed:,} of {job.released:,} deadlines"
    missing = {job.name for job in result.jobs if job.missed}
    for check in result.checks:
        if check.kind is Kind.DEADLINE and not check.passed and check.job not in missing:
            yield f"{check.job} fails its deadline: {check.detail}"
    yield from (c.detail for c in result.checks if not c.passed and c.kind is Kind.LOAD)
