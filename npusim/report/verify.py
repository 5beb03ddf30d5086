"""What `npusim verify` prints, and its JSON."""

from dataclasses import asdict
from typing import Any

from rich.console import Console

from npusim.findings import findings_json
from npusim.report.cells import plain
from npusim.report.console import checks_table, shortened, show, table
from npusim.studies.verify import Verdict, Verified

_MOST_ROWS = 12


def verify_json(verified: Verified) -> dict[str, Any]:
    first, comparison = verified.first_difference, verified.comparison
    return {
        "name": verified.name,
        "npu": verified.npu,
        "inputs": verified.inputs,
        "first_difference": asdict(first) if first else None,
        "differences": [asdict(difference) for difference in comparison.differences],
        "layers_compared": comparison.compared,
        "layers_not_seen": comparison.not_seen,
        **findings_json(verified.findings),
    }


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
    show(
        console,
        table(verified.name, (), facts),
        table(title, ("#>", "layer", "operator", "largest>", "kind"), rows),
        checks_table(verified.checks),
    )
    console.print(plain(_verdict(verified)), style="bold")


def _verdict(verified: Verified) -> str:
    first = verified.first_difference
    if first and first.kind is Verdict.MISCOMPILE:
        name = shortened(first.layer, 44)
        return f"Miscompile: the first wrong layer is {first.index}, {first.operator} '{name}'"
    if not verified.passed:
        return "The compiled model is faulty"
    return "No miscompile; some layers round differently" if first else "No difference"
