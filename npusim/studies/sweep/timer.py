"""Time points on the workers: compile each set of options once, and re-time those that share it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from npusim.errors import NpusimError, Unfinished
from npusim.models.fitting import Build
from npusim.models.vela import Compiled
from npusim.parallel import Progress, Task, Workers
from npusim.simulator.loader import ModelFile, Setup
from npusim.studies.sweep.accuracy import Scorer
from npusim.studies.sweep.journal import Journal
from npusim.studies.sweep.measure import Measurer, PointOutcome
from npusim.studies.sweep.plan import Place, PointSettler
from npusim.studies.sweep.points import Point
from npusim.studies.workers import builds_of, compile_all

_Models = tuple[ModelFile, ...]
_GROUPS_AT_ONCE = 64  # whose compiled models are held in memory
_BUILDS_KEPT = 128  # for later rounds of a search, and for accuracy


class PointTimer:
    def __init__(
        self,
        settler: PointSettler,
        workers: Workers,
        journal: Journal,
        progress: Progress,
        scorer: Scorer | None,
    ) -> None:
        self._settler, self._workers, self._journal = settler, workers, journal
        self._progress, self._scorer = progress, scorer
        self._saved = dict(journal.read())
        self._done: dict[Place, PointOutcome] = {}
        self._unfinished: dict[Place, str] = {}  # the points that could not be worked out, and why
        self._keys: dict[Place, str] = {}
        self._thresholds_ms: dict[Place, float | None] = {}
        self._needed: set[Build] = set()
        self._built: dict[Build, Compiled | NpusimError] = {}
        self._measurer: Measurer | None = None
        self.resumed = 0

    @property
    def compiles(self) -> int:
        return len(self._needed)

    def points(self, places: Sequence[Place], *, with_top1: bool = True) -> list[Point]:
        new = [place for place in places if place not in self._done]
        total = len(self._done) + len(new)
        self._measure(self._waiting(new), total)
        if self._unfinished:
            raise self._incomplete(total)
        self._progress("timing", total, total)
        return [self._point(place, with_top1) for place in places]

    def _point(self, place: Place, with_top1: bool) -> Point:
        outcome, scorer = self._done[place], self._scorer
        named = self._settler.settings(place), self._settler.command(place)
        point = Point(*named, outcome, self._thresholds_ms.get(place))
        if not (scorer and with_top1 and outcome.latency_ms is not None):
            return point
        setup = self._setup(place)
        assert setup
        top1 = scorer.top1(setup, self._compiled, self._workers, self._progress)
        return replace(point, top1=top1, min_top1=scorer.min_top1)

    def _waiting(self, places: Sequence[Place]) -> dict[_Models, list[Place]]:
        """The points that are not saved. Those with one `npu_timing` share more, and adjoin."""
        groups: defaultdict[_Models, defaultdict[object, list[Place]]]
        groups = defaultdict(lambda: defaultdict(list))
        for count, place in enumerate(places):
            self._progress("planning", count, len(places))
            if not (setup := self._setup(place)):
                continue
            self._needed.update(builds_of(setup.files))
            self._keys[place] = key = self._journal.key(setup)
            if key in self._saved:
                self._done[place] = self._saved[key]
                self.resumed += 1
            else:
                groups[setup.files][setup.platform.npu_timing].append(place)
        return {
            models: [place for alike in by_timing.values() for place in alike]
            for models, by_timing in groups.items()
        }

    def _setup(self, place: Place) -> Setup | None:
        setup = self._settler.setup(place)
        if isinstance(setup, NpusimError):
            self._give_up([place], setup)
            return None
        # The threshold is applied afterwards, so that trying another one times nothing again.
        self._thresholds_ms[place] = setup.scenario.threshold_ms
        return replace(setup, scenario=setup.scenario.replace(threshold_ms=None))

    def _measure(self, groups: dict[_Models, list[Place]], total: int) -> None:
        uses = Counter(build for models in groups for build in builds_of(models))
        order = list(groups)
        for first in range(0, len(order), _GROUPS_AT_ONCE):
            wave = {models: groups[models] for models in order[first : first + _GROUPS_AT_ONCE]}
            needed = [build for models in wave for build in builds_of(models)]
            self._compile(needed)
            self._progress("timing", len(self._done), total)
            places = [place for each in wave.values() for place in each]
            for number, outcome in self._workers.run(self._tasks(wave), len(places)):
                if isinstance(outcome, Unfinished):
                    self._give_up([places[number]], outcome)
                    continue
                self._journal.add(self._keys[places[number]], outcome)
                self._done[places[number]] = outcome
                self._progress("timing", len(self._done), total)
            uses.subtract(needed)
            if len(self._built) > _BUILDS_KEPT:
                self._built = {build: each for build, each in self._built.items() if uses[build]}

    def _compile(self, builds: Iterable[Build]) -> None:
        missing = [build for build in dict.fromkeys(builds) if build not in self._built]
        self._built.update(compile_all(self._workers, missing, self._progress))

    def _compiled(self, build: Build) -> Compiled:
        self._compile([build])
        if isinstance(outcome := self._built[build], NpusimError):
            raise outcome
        return outcome

    def _tasks(self, wave: dict[_Models, list[Place]]) -> Iterator[Task]:
        """A task is one point, so that no finished point waits unsaved in a worker."""
        first = 0
        for models, places in wave.items():
            numbered, first = enumerate(places, first), first + len(places)
            outcomes = ((self._built[file.build], file.source) for file in models if file.build)
            if failed := [(each, who) for each, who in outcomes if isinstance(each, NpusimError)]:
                self._give_up(places, *failed[0])
                continue
            if not self._measurer or self._measurer.files != models:
                own = {build: self._compiled(build) for build in builds_of(models)}
                self._measurer = Measurer(models, own)
            for number, place in numbered:
                if setup := self._setup(place):
                    yield Task(number, self._measurer, replace(setup, files=()))

    def _give_up(self, places: list[Place], error: NpusimError, culprit: str = "") -> None:
        """Nothing is saved of these points, so the next sweep tries them again."""
        reason = f"{culprit}: " * bool(culprit) + str(error)
        if isinstance(error, Unfinished):
            self._unfinished |= dict.fromkeys(places, reason)
        else:
            self._done |= dict.fromkeys(places, PointOutcome(reason, is_unsound=True))

    def _incomplete(self, total: int) -> Unfinished:
        """Any such point could be the best one, so there is no front to show."""
        place, reason = min(self._unfinished.items())
        design = ", ".join(f"{key}={value}" for key, value in self._settler.settings(place).items())
        is_saved = self._done and self._journal.is_writable
        return Unfinished(
            f"{len(self._unfinished):,} of {total:,} points could not be worked out, "
            f"such as {design:.200}: {reason}" + ". The others are saved" * bool(is_saved)
        )
