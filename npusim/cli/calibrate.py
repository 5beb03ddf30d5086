"""`npusim calibrate`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from npusim.cli import options
from npusim.errors import BadInput


def command(
    measurements: Annotated[
        list[Path],
        typer.Argument(
            metavar="CSV | LOG MODEL ...",
            help="Your board's logs, each followed by its model; or a CSV with the columns "
            "model, and npu_cycles, latency_ms, latency_us or log.",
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
            help="The file to write; by default NAME-platform.toml beside the first file.",
        ),
    ] = None,
    json_path: options.JsonOption = None,
) -> None:
    """Fit a platform file to measurements of your own board."""
    from npusim.commands.calibrate import calibrate
    from npusim.report.calibration import print_calibration

    if output is None:
        output = measurements[0].parent / f"{measurements[0].stem}-platform.toml"
        if os.path.lexists(output):
            raise BadInput(f"{output} is there already; to replace it, name it with --output")
    settings = options.overrides(assignments, vela_options=vela_options)
    common = platform, npu, memory_mode, settings
    found = calibrate(measurements, *common, output=output, json=json_path)
    options.finish(found, print_calibration, json_path, output)
