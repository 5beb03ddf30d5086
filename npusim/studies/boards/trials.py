"""Check and time setups on the workers. Each distinct build is compiled once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from npusim.errors import NpusimError
from npusim.models.fitting import Build
from npusim.models.vela import Compiled
from npusim.parallel import Progress, Task, Workers
from npusim.simulator.cache import Cache
from npusim.simulator.loader import Setup, build
from npusim.simulator.simulator import Simulator
from npusim.studies.boards.records import OF_TIME, BoardRow
from npusim.studies.check import check_design
from npusim.studies.workers import builds_of, compile_all


class Trial(NamedTuple):
    row: BoardRow  # with only what names it
    setup: Setup


class TrialRunner:
    def __init__(self, workers: Workers, progress: Progress) -> None:
        self._workers, self._progress = workers, progress
        self._built: dict[Build, Compiled | NpusimError] = {}

    def rows(self, trials: Sequence[Trial]) -> list[BoardRow]:
        self._compile([each for trial in trials for each in builds_of(trial.setup.files)])
        rows, tasks = {}, []
        for number, trial in enumerate(trials):
            own = {each: self._built[each] for each in builds_of(trial.setup.files)}
            if errors := [each for each in own.values() if isinstance(each, NpusimError)]:
                rows[number] = replace(trial.row, error=str(errors[0]))
            else:
                tasks.append(Task(number, _judge, (trial, own)))
        self._progress("timing", len(rows), len(trials))
        for number, row in self._workers.run(tasks, len(tasks)):
            rows[number] = row
            self._progress("timing", len(rows), len(trials))
        return [rows[number] for number in range(len(trials))]

    def _compile(self, builds: Sequence[Build]) -> None:
        missing = [each for each in dict.fromkeys(builds) if each not in self._built]
        self._built.update(compile_all(self._workers, missing, self._progress))


def _judge() -> Callable[[tuple[Trial, Mapping[Build, Compiled]]], BoardRow]:
    return partial(_row_or_error, Cache())


def _row_or_error(cache: Cache, item: tuple[Trial, Mapping[Build, Compiled]]) -> BoardRow:
    try:
        return _row(*item, cache)
    except NpusimError as error:
        return replace(item[0].row, error=str(error))


def _row(trial: Trial, built: Mapping[Build, Compiled], cache: Cache) -> BoardRow:
    design = build(trial.setup, cache, built)
    checked = check_design(design, with_layers=False)
    row = replace(trial.row, findings=checked.findings, memory=checked.memory)
    if not row.fits:
        return row
    result = Simulator(design).estimate()
    of_run = [each for each in result.checks if each.kind in OF_TIME or not each.passed]
    row = replace(row, findings=[*row.findings, *of_run])
    if not row.fits:
        return row
    slowest = max(result.inferences, key=lambda each: each.latency_ms or 0)
    return replace(
        row,
        latency_ms=slowest.latency_ms,
        latency_range_ms=slowest.latency_range_ms,
        confidence=result.confidence,
    )
