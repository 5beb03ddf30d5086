"""The tables that say something of each point: a search's answer, a reason or a note."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from textwrap import fill
from typing import Any

from rich.table import Table

from npusim.report.console import table
from npusim.studies.sweep.records import PointRow, Sweep

_NUMBERS_WIDTH = 16


def searches_table(rows: list[int], sweep: Sweep, names: dict[str, str]) -> Table:
    if not (goal := sweep.search):
        return Table()
    answers = {n: [_answer(sweep.points[n]["search"], goal["direction"])] for n in rows}
    title = f"The {goal['direction']} {names[goal['key']]} that works"
    return table(title, ("#", "answer"), _by_text(answers, rows))


def _answer(search: Mapping[str, Any], direction: str) -> str:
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


def reasons_table(rows: list[int], points: Sequence[PointRow]) -> Table:
    reasons = {n: [points[n]["reason"]] for n in rows if points[n]["reason"]}
    return table("Infeasible points", ("#", "reason"), _by_text(reasons, rows))


def notes_table(rows: list[int], points: Sequence[PointRow]) -> Table:
    notes = {number: points[number]["notes"] + points[number]["caveats"] for number in rows}
    return table("Notes on points", ("#", "note"), _by_text(notes, rows))


def _by_text(texts: Mapping[int, Sequence[str]], rows: list[int]) -> Iterator[tuple[str, str]]:
    """Yield each text once, after the numbers of the points that have it."""
    numbers: dict[str, list[int]] = {}
    for number, own in sorted(texts.items()):
        for text in dict.fromkeys(own):
            numbers.setdefault(text, []).append(number + 1)
    for text, each in numbers.items():
        yield "all" if len(each) == len(rows) > 1 else fill(_runs(each), _NUMBERS_WIDTH), text


def _runs(numbers: Sequence[int]) -> str:
    """Write rising numbers as ranges, such as "1-4, 7"."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda e: e[1] - e[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
