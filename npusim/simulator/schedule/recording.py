"""Play one schedule to its end, and keep who ran when and who delayed whom.

Memory hardly grows with the schedule's length. Past its first stretch, only the slices around some
misses and around each job's worst response are kept.
"""

import sys
from array import array
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from npusim.simulator.schedule.replay import Replay
from npusim.simulator.schedule.sharing import Sharing
from npusim.simulator.schedule.steps import Profile, Step

MOST_MISSES = 1000  # that are explained, for each job
_FIRST_SLICES, _RECENT_SLICES = 40_000, 2000
_MISSES_WITH_SLICES = 20  # for each job


class Cause(Enum):
    CPU = auto()
    MUTEX = auto()
    MEMORY = auto()
    BACKLOG = auto()  # the job's own earlier release
    CHAIN = auto()  # the work of an earlier job of the chain


# For how long each job was delayed, by what, and by which jobs.
Delays: TypeAlias = Counter[tuple[int, Cause, tuple[int, ...]]]


@dataclass(slots=True)
class Slice:
    """A stretch of one step, which ran on the CPU or on the NPU without a break."""

    job: int
    step: int
    done_ps: int  # of that step, before this slice
    start_ps: int
    end_ps: int


class Ended(NamedTuple):
    release_ps: int
    end_ps: int
    delays: Delays


class Recording(Replay):
    """Each of the first jobs is released as often as `releases` says. The rest are bursts."""

    def __init__(
        self,
        jobs: Sequence[Profile],
        offsets_ps: Sequence[int],
        sharing: Sharing,
        releases: Sequence[int],
        deadlines_ps: Sequence[int | None],
    ) -> None:
        super().__init__(jobs, offsets_ps, sys.maxsize, sharing)
        self._releases, self._deadlines_ps, self._unfinished = releases, deadlines_ps, sum(releases)
        self.responses_ps = [array("d") for _ in releases]
        self.order = array("H")  # the job of each release, as they end
        self.worsts: dict[int, Ended] = {}
        self.misses: list[list[Ended]] = [[] for _ in releases]
        self.slowed_ps = [0.0] * len(jobs)  # all that each job's streams lost to other masters
        self.whole_until_ps: int | None = None  # after this, slices are missing
        self._delays: list[Delays] = [Counter() for _ in jobs]
        self._inherited: list[deque[tuple[int, Delays]]] = [deque() for _ in jobs]
        self._first: list[Slice] = []
        self._recent: deque[Slice] = deque(maxlen=_RECENT_SLICES)
        self._latest = [Slice(-1, 0, 0, 0, 0)] * len(jobs)
        self._around_misses: list[Slice] = []
        self._around_worsts: dict[int, list[Slice]] = {}
        self._progress_ps = [0.0] * len(jobs)
        self.run(1 << 200)

    @property
    def slices(self) -> list[Slice]:
        around = [_during(self.worsts[job], its) for job, its in self._around_worsts.items()]
        kept = {
            id(each): each for its in (self._first, self._around_misses, *around) for each in its
        }
        return sorted(kept.values(), key=lambda each: each.start_ps)

    def _spend(self, step_ps: int) -> None:
        now_ps, delays = self.now_ps, self._delays
        for core in self._cores:
            if ready := core.ready:
                number = ready[0][2]
                self._note_running(number, now_ps, step_ps)
                for *_, other in ready[1:]:
                    delays[other][other, Cause.CPU, (number,)] += step_ps
            for *_, other in core.waiting:
                delays[other][other, Cause.MUTEX, (core.holder or 0,)] += step_ps
        for run in (runs := self._traffic.runs):
            number = run.job
            lost_ps = step_ps - run.progress_ps + self._progress_ps[number]
            self._latest[number].end_ps = now_ps + step_ps
            self._progress_ps[number] = run.progress_ps
            if lost_ps > 1:
                others = tuple(sorted([other.job for other in runs if other is not run]))
                delays[number][number, Cause.MEMORY, others] += round(lost_ps)
                self.slowed_ps[number] += lost_ps
        super()._spend(step_ps)

    def _note_running(self, number: int, now_ps: int, step_ps: int) -> None:
        position, latest = self._next_step[number] - 1, self._latest[number]
        done_ps = self._jobs[number].steps[position].duration_ps - self._left_ps[number]
        if done_ps and latest.end_ps == now_ps:
            latest.end_ps += step_ps
        else:
            self._keep(Slice(number, position, done_ps, now_ps, now_ps + step_ps))

    def _sleep(self, number: int, step: Step, position: int) -> None:
        self._progress_ps[number] = 0
        self._keep(Slice(number, position, 0, self.now_ps, self.now_ps + step.duration_ps))
        super()._sleep(number, step, position)

    def _keep(self, kept: Slice) -> None:
        self._latest[kept.job] = kept
        self._recent.append(kept)
        if len(self._first) < _FIRST_SLICES:
            self._first.append(kept)
        elif self.whole_until_ps is None:
            self.whole_until_ps = kept.start_ps

    def _end_release(self, number: int) -> None:
        if number >= len(self._releases):
            self._delays[number].clear()
            return super()._end_release(number)
        ended = Ended(self._pending[number][0], self.now_ps, self._delays[number])
        self._note_end(number, ended)
        super()._end_release(number)
        delays: Delays = Counter()
        self._delays[number] = delays
        if pending := self._pending[number]:
            ready_ps = pending[0]
            if self._inherited[number]:
                ready_ps, earlier = self._inherited[number].popleft()
                delays.update(earlier)
            if self.now_ps > ready_ps:
                delays[number, Cause.BACKLOG, (number,)] = self.now_ps - ready_ps
        self._unfinished -= 1
        if not self._unfinished:
            self.effort = 0
        return None

    def _note_end(self, number: int, ended: Ended) -> None:
        response_ps, is_cut = ended.end_ps - ended.release_ps, self.whole_until_ps is not None
        self.responses_ps[number].append(response_ps)
        self.order.append(number)
        if response_ps > self.worst[number].duration_ps or number not in self.worsts:
            self.worsts[number] = ended
            if is_cut:
                self._around_worsts[number] = list(self._recent)
        deadline_ps, misses = self._deadlines_ps[number], self.misses[number]
        if deadline_ps is not None and response_ps > deadline_ps and len(misses) < MOST_MISSES:
            misses.append(ended)
            if is_cut and len(misses) <= _MISSES_WITH_SLICES:
                self._around_misses += _during(ended, self._recent)

    def _goes_on(self, number: int) -> bool:
        return number >= len(self._releases) or self.finished[number] < self._releases[number]

    def _trigger(self, number: int, release_ps: int) -> None:
        earlier = self._jobs[number].after or 0
        delays = self._delays[earlier].copy()
        delays[earlier, Cause.CHAIN, (earlier,)] = self._jobs[earlier].alone_ps
        if self._pending[number]:
            self._inherited[number].append((self.now_ps, delays))
        else:
            self._delays[number] = delays
        super()._trigger(number, release_ps)


def _during(ended: Ended, slices: Sequence[Slice] | deque[Slice]) -> list[Slice]:
    return [each for each in slices if each.end_ps > ended.release_ps]
