"""`npusim inspect`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from npusim.cli import options, remark


def command(
    target: options.TargetArgument,
    disassemble: Annotated[
        bool, Option("--disassemble", help="List every command, compiling first if need be.")
    ] = False,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    vela_options: options.VelaOption = None,
    method: options.MethodOption = None,
    tensors: options.TensorsOption = None,
    save: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the model that is shown; as C to a .h, .c or .cc."),
    ] = None,
    json_path: options.JsonOption = None,
) -> None:
    """Show what a model holds and needs. With an NPU or platform, as compiled for it."""
    from npusim.commands.inspect import inspect
    from npusim.report.inspection import print_inspection

    settings = options.overrides(assignments, method, tensors, vela_options)
    common = platform, npu, memory_mode, settings
    found = inspect(target, *common, disassemble=disassemble, save=save, json=json_path)
    for text in found.remarks:
        remark(text)
    options.finish(found, print_inspection, json_path, save)
