"""Run a sweep: compile each set of options once, and re-time the points that share it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from npusim.errors import NpusimError, Unfinished
from npusim.findings import Kind, note
from npusim.models.fitting import Build
from npusim.models.vela import Compiled
from npusim.models.vela_config import unused_compiler_keys
from npusim.parallel import Progress, Task, Workers
from npusim.simulator.loader import ModelFile, Setup
from npusim.studies.sweep.axes import Grid
from npusim.studies.sweep.journal import Journal
from npusim.studies.sweep.measure import PointOutcome, measurer
from npusim.studies.sweep.plan import PointSettler
from npusim.studies.sweep.records import Sweep, rank_points
from npusim.studies.workers import compile_all

_Models = tuple[ModelFile, ...]
_GROUPS_AT_ONCE = 64  # whose compiled models are held in memory


def run_sweep(grid: Grid, workers: Workers, journal: Journal, progress: Progress) -> Sweep:
    return _Runner(grid, workers, journal, progress).run()


class _Runner:
    def __init__(self, grid: Grid, workers: Workers, journal: Journal, progress: Progress) -> None:
        self._points, self._workers, self._journal = PointSettler(grid), workers, journal
        self._size, self._progress = grid.size, progress
        self._done: dict[int, PointOutcome] = {}
        self._unfinished: dict[int, str] = {}  # the points that could not be worked out, and why
        self._keys: dict[int, str] = {}
        self._thresholds_ms: list[float | None] = [None] * grid.size

    def run(self) -> Sweep:
        groups = self._grouped()
        resumed = self._resume()
        waiting = {
            models: left
            for models, numbers in groups.items()
            if (left := [number for number in numbers if number not in self._done])
        }
        self._measure(waiting)
        if self._unfinished:
            raise self._incomplete()
        self._progress("timing", self._size, self._size)
        measurements = [self._done[number] for number in range(self._size)]
        compiles = len({build for models in groups for build in _builds(models)})
        notes = [note(Kind.SETTINGS, each) for each in self._notes(compiles)]
        return rank_points(
            self._points.grid,
            measurements,
            self._thresholds_ms,
            notes,
            compiles=compiles,
            resumed=resumed,
        )

    def _grouped(self) -> dict[_Models, list[int]]:
        """Points with the same `npu_timing` are put together, as they share more."""
        groups: defaultdict[_Models, defaultdict[object, list[int]]]
        groups = defaultdict(lambda: defaultdict(list))
        for number in range(self._size):
            self._progress("planning", number, self._size)
            if setup := self._setup(number):
                groups[setup.files][setup.platform.npu_timing].append(number)
        return {
            models: [number for numbers in by_timing.values() for number in numbers]
            for models, by_timing in groups.items()
        }

    def _setup(self, number: int) -> Setup | None:
        setup = self._points.setup(number)
        if isinstance(setup, NpusimError):
            self._give_up([number], setup)
            return None
        # The threshold is applied afterwards, so that trying another one times nothing again.
        self._thresholds_ms[number] = setup.scenario.threshold_ms
        setup = replace(setup, scenario=setup.scenario.replace(threshold_ms=None))
        if number not in self._keys:
            self._keys[number] = self._journal.key(setup)
        return setup

    def _resume(self) -> int:
        wanted = set(self._keys.values())
        kept = {key: measurement for key, measurement in self._journal.read() if key in wanted}
        found = {number: kept[key] for number, key in self._keys.items() if key in kept}
        self._done |= found
        return len(found)

    def _measure(self, groups: dict[_Models, list[int]]) -> None:
        uses = Counter(build for models in groups for build in _builds(models))
        built: dict[Build, Compiled | NpusimError] = {}
        order = list(groups)
        for first in range(0, len(order), _GROUPS_AT_ONCE):
            wave = {models: groups[models] for models in order[first : first + _GROUPS_AT_ONCE]}
            needed = [build for models in wave for build in _builds(models)]
            built |= self._compiled([each for each in dict.fromkeys(needed) if each not in built])
            self._progress("timing", len(self._done), self._size)
            count = sum(map(len, wave.values()))
            for number, outcome in self._workers.run(self._tasks(wave, built), count):
                if isinstance(outcome, Unfinished):
                    self._give_up([number], outcome)
                    continue
                self._journal.add(self._keys[number], outcome)
                self._done[number] = outcome
                self._progress("timing", len(self._done), self._size)
            uses.subtract(needed)
            built = {build: outcome for build, outcome in built.items() if uses[build]}

    def _compiled(self, builds: list[Build]) -> Iterator[tuple[Build, Compiled | NpusimError]]:
        self._progress("compiling", 0, len(builds))
        for count, entry in enumerate(compile_all(self._workers, builds), 1):
            self._progress("compiling", count, len(builds))
            yield entry

    def _tasks(
        self, wave: dict[_Models, list[int]], built: dict[Build, Compiled | NpusimError]
    ) -> Iterator[Task]:
        """A task is one point, so that no finished point waits unsaved in a worker."""
        for models, numbers in wave.items():
            own = {build: built[build] for build in _builds(models)}
            compiled = {build: each for build, each in own.items() if isinstance(each, Compiled)}
            outcomes = ((own[file.build], file.source) for file in models if file.build)
            if failed := [(each, who) for each, who in outcomes if isinstance(each, NpusimError)]:
                self._give_up(numbers, *failed[0])
                continue
            start = partial(measurer, models, compiled)
            for number in numbers:
                if setup := self._setup(number):
                    yield Task(number, start, replace(setup, files=()))

    def _give_up(self, numbers: list[int], error: NpusimError, culprit: str = "") -> None:
        """Nothing is saved of these points, so the next sweep tries them again."""
        reason = f"{culprit}: " * bool(culprit) + str(error)
        if isinstance(error, Unfinished):
            self._unfinished |= dict.fromkeys(numbers, reason)
        else:
            self._done |= dict.fromkeys(numbers, PointOutcome(reason))

    def _incomplete(self) -> Unfinished:
        """Any such point could be the best one, so there is no front to show."""
        grid, (number, reason) = self._points.grid, min(self._unfinished.items())
        settings = grid.settings(grid.positions(number))
        design = ", ".join(f"{key}={value}" for key, value in settings.items())
        is_saved = self._done and self._journal.is_writable
        return Unfinished(
            f"{len(self._unfinished):,} of {self._size:,} points could not be worked out, "
            f"such as {design:.200}: {reason}" + ". The others are saved" * bool(is_saved)
        )

    def _notes(self, compiles: int) -> Iterator[str]:
        for key in self._points.grid.overridden:
            yield f"{key} is varied, so the one value that another option gave it is not used"
        if not compiles:
            yield from unused_compiler_keys([axis.key for axis in self._points.grid.axes])
        if not self._journal.is_writable:
            yield "the cache cannot be written, so this sweep could not have been resumed"


def _builds(models: _Models) -> list[Build]:
    return [file.build for file in models if file.build]
