"""A sweep as JSON, which every report is made from. Scripts rely on these keys."""

from dataclasses import asdict
from typing import Any

from npusim.findings import Kind, findings_json, verdict
from npusim.result.records import SCHEMA
from npusim.studies.sweep.front import undominated
from npusim.studies.sweep.run import Sweep


def sweep_json(sweep: Sweep) -> dict[str, Any]:
    grid, thresholds_ms = sweep.grid, sweep.thresholds_ms
    feasible = {n: each for n, each in enumerate(sweep.measurements) if each.reason is None}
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
        for number, each in enumerate(sweep.measurements)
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
    return {
        "schema": SCHEMA,
        "name": grid.base.name,
        "varied": [axis.key for axis in grid.axes],
        "threshold_ms": threshold_ms,
        "compiles": sweep.compiles,
        "points": points,
        **findings_json([*checks, *sweep.notes]),
    }
