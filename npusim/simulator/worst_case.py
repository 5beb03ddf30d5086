"""An upper bound on each job's response at any offsets, under the rules of `soc/cpu.py`.

A release alternates between *stretches* on the CPU and *sections* under the mutex. For a job, the
others are *rivals* if their priority is at least its own, and else *lower*. A job's *lag* is its
longest response less its time alone. No part of a release starts later than that lag allows, so a
window of length w holds the work of at most (w + lag) // period + 1 releases.

Every bound here is a window that is long enough for all the work that can fall into it. Two are
worked out for each job, and the less is taken:

- From the job's own release. Each stretch, each wait for the mutex and each section is bounded by
  what can delay just that. A rival then counts for the sum of those delays, or for all its work in
  the whole window if that is less.
- From the last moment when neither the job nor a rival had work to do. Rivals bring no lag into
  this window, but their times on the CPU and on the NPU count as if they never overlapped.

The lags depend on each other. They start at nothing and grow until every bound holds, which is
sound because no job can then be the first to exceed its lag.

Times are whole picoseconds in floats, which are exact for two and a half hours. Windows include
their end, because a step that takes no time still needs its turn. Arrays have a column for each
job; those of two rows give the time on the CPU and then the time on the NPU.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from firmware_model.hal import Array
from npusim.simulator.steps import Action, Profile

_UNBOUNDED = 1e24
_NEVER = 1e30  # the period of a job that is released once
_EXACT_ROUNDS = 8  # after these, an iteration overshoots more and more, so that it soon ends
_LONGEST_BACKLOG = 4096  # releases in a row that start late


def worst_cases_ps(jobs: Sequence[Profile]) -> list[int | None]:
    """None is a job for which there is no bound."""
    chip, overshoot = _Jobs(jobs), 0.0
    by_priority = sorted(range(len(jobs)), key=lambda number: -jobs[number].priority)
    rounds, bounds = 0, chip.alone.copy()
    while True:
        before = chip.lag.copy()
        for number in np.flatnonzero(chip.sections):
            chip.holdups[number] = chip.holdup(number)
        for number in by_priority:
            if chip.lag[number] < _UNBOUNDED:
                bounds[number] = _Analysis(chip, number).response()
            if (lag := bounds[number] - chip.alone[number]) > chip.lag[number]:
                is_bounded = bounds[number] < _UNBOUNDED and overshoot < 4
                chip.lag[number] = np.ceil(lag * (1 + overshoot)) if is_bounded else _UNBOUNDED
        if np.array_equal(before, chip.lag):
            pairs = zip(bounds, chip.lag, strict=True)
            return [int(bound) if lag < _UNBOUNDED else None for bound, lag in pairs]
        rounds += 1
        overshoot = 0 if rounds < _EXACT_ROUNDS else 4 * overshoot + 0.05


@dataclass
class _Section:
    cpu: int = 0
    npu: int = 0
    wakes: int = 1  # the times that its holder comes to need the CPU


class _Shape:
    """One job's stretches, with a section between each two."""

    def __init__(self, job: Profile) -> None:
        self.stretches, self.sections = [0], list[_Section]()
        for action, duration_ps in job.steps:
            if action is Action.LOCK:
                self.sections.append(_Section())
            elif action is Action.UNLOCK:
                self.stretches.append(0)
            elif action is Action.SLEEP:
                self.sections[-1].npu += duration_ps
                self.sections[-1].wakes += 1
            elif len(self.sections) == len(self.stretches):
                self.sections[-1].cpu += duration_ps
            else:
                self.stretches[-1] += duration_ps
        awake = groupby(job.steps, lambda step: step.action is Action.SLEEP)
        bursts = (sum(step.duration_ps for step in steps) for sleeps, steps in awake if not sleeps)
        self.burst = max(bursts, default=0)  # the longest that it can keep the CPU
        # A task that was running when it unlocked stays ahead of its equals.
        self.keeps_turn = all(
            last.action is Action.RUN and last.duration_ps
            for last, step in zip(job.steps, job.steps[1:], strict=False)
            if step.action is Action.UNLOCK
        )
        self.largest = _Section(
            max((each.cpu for each in self.sections), default=0),
            max((each.npu for each in self.sections), default=0),
            max((each.wakes for each in self.sections), default=0),
        )


