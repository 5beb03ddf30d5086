"""`npusim run`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from firmware_model.errors import BadInput
from npusim.cli import options

if TYPE_CHECKING:
    from npusim.result.records import Result


def command(
    target: options.TargetArgument,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    inputs: options.InputOption = None,
    expected: Annotated[
        list[str] | None, Option(metavar="FILE", help="For each output: a file to compare it with.")
    ] = None,
    max_rmse: Annotated[
        float | None, Option(metavar="X", help="The byte-level RMSE that --expected allows.")
    ] = None,
    threshold_ms: Annotated[float | None, Option(metavar="X", help="Fail if slower.")] = None,
    timing_only: Annotated[bool, Option("--timing-only", help="Compute no tensors.")] = False,
    json_path: options.JsonOption = None,
    output_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Write outputN.npy and outputN.bin.")
    ] = None,
    uart: Annotated[
        Path | None, Option(metavar="FILE", help="Write the firmware's log; - is standard output.")
    ] = None,
    log_format: Annotated[
        str | None,
        Option(
            metavar="F", help="core-22.02 (default), core-22.05, core-22.11, mlek or executorch."
        ),
    ] = None,
    print_bytes: Annotated[
        int | None, Option(metavar="N", help="Bytes of each output in the log; 512 by default.")
    ] = None,
) -> None:
    """Simulate: outputs, CRCs, time per layer, memory and the UART log."""
    from npusim.simulator.simulator import Simulator

    if timing_only and (expected or output_dir or uart):
        raise BadInput("--timing-only computes nothing for --expected, --output-dir or --uart")
    if json_path == uart == options.STANDARD_STREAM:
        raise BadInput("--json and --uart cannot both go to standard output")
    settings = options.settings_of(platform, npu, memory_mode, assignments) | {
        key: value
        for key, value in (
            ("jobs.0.input", inputs),
            ("jobs.0.expected", expected),
            ("max_rmse", max_rmse),
            ("threshold_ms", threshold_ms),
            ("log_format", log_format),
            ("print_bytes", print_bytes),
        )
        if value is not None
    }
    simulator = Simulator(target, settings=settings)
    result = simulator.estimate() if timing_only else simulator.run()
    if uart:
        options.write_output(uart, result.uart.encode(errors="replace"))
    if output_dir:
        _write_outputs(output_dir, result)
    if json_path:
        options.write_json(json_path, result.to_json())
    if options.STANDARD_STREAM not in (json_path, uart):
        from npusim.report.console import terminal
        from npusim.report.run import print_result

        print_result(terminal(), result, with_uart=not uart)
    raise typer.Exit(0 if result.passed else 1)


def _write_outputs(folder: Path, result: "Result") -> None:
    """With several jobs, the numbers run on from one job to the next."""
    import numpy as np

    from npusim.files import replacing, write_bytes

    inferences = [job.alone for job in result.jobs] or [result]
    for index, output in enumerate(each for inference in inferences for each in inference.outputs):
        write_bytes(folder / f"output{index}.bin", output.tobytes())
        with replacing(folder / f"output{index}.npy") as partial:
            np.save(partial, output)
