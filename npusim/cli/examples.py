"""`npusim examples`"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from npusim.report.cells import plain


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write them.", readable=False)],
) -> None:
    """Write models, scenarios, logs and a data set to try."""
    from npusim.commands.examples import examples
    from npusim.report.console import show, table, terminal
    from npusim.studies.examples import BOARD, CONTENTS

    kept = examples(folder)
    console = terminal()
    show(console, table(f"The examples are in {folder}", (), CONTENTS.items()))
    if kept:
        console.print(f"These differ from the examples, and were kept: {', '.join(kept)}.")
        console.print("Delete one and repeat this command to get the example back.\n")
    console.print("To start:")
    console.out(plain(f"  cd {shlex.quote(str(folder))}"))
    console.out(f"  npusim run keywords.tflite --platform {BOARD}")
