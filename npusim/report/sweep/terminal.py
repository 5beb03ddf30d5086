"""What `npusim sweep` prints: the design to choose, the points and a summary."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

from rich.console import Console

from npusim.counts import counted
from npusim.findings import Kind
from npusim.report.cells import plain
from npusim.report.console import answer_first, checks_table, show, table
from npusim.report.sweep.designs import COSTS, design_text, short_names, smallest_points
from npusim.report.sweep.points import marks_of, points_tables, slack_text
from npusim.report.sweep.remarks import notes_table, reasons_table, searches_table
from npusim.report.wording import milliseconds
from npusim.studies.sweep.costs import ENERGY
from npusim.studies.sweep.records import PointRow, Sweep

_MOST_ROWS = 40
_MOST_REASONS = 8
_MOST_NAMED = 5
_MARKS = {
    "front": "no other point beats it in time and in every cost at once",
    "slow": "it is feasible, but slower than the threshold",
    "?": "too close to call: a limit lies within the range that a board may give",
}


def print_sweep(console: Console, sweep: Sweep) -> None:
    points, names = sweep.points, short_names(sweep.varied)
    rows = _abridged(points)
    title = "Points" if len(rows) == len(points) else f"Points ({len(rows)} of {len(points):,})"
    if sweep.rank_by:
        title += f", by {sweep.rank_by}"
        rows.sort(key=lambda number: points[number]["rank"] or len(points) + 1)
    with answer_first(console, _choice(sweep, names), sweep.passed):
        show(console, searches_table(rows, sweep, names))
        show(console, *points_tables(title, rows, sweep, names, console.width))
        show(console, table("Summary", (), _summary(sweep, names, len(rows))))
        checks = (c for c in sweep.checks if not c.passed or c.kind is not Kind.FEASIBLE)
        show(console, checks_table(checks), reasons_table(rows, points), notes_table(rows, points))
        for number in smallest_points(sweep)[:1]:
            if command := points[number]["command"]:
                console.print(f"To run point {number + 1}:")
                console.out(plain(f"  {command}"))  # unwrapped, so that it can be copied


def _choice(sweep: Sweep, names: dict[str, str]) -> str:
    points, smallest = sweep.points, smallest_points(sweep)
    if failed := sweep.failure():
        return f"No design can be chosen: {failed.detail}."
    if len(smallest) > 1:
        which = (
            f"{len(smallest):,} designs are the smallest that work, by different costs. The first"
        )
    else:
        which = "The smallest design that works" if smallest else "The fastest design"
    feasible = (number for number, point in enumerate(points) if point["feasible"])
    number = smallest[0] if smallest else min(feasible, key=lambda n: _total_ms(points[n]))
    doubt = "\nIt is too close to call." * bool(points[number]["too_close_to_call"])
    return f"{which} is #{number + 1}:\n{design_text(points[number], names)}.{doubt}"


def _cost_phrase(key: str, point: PointRow) -> str:
    return COSTS[key].phrase.format(COSTS[key].text(point[key]))


def _total_ms(point: PointRow) -> float:
    return float(sum(each["latency_ms"] for each in point["jobs"] or [point]))


def _abridged(points: Sequence[PointRow]) -> list[int]:
    """Choose the rows of a long sweep: the smallest designs, the front and a few that fail."""
    numbers = range(len(points))
    if len(points) <= _MOST_ROWS:
        return list(numbers)
    smallest = _spread([n for n in numbers if points[n]["smallest"]], _MOST_NAMED)
    smallest += [n for n in numbers if 0 < (points[n]["rank"] or 0) <= _MOST_ROWS // 2]
    failed = _spread([n for n in numbers if not points[n]["feasible"]], _MOST_REASONS)
    front = sorted(
        (n for n in numbers if points[n]["pareto"]), key=lambda n: points[n]["latency_ms"]
    )
    return sorted({*smallest, *failed, *_spread(front, _MOST_ROWS - len(smallest) - len(failed))})


def _spread(numbers: list[int], count: int) -> list[int]:
    """Pick the first, the last, and others evenly between them."""
    if len(numbers) <= count:
        return numbers
    return [numbers[n * (len(numbers) - 1) // (count - 1)] for n in range(count)]


def _summary(sweep: Sweep, names: dict[str, str], shown: int) -> Iterator[tuple[str, str]]:
    points, compiles = sweep.points, sweep.compiles
    feasible = [point for point in points if point["feasible"]]
    counts = f"{len(feasible):,} feasible, {sum(p['pareto'] for p in points):,} on the Pareto front"
    yield "points", f"{len(points):,}, from {counted(compiles, 'compile')}: {counts}"
    if sweep.resumed:
        yield "resumed", f"{sweep.resumed:,} of them, from an earlier sweep"

    def described(point: PointRow) -> str:
        times = (f"{job['name']} {milliseconds(job['latency_ms'])}" for job in point["jobs"])
        latencies = " ms, ".join(times) or milliseconds(point["latency_ms"])
        return f"{latencies} ms with {design_text(point, names)}"

    if feasible:
        yield "fastest", described(min(feasible, key=_total_ms))
    working = [point for point in feasible if point["meets_threshold"] is not False]
    for key in sweep.costs:
        if key in ENERGY and working:
            least = min(working, key=itemgetter(key))
            yield "least energy", f"{_cost_phrase(key, least)} with {design_text(least, names)}"
    smallest = smallest_points(sweep)
    for number in smallest[:_MOST_NAMED]:
        slack_ms, point = points[number]["worst_slack_ms"], points[number]
        spare = f"{slack_text(point)} ms to spare with {design_text(point, names)}"
        yield "smallest", f"#{number + 1}: {described(point) if slack_ms is None else spare}"
    if len(smallest) > _MOST_NAMED:
        yield "smallest", f"and {len(smallest) - _MOST_NAMED:,} more"
    if same := [key for key in sweep.costs if len({p[key] for p in feasible}) == 1]:
        costs = (_cost_phrase(key, feasible[0]) for key in same)
        yield "same costs", f"{', '.join(costs)}, at every feasible point"
    marks = {mark for point in points for mark in marks_of(point)}
    yield from ((mark, meaning) for mark, meaning in _MARKS.items() if mark in marks)
    yield from (("note", note) for note in sweep.notes)
    if shown < len(points):
        yield "note", "the table is abridged; --csv and --json hold every point"
