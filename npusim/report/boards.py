"""`boards` at the terminal: the answer, a row for each board, and then the reasons."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import floor, log10

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from npusim.report.cells import plain
from npusim.report.console import show, table_without
from npusim.result.records import Evidence
from npusim.studies.boards.records import BoardRow, Boards

_WIDTH = 80
_HEADERS = "preset", "NPU", "fits", "ms>", "range>", "evidence", "in time"
_EVIDENCE = {Evidence.REFERENCE: "FVP", Evidence.FITTED: "fitted", Evidence.OTHER_SETTINGS: "other"}
_MEANINGS = {
    Evidence.MEASURED: "held against this board, on networks that it was not fitted to",
    Evidence.FITTED: "held against this board, but only on networks that it was fitted to",
    Evidence.OTHER_SETTINGS: "this board was measured, but with other settings",
    Evidence.NONE: "never held against this board",
    Evidence.REFERENCE: "held against Arm's own model of this reference system",
}


def print_boards(console: Console, found: Boards) -> None:
    console.width = min(console.width, _WIDTH)
    for line in _answer(found):
        console.print(plain(line), style="bold")
    console.print()
    hidden = ["in time"] * (not any(row.time_checks for row in found.rows))
    if not any(row.fits for row in found.rows):
        hidden += "ms>", "range>", "evidence"
    show(console, table_without(hidden, "", _HEADERS, list(map(_cells, found.rows))))
    _print_reasons(console, found)
    for line in [*_legend(found.rows), *(f"Note: {each}" for each in found.notes)]:
        console.print(plain(line))


def _answer(found: Boards) -> Iterator[str]:
    yield f"{found.name} {found.checks[0].detail}."
    fitting = (row for row in found.rows if row.fits and not row.is_reference)
    if best := next(fitting, None):
        figures = f"{_figure(best.latency_ms or 0)} ms ({_range(best)})"
        yield f"Fastest: {_name(best)}, {figures}{' with other settings' * bool(best.settings)}."


def _cells(row: BoardRow) -> list[object]:
    named: list[object] = [row.platform, _npu(row)]
    if not row.fits or not row.confidence:
        return [*named, Text("?") if row.error else Text("no", style="red"), "", "", "", ""]
    in_time = Text("yes", style="green") if row.passed else Text("no", style="red")
    if row.is_too_close:
        in_time = Text(f"{in_time}?", style="yellow")
    fits = Text("if set", style="yellow") if row.settings else Text("yes", style="green")
    figures = _figure(row.latency_ms or 0), _range(row)
    return [*named, fits, *figures, _word(row.confidence.evidence), in_time]


def _print_reasons(console: Console, found: Boards) -> None:
    """Boards that have the same reasons share an entry."""
    alike: defaultdict[tuple[str, tuple[str, ...], str], list[str]] = defaultdict(list)
    for_others = [row for row in found.rows if found.compiled_for not in (None, row.npu)]
    if for_others:
        compiled = f"The model is compiled for {found.compiled_for}, so it fits no other NPU."
        console.print(f"{compiled} Give its source to try those.\n")
    for row in (row for row in found.rows if row not in for_others):
        faults = row.usual_faults or row.faults
        reasons = [row.error] if row.error else [f"{f.name}: {f.detail}" for f in faults]
        heading = "Fits only with other settings on" if row.settings else "Does not fit"
        if reasons:
            key = "Could not be worked out for" if row.error else heading, tuple(reasons)
            alike[*key, row.set_options].append(_name(row))
    for (heading, shared, options), names in alike.items():
        console.print(plain(f"{heading} {', '.join(names)}:"))
        for reason in shared:
            console.print(Padding(Text(plain(reason)), (0, 0, 0, 2), expand=False))
        console.out(f"  {options}\n" * bool(options))  # unwrapped, so that it can be copied


def _legend(rows: Sequence[BoardRow]) -> Iterator[str]:
    if any(row.is_too_close for row in rows):
        yield "yes? and no?: too close to call, as the limit lies within the range"
    shown = {row.confidence.evidence for row in rows if row.confidence}
    yield from (f"{_word(each)}: {text}" for each, text in _MEANINGS.items() if each in shown)
    if not all(row.fits for row in rows):
        yield "For the fixes, run npusim check with --platform and --npu."


def _word(evidence: Evidence) -> str:
    return _EVIDENCE.get(evidence, evidence.value)


def _npu(row: BoardRow) -> str:
    return row.npu.removeprefix("ethos-").upper()


def _name(row: BoardRow) -> str:
    return f"{row.platform} ({_npu(row)})"


def _range(row: BoardRow) -> str:
    return "-".join(map(_figure, row.latency_range_ms or ()))


def _figure(time_ms: float) -> str:
    """Three digits, which is more than any board's evidence supports."""
    decimals = 2 - floor(log10(time_ms)) if time_ms else 0
    return f"{time_ms:.{min(max(decimals, 0), 3)}f}"
