"""`npusim calibrate`"""

from pathlib import Path
from typing import Annotated

import typer

from npusim.cli import options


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
    from npusim.config.platform_files import inherited_paths
    from npusim.report.calibration import calibration_json, print_calibration
    from npusim.report.console import terminal
    from npusim.studies.calibrate import calibrate
    from npusim.studies.calibrate.platform_file import platform_text

    output = output or measurements.parent / f"{measurements.stem}-platform.toml"
    settings = options.settings_of(platform, npu, memory_mode, assignments)
    preset = settings["platform.preset"]
    read = measurements, *(inherited_paths(preset) if preset else ())
    outputs = {"--output": output, "--json": json_path}
    options.check_apart(outputs, read)
    calibration = calibrate(measurements, settings)
    options.check_apart(outputs, {row.measurement.model for row in calibration.comparisons})
    options.write_output(output, platform_text(calibration, output.parent).encode(errors="replace"))
    options.write_json(json_path, calibration_json(calibration, str(output)))
    if options.STANDARD_STREAM not in (json_path, output):
        print_calibration(terminal(), calibration, str(output))
