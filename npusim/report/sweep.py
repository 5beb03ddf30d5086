"""The tables and the CSV of `npusim sweep`, from its JSON document."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from textwrap import fill
from typing import Any, NamedTuple, TypeAlias

from rich.console import Console
from rich.table import Table

from npusim.arch.spec import NPUS
from npusim.findings import Kind
from npusim.report.cells import cell_text, csv_cell, plain
from npusim.report.console import answer_first, checks_table, milliseconds, percent, show, table
from npusim.studies.sweep.costs import ENERGY
from npusim.studies.sweep.records import Sweep

Record: TypeAlias = Mapping[str, Any]

_MOST_ROWS = 40
_MOST_REASONS = 8
_MOST_NAMED = 5
_NUMBERS_WIDTH = 16
_CSV_FIGURES = (
    *("latency_ms", "npu_cycles", "macs", "sram_bytes", "bandwidth_mb_s"),
    *("feasible", "pareto", "meets_threshold", "smallest", "reason"),
)
_CSV_LATER_FIGURES = (
    *("npu_mhz", "cpu_mhz", "fitted_sram_bytes", "energy_uj", "mean_power_mw", "top1"),
    *("slowest_ms", "worst_slack_ms", "too_close_to_call", "rank", "command"),
)
_CSV_JOB_FIGURES = ("latency_ms", "released", "missed", "worst_response_ms", "worst_case_ms")
_CSV_SEARCH_FIGURES = ("value", "fails_at", "monotonic")
_REMARKS = ("caveats", "notes")
_MARKS = {
    "front": "no other point beats it in time and in every cost at once",
    "slow": "it is feasible, but slower than the threshold",
    "?": "too close to call: a limit lies within the range that a board may give",
}


class Cost(NamedTuple):
    heading: str
    title: str
    phrase: str
    unit: int = 1
    form: str = ",.0f"

    def text(self, value: float | None) -> str:
        return "-" if value is None else format(value / self.unit, self.form)


COSTS = {
    "macs": Cost("MACs", "MACs per cycle", "{} MACs"),
    "npu_mhz": Cost("NPU\nMHz", "NPU clock (MHz)", "{} MHz of NPU clock", form="g"),
    "cpu_mhz": Cost("CPU\nMHz", "CPU clock (MHz)", "{} MHz of CPU clock", form="g"),
    "fitted_sram_bytes": Cost("SRAM\nKiB", "SRAM to fit (KiB)", "{} KiB of SRAM", 1024, ",.1f"),
    "bandwidth_mb_s": Cost("ext.\nMB/s", "external bandwidth (MB/s)", "{} MB/s external"),
    "energy_uj": Cost("uJ", "energy (uJ)", "{} uJ", form=",.5g"),
    "mean_power_mw": Cost("mW", "mean power (mW)", "{} mW", form=",.4g"),
}


def print_sweep(console: Console, sweep: Sweep) -> None:
    document = sweep.to_json()
    points, names = document["points"], short_names(document["varied"])
    rows = _abridged(points)
    title = "Points" if len(rows) == len(points) else f"Points ({len(rows)} of {len(points):,})"
    if document["rank_by"]:
        title += f", by {document['rank_by']}"
        rows.sort(key=lambda number: points[number]["rank"] or len(points) + 1)
    with answer_first(console, _choice(sweep, document, names), sweep.passed):
        show(console, _searches(rows, document, names))
        show(console, *_points(title, rows, document, names, console.width))
        show(console, table("Summary", (), _summary(document, names, sweep.resumed, len(rows))))
        checks = (c for c in sweep.checks if not c.passed or c.kind is not Kind.FEASIBLE)
        show(console, checks_table(checks), _reasons(rows, points), _notes(rows, points))
        for number in smallest_points(document)[:1]:
            if command := points[number]["command"]:
                console.print(f"To run point {number + 1}:")
                console.out(plain(f"  {command}"))  # unwrapped, so that it can be copied


def _choice(sweep: Sweep, document: Record, names: dict[str, str]) -> str:
    points, smallest = document["points"], smallest_points(document)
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


def _total_ms(point: Record) -> float:
    return float(sum(each["latency_ms"] for each in point["jobs"] or [point]))


def sweep_csv(document: Record) -> bytes:
    points, text = document["points"], io.StringIO()
    jobs = max(len(point["jobs"]) for point in points)
    of_jobs = [f"jobs.{number}.{key}" for number in range(jobs) for key in _CSV_JOB_FIGURES]
    parts = list(dict.fromkeys(part for point in points for part in point["load"]))
    of_search = _CSV_SEARCH_FIGURES * bool(document["search"])
    later = *_CSV_LATER_FIGURES, *(f"load.{p}" for p in parts), *(f"search.{k}" for k in of_search)
    writer = csv.writer(text)
    writer.writerow(
        map(csv_cell, (*document["varied"], *_CSV_FIGURES, *of_jobs, *_REMARKS, *later))
    )
    for point in points:
        figures = [job[key] for job in point["jobs"] for key in _CSV_JOB_FIGURES]
        figures += [None] * (len(of_jobs) - len(figures))
        cells = [*point["settings"].values(), *map(point.get, _CSV_FIGURES), *figures]
        cells += ["; ".join(point[key]) for key in _REMARKS]
        cells += [*map(point.get, _CSV_LATER_FIGURES), *map(point["load"].get, parts)]
        writer.writerow(map(csv_cell, (*cells, *(point["search"][key] for key in of_search))))
    return text.getvalue().encode(errors="backslashreplace")


def telling_costs(document: Record) -> list[str]:
    """The costs that differ between points. A CPU clock that is the NPU's says no more."""
    points = [point for point in document["points"] if point["macs"] is not None]
    costs = [key for key in document["costs"] if len({point[key] for point in points}) > 1]
    has_one_clock = all(point["cpu_mhz"] == point["npu_mhz"] for point in points)
    return [key for key in costs if not (key == "cpu_mhz" and has_one_clock)]


