"""`npusim check`"""

from typing import Annotated

import typer

from npusim.cli import options
from npusim.files import Outputs


def command(
    target: options.TargetArgument,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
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
    from npusim.config.sizes import parse_size
    from npusim.report.check import check_json, print_checked
    from npusim.report.console import terminal
    from npusim.simulator.target import Target
    from npusim.studies.check import check
    from npusim.studies.check.resolver import read_resolver

    settings = options.settings_of(platform, npu, memory_mode, assignments)
    with Outputs({"--json": json_path}) as outputs:
        chosen = Target.of(target).with_settings(settings)
        arena_bytes = None if arena is None else parse_size(arena, "--arena")
        checked = check(
            chosen, arena_bytes, None if operators is None else read_resolver(operators)
        )
        options.write_json(outputs, json_path, check_json(checked))
    if not outputs.takes_standard_output:
        print_checked(terminal(), checked)
    raise typer.Exit(0 if checked.passed else 1)
