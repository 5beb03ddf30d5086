"""Play jobs' steps by the rules of `soc/cpu.py`, to the picosecond and many times faster."""

from collections.abc import Hashable, Sequence
from heapq import heapify, heappop, heappush
from itertools import count
from math import lcm
from operator import mul
from typing import NamedTuple

from npusim.simulator.schedule.steps import Action, Profile

_RUN, _SLEEP, _LOCK = Action.RUN, Action.SLEEP, Action.LOCK
_TURNS_A_RELEASE = 10  # about what a job with one command stream takes
_CYCLES = 3  # in which a schedule nearly always settles and then repeats


class Response(NamedTuple):
    duration_ps: int
    end_ps: int


class Replay:
    """Jobs are released for ever. The replay stops for good once it has used up `effort` turns."""

    def __init__(self, jobs: Sequence[Profile], offsets_ps: Sequence[int], effort: int) -> None:
        self.effort, self.now_ps = effort, 0
        self.worst = [Response(0, 0)] * len(jobs)
        self.finished = [0] * len(jobs)
        self.turns_ps: list[int] = []  # when a task ended a step or woke
        self._jobs = jobs
        self._release_ps = list(offsets_ps)  # of each job's oldest release that has not finished
        self._next_step = [0] * len(jobs)
        self._left_ps = [0] * len(jobs)
        # These three are heaps, and each entry ends in the number of its job.
        self._asleep = [(offset_ps, number) for number, offset_ps in enumerate(offsets_ps)]
        self._ready: list[tuple[int, int, int]] = []  # by priority, and then by since when
        self._waiting: list[tuple[int, int, int]] = []  # for the mutex, in the same order
        self._is_locked = False
        heapify(self._asleep)

    def run(self, until_ps: int) -> None:
        """Go on to that time, and stop before any task wakes at it."""
        jobs, asleep, ready, left_ps = self._jobs, self._asleep, self._ready, self._left_ps
        while self.now_ps < until_ps and self.effort > 0:
            self.effort -= 1
            now_ps = self.now_ps
            while asleep and asleep[0][0] <= now_ps:
                number = heappop(asleep)[1]
                heappush(ready, (-jobs[number].priority, now_ps, number))
            wake_ps = asleep[0][0] if asleep and asleep[0][0] < until_ps else until_ps
            if not ready:
                self.now_ps = wake_ps
                continue
            number = ready[0][2]
            if now_ps + left_ps[number] > wake_ps:
                left_ps[number] -= wake_ps - now_ps
                self.now_ps = wake_ps
            else:
                self.now_ps += left_ps[number]
                self._advance(number)

    def finish(self, number: int, releases: int) -> None:
        """Go on until a job has finished that many releases, and perhaps a little further."""
        stride_ps = self._jobs[number].alone_ps + 1
        while self.finished[number] < releases and self.effort > 0:
            self.run(max(self.now_ps, self._release_ps[number]) + stride_ps)
            stride_ps += stride_ps // 4 + 1

    def outlast(self, number: int, response_ps: int) -> None:
        """Go on until a job has taken longer than that to respond, or has no release left."""
        while self.worst[number].duration_ps <= response_ps and self.effort > 0:
            self.finish(number, self.finished[number] + 1)
            if not self._jobs[number].period_ps:
                return

    def longest(self, number: int) -> Response:
        """A job's worst response so far, where a release that has not ended counts up to now."""
        if self.finished[number] and not self._jobs[number].period_ps:
            return self.worst[number]
        return max(
            self.worst[number], Response(self.now_ps - self._release_ps[number], self.now_ps)
        )

    def state(self) -> Hashable:
        """All that the future depends on, with times counted from now."""
        now_ps, releases = self.now_ps, zip(self._jobs, self._release_ps, strict=True)
        return (
            tuple(release_ps - now_ps for job, release_ps in releases if job.period_ps),
            tuple((wake_ps - now_ps, number) for wake_ps, number in sorted(self._asleep)),
            tuple((since_ps == now_ps, number) for _, since_ps, number in sorted(self._ready)),
            tuple(number for *_, number in sorted(self._waiting)),
            tuple(self._next_step),
            tuple(self._left_ps),
        )

    def _advance(self, number: int) -> None:
        """Take the steps of the task that has the CPU, up to one that must wait for a turn."""
        job, now_ps, ready = self._jobs[number], self.now_ps, self._ready
        self.turns_ps.append(now_ps)
        position, self._left_ps[number] = self._next_step[number], 0
        heir = None
        if position < 0:  # it stopped at a lock on its last turn
            self._next_step[number] = -position
            if self._is_locked:
                heappush(self._waiting, (heappop(ready)[0], -self.effort, number))
            self._is_locked = True
            return
        while position < len(job.steps):
            action, duration_ps = job.steps[position]
            position += 1
            if action is _RUN:
                self._left_ps[number] = duration_ps
                break
            if action is _LOCK:
                position = -position
                break
            if action is _SLEEP:
                heappush(self._asleep, (now_ps + duration_ps, heappop(ready)[2]))
                break
            heir = heappop(self._waiting) if self._waiting else None
            self._is_locked = heir is not None
        else:
            position = 0
            self._end_release(heappop(ready)[2])
        self._next_step[number] = position
        if heir:
            heappush(ready, (heir[0], now_ps, heir[2]))

    def _end_release(self, number: int) -> None:
        self.finished[number] += 1
        if (duration_ps := self.now_ps - self._release_ps[number]) > self.worst[number][0]:
            self.worst[number] = Response(duration_ps, self.now_ps)
        if period_ps := self._jobs[number].period_ps:
            self._release_ps[number] += period_ps
            heappush(self._asleep, (self._release_ps[number], number))


def turns_of(job: Profile) -> int:
    """About how many turns a release takes to replay."""
    return len(job.steps) + 3


def worst_for_all_time(
    jobs: Sequence[Profile], offsets_ps: Sequence[int], most_releases: int
) -> list[Response] | None:
    """Each job's longest response, or None if the schedule does not repeat soon enough."""
    cycle_ps, start_ps = lcm(*(job.period_ps or 1 for job in jobs)), max(offsets_ps) + 1

    def released(time_ps: int) -> list[int]:
        pairs = zip(jobs, offsets_ps, strict=True)
        return [(time_ps - at) // job.period_ps + 1 if job.period_ps else 1 for job, at in pairs]

    effort = _TURNS_A_RELEASE * most_releases
    if sum(map(mul, released(start_ps + cycle_ps), map(turns_of, jobs))) > effort:
        return None
    replay, seen = Replay(jobs, offsets_ps, _CYCLES * effort), set()
    for number in (number for number, job in enumerate(jobs) if not job.period_ps):
        replay.finish(number, 1)
    for time_ps in count(max(start_ps, replay.now_ps), cycle_ps):
        replay.run(time_ps)
        if replay.effort <= 0 or (state := replay.state()) in seen:
            break
        seen.add(state)
        replay.effort -= len(jobs)
    for number, releases in enumerate(released(time_ps)):
        replay.finish(number, releases)
    return replay.worst if replay.effort > 0 else None
