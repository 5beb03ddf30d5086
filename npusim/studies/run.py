"""One run, held against its baseline and given advice."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from npusim.errors import BadInput
from npusim.findings import Finding, Judged
from npusim.result.records import Result
from npusim.simulator.simulator import Simulator
from npusim.simulator.target import Target
from npusim.studies.advice import advise
from npusim.studies.advice.records import Advice

if TYPE_CHECKING:  # most runs have no baseline, and the module takes time to import
    from npusim.studies.baseline import BaselineChanges
    from npusim.studies.baseline.recorded import RecordedRun

_TOLERANCE_PERCENT = 1.0


class Baseline(NamedTuple):
    run: "RecordedRun"
    latency_percent: float
    memory_percent: float


@dataclass(frozen=True)
class Simulated(Judged):
    result: Result
    findings: Sequence[Finding]
    advice: Advice | None
    changes: "BaselineChanges | None"
    remarks: list[str] = field(default_factory=list)  # on files that hold less than was asked for
    dumped: list[dict[str, Any]] | None = None  # the file, layer and shape of each dumped tensor

    def to_json(self) -> dict[str, Any]:
        document = self.result.to_json() | {"advice": self.advice and self.advice.to_json()}
        document |= {} if self.dumped is None else {"dumped_tensors": self.dumped}
        return document | ({"baseline": self.changes.to_json()} if self.changes else {})


def open_baseline(
    target: Target, path: Path | None, latency_percent: float | None, memory_percent: float | None
) -> Baseline | None:
    latency = _tolerance("--latency-tolerance", latency_percent, path)
    memory = _tolerance("--memory-tolerance", memory_percent, path)
    if path is None:
        return None
    from npusim.studies.baseline.recorded import read_baseline

    target.check_paths(target.scenario(), None if path.exists() else path)
    return Baseline(read_baseline(path), latency, memory)


def simulate(
    simulator: Simulator, baseline: Baseline | None, *, timing_only: bool, thorough: bool
) -> Simulated:
    result, changes = simulator.estimate() if timing_only else simulator.run(), None
    result = replace(result, findings=[*result.findings, *simulator.build_settings])
    if baseline:
        from npusim.studies.baseline import compare

        changes = compare(
            baseline.run, result.to_json(), baseline.latency_percent, baseline.memory_percent
        )
        result = replace(result, findings=[*result.findings, *changes.checks])
    return Simulated(result, result.findings, advise(simulator, result, thorough=thorough), changes)


def _tolerance(option: str, percent: float | None, baseline: Path | None) -> float:
    if percent is None:
        return _TOLERANCE_PERCENT
    if not baseline:
        raise BadInput(f"{option} needs --baseline")
    if not 0 <= percent < inf:
        raise BadInput(f"{option} {percent:g}: give a percentage of 0 or more")
    return percent
