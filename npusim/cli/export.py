"""`npusim export`"""

from pathlib import Path
from typing import Annotated

import typer

from npusim.cli import options


def command(
    target: options.TargetArgument,
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder for the files.", readable=False)
    ],
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    vela_options: options.VelaOption = None,
    method: options.MethodOption = None,
    tensors: options.TensorsOption = None,
    inputs: options.InputOption = None,
    json_path: options.JsonOption = None,
) -> None:
    """Write the model, a test vector and the arena's size as C headers for firmware."""
    from npusim.commands.export import export
    from npusim.report.export import print_exported

    settings = options.overrides(assignments, method, tensors, vela_options)
    common = platform, npu, memory_mode, settings
    found = export(target, folder, *common, inputs=inputs, json=json_path)
    options.finish(found, print_exported, json_path)
