"""`npusim crosscheck`"""

import re
import sys
from collections.abc import Iterator
from itertools import islice
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from npusim.cli import options
from npusim.errors import BadInput
from npusim.files import STANDARD_STREAM, Outputs
from npusim.findings import Kind

if TYPE_CHECKING:
    from npusim.logs import LoggedInference
    from npusim.studies.crosscheck.counters import Tolerance
    from npusim.studies.crosscheck.summary import Summary
    from npusim.studies.crosscheck.twin import Twin

_WINDOWS_PORT = re.compile(r"(\\\\\.\\)?COM\d+\\?", re.IGNORECASE)
_MODEL_SUFFIXES = (".tflite", ".pte", ".tosa", ".npz", ".toml")
_JSON_IN_MEMORY_BYTES = 1 << 20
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
        Option(metavar="X", help="For the NPU's cycles, or else the CPU's."),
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
    if not all(0 <= (each or 0) <= _MOST for each in (tolerance_percent, beat_tolerance_percent)):
        raise BadInput("a tolerance must be a percentage from 0, such as 5")
    settings = options.settings_of(platform, npu, memory_mode, assignments)
    settings |= {"jobs.0.input": inputs or None, "jobs.0.expected": expected or None}
    given = *settings.values(), classes, tolerance_percent, tolerance_cycles, beat_tolerance_percent
    if target is None and (keep_state or any(each is not None for each in given)):
        raise BadInput("these options are for a simulation; give a model or scenario after the log")

    from npusim.report.console import terminal
    from npusim.report.crosscheck import print_crosscheck
    from npusim.studies.crosscheck.counters import Tolerance
    from npusim.studies.crosscheck.summary import Summary

    summary = Summary()
    tolerance = Tolerance(tolerance_percent, tolerance_cycles, beat_tolerance_percent)
    with Outputs({"--json": json_path}) as outputs:
        logged = _read(log, baud, idle_seconds, summary)
        twins = _twins(target, settings, keep_state, classes) if target else []
        _crosscheck(summary, logged, twins, tolerance, outputs, json_path, inferences)
    if not outputs.takes_standard_output:
        print_crosscheck(terminal(), summary, twins)
    raise typer.Exit(0 if summary.passed else 1)


def _read(
    log: Path, baud: int, idle_seconds: float, summary: "Summary"
) -> "Iterator[LoggedInference]":
    from npusim.logs import read_file, read_serial, read_stdin

    if log == STANDARD_STREAM:
        return read_stdin()
    if _WINDOWS_PORT.fullmatch(str(log)) or log.is_char_device():
        inferences = read_serial(
            str(log), baud=baud, idle_seconds=idle_seconds, ended=summary.note_ending
        )
        ending = f"Ctrl-C, or {idle_seconds:g} s of silence"
        print(f"Listening at {baud} baud until {ending}.", file=sys.stderr, flush=True)
        return inferences
    if not log.exists():
        raise BadInput(f"no such file or serial port: {log}")
    if log.suffix.lower() in _MODEL_SUFFIXES:
        raise BadInput(f"{log}: not a log; write npusim crosscheck LOG TARGET, the log first")
    return read_file(log)


def _twins(
    target: Path, settings: dict[str, Any], keep_state: bool, classes: Path | None
) -> "list[Twin]":
    from npusim.simulator.simulator import Simulator
    from npusim.studies.crosscheck.twin import twins_of
    from npusim.studies.evaluate.labels import read_classes

    simulator = Simulator(target, settings=settings)
    names = read_classes(classes, simulator.scenario.limits) if classes else []
    sizes = [prod(out.shape) for each in simulator.workloads for out in each.model.outputs[:1]]
    if classes and len(names) not in sizes:
        raise BadInput(f"{classes}: has {len(names):,} names, which is not one for each score")
    return twins_of(simulator, keep_state=keep_state, classes=names)


def _crosscheck(
    summary: "Summary",
    logged: "Iterator[LoggedInference]",
    twins: "list[Twin]",
    tolerance: "Tolerance",
    outputs: Outputs,
    json_path: Path | None,
    most: int | None,
) -> None:
    from tempfile import SpooledTemporaryFile

    from npusim.report.crosscheck import inference_json, write_json
    from npusim.studies.crosscheck.study import Crosscheck

    study = Crosscheck(twins, tolerance)
    with SpooledTemporaryFile(_JSON_IN_MEMORY_BYTES) as rows:
        for found in map(study.judge, islice(logged, most)):
            summary.add(found)
            if json_path:
                rows.write(inference_json(found))
        summary.finish(twins, most, study.closing_findings())
        if summary.passed:
            _refuse_unused(tolerance, summary)
        if json_path:
            with outputs.open(json_path) as file:
                write_json(file, summary, rows)


def _refuse_unused(tolerance: "Tolerance", summary: "Summary") -> None:
    """A pass would otherwise seem to say that the board kept within the tolerance."""
    if tolerance.is_for_time and not summary.has_judged(Kind.CYCLES):
        option = "--tolerance-cycles" if tolerance.percent is None else "--tolerance-percent"
        raise BadInput(f"{option} cannot be applied: the log has no cycles of the NPU or the CPU")
    if tolerance.beat_percent is not None and not summary.has_judged(Kind.BEATS):
        raise BadInput("--beat-tolerance-percent cannot be applied: the log has no beat counts")
