"""What `npusim check` prints, and its JSON."""

from typing import Any

from rich.console import Console

from npusim.report.cells import plain
from npusim.report.console import checks_table, show
from npusim.studies.check import Checked


def check_json(checked: Checked) -> dict[str, Any]:
    return {
        "name": checked.name,
        "platform": checked.platform.name,
        "npu": checked.platform.npu,
        "notes": list(checked.notes),
        "checks": [finding.to_json() for finding in checked.findings],
    }


def print_checked(console: Console, checked: Checked) -> None:
    show(console, checks_table(checked.findings))
    for finding in sorted(checked.findings, key=lambda finding: finding.passed):
        if finding.fix:
            heading = "To do for" if finding.passed else "To fix"
            console.print(plain(f"{heading} {finding.name}: {finding.fix}"))
            # Unwrapped, so that they can be copied.
            console.out(plain("".join(f"  {line}\n" for line in finding.commands)))
    for note in checked.notes:
        console.print(plain(f"Note: {note}"))
    failed = [finding.name for finding in checked.findings if not finding.passed]
    board = f"{checked.platform.name} ({checked.platform.npu})"
    verdict = (
        f"is not ready for {board}: {', '.join(failed)}" if failed else f"is ready for {board}"
    )
    console.print(plain(f"{checked.name} {verdict}"), style="bold")
