"""`npusim fvp-launchers`"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from npusim.report.cells import plain


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write them.", readable=False)],
) -> None:
    """Write launchers with the names and flags of Arm's FVP, which run npusim."""
    from npusim.cli.fvp.launchers import write_launchers

    write_launchers(folder)
    quoted = plain(shlex.quote(str(folder.absolute())))
    print("The launchers are written. Put them on PATH, or install them in MLIA:")
    print(f'  export PATH={quoted}:"$PATH"')
    print(f"  mlia backend install corstone-300 --path {quoted} --noninteractive")
