"""Play jobs' steps on a whole chip, to the picosecond.

Each CPU runs the highest priority that is ready. Equals run in the order they became ready, with no
time slices, and switching takes no time. A mutex passes straight to its highest waiter, and lends
no priority. `worst_case.py` rests on these rules, and changes with them.
"""

from collections import deque
from collections.abc import Hashable, Sequence
from heapq import heapify, heappop, heappush
from itertools import count
from math import lcm
from operator import mul
from typing import NamedTuple

from npusim.simulator.schedule.sharing import Sharing
from npusim.simulator.schedule.steps import Action, Profile, Step, first_of
from npusim.simulator.schedule.traffic import Run, Traffic

_RUN, _SLEEP, _LOCK = Action.RUN, Action.SLEEP, Action.LOCK
_TURNS_A_RELEASE = 10  # about what a job with one command stream takes
_CYCLES = 3  # in which a schedule nearly always settles and then repeats


class Response(NamedTuple):
    duration_ps: int  # from the release of the first job of its chain
    end_ps: int


class Core:
    def __init__(self) -> None:
        # Both are heaps, by priority and then by since when. Each entry ends in its job's number.
        self.ready: list[tuple[int, int, int]] = []
        self.waiting: list[tuple[int, int, int]] = []  # for the mutex
        self.holder: int | None = None  # of the mutex


