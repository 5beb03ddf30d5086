"""What `npusim check` prints."""

from rich.console import Console

from npusim.findings import Severity
from npusim.report.console import answer_first, checks_table, print_fixes, show, table
from npusim.report.memory import arena_table
from npusim.report.wording import names_of
from npusim.studies.check import Checked


def print_checked(console: Console, checked: Checked) -> None:
    checks = sorted(checked.checks, key=lambda check: check.passed)
    with answer_first(console, f"{checked.name} {_verdict(checked)}.", checked.passed):
        show(console, checks_table(checks))
        print_fixes(console, checks)
        show(console, arena_table(checked.memory))
        show(console, table("", (), (("note", note) for note in checked.notes)))


def _verdict(checked: Checked) -> str:
    boards = dict.fromkeys(f"{each.name} ({each.npu})" for each in checked.cores.values())
    board = " and ".join(boards)
    if failed := names_of(checked.findings, Severity.FAIL):
        return f"is not ready for {board}.\nFailed: {failed}"
    unchecked = names_of(checked.findings, Severity.UNCHECKED)
    return f"is ready for {board}" + f"; not checked: {unchecked}" * bool(unchecked)
