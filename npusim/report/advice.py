"""The advice of a run: its lines in the summary, and the table of every change."""

import shlex
from collections.abc import Iterator

from rich.table import Table

from npusim.counts import counted
from npusim.report.console import table
from npusim.report.wording import milliseconds
from npusim.studies.advice.records import WORTHWHILE_PERCENT, Advice, Suggestion


def changes_table(advice: Advice) -> Table:
    rows = (
        (
            "\n  ".join([each.change, *([each.note] if each.note else change_options(each))]),
            "" if each.time_ms is None else milliseconds(each.time_ms),
            "" if each.gain_percent is None else f"{each.gain_percent:.1f}%",
        )
        for each in advice.changes
    )
    return table(f"Changes, and the {advice.measure}", ("change", "ms>", "gain>"), rows)


def change_options(change: Suggestion) -> list[str]:
    assignments = (
        f"{key}={value:.10g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in change.settings.items()
    )
    return [shlex.join(["--set", each]) for each in assignments]


def advice_lines(advice: Advice) -> Iterator[str]:
    worthwhile = [each for each in advice.changes if each.is_worthwhile]
    for of in dict.fromkeys(each.of for each in worthwhile):
        best = next(each for each in worthwhile if each.of == of)
        gain = f"by {best.gain_percent:.0f}%, to {milliseconds(best.time_ms or 0)} ms"
        how = change_options(best) or ["the model must be trained again"] * best.needs_training
        yield "\n".join([f"with {best.change}, the {advice.measure} falls {gain}", *how])
    if advice.is_thorough and not worthwhile:
        yield f"no change that was simulated gains {WORTHWHILE_PERCENT}%"
    left = (each for each in advice.changes if each.of == "model" and each.gain_percent is None)
    yield from (f"{each.change} ({each.note})" for each in left)
    untried = [each for each in advice.changes if each.gain_percent is None and not each.note]
    if untried:
        more = "more " * any(each.gain_percent is not None for each in advice.changes)
        count = counted(len(untried), f"{more}change")
        yield f"--advise simulates {count}, first {untried[0].change}"
