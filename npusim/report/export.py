"""What `npusim export` prints."""

import shlex
from dataclasses import replace

from rich.console import Console

from npusim.report.cells import plain
from npusim.report.check import print_checked
from npusim.report.console import show, table
from npusim.studies.export.records import README, Exported


def print_exported(console: Console, exported: Exported) -> None:
    print_checked(console, replace(exported.checked, findings=exported.findings))
    if not (kit := exported.kit):
        console.print(plain(f"Nothing was written to {exported.folder}"), style="bold")
        return
    console.print()
    facts = [("files", ", ".join(exported.files))]
    facts += [(f"input {index}", note) for index, note in enumerate(kit.input_notes)]
    show(console, table(f"Written to {exported.folder}", (), facts))
    if kit.vela:
        console.print(f"To compile the same bytes there with Vela {kit.vela.version}:")
        console.print(plain(f"  {shlex.join(kit.vela.command)}"), soft_wrap=True)
    console.print(plain(f"Next, read {exported.folder / README}"))
