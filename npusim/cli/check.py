"""`npusim check`"""

from typing import Annotated

import typer

from npusim.cli import options


def command(
    target: options.TargetArgument,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    vela_options: options.VelaOption = None,
    method: options.MethodOption = None,
    tensors: options.TensorsOption = None,
    arena: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="The firmware's arena: bytes, or as in 1100KiB."),
    ] = None,
    operators: Annotated[
        str | None,
        typer.Option(
            metavar="LIST|FILE",
            help="The operators that the firmware registers: CONV_2D,PAD or its source file.",
        ),
    ] = None,
    json_path: options.JsonOption = None,
) -> None:
    """Say whether a model will run on a board and, if not, what fixes it."""
    from npusim.commands.check import check
    from npusim.report.check import print_checked

    settings = options.overrides(assignments, method, tensors, vela_options)
    common = platform, npu, memory_mode, settings
    found = check(target, *common, arena=arena, operators=operators, json=json_path)
    options.finish(found, print_checked, json_path)