class _Jobs:
    """The figures of all jobs, and their lags as far as those are known."""

    def __init__(self, jobs: Sequence[Profile]) -> None:
        self.shapes = shapes = [_Shape(job) for job in jobs]

        def column(figure: Callable[[_Shape], object]) -> Array:
            return np.array([figure(shape) for shape in shapes], float).T

        levels = sorted({job.priority for job in jobs})
        self.priority = np.array([levels.index(job.priority) for job in jobs])
        self.period = np.array([job.period_ps or _NEVER for job in jobs], float)
        self.sections = column(lambda s: len(s.sections))
        self.burst = column(lambda s: s.burst)
        self.free = column(lambda s: sum(s.stretches))
        self.held = column(
            lambda s: [sum(x.cpu for x in s.sections), sum(x.npu for x in s.sections)]
        )
        self.largest = column(lambda s: [s.largest.cpu, s.largest.npu])
        self.work = self.held + [[1], [0]] * self.free
        self.alone = self.work.sum(axis=0)
        self._pace = np.maximum(self.alone, 1)
        self._stretch = column(lambda s: max(s.stretches))
        self._joined = column(lambda s: max(*s.stretches, s.stretches[-1] + s.stretches[0]))
        every = [(x.cpu + x.npu, n) for n, shape in enumerate(shapes) for x in shape.sections]
        self.lengths = np.array([length for length, _ in every], float)
        self.owners = np.array([number for _, number in every], int)
        self.longest = self.largest.sum(axis=0)
        self.lag = np.zeros(len(jobs))
        self.holdups = np.zeros((len(jobs), len(jobs)))  # a row for each holder of the mutex

    def releases(self, window: float | Array) -> Array:
        """How many releases' work fits in a window. Late ones come no faster than they run."""
        counts: Array = np.minimum((window + self.lag) // self.period, window // self._pace) + 1
        return counts

    def rivals(self, number: int) -> Array:
        mask: Array = self.priority >= self.priority[number]
        mask[number] = False
        return mask

    def holdup(self, holder: int) -> Array:
        """For how long each job can keep the holder of the mutex off the CPU, in one section."""
        section, rivals = self.shapes[holder].largest, self.rivals(holder)
        # A job that needs the mutex gets no further than its next lock. An equal that does not
        # need it goes first once each time that the holder wakes.
        is_equal, locks = self.priority == self.priority[holder], self.sections > 0
        on_host = np.where(is_equal, section.wakes * self.free, _NEVER)
        apart, joined = (
            rivals * np.where(locks, x, on_host) for x in (self._stretch, self._joined)
        )
        joining = self.period - self.alone - self.lag + self._stretch  # its end and its next start

        def delays(ready: float) -> Array:
            whole = ready + section.npu
            at_wakes = (ready + section.wakes * self.lag) // self.period + section.wakes
            work = np.minimum(self.releases(whole), at_wakes) * self.free
            return np.minimum(work, np.where(whole >= joining, joined, apart))

        return delays(_settle(section.cpu, lambda ready: delays(ready).sum()))


class _Blocking:
    """How long a job and its rivals can wait for sections of lower jobs."""

    def __init__(self, jobs: _Jobs, lower: Array) -> None:
        self._jobs, is_lower = jobs, lower[jobs.owners]
        self._owners, self._lengths = jobs.owners[is_lower], jobs.lengths[is_lower]
        self._held_up = self._lengths + (jobs.holdups @ lower)[self._owners]
        self.holdup = jobs.holdups[lower].max(axis=0, initial=0)
        self._lower_holdup = lower * self.holdup
        self.once = float(self._held_up.max(initial=0))

    def within(self, window: float, requests: float) -> float:
        """Each request for the mutex meets at most one such section."""
        if requests <= 1 or not self.once:
            return min(requests, 1) * self.once
        jobs = self._jobs
        whole, begun = jobs.releases(window), jobs.releases(window + jobs.longest)
        holdups = np.minimum(requests * self._lower_holdup, whole * jobs.free).sum()
        return min(
            _largest(requests, self._held_up, begun[self._owners]),
            _largest(requests, self._lengths, whole[self._owners]) + float(holdups),
        )


class _Analysis:
    """One job among the others. Its *tail* begins when it gets the mutex for the last time."""

    def __init__(self, jobs: _Jobs, number: int) -> None:
        self._jobs, shape = jobs, jobs.shapes[number]
        self._alone, self._period = float(jobs.alone[number]), float(jobs.period[number])
        self._requests = requests = len(shape.sections)
        self._rivals = jobs.rivals(number)
        self._equals = self._rivals & (jobs.priority == jobs.priority[number])
        self._blocking = _Blocking(jobs, jobs.priority < jobs.priority[number])
        first, *later = shape.stretches
        self._head_delays, self._tail_delays = np.zeros((2, *jobs.work.shape))
        self._head_delays[0] = self._in_stretch(first, equals_go_first=True)
        self._tail_alone = self._tail = 0.0
        if not requests:
            return
        last, loses_turn = later.pop(), not shape.keeps_turn
        for stretch, times in Counter(later).items():
            self._head_delays[0] += times * self._in_stretch(stretch, equals_go_first=loses_turn)
        self._head_delays[0] += (requests - 1) * jobs.holdups[number]
        self._head_delays += requests * self._in_wait()
        self._tail_delays[0] = jobs.holdups[number]
        if last:
            self._tail_delays[0] += self._in_stretch(last, equals_go_first=loses_turn)
        self._tail_alone = shape.sections[-1].cpu + shape.sections[-1].npu + last
        self._tail = self._span(self._tail_alone, self._tail_delays, 0)

    def response(self) -> float:
        from_idle = self._over_backlog(self._from_idle, _UNBOUNDED)
        return self._over_backlog(self._from_release, from_idle)

    def _over_backlog(self, bound: Callable[[int], tuple[float, bool]], known: float) -> float:
        """The worst of a row of releases, or `known` if that is less.

        `bound` gives when so many releases have ended, and whether the row cannot go on.
        """
        worst, done, releases = 0.0, 0, 1
        while releases < _LONGEST_BACKLOG:
            end, is_over = bound(releases)
            worst = max(worst, end - done * self._period)
            if end >= _UNBOUNDED or worst >= known:
                break
            if is_over:
                return worst
            if releases == 2 and not bound(_LONGEST_BACKLOG)[1]:
                break
            done, releases = releases, releases + 1 + releases // _EXACT_ROUNDS
        return known

    def _from_release(self, releases: int) -> tuple[float, bool]:
        alone, requests = releases * self._alone, releases * self._requests
        delays = releases * self._head_delays + (releases - 1) * self._tail_delays
        end = self._span(alone - self._tail_alone, delays, requests) + self._tail
        if requests:
            end = min(end, self._span(alone, delays + self._tail_delays, requests))
        return end, end <= releases * self._period

    def _from_idle(self, releases: int) -> tuple[float, bool]:
        jobs, alone = self._jobs, releases * self._alone

        def delay(window: float) -> float:
            released = self._rivals * (window // jobs.period + 1)
            requests = releases * self._requests + released @ jobs.sections
            return float(released @ jobs.alone) + self._blocking.within(window, requests)

        idle = _settle(alone, delay)
        end = min(idle, _settle(alone - self._tail_alone, delay) + self._tail)
        return (end if idle < _UNBOUNDED else idle), idle < releases * self._period

    def _span(self, alone: float, delays: Array, requests: int) -> float:
        """The time for some of the job's work, whose parts the rivals can delay by `delays`."""
        jobs = self._jobs

        def delay(window: float) -> float:
            by_rivals = np.minimum(delays, jobs.releases(window) * jobs.work).sum()
            return float(by_rivals) + self._blocking.within(window, requests)

        return _settle(alone, delay)

    def _in_stretch(self, stretch: int, *, equals_go_first: bool) -> Array:
        """The CPU time that each rival can take from a stretch."""
        jobs = self._jobs
        most = np.where(self._equals, equals_go_first * jobs.burst, self._rivals * _NEVER)

        def delays(window: float) -> Array:
            return np.minimum(jobs.releases(window) * jobs.work[0], most)

        return delays(_settle(stretch, lambda window: delays(window).sum()))

    def _in_wait(self) -> Array:
        """The time that each rival can add to one wait for the mutex."""
        jobs, blocking = self._jobs, self._blocking
        most_turns = np.where(self._equals, 1, self._rivals * _NEVER)  # equals wait in line

        def delays(window: float) -> Array:
            releases = self._rivals * jobs.releases(window)
            turns = np.minimum(jobs.releases(window + jobs.longest) * jobs.sections, most_turns)
            # The mutex passes straight to a waiter, so no job has it twice in a row.
            turns = np.minimum(turns, turns.sum() - turns + 1)
            times: Array = np.minimum(turns * jobs.largest, releases * jobs.held)
            times[0] += np.minimum(blocking.holdup + turns @ jobs.holdups, releases * jobs.free)
            return times

        return delays(_settle(blocking.once, lambda window: delays(window).sum()))


def _settle(own: float, delay: Callable[[float], float]) -> float:
    """A window that holds `own` and its own delay: the shortest, if that is soon found."""
    window, rounds = own, 0
    while window < _UNBOUNDED:
        needed = own + delay(window)
        if needed <= window:
            return needed
        rounds += 1
        overshoot = 0 if rounds < _EXACT_ROUNDS else 4.0 ** (rounds - _EXACT_ROUNDS) / 100
        window = needed + needed * overshoot // 1
    return _UNBOUNDED


def _largest(count: float, values: Array, copies: Array) -> float:
    """The sum of the `count` largest values, of which there are so many copies each."""
    order = np.argsort(-values)
    taken = np.minimum(np.cumsum(copies[order]), count)
    taken[1:] -= taken[:-1].copy()
    return float(taken @ values[order])
