"""`npusim calibrate`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from npusim.cli import options
from npusim.errors import BadInput


def command(
    measurements: Annotated[
        Path,
        typer.Argument(
            metavar="MEASUREMENTS",
            help="A CSV with the columns model, and npu_cycles, latency_ms or latency_us.",
            readable=False,
        ),
    ],
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    vela_options: options.VelaOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The platform file to write; by default NAME-platform.toml beside NAME.csv.",
        ),
    ] = None,
    json_path: options.JsonOption = None,
) -> None:
    """Fit a platform file to measurements of your own board."""
    from npusim.commands.calibrate import calibrate
    from npusim.report.calibration import print_calibration

    if output is None:
        output = measurements.parent / f"{measurements.stem}-platform.toml"
        if os.path.lexists(output):
            raise BadInput(f"{output} is there already; to replace it, name it with --output")
    settings = options.overrides(assignments, vela_options=vela_options)
    common = platform, npu, memory_mode, settings
    found = calibrate(measurements, *common, output=output, json=json_path)
    options.finish(found, print_calibration, json_path, output)