def short_names(keys: Sequence[str]) -> dict[str, str]:
    """The last part of each key, with as many before it as tell it from the others."""

    def endings(key: str) -> list[str]:
        parts = key.split(".")
        return [".".join(parts[first:]) for first in reversed(range(len(parts)))]

    uses = Counter(ending for key in keys for ending in endings(key))
    return {key: next((each for each in endings(key) if uses[each] == 1), key) for key in keys}


def design_text(point: Record, names: Mapping[str, str]) -> str:
    return ", ".join(f"{names[key]}={cell_text(each)}" for key, each in point["settings"].items())


def _abridged(points: Sequence[Record]) -> list[int]:
    """Of a long sweep: the smallest designs, the front and a few that are not feasible."""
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
    """The first, the last, and others evenly between."""
    if len(numbers) <= count:
        return numbers
    return [numbers[n * (len(numbers) - 1) // (count - 1)] for n in range(count)]


def _points(
    title: str, rows: list[int], document: Record, names: dict[str, str], width: int
) -> Iterator[Table]:
    """Where room is short, the costs get a table of their own, and then the keys share a column."""
    points = [document["points"][number] for number in rows]
    numbers, marks = {"#>": [str(n + 1) for n in rows]}, {"": list(map(_verdict, points))}
    times, costs = (
        {f"{heading}>": list(map(cell, points)) for heading, cell in figures(document)}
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
    """A heading can break between them."""
    return re.sub("[_.]", " ", name)


def _width(columns: Mapping[str, Sequence[str]]) -> int:
    texts = ([*_words(name).removesuffix(">").split(), *cells] for name, cells in columns.items())
    return sum(2 + max(map(len, each), default=0) for each in texts) - 1


def _value_text(value: object) -> str:
    text = cell_text(value)
    return text.removeprefix("ethos-") if text in NPUS else text


def _figures(document: Record) -> Iterator[tuple[str, Callable[[Record], str]]]:
    """The heading of each column, and what gives its cells."""
    points = document["points"]
    limits = {limit["kind"] for point in points for limit in point["limits"]}
    has_several = any(len(point["jobs"]) > 1 for point in points)
    if not (has_several and limits == {"deadline"}):
        yield "slowest\nms" if has_several else "ms", lambda point: _time(point["slowest_ms"])
    if "deadline" in limits:
        yield "slack\nms", _slack
    if any(point["load"] for point in points):
        yield "load", _load
    if any(point["top1"] is not None for point in points):
        yield "top-1", lambda point: "-" if point["top1"] is None else f"{point['top1']:.1%}"


def _cost_figures(document: Record) -> Iterator[tuple[str, Callable[[Record], str]]]:
    timed = [point for point in document["points"] if point["macs"] is not None]
    has_cores = any(job["core"] for point in timed for job in point["jobs"])
    for key in telling_costs(document):
        # A cost that is itself a varied key has its column already.
        if not all(point[key] == point["settings"].get(f"platform.{key}") for point in timed):
            yield "total\n" * has_cores + COSTS[key].heading, partial(_cost, key)


def _cost(key: str, point: Record) -> str:
    return COSTS[key].text(point[key])


def _time(time_ms: float | None) -> str:
    return "-" if time_ms is None else "-" * (time_ms < 0) + milliseconds(abs(time_ms))


def _slack(point: Record) -> str:
    slack_ms = point["worst_slack_ms"]
    if slack_ms is None and any(limit["time_ms"] is None for limit in point["limits"]):
        return "none"
    return f"{slack_ms:,.1f}" if abs(slack_ms or 0) >= 10 else _time(slack_ms)


def _load(point: Record) -> str:
    """Of the busiest part."""
    if not point["load"]:
        return "-"
    part = max(point["load"], key=point["load"].get)
    return f"{part} {percent(point['load'][part]):>4}"


def _marks(point: Record) -> list[str]:
    if not point["feasible"]:
        marks = ["infeasible"]
    elif point["smallest"]:
        marks = ["smallest"]
    else:
        marks = ["front"] * point["pareto"] + ["slow"] * (point["meets_threshold"] is False)
    return marks + ["?"] * bool(point["too_close_to_call"])


def _verdict(point: Record) -> str:
    return ", ".join(_marks(point)).replace(", ?", " ?")


def _searches(rows: list[int], document: Record, names: dict[str, str]) -> Table:
    if not (goal := document["search"]):
        return Table()
    answers = {n: [_answer(document["points"][n]["search"], goal["direction"])] for n in rows}
    title = f"The {goal['direction']} {names[goal['key']]} that works"
    return table(title, ("#", "answer"), _by_text(answers, rows))


def _answer(search: Record, direction: str) -> str:
    values = [each["value"] for each in search["tried"]]
    if search["value"] is None:
        tried = f"of {len(values)} values from {min(values)} to {max(values)}" if values else ""
        return f"none {tried}".strip()
    if search["fails_at"] is None:
        text = f"{search['value']}, the {direction} that was tried, so the limit was not found"
    else:
        text = f"{search['value']} was run and works, and {search['fails_at']} fails"
    if search["exceptions"]:
        text += f"; not monotonic, as it also fails at {', '.join(map(str, search['exceptions']))}"
    return text


def _reasons(rows: list[int], points: Sequence[Record]) -> Table:
    reasons = {n: [points[n]["reason"]] for n in rows if points[n]["reason"]}
    return table("Infeasible points", ("#", "reason"), _by_text(reasons, rows))


def _notes(rows: list[int], points: Sequence[Record]) -> Table:
    notes = {number: points[number]["notes"] + points[number]["caveats"] for number in rows}
    return table("Notes on points", ("#", "note"), _by_text(notes, rows))


def _by_text(texts: Mapping[int, Sequence[str]], rows: list[int]) -> Iterator[tuple[str, str]]:
    """Each text once, after the numbers of the points that have it."""
    numbers: dict[str, list[int]] = {}
    for number, own in sorted(texts.items()):
        for text in dict.fromkeys(own):
            numbers.setdefault(text, []).append(number + 1)
    for text, each in numbers.items():
        yield "all" if len(each) == len(rows) > 1 else fill(_runs(each), _NUMBERS_WIDTH), text


def _runs(numbers: Sequence[int]) -> str:
    """Such as "1-4, 7"."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda e: e[1] - e[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def smallest_points(document: Record) -> list[int]:
    points, costs = document["points"], document["costs"]
    numbers = (number for number, point in enumerate(points) if point["smallest"])
    return sorted(numbers, key=lambda n: (points[n]["rank"] or 0, *map(points[n].get, costs)))


def _summary(
    document: Record, names: dict[str, str], resumed: int, shown: int
) -> Iterator[tuple[str, str]]:
    points, compiles = document["points"], document["compiles"]
    feasible = [point for point in points if point["feasible"]]
    counts = f"{len(feasible):,} feasible, {sum(p['pareto'] for p in points):,} on the Pareto front"
    yield "points", f"{len(points):,}, from {compiles:,} compile{'s' * (compiles != 1)}: {counts}"
    if resumed:
        yield "resumed", f"{resumed:,} of them, from an earlier sweep"

    def described(point: Record) -> str:
        times = (f"{job['name']} {milliseconds(job['latency_ms'])}" for job in point["jobs"])
        latencies = " ms, ".join(times) or milliseconds(point["latency_ms"])
        return f"{latencies} ms with {design_text(point, names)}"

    if feasible:
        yield "fastest", described(min(feasible, key=_total_ms))
    energy = [key for key in document["costs"] if key in ENERGY]
    for key, cost in ((each, COSTS[each]) for each in energy):
        working = [point for point in feasible if point["meets_threshold"] is not False]
        if least := min(working, key=itemgetter(key), default=None):
            figure = cost.phrase.format(cost.text(least[key]))
            yield "least energy", f"{figure} with {design_text(least, names)}"
    smallest = smallest_points(document)
    for number in smallest[:_MOST_NAMED]:
        slack_ms, point = points[number]["worst_slack_ms"], points[number]
        spare = f"{_slack(point)} ms to spare with {design_text(point, names)}"
        yield "smallest", f"#{number + 1}: {described(point) if slack_ms is None else spare}"
    if len(smallest) > _MOST_NAMED:
        yield "smallest", f"and {len(smallest) - _MOST_NAMED:,} more"
    if same := [key for key in document["costs"] if len({p[key] for p in feasible}) == 1]:
        costs = (COSTS[key].phrase.format(_cost(key, feasible[0])) for key in same)
        yield "same costs", f"{', '.join(costs)}, at every feasible point"
    marks = {mark for point in points for mark in _marks(point)}
    yield from ((mark, meaning) for mark, meaning in _MARKS.items() if mark in marks)
    yield from (("note", note) for note in document["notes"])
    if shown < len(points):
        yield "note", "the table is abridged; --csv and --json hold every point"
