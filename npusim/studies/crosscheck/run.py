"""Open a log, and hold every inference in it against the simulation."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import prod
from pathlib import Path

from npusim.errors import BadInput
from npusim.files import STANDARD_STREAM
from npusim.findings import Kind
from npusim.logs import LoggedInference, read_file, read_serial, read_stdin
from npusim.simulator.simulator import Simulator
from npusim.studies.crosscheck.counters import Tolerance
from npusim.studies.crosscheck.study import Crosscheck
from npusim.studies.crosscheck.summary import Summary
from npusim.studies.evaluate.labels import read_classes

_WINDOWS_PORT = re.compile(r"(\\\\\.\\)?COM\d+\\?", re.IGNORECASE)
_MODEL_SUFFIXES = (".tflite", ".pte", ".tosa", ".npz", ".toml")


def open_log(
    log: Path,
    baud: int,
    idle_seconds: float,
    on_listening: Callable[[], None] | None,
    summary: Summary,
) -> Iterator[LoggedInference]:
    """The summary is told of the capture as a whole, and of why listening to a port ended."""
    if log == STANDARD_STREAM:
        return read_stdin(summary.capture)
    if not os.path.exists(log) and not _WINDOWS_PORT.fullmatch(str(log)):  # noqa: PTH110
        raise BadInput(f"no such file or serial port: {log}")
    if _WINDOWS_PORT.fullmatch(str(log)) or log.is_char_device():
        inferences = read_serial(
            str(log),
            summary.capture,
            baud=baud,
            idle_seconds=idle_seconds,
            ended=summary.note_ending,
        )
        if on_listening:
            on_listening()
        return inferences
    if log.suffix.lower() in _MODEL_SUFFIXES:
        raise BadInput(f"{log}: not a log; write npusim crosscheck LOG TARGET, the log first")
    return read_file(log, summary.capture)


def class_names(path: Path, simulator: Simulator) -> list[str]:
    names = list(read_classes(path, simulator.scenario.limits))
    sizes = [prod(out.shape) for each in simulator.workloads for out in each.model.outputs[:1]]
    if len(names) not in sizes:
        raise BadInput(f"{path}: has {len(names):,} names, which is not one for each score")
    return names


def judge_log(
    summary: Summary, logged: Iterable[LoggedInference], tolerance: Tolerance, most: int | None
) -> None:
    """Add the first `most` inferences to the summary, and finish it."""
    study = Crosscheck(summary.twins, tolerance)
    for found in map(study.judge, islice(logged, most)):
        summary.add(found)
    summary.finish(most, study.closing_findings())
    if summary.passed:
        _refuse_unused(tolerance, summary)


def _refuse_unused(tolerance: Tolerance, summary: Summary) -> None:
    """A pass would otherwise seem to say that the board kept within the tolerance."""
    if tolerance.is_for_time and not summary.has_judged(Kind.CYCLES):
        option = "--tolerance-cycles" if tolerance.percent is None else "--tolerance-percent"
        raise BadInput(f"{option} cannot be applied: the log has no cycles and no time")
    if tolerance.beat_percent is not None and not summary.has_judged(Kind.BEATS):
        raise BadInput("--beat-tolerance-percent cannot be applied: the log has no beat counts")
