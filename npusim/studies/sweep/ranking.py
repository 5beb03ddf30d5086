"""Compare a sweep's points: find their front, the smallest that work, and the sweep's checks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from math import inf

from npusim.counts import counted
from npusim.errors import BadInput
from npusim.findings import Finding, Kind, note, unchecked, verdict
from npusim.studies.sweep.costs import ENERGY, HARDWARE, fitted_sram_bytes
from npusim.studies.sweep.front import undominated
from npusim.studies.sweep.points import Point
from npusim.studies.sweep.records import PointRow, Sweep
from npusim.studies.sweep.search import Goal

_MORE_IS_BETTER = "top1", "worst_slack_ms"
FIGURES = "latency_ms", *HARDWARE, "sram_bytes", *ENERGY, *_MORE_IS_BETTER


def rank_points(
    name: str,
    points: Sequence[Point],
    notes: Sequence[Finding],
    *,
    goal: Goal | None,
    rank_by: str | None,
    compiles: int,
    resumed: int,
) -> Sweep:
    thresholds_ms = {point.threshold_ms for point in points} - {None}
    rows = [_row(point, has_threshold=bool(thresholds_ms)) for point in points]
    feasible = {n: row for n, row in enumerate(rows) if row["feasible"]}
    known = [key for key in ENERGY if all(row[key] is not None for row in feasible.values())]
    costs = [*HARDWARE, *known[:1]] if feasible else list(HARDWARE)
    priced = {n: [row[key] for key in costs] for n, row in feasible.items()}
    meeting = {n: each for n, each in priced.items() if points[n].works}
    front = _best(points, {n: [*_merits(points[n]), *each] for n, each in priced.items()})
    has_aim = goal or any(point.limits or point.min_top1 is not None for point in points)
    smallest = _best(points, meeting) if has_aim else set()
    for number, row in enumerate(rows):
        row |= {"pareto": number in front, "smallest": number in smallest}
    if rank_by in ENERGY and costs[-1] in ENERGY:
        rank_by = costs[-1]  # one job's energy says little about a schedule's
    if rank_by:
        _rank(rows, list(meeting), rank_by)
    threshold_ms = next(iter(thresholds_ms)) if len(thresholds_ms) == 1 else None
    findings = [*_checks(points, threshold_ms), *_doubts(points, smallest, goal), *notes]
    varied, search = list(points[0].settings), asdict(goal) if goal else None
    return Sweep(
        name, varied, threshold_ms, costs, search, rank_by, rows, findings, compiles, resumed
    )


def _row(point: Point, *, has_threshold: bool) -> PointRow:
    outcome, needs = point.outcome, point.outcome.memory
    meets_threshold = point.works and point.threshold_ms is not None
    inner = "name", "is_unsound", "budget_kib"
    return {
        "settings": point.settings,
        "latency_ms": None,
        "pareto": False,
        "feasible": point.reason is None,
        "meets_threshold": meets_threshold if has_threshold else None,
        "smallest": False,
        "too_close_to_call": point.is_too_close,
        **{key: value for key, value in asdict(outcome).items() if key not in inner},
        "reason": point.reason,
        "fitted_sram_bytes": fitted_sram_bytes(needs, point.settings) if needs else None,
        "top1": point.top1,
        "slowest_ms": max(outcome.latencies_ms, default=None),
        "worst_slack_ms": point.worst_slack_ms,
        "limits": [limit.to_json() for limit in point.limits],
        "search": point.search,
        "rank": None,
        "command": point.command,
    }


def _merits(point: Point) -> Iterator[float]:
    """Yield the figures, other than costs, by which a point can beat another. Less is better."""
    yield from point.outcome.latencies_ms
    for job in point.outcome.jobs:
        yield inf if job["worst_case_ms"] is None else job["worst_case_ms"]
    yield -(point.top1 or 0)


def _best(points: Sequence[Point], figures: Mapping[int, Sequence[float]]) -> set[int]:
    """Of points that are equal in every figure, one with a needlessly large budget is left out."""
    best, least_kib = undominated(figures), dict[tuple[float, ...], float]()
    budgets_kib = {number: points[number].outcome.budget_kib for number in best}
    for number, budget_kib in budgets_kib.items():
        row = tuple(figures[number])
        least_kib[row] = min(budget_kib, least_kib.get(row, inf))
    return {
        n for n, budget_kib in budgets_kib.items() if budget_kib == least_kib[tuple(figures[n])]
    }


def _rank(rows: Sequence[PointRow], working: Sequence[int], key: str) -> None:
    known = [rows[number] for number in working if rows[number][key] is not None]
    if working and not known:
        needs = dict.fromkeys(ENERGY, "set npu_active_mw, cpu_active_mw and idle_mw")
        needs |= {"top1": "give --dataset", "worst_slack_ms": "give a job a deadline"}
        raise BadInput(f"--rank-by: no point has a {key}; {needs[key]}")
    known.sort(key=lambda row: row[key], reverse=key in _MORE_IS_BETTER)
    for rank, row in enumerate(known, 1):
        row["rank"] = rank


def _checks(points: Sequence[Point], threshold_ms: float | None) -> Iterator[Finding]:
    feasible = [point for point in points if point.reason is None]
    of_all = f"of {counted(len(points), 'point')}"
    yield verdict(Kind.FEASIBLE, bool(feasible), f"{len(feasible):,} {of_all} feasible")
    if any(point.threshold_ms is not None for point in points):
        meeting = sum(point.works and point.threshold_ms is not None for point in points)
        limit = "their threshold" if threshold_ms is None else f"{threshold_ms:g} ms"
        detail = f"{meeting:,} {of_all} work within {limit}"
        if feasible and not meeting:
            fastest_ms = min(max(point.outcome.latencies_ms) for point in feasible)
            detail += f"; the fastest takes {fastest_ms:.4g} ms"
        yield verdict(Kind.THRESHOLD, bool(meeting), detail)


def _doubts(points: Sequence[Point], smallest: set[int], goal: Goal | None) -> Iterator[Finding]:
    if close := sum(points[number].is_too_close for number in smallest):
        some = f"{close:,} of the smallest {'is' if close == 1 else 'are'}"
        which = "the smallest design is" if len(smallest) == 1 else some
        detail = f"{which} too close to call: a limit lies within the error of the timing"
        fix = "give --margin" if goal else "choose a faster design"
        yield note(Kind.TIMING, detail, f"{fix}, or measure on a board")
    searches = [point.search for point in points if point.search]
    if goal and all(search["value"] is None for search in searches):
        yield verdict(Kind.FEASIBLE, False, f"no {goal.key} that was tried works", item="search")
    if goal and not all(search["monotonic"] for search in searches):
        harder = "lower" if goal.direction == "least" else "higher"
        detail = f"the verdict is not monotonic in {goal.key}, so a {harder} value may work too"
        yield unchecked(Kind.FEASIBLE, detail, "list the values that you can build with --vary")
    if goal and not any(point.limits for point in points) and any(p.works for p in points):
        detail = "there is no deadline and no threshold, so the search asks only what can be built"
        yield note(Kind.SETTINGS, detail)
