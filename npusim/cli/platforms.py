"""`npusim platforms`"""

import sys
from typing import Annotated

import typer

from npusim.cli import options
from npusim.files import Outputs


def command(
    name: Annotated[
        str | None, typer.Argument(help="A preset or a Vela ini to print as TOML.")
    ] = None,
    json_path: options.JsonOption = None,
) -> None:
    """List the presets, or print one as TOML to edit."""
    from npusim.config.platform_files import platform_toml
    from npusim.report.console import show, table, terminal
    from npusim.studies.document import write_json
    from npusim.studies.presets import presets

    with Outputs({"--json": json_path}) as outputs:
        write_json(outputs, json_path, found := presets(name))
    if outputs.takes_standard_output:
        return
    if name:
        sys.stdout.buffer.write(platform_toml(name))
        return
    rows = []
    for each in found.platforms:
        chip = f"{each.npu} at {each.npu_mhz:g} MHz, {each.cpu} at {each.host_mhz:g} MHz"
        rows.append((each.name, f"{each.description}\n{chip}"))
    show(terminal(), table("Presets, with their usual NPU and CPU", (), rows))