class Replay:
    """Jobs are released for ever. The replay stops for good once it has used up `effort` turns."""

    def __init__(
        self,
        jobs: Sequence[Profile],
        offsets_ps: Sequence[int],
        effort: int,
        sharing: Sharing | None = None,
    ) -> None:
        self.effort, self.now_ps = effort, 0
        self.worst = [Response(0, 0)] * len(jobs)
        self.finished = [0] * len(jobs)
        self._jobs, self._traffic = jobs, Traffic(sharing or Sharing({}))
        self._cores = [Core() for _ in range(1 + max(job.core for job in jobs))]
        self._core_of = [self._cores[job.core] for job in jobs]
        self._followers: list[list[int]] = [[] for _ in jobs]
        # When each job's unfinished releases count from. A periodic job has only its oldest here.
        self._pending: list[deque[int]] = [deque() for _ in jobs]
        self._asleep: list[tuple[int, int]] = []  # a heap of when each wakes, and its number
        for number, (job, offset_ps) in enumerate(zip(jobs, offsets_ps, strict=True)):
            if job.after is None:
                self._pending[number].append(offset_ps)
                self._asleep.append((offset_ps, number))
            else:
                self._followers[job.after].append(number)
        heapify(self._asleep)
        self._next_step = [0] * len(jobs)
        self._left_ps = [0] * len(jobs)

    def run(self, until_ps: int) -> None:
        """Go on to that time, and stop before any task wakes at it."""
        jobs, asleep, left_ps, traffic = self._jobs, self._asleep, self._left_ps, self._traffic
        readies, core_of = [core.ready for core in self._cores], self._core_of
        while self.now_ps < until_ps and self.effort > 0:
            self.effort -= 1
            now_ps = self.now_ps
            while asleep and asleep[0][0] <= now_ps:
                number = heappop(asleep)[1]
                heappush(core_of[number].ready, (-jobs[number].priority, now_ps, number))
            step_ps = (asleep[0][0] if asleep and asleep[0][0] < until_ps else until_ps) - now_ps
            for ready in readies:
                if ready and left_ps[ready[0][2]] < step_ps:
                    step_ps = left_ps[ready[0][2]]
            if step_ps:
                if traffic.runs:
                    step_ps = traffic.advance(step_ps)
                self._spend(step_ps)
            for ready in readies:
                if ready:
                    number = ready[0][2]
                    left_ps[number] -= step_ps
                    if not left_ps[number]:
                        self._advance(number)

    def finish(self, number: int, releases: int) -> None:
        """Go on until a job has finished that many releases, and perhaps a little further."""
        stride_ps = self._jobs[number].alone_ps + 1
        first = self._pending[first_of(self._jobs, number)]
        while self.finished[number] < releases and self.effort > 0:
            pending = self._pending[number] or (first if self._is_idle else ())
            self.run(max(self.now_ps, pending[0] if pending else 0) + stride_ps)
            stride_ps += stride_ps // 4 + 1

    def outlast(self, number: int, response_ps: int) -> None:
        """Go on until a job has taken longer than that to respond, or has no release left."""
        while self.worst[number].duration_ps <= response_ps and self.effort > 0:
            self.finish(number, self.finished[number] + 1)
            if not self._jobs[number].period_ps:
                return

    def longest(self, number: int) -> Response:
        """A job's worst response so far, where a release that has not ended counts up to now."""
        if not (pending := self._pending[number]):
            return self.worst[number]
        return max(self.worst[number], Response(self.now_ps - pending[0], self.now_ps))

    def state(self) -> Hashable:
        """All that the future depends on, with times counted from now."""
        now_ps, jobs = self.now_ps, self._jobs
        return (
            tuple(tuple(each - now_ps for each in pending) for pending in self._pending),
            tuple(self.finished[job.after] % job.every for job in jobs if job.after is not None),
            tuple((wake_ps - now_ps, number) for wake_ps, number in sorted(self._asleep)),
            tuple((at == now_ps, n) for core in self._cores for _, at, n in sorted(core.ready)),
            tuple(number for core in self._cores for *_, number in sorted(core.waiting)),
            tuple((run.job, round(run.progress_ps)) for run in self._traffic.runs),
            tuple(self._next_step),
            tuple(self._left_ps),
        )

    @property
    def _is_idle(self) -> bool:
        return not self._traffic.runs and not any(core.ready for core in self._cores)

    def _spend(self, step_ps: int) -> None:
        """Let time pass, in which nobody wakes and no step ends."""
        self.now_ps += step_ps
        if self._traffic.runs:
            for number in self._traffic.take_ended():
                heappush(self._asleep, (self.now_ps, number))

    def _advance(self, number: int) -> None:
        """Take the steps of the task that has its CPU, up to one that must wait for a turn."""
        steps, core = self._jobs[number].steps, self._core_of[number]
        position, heir = self._next_step[number], None
        if position < 0:  # it stopped at a lock on its last turn
            self._next_step[number] = -position
            if core.holder is None:
                core.holder = number
            else:
                heappush(core.waiting, (heappop(core.ready)[0], -self.effort, number))
            return
        while position < len(steps):
            step = steps[position]
            position += 1
            if step.action is _RUN:
                self._left_ps[number] = step.duration_ps
                break
            if step.action is _LOCK:
                position = -position
                break
            if step.action is _SLEEP:
                heappop(core.ready)
                self._sleep(number, step, position - 1)
                break
            heir = heappop(core.waiting) if core.waiting else None
            core.holder = heir[2] if heir else None
        else:
            position = 0
            self._end_release(heappop(core.ready)[2])
        self._next_step[number] = position
        if heir:
            heappush(core.ready, (heir[0], self.now_ps, heir[2]))

    def _sleep(self, number: int, step: Step, position: int) -> None:
        if step.loads:
            self._traffic.runs.append(Run(number, step.loads))
        else:
            heappush(self._asleep, (self.now_ps + step.duration_ps, number))

    def _end_release(self, number: int) -> None:
        job, pending, now_ps = self._jobs[number], self._pending[number], self.now_ps
        release_ps = pending.popleft()
        self.finished[number] += 1
        if now_ps - release_ps > self.worst[number][0]:
            self.worst[number] = Response(now_ps - release_ps, now_ps)
        if job.after is None and job.period_ps and self._goes_on(number):
            pending.append(release_ps + job.period_ps)
        if pending:
            heappush(self._asleep, (pending[0], number))
        for follower in self._followers[number]:
            if not self.finished[number] % self._jobs[follower].every:
                self._trigger(follower, release_ps)

    def _goes_on(self, number: int) -> bool:
        return True

    def _trigger(self, number: int, release_ps: int) -> None:
        if not self._pending[number]:
            heappush(self._asleep, (self.now_ps, number))
        self._pending[number].append(release_ps)


def turns_of(job: Profile) -> int:
    """About how many turns a release takes to replay."""
    return len(job.steps) + 3


def worst_for_all_time(
    jobs: Sequence[Profile],
    offsets_ps: Sequence[int],
    most_releases: int,
    sharing: Sharing | None = None,
) -> list[Response] | None:
    """Each job's longest response, or None if the schedule does not repeat soon enough."""
    cycle_ps, start_ps = lcm(*(job.period_ps or 1 for job in jobs)), max(offsets_ps) + 1

    def released(time_ps: int) -> list[int]:
        pairs = zip(jobs, offsets_ps, strict=True)
        return [(time_ps - at) // job.period_ps + 1 if job.period_ps else 1 for job, at in pairs]

    effort = _TURNS_A_RELEASE * most_releases
    if sum(map(mul, released(start_ps + cycle_ps), map(turns_of, jobs))) > effort:
        return None
    replay, seen = Replay(jobs, offsets_ps, _CYCLES * effort, sharing), set()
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
