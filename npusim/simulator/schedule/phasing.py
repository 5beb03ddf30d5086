"""Search for the offsets at which a job's response is longest.

Responses peak where one job just beats another to the CPU or the mutex, and those peaks can be
microseconds wide. So the search lines up the steps of one job with the turns of the others, and
keeps each move that does no harm. It is seeded and counts turns, so its answer repeats.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from random import Random
from typing import NamedTuple

from npusim.simulator.schedule.replay import Replay, Response
from npusim.simulator.schedule.sharing import Sharing
from npusim.simulator.schedule.steps import PS_PER_MS, Action, Profile, chain_of, first_of

_MOMENT_PS = 1000
_PATIENCE = 25  # moves for each job that gain nothing, before the search starts afresh


class Phasing(NamedTuple):
    offsets_ps: Sequence[int]
    response: Response


def worst_phasing(
    jobs: Sequence[Profile],
    number: int,
    enough_ps: float,
    effort: int,
    seed: int = 0,
    sharing: Sharing | None = None,
) -> Phasing:
    """The worst that `effort` turns find for a job, or the first that is worse than `enough_ps`."""
    search = _Search(jobs, number, effort, Random(seed), sharing)
    worst = Phasing([0] * len(jobs), Response(0, 0))
    for found in search.trials():
        worst = max(worst, found, key=lambda each: each.response.duration_ps)
        if worst.response.duration_ps > enough_ps:
            return _rounded(jobs, number, worst, enough_ps, effort, sharing)
    return worst


class _Trial(Replay):
    turns_ps: list[int]  # when a task ended a step or woke

    def _advance(self, number: int) -> None:
        self.turns_ps.append(self.now_ps)
        super()._advance(number)


class _Search:
    """Only the first job of a chain has an offset to move."""

    def __init__(
        self,
        jobs: Sequence[Profile],
        number: int,
        effort: int,
        random: Random,
        sharing: Sharing | None,
    ) -> None:
        self._sharing, self._first = sharing, first_of(jobs, number)
        self._jobs, self._number, self._effort, self._random = jobs, number, effort, random
        self._marks = [[0, *accumulate(step.duration_ps for step in job.steps)] for job in jobs]
        self._others = [other for other in range(len(jobs)) if other != self._first]
        # How long after its chain's first release each job is first released, at the earliest.
        self._leads_ps = [_lead_ps(jobs, each) for each in range(len(jobs))]

    def trials(self) -> Iterator[Phasing]:
        starts = self._starts()
        while self._effort > 0:
            releases = 1
            best, turns_ps = self._tried(next(starts), releases)
            yield best
            idle_moves = 0
            while self._effort > 0 and idle_moves < _PATIENCE * len(self._jobs):
                if self._is_late(best) or self._random.random() < 0.01:
                    releases = self._releases(best)
                found, its_turns_ps = self._tried(self._moved(best, turns_ps), releases)
                gain_ps = found.response.duration_ps - best.response.duration_ps
                idle_moves = 0 if gain_ps > 10 * _MOMENT_PS else idle_moves + 1
                if gain_ps >= 0:
                    best, turns_ps = found, its_turns_ps
                    yield best

    def _is_late(self, phasing: Phasing) -> bool:
        period_ps = self._jobs[self._number].period_ps
        return bool(period_ps and phasing.response.duration_ps > period_ps)

    def _releases(self, phasing: Phasing) -> int:
        """A later release can be worse, for the backlog that the earlier ones leave."""
        if not (period_ps := self._jobs[self._number].period_ps):
            return 1
        return 2 + 2 * (phasing.response.end_ps - phasing.offsets_ps[self._first]) // period_ps

    def _starts(self) -> Iterator[list[int]]:
        """Each lower job in turn has just taken the mutex as the job is released, and then any."""
        jobs, own = self._jobs, self._jobs[self._number]
        sections = [(_longest_section(jobs[other]), other) for other in self._others]
        lower = [each for each in sections if jobs[each[1]].priority < own.priority]
        lower = [each for each in lower if jobs[each[1]].core == own.core]
        while True:
            for (length_ps, lock_ps), holder in sorted(lower, reverse=True):
                if length_ps:
                    offsets_ps = [lock_ps + _MOMENT_PS] * len(jobs)
                    self._place(offsets_ps, self._number, lock_ps + _MOMENT_PS)
                    yield self._place(offsets_ps, holder, 0)
            yield self._place([0] * len(jobs), self._number, _MOMENT_PS)
            span_ps = max(marks[-1] for marks in self._marks)
            yield [self._random.randint(0, span_ps) for _ in jobs]

    def _place(self, offsets_ps: list[int], job: int, release_ps: int) -> list[int]:
        offsets_ps[first_of(self._jobs, job)] = release_ps - self._leads_ps[job]
        return offsets_ps

    def _moved(self, phasing: Phasing, turns_ps: Sequence[int]) -> list[int]:
        random, offsets_ps = self._random, list(phasing.offsets_ps)
        mover = random.choice(
            self._others if random.random() < 0.85 and self._others else [self._number]
        )
        duration_ps, end_ps = phasing.response
        if random.random() < 0.15 or not turns_ps:
            offsets_ps[first_of(self._jobs, mover)] += round(
                random.gauss(0, duration_ps) * random.random() ** 3
            )
            return offsets_ps
        during = [turn for turn in turns_ps if end_ps - duration_ps <= turn <= end_ps]
        turn_ps = random.choice(during if during and random.random() < 0.8 else turns_ps)
        mark_ps = random.choice(self._marks[mover]) if random.random() < 0.5 else 0
        offset_ps = turn_ps - mark_ps + random.choice((-1, -1, 1)) * _MOMENT_PS
        if period_ps := self._jobs[mover].period_ps:
            earlier = random.choice((0, 1, offset_ps // period_ps, offset_ps // period_ps + 1))
            offset_ps -= max(earlier, 0) * period_ps
        return self._place(offsets_ps, mover, offset_ps)

    def _tried(self, offsets_ps: Sequence[int], releases: int) -> tuple[Phasing, list[int]]:
        offsets_ps = [offsets_ps[first_of(self._jobs, n)] for n in range(len(offsets_ps))]
        first_ps = min(offsets_ps)
        offsets_ps = [offset_ps - first_ps for offset_ps in offsets_ps]
        replay = _Trial(self._jobs, offsets_ps, self._effort, self._sharing)
        replay.turns_ps = []
        replay.finish(self._number, releases)
        self._effort = replay.effort - len(self._jobs) - 10  # setting up takes time too
        return Phasing(offsets_ps, replay.longest(self._number)), replay.turns_ps


def _lead_ps(jobs: Sequence[Profile], number: int) -> int:
    chain = [jobs[each] for each in chain_of(jobs, number)]
    skipped_ps = (chain[0].period_ps or 0) - (chain[-1].period_ps or 0)  # by `every`
    return sum(job.alone_ps for job in chain[1:]) + skipped_ps


def _longest_section(job: Profile) -> tuple[int, int]:
    """The longest that a job holds the mutex when it is alone, and when it takes it."""
    sections, time_ps, lock_ps = [(0, 0)], 0, 0
    for action, duration_ps, *_ in job.steps:
        time_ps += duration_ps
        if action is Action.LOCK:
            lock_ps = time_ps
        elif action is Action.UNLOCK:
            sections.append((time_ps - lock_ps, lock_ps))
    return max(sections)


def _rounded(
    jobs: Sequence[Profile],
    number: int,
    found: Phasing,
    enough_ps: float,
    effort: int,
    sharing: Sharing | None,
) -> Phasing:
    """The same miss with offsets that are easier to read, if there is one."""
    for grain_ps in (PS_PER_MS // 10**digits for digits in range(7)):
        offsets_ps = [round(offset_ps / grain_ps) * grain_ps for offset_ps in found.offsets_ps]
        replay = Replay(jobs, offsets_ps, effort // 7, sharing)
        replay.run(found.response.end_ps + grain_ps)
        if replay.worst[number].duration_ps > enough_ps:
            return Phasing(offsets_ps, replay.worst[number])
    return found
