"""What `npusim verify` prints."""

from rich.console import Console

from npusim.report.console import answer_first, checks_table, show, table
from npusim.report.wording import shortened
from npusim.simulator.verification.differences import Verdict
from npusim.studies.verify import Verified

_MOST_ROWS = 12


def print_verified(console: Console, verified: Verified) -> None:
    comparison = verified.comparison
    facts = [("NPU", verified.npu), ("runs", str(len(verified.inputs)))]
    if layers := comparison.compared + len(comparison.not_seen):
        facts.append(("compared", f"{comparison.compared} of {layers} layers"))
    facts += [("note", text) for text in verified.notes]
    gravest = sorted(comparison.differences, key=lambda each: each.kind is not Verdict.MISCOMPILE)
    rows = (
        (
            each.index,
            shortened(each.layer, 44),
            each.operator,
            "" if each.max_abs is None else f"{each.max_abs:g}",
            each.kind,
        )
        for each in sorted(gravest[:_MOST_ROWS], key=lambda each: each.index)
    )
    title = "Differences" + f" ({_MOST_ROWS} of {len(gravest)})" * (len(gravest) > _MOST_ROWS)
    with answer_first(console, f"{_verdict(verified)}.", verified.passed):
        show(
            console,
            table(verified.name, (), facts),
            table(title, ("#>", "layer", "operator", "largest>", "kind"), rows),
            checks_table(verified.checks),
        )


def _verdict(verified: Verified) -> str:
    first = verified.first_difference
    if first and first.kind is Verdict.MISCOMPILE:
        name = shortened(first.layer, 44)
        later = f", or a later one up to {max(first.candidates)}" * (len(first.candidates) > 1)
        return (
            f"Miscompile: the first wrong layer is {first.index}, {first.operator} '{name}'{later}"
        )
    if not verified.passed:
        return "The compiled model is faulty"
    return "No miscompile; some layers round differently" if first else "No difference"
