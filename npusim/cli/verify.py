"""`npusim verify`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from npusim.cli import options


def command(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="The uncompiled .tflite or .tosa.", readable=False)
    ],
    compiled: Annotated[
        Path | None,
        Argument(
            metavar="[COMPILED]",
            help="Vela's output or a .pte; by default it is built here.",
            readable=False,
        ),
    ] = None,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    vela_options: options.VelaOption = None,
    method: options.MethodOption = None,
    tensors: options.TensorsOption = None,
    inputs: options.InputOption = None,
    runs: Annotated[
        int, Option(metavar="N", min=0, max=1000, help="Runs on seeded inputs, besides --input.")
    ] = 8,
    json_path: options.JsonOption = None,
) -> None:
    """Find the first layer where the NPU leaves the reference."""
    from npusim.commands.verify import verify
    from npusim.report.verify import print_verified

    settings = options.overrides(assignments, method, tensors, vela_options)
    common = platform, npu, memory_mode, settings
    found = verify(source, compiled, *common, inputs=inputs, runs=runs, json=json_path)
    options.finish(found, print_verified, json_path)
