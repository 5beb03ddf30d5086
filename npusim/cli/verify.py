"""`npusim verify`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from npusim.cli import options
from npusim.errors import BadInput, KernelFailed
from npusim.files import Outputs


def command(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="The uncompiled model.", readable=False)
    ],
    compiled: Annotated[
        Path | None,
        Argument(
            metavar="[COMPILED]", help="Vela's output; by default it is built here.", readable=False
        ),
    ] = None,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    inputs: options.InputOption = None,
    runs: Annotated[
        int, Option(metavar="N", min=0, max=1000, help="Runs on seeded inputs, besides --input.")
    ] = 8,
    json_path: options.JsonOption = None,
) -> None:
    """Find the first layer where the NPU leaves the reference."""
    from npusim.report.console import terminal
    from npusim.report.verify import print_verified, verify_json
    from npusim.simulator.target import Target
    from npusim.studies.verify import verify

    settings = options.settings_of(platform, npu, memory_mode, assignments)
    with Outputs({"--json": json_path}) as outputs:
        target = Target.of(source).with_settings(settings | {"jobs.0.input": inputs})
        try:
            verified = verify(target, compiled, runs)
        except KernelFailed as error:
            if runs:
                raise BadInput(f"{error}. To run only your own inputs, give --runs 0") from None
            raise
        options.write_json(outputs, json_path, verify_json(verified))
    if not outputs.takes_standard_output:
        print_verified(terminal(), verified)
    raise typer.Exit(0 if verified.passed else 1)
