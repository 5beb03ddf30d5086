"""`npusim calibrate`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from npusim.cli import options
from npusim.errors import BadInput
from npusim.files import Outputs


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
    from npusim.report.calibration import calibration_json, print_calibration
    from npusim.report.console import terminal
    from npusim.studies.calibrate import calibrate
    from npusim.studies.calibrate.platform_file import platform_text

    if output is None:
        output = measurements.parent / f"{measurements.stem}-platform.toml"
        if os.path.lexists(output):
            raise BadInput(f"{output} is there already; to replace it, name it with --output")
    settings = options.settings_of(platform, npu, memory_mode, assignments)
    with Outputs({"--output": output, "--json": json_path}) as outputs:
        calibration = calibrate(measurements, settings)
        written_to = str(output) if calibration.passed else None
        if written_to:
            text = platform_text(calibration, output.parent)
            outputs.write(output, text.encode(errors="replace"))
        options.write_json(outputs, json_path, calibration_json(calibration, written_to))
    if not outputs.takes_standard_output:
        print_calibration(terminal(), calibration, written_to)
    raise typer.Exit(0 if calibration.passed else 1)
