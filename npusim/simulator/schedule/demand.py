"""How much of the CPU and the mutex each job can take in a window of time, at any offsets.

A release alternates between *stretches* on the CPU and *sections* under the mutex. A *burst* is
its CPU time from one sleep to the next. For a job, the others are *rivals* if their priority is at
least its own, and else *lower*. A job's *lag* is its longest response, from its earliest release,
less its shortest time alone. No part of a release starts later than that lag allows, so a window
of length w holds the work of at most (w + lag) // period + 1 releases.

Times are whole picoseconds in floats, which are exact for two and a half hours. Windows include
their end, because a step that takes no time still needs its turn. Arrays have a column for each
job, and those of two rows give the time on the CPU and then the time on the NPU.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from npusim.arrays import Array
from npusim.simulator.schedule.steps import Action, Profile

UNBOUNDED = 1e24
NO_LIMIT = 1e30  # is also the period of a job that is released once
_FEW_JOBS = 16


@dataclass
class Section:
    cpu: int = 0
    npu: int = 0
    sleeps: int = 0


class Shape:
    """One job's stretches, with a section between each two."""

    def __init__(self, job: Profile) -> None:
        self.stretches, self.sections, self.bursts = [0], list[Section](), [0]
        for action, duration_ps, _, slack_ps in job.steps:
            if action is Action.LOCK:
                self.sections.append(Section())
            elif action is Action.UNLOCK:
                self.stretches.append(0)
            elif action is Action.SLEEP:
                self.sections[-1].npu += duration_ps + slack_ps
                self.sections[-1].sleeps += 1
                self.bursts.append(0)
            else:
                self.bursts[-1] += duration_ps
                if len(self.sections) == len(self.stretches):
                    self.sections[-1].cpu += duration_ps
                else:
                    self.stretches[-1] += duration_ps
        sleeps = (step.duration_ps for step in job.steps if step.action is Action.SLEEP)
        self.shortest_sleep = min(sleeps, default=0)
        self.largest = Section(
            max((each.cpu for each in self.sections), default=0),
            max((each.npu for each in self.sections), default=0),
            max((each.sleeps for each in self.sections), default=0),
        )
        # A task that was running when it unlocked stays ahead of its equals.
        self.keeps_turn = all(
            last.action is Action.RUN and last.duration_ps
            for last, step in pairwise(job.steps)
            if step.action is Action.UNLOCK
        )


