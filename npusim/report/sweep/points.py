"""The table of a sweep's points, which is laid out to fit the terminal."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from rich.table import Table

from npusim.arch.spec import NPUS
from npusim.report.cells import cell_text
from npusim.report.console import table
from npusim.report.sweep.designs import COSTS, telling_costs
from npusim.report.wording import milliseconds, percent
from npusim.studies.sweep.records import PointRow, Sweep


def points_tables(
    title: str, rows: list[int], sweep: Sweep, names: dict[str, str], width: int
) -> Iterator[Table]:
    """Where room is short, the costs get a table of their own, and then the keys share a column."""
    points = [sweep.points[number] for number in rows]
    numbers, marks = {"#>": [str(n + 1) for n in rows]}, {"": list(map(_verdict, points))}
    times, costs = (
        {f"{heading}>": list(map(cell, points)) for heading, cell in figures(sweep)}
        for figures in (_figures, _cost_figures)
    )
    keys = {name: [_value_text(p["settings"][key]) for p in points] for key, name in names.items()}
    if _width(numbers | keys | times | costs | marks) <= width:
        times, costs = times | costs, {}
    elif _width(numbers | keys | times | marks) > width:
        keys = {", ".join(keys): [", ".join(row) for row in zip(*keys.values(), strict=True)]}
    columns = numbers | keys | times | marks
    headings = [_words(heading) if heading in keys else heading for heading in columns]
    result = table(title, headings, zip(*columns.values(), strict=True))
    result.columns[-1].no_wrap = True
    for column, (heading, cells) in zip(result.columns[1:], keys.items(), strict=False):
        column.max_width = _width({heading: cells}) - 1
        if all(cell.replace(".", "", 1).isdigit() for cell in cells):
            column.justify = "right"
    yield result
    if costs:
        yield table("Costs", [*numbers, *costs], zip(*(numbers | costs).values(), strict=True))


def _words(name: str) -> str:
    """Split a key into words, so that its heading can break between them."""
    return re.sub("[_.]", " ", name)


def _width(columns: Mapping[str, Sequence[str]]) -> int:
    texts = ([*_words(name).removesuffix(">").split(), *cells] for name, cells in columns.items())
    return sum(2 + max(map(len, each), default=0) for each in texts) - 1


def _value_text(value: object) -> str:
    text = cell_text(value)
    return text.removeprefix("ethos-") if text in NPUS else text


def _figures(sweep: Sweep) -> Iterator[tuple[str, Callable[[PointRow], str]]]:
    """Yield the heading of each column, and the function that gives its cells."""
    points = sweep.points
    limits = {limit["kind"] for point in points for limit in point["limits"]}
    has_several = any(len(point["jobs"]) > 1 for point in points)
    if not (has_several and limits == {"deadline"}):
        yield "slowest\nms" if has_several else "ms", lambda point: _time(point["slowest_ms"])
    if "deadline" in limits:
        yield "slack\nms", slack_text
    if any(point["load"] for point in points):
        yield "load", _load
    if any(point["top1"] is not None for point in points):
        yield "top-1", lambda point: "-" if point["top1"] is None else f"{point['top1']:.1%}"


def _cost_figures(sweep: Sweep) -> Iterator[tuple[str, Callable[[PointRow], str]]]:
    timed = [point for point in sweep.points if point["macs"] is not None]
    has_cores = any(job["core"] for point in timed for job in point["jobs"])
    for key in telling_costs(sweep):
        # A cost that is itself a varied key has its column already.
        if not all(point[key] == point["settings"].get(f"platform.{key}") for point in timed):
            yield "total\n" * has_cores + COSTS[key].heading, partial(_cost, key)


def _cost(key: str, point: PointRow) -> str:
    return COSTS[key].text(point[key])


def _time(time_ms: float | None) -> str:
    return "-" if time_ms is None else "-" * (time_ms < 0) + milliseconds(abs(time_ms))


def slack_text(point: PointRow) -> str:
    slack_ms = point["worst_slack_ms"]
    if slack_ms is None and any(limit["time_ms"] is None for limit in point["limits"]):
        return "none"
    return f"{slack_ms:,.1f}" if abs(slack_ms or 0) >= 10 else _time(slack_ms)


def _load(point: PointRow) -> str:
    """Name the busiest part, with its load."""
    if not point["load"]:
        return "-"
    part = max(point["load"], key=point["load"].get)
    return f"{part} {percent(point['load'][part]):>4}"


def marks_of(point: PointRow) -> list[str]:
    if not point["feasible"]:
        marks = ["infeasible"]
    elif point["smallest"]:
        marks = ["smallest"]
    else:
        marks = ["front"] * point["pareto"] + ["slow"] * (point["meets_threshold"] is False)
    return marks + ["?"] * bool(point["too_close_to_call"])


def _verdict(point: PointRow) -> str:
    return ", ".join(marks_of(point)).replace(", ?", " ?")
