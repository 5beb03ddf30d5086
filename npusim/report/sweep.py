"""The tables and the CSV of `npusim sweep`, from its JSON document."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from rich.console import Console
from rich.table import Table

from npusim.findings import Kind
from npusim.report.cells import cell_text, csv_cell
from npusim.report.console import checks_table, milliseconds, show, table
from npusim.studies.sweep.records import Sweep

Record: TypeAlias = Mapping[str, Any]

_MOST_ROWS = 40
_MOST_REASONS = 8
_MOST_NAMED = 5
_MOST_KEY_COLUMNS = 4
_CSV_FIGURES = (
    *("latency_ms", "npu_cycles", "macs", "sram_bytes", "bandwidth_mb_s"),
    *("feasible", "pareto", "meets_threshold", "smallest", "reason"),
)
_CSV_JOB_FIGURES = ("latency_ms", "released", "missed", "worst_response_ms", "worst_case_ms")
_REMARKS = ("caveats", "notes")


def print_sweep(console: Console, sweep: Sweep) -> None:
    document = sweep.to_json()
    points, names = document["points"], short_names(document["varied"])
    rows = _abridged(points)
    title = "Points" if len(rows) == len(points) else f"Points ({len(rows)} of {len(points):,})"
    show(console, _points(title, rows, points, names), _reasons(rows, points), _notes(rows, points))
    show(console, table("Summary", (), _summary(document, names, sweep.resumed, len(rows))))
    checks = (c for c in sweep.checks if not c.passed or c.kind is not Kind.FEASIBLE)
    show(console, checks_table(checks))


def sweep_csv(document: Record) -> bytes:
    points, text = document["points"], io.StringIO()
    jobs = max(len(point["jobs"]) for point in points)
    of_jobs = [f"jobs.{number}.{key}" for number in range(jobs) for key in _CSV_JOB_FIGURES]
    writer = csv.writer(text)
    writer.writerow(map(csv_cell, (*document["varied"], *_CSV_FIGURES, *of_jobs, *_REMARKS)))
    for point in points:
        figures = [job[key] for job in point["jobs"] for key in _CSV_JOB_FIGURES]
        figures += [None] * (len(of_jobs) - len(figures))
        cells = *point["settings"].values(), *(point[key] for key in _CSV_FIGURES), *figures
        writer.writerow(map(csv_cell, (*cells, *("; ".join(point[key]) for key in _REMARKS))))
    return text.getvalue().encode(errors="backslashreplace")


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


def _points(title: str, rows: list[int], points: Sequence[Record], names: dict[str, str]) -> Table:
    has_jobs = any(points[number]["jobs"] for number in rows)
    has_columns = len(names) <= _MOST_KEY_COLUMNS
    keys = [name.replace("_", " ") for name in names.values()] if has_columns else ["settings"]
    figures = "ms>", *["missed>", "worst\ncase>"] * has_jobs, "MACs>", "SRAM\nKiB>", "ext.\nMB/s>"

    def row(number: int) -> Iterator[object]:
        point = points[number]
        yield number + 1
        yield from (
            map(cell_text, point["settings"].values())
            if has_columns
            else [design_text(point, names)]
        )
        latencies = (each["latency_ms"] for each in point["jobs"] or [point])
        yield ", ".join("-" if ms is None else milliseconds(ms) for ms in latencies)
        if has_jobs:
            yield f"{sum(job['missed'] for job in point['jobs']):,}" if point["jobs"] else "-"
            worst = (job["worst_case_ms"] for job in point["jobs"])
            yield ", ".join("no bound" if ms is None else milliseconds(ms) for ms in worst) or "-"
        yield "-" if point["macs"] is None else point["macs"]
        yield "-" if point["sram_bytes"] is None else f"{point['sram_bytes'] / 1024:,.1f}"
        yield "-" if point["bandwidth_mb_s"] is None else f"{point['bandwidth_mb_s']:,.0f}"
        yield _verdict(point)

    result = table(title, ("#>", *keys, *figures, ""), map(list, map(row, rows)))
    result.columns[-1].no_wrap = True
    for column in result.columns[1 : 1 + len(keys) * has_columns]:
        widths = [len(str(cell)) for cell in column.cells]
        column.max_width = max(*widths, *map(len, str(column.header).split()))
    return result


def _verdict(point: Record) -> str:
    if not point["feasible"]:
        return "infeasible"
    marks = {
        "front": point["pareto"],
        "smallest": point["smallest"],
        "slow": point["meets_threshold"] is False,
    }
    return ", ".join(mark for mark, applies in marks.items() if applies)


def _reasons(rows: list[int], points: Sequence[Record]) -> Table:
    reasons = {n: [points[n]["reason"]] for n in rows if points[n]["reason"]}
    return table("Infeasible points", ("#", "reason"), _by_text(reasons, rows))


def _notes(rows: list[int], points: Sequence[Record]) -> Table:
    notes = {number: points[number]["notes"] for number in rows}
    return table("Notes on points", ("#", "note"), _by_text(notes, rows))


def _by_text(texts: Mapping[int, Sequence[str]], rows: list[int]) -> Iterator[tuple[str, str]]:
    """Each text once, after the numbers of the points that have it."""
    numbers: dict[str, list[str]] = {}
    for number, own in texts.items():
        for text in own:
            numbers.setdefault(text, []).append(str(number + 1))
    for text, each in numbers.items():
        yield "all" if len(each) == len(rows) > 1 else ", ".join(each), text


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

    def total_ms(point: Record) -> float:
        return float(sum(each["latency_ms"] for each in point["jobs"] or [point]))

    if feasible:
        yield "fastest", described(min(feasible, key=total_ms))
    smallest = [point for point in points if point["smallest"]]
    smallest.sort(key=lambda p: (p["macs"], p["sram_bytes"], p["bandwidth_mb_s"], p["latency_ms"]))
    yield from (("smallest", described(point)) for point in smallest[:_MOST_NAMED])
    if len(smallest) > _MOST_NAMED:
        yield "smallest", f"and {len(smallest) - _MOST_NAMED:,} more"
    caveats = Counter(caveat for point in points for caveat in point["caveats"])
    for caveat, count in caveats.most_common(_MOST_REASONS):
        yield "note", caveat + f" ({count:,} of the points)" * (count < len(points))
    yield from (("note", note) for note in document["notes"])
    if shown < len(points):
        yield "note", "the table is abridged; --csv and --json hold every point"
