"""`npusim crosscheck`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from npusim.cli import options

_MOST = 10**12


def command(
    log: Annotated[
        Path,
        Argument(
            metavar="LOG", help="A file, - for standard input, or a serial port.", readable=False
        ),
    ],
    target: Annotated[
        Path | None,
        Argument(metavar="TARGET", help="A scenario (.toml) or a model.", readable=False),
    ] = None,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    vela_options: options.VelaOption = None,
    method: options.MethodOption = None,
    tensors: options.TensorsOption = None,
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="X",
            help="For each input, as for run. Further sets are for further inferences, in turn.",
        ),
    ] = None,
    expected: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="For each output: what you expect of the board."),
    ] = None,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="The classes' names, for a log that gives names.")
    ] = None,
    keep_state: Annotated[
        bool, Option("--keep-state", help="Do not reset the model's state between inferences.")
    ] = False,
    tolerance_percent: Annotated[
        float | None,
        Option(metavar="X", help="For the NPU's cycles, or else the CPU's or the time."),
    ] = None,
    tolerance_cycles: Annotated[
        int | None, Option(metavar="N", min=0, help="Allowed on top of that; 1000 by default.")
    ] = None,
    beat_tolerance_percent: Annotated[
        float | None, Option(metavar="X", help="For data beats; 1 by default.")
    ] = None,
    inferences: Annotated[
        int | None, Option(metavar="N", min=1, max=_MOST, help="Stop after this many.")
    ] = None,
    baud: Annotated[int, Option(metavar="N", help="Of a serial port.")] = 115_200,
    idle_seconds: Annotated[
        float, Option(metavar="X", help="Stop when a serial port is silent for this long.")
    ] = 10,
    json_path: options.JsonOption = None,
) -> None:
    """Hold a board's log against the simulation, and say why they differ."""
    from npusim.commands.crosscheck import crosscheck
    from npusim.report.crosscheck import print_crosscheck

    def announce() -> None:
        ending = f"Ctrl-C, or {idle_seconds:g} s of silence"
        print(f"Listening at {baud} baud until {ending}.", file=sys.stderr, flush=True)

    settings = options.overrides(assignments, method, tensors, vela_options)
    common = platform, npu, memory_mode, settings
    found = crosscheck(
        log,
        target,
        *common,
        inputs=inputs or None,
        expected=expected or None,
        classes=classes,
        keep_state=keep_state,
        tolerance_percent=tolerance_percent,
        tolerance_cycles=tolerance_cycles,
        beat_tolerance_percent=beat_tolerance_percent,
        inferences=inferences,
        baud=baud,
        idle_seconds=idle_seconds,
        json=json_path,
        on_listening=announce,
        keep_rows=False,
    )
    options.finish(found, print_crosscheck, json_path)
