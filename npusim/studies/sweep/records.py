"""What a sweep finds: its points, their front and its checks."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from npusim.findings import Finding, Judged, Kind, verdict
from npusim.studies.document import document_of
from npusim.studies.sweep.axes import Grid
from npusim.studies.sweep.front import undominated
from npusim.studies.sweep.measure import PointOutcome


@dataclass(frozen=True)
class Sweep(Judged):
    name: str
    varied: list[str]
    threshold_ms: float | None  # None also if the points have different ones
    points: list[dict[str, Any]]  # with the JSON's keys
    findings: Sequence[Finding]
    compiles: int  # the different ones that its points need
    resumed: int  # the points that an earlier sweep had finished

    def to_json(self) -> dict[str, Any]:
        """Every report is made from this, and scripts rely on its keys."""
        keys = "name", "varied", "threshold_ms", "compiles", "points"
        return document_of({key: getattr(self, key) for key in keys}, self.findings)


def rank_points(
    grid: Grid,
    measurements: Sequence[PointOutcome],
    thresholds_ms: Sequence[float | None],
    notes: Sequence[Finding],
    *,
    compiles: int,
    resumed: int,
) -> Sweep:
    """There is a measurement and a threshold for each point of the grid."""
    feasible = {n: each for n, each in enumerate(measurements) if each.reason is None}
    front = undominated({n: (*each.latencies_ms, *each.costs) for n, each in feasible.items()})
    meeting = {
        number: each.costs
        for number, each in feasible.items()
        if max(each.latencies_ms) <= (thresholds_ms[number] or -1)
    }
    smallest, limits_ms = undominated(meeting), set(filter(None, thresholds_ms))
    points = [
        {
            "settings": grid.settings(grid.positions(number)),
            "latency_ms": each.latency_ms,
            "pareto": number in front,
            "feasible": number in feasible,
            "meets_threshold": number in meeting if limits_ms else None,
            "smallest": number in smallest,
            **asdict(each),
        }
        for number, each in enumerate(measurements)
    ]
    of_all = f"of {grid.size:,} point{'s' * (grid.size > 1)}"
    checks = [verdict(Kind.FEASIBLE, bool(feasible), f"{len(feasible):,} {of_all} feasible")]
    threshold_ms = next(iter(limits_ms)) if len(limits_ms) == 1 else None
    if limits_ms:
        limit = f"{threshold_ms:g} ms" if threshold_ms else "their threshold"
        detail = f"{len(meeting):,} {of_all} feasible within {limit}"
        if feasible and not meeting:
            fastest_ms = min(max(each.latencies_ms) for each in feasible.values())
            detail += f"; the fastest takes {fastest_ms:.4g} ms"
        checks.append(verdict(Kind.THRESHOLD, bool(meeting), detail))
    varied = [axis.key for axis in grid.axes]
    return Sweep(grid.base.name, varied, threshold_ms, points, [*checks, *notes], compiles, resumed)
