"""What `npusim check` prints."""

from rich.console import Console

from npusim.findings import Severity
from npusim.report.cells import plain
from npusim.report.console import checks_table, print_fixes, show
from npusim.report.memory import arena_table
from npusim.studies.check import Checked


def print_checked(console: Console, checked: Checked) -> None:
    show(console, checks_table(checked.checks), arena_table(checked.memory))
    print_fixes(console, sorted(checked.checks, key=lambda check: check.passed))
    for note in checked.notes:
        console.print(plain(f"Note: {note}"))
    console.print(plain(f"{checked.name} {_verdict(checked)}"), style="bold")


def _verdict(checked: Checked) -> str:
    board = " and ".join(f"{each.name} ({each.npu})" for each in checked.cores.values())
    failed, unchecked = (
        ", ".join(dict.fromkeys(each.name for each in checked.findings if each.severity is wanted))
        for wanted in (Severity.FAIL, Severity.UNCHECKED)
    )
    if failed:
        return f"is not ready for {board}: {failed}"
    return f"is ready for {board}" + f"; not checked: {unchecked}" * bool(unchecked)