class Demand:
    """The figures of all jobs, and their lags as far as those are known."""

    def __init__(self, jobs: Sequence[Profile]) -> None:
        self.shapes = shapes = [Shape(job) for job in jobs]
        # After so many exact rounds, an iteration overshoots more and more, so that it soon ends.
        self.exact_rounds = 8 if len(jobs) <= _FEW_JOBS else 1
        self.windows_tried = 0

        def each(figure: Callable[[Shape], object]) -> Array:
            return np.array([figure(shape) for shape in shapes], float).T

        levels = sorted({job.priority for job in jobs})
        self.priority = np.array([levels.index(job.priority) for job in jobs])
        self.period = np.array([job.period_ps or NO_LIMIT for job in jobs], float)
        self.sections = each(lambda s: len(s.sections))
        self.first_burst, self.burst = each(lambda s: (s.bursts[0], max(s.bursts)))
        self.shortest_sleep = each(lambda s: s.shortest_sleep or 1 / UNBOUNDED)
        self.section_sleeps = each(lambda s: s.largest.sleeps)
        self.largest = each(lambda s: (s.largest.cpu, s.largest.npu))
        self.longest = self.largest.sum(axis=0)
        self.free = each(lambda s: sum(s.stretches))
        self.held = each(lambda s: [sum(x.cpu for x in s.sections), sum(x.npu for x in s.sections)])
        self.work = self.held + np.array([[1], [0]]) * self.free
        self.alone = self.work.sum(axis=0)
        self.least = np.array([job.alone_ps for job in jobs], float)  # with no stream slowed
        self.jitter = np.minimum([job.jitter_ps for job in jobs], NO_LIMIT)
        self._apart = [list(job.apart) for job in jobs]
        self._pace = np.maximum(self.least, 1)
        self._stretch = each(lambda s: max(s.stretches))
        self._joined = each(lambda s: max(*s.stretches, s.stretches[-1] + s.stretches[0]))
        every = [(x.cpu + x.npu, n) for n, shape in enumerate(shapes) for x in shape.sections]
        self.lengths = np.array([length for length, _ in every], float)
        self.owners = np.array([number for _, number in every], int)
        sums = [_sums_of_longest(shape.bursts) for shape in shapes]
        self._cycle = np.array([len(part) for part in sums])
        self._sums = np.array([value for part in sums for value in part], float)
        self._first_sum = np.cumsum(self._cycle) - self._cycle
        self._never_sleeps = NO_LIMIT * (self.section_sleeps == 0)

        self.lag = np.minimum(self.jitter, UNBOUNDED)
        self.request_lag = self.lag.copy()  # how late its requests for the mutex can come
        self.holdups = np.zeros((len(jobs), len(jobs)))  # a row for each holder of the mutex

    def releases(self, window: float | Array) -> Array:
        """How many releases' work fits in a window. Late ones come no faster than they run."""
        counts: Array = np.minimum((window + self.lag) // self.period, window // self._pace) + 1
        return counts

    def cpu_around(self, sleeps: Array) -> Array:
        """The most CPU time that each job can have with only so many sleeps in between."""
        cycles, rest = np.divmod(sleeps + 1, self._cycle)
        time: Array = cycles * self.work[0] + self._sums[self._first_sum + rest.astype(int)]
        return np.maximum(time, self._never_sleeps)

    def settle(self, own: float, delay: Callable[[float], float]) -> float:
        """A window that holds `own` and its own delay: the shortest, if that is soon found."""
        window, late_rounds = own, -2 - self.exact_rounds
        while window < UNBOUNDED:
            self.windows_tried += 1
            needed = own + delay(window)
            if needed <= window:
                return float(needed)
            late_rounds += 1
            window = needed + (needed * 8.0**late_rounds // 100 if late_rounds >= 0 else 0)
        return UNBOUNDED

    def rivals(self, number: int) -> Array:
        mask: Array = self.priority >= self.priority[number]
        mask[number] = False
        return mask

    def can_meet(self, number: int) -> Array:
        mask = np.ones(len(self.alone), bool)
        mask[self._apart[number]] = False
        return mask

    def holdup(self, holder: int) -> Array:
        """For how long each job can keep the holder of the mutex off the CPU, in one section."""
        section, rivals = self.shapes[holder].largest, self.rivals(holder) & self.can_meet(holder)
        # A job that needs the mutex gets no further than its next lock. An equal that does not
        # need it goes first once each time that the holder wakes.
        is_equal, wakes = self.priority == self.priority[holder], section.sleeps + 1
        locks, on_host = self.sections > 0, np.where(is_equal, wakes * self.free, NO_LIMIT)
        apart = rivals * np.where(locks, self._stretch, on_host)
        joined = rivals * np.where(locks, self._joined, on_host)
        # A section this long can meet both the end of one release and the start of the next.
        joining = self.period - self.alone - self.lag + self._stretch

        def delays(ready: float) -> Array:
            whole = ready + section.npu
            at_wakes = (ready + wakes * self.lag) // self.period + wakes
            work = np.minimum(self.releases(whole), at_wakes) * self.free
            times: Array = np.minimum(work, np.where(whole >= joining, joined, apart))
            return times

        return delays(self.settle(section.cpu, lambda ready: delays(ready).sum()))


class Blocking:
    """How long a job and its rivals can wait for the sections of lower jobs."""

    def __init__(self, demand: Demand, number: int, among: Array | bool = True) -> None:
        lower = (demand.priority < demand.priority[number]) & among
        self._demand, is_lower = demand, lower[demand.owners]
        self._owners, self._lengths = demand.owners[is_lower], demand.lengths[is_lower]
        self._held_up = self._lengths + (demand.holdups @ lower)[self._owners]
        self.holdup = demand.holdups[lower].max(axis=0, initial=0)  # of any one such section
        self._lower_holdup = lower * self.holdup
        self.once = float(self._held_up.max(initial=0))
        self.is_possible = bool(is_lower.any())

    def within(self, window: float, requests: float) -> float:
        """Each request for the mutex meets at most one such section."""
        if requests <= 1 or not self.once:
            return min(requests, 1) * self.once
        demand = self._demand
        whole, begun = demand.releases(window), demand.releases(window + demand.longest)
        holdups = np.minimum(requests * self._lower_holdup, whole * demand.free).sum()
        return min(
            _largest(requests, self._held_up, begun[self._owners]),
            _largest(requests, self._lengths, whole[self._owners]) + float(holdups),
        )


def _sums_of_longest(bursts: Sequence[int]) -> list[int]:
    """Of none, one, two and so on. The last burst of a release can run on into the next's first."""
    cycle = sorted([*bursts[1:-1], bursts[-1] + bursts[0]], reverse=True)
    return [0, *accumulate(cycle[:-1])]


def _largest(count: float, values: Array, copies: Array) -> float:
    """The sum of the `count` largest values, of which there are so many copies each."""
    order = np.argsort(-values)
    taken = np.minimum(np.cumsum(copies[order]), count)
    taken[1:] -= taken[:-1].copy()
    return float(taken @ values[order])
