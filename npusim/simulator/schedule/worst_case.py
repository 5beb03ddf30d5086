"""An upper bound on the response of one core's jobs at any offsets, under the rules of `replay.py`.

`demand.py` explains the words. Every bound is a window that is long enough for all the work that
can fall into it. Two are worked out for each job, and the shorter is taken:

- From the job's own release. Each stretch, each wait for the mutex and each section is bounded by
  what can delay just that. A rival then counts for the sum of those delays, or for all its work in
  the whole window if that is less.
- From the last moment when neither the job nor a rival had work to do. Rivals bring no lag into
  this window, but their times on the CPU and on the NPU count as if they never overlapped.

The lags depend on each other. They start at nothing and grow until every bound holds, which is
sound because no job can then be the first to exceed its lag. If that takes too long, as it can with
dozens of busy jobs, every lag is taken as endless, and one round bounds what it still can.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from npusim.arrays import Array
from npusim.simulator.schedule.demand import NO_LIMIT, UNBOUNDED, Blocking, Demand
from npusim.simulator.schedule.steps import Profile

_CPU, _NPU, _SLEEPS = range(3)  # the rows of what each rival can do while a job is delayed
_LONGEST_BACKLOG = 4096  # releases in a row that start late
_MOST_OVERSHOOT = 4  # a lag that still grows by then is given up
_MOST_WINDOWS = 50_000  # a few seconds' work; five ordinary jobs need a few hundred


def worst_cases_ps(jobs: Sequence[Profile]) -> list[int | None]:
    """None is a job for which no bound was found."""
    demand = Demand(jobs)
    bounds = _grown_from_nothing(demand)
    if bounds is None:
        demand.lag[:] = UNBOUNDED
        bounds = np.zeros(len(jobs))
        for number, analysis in _round(demand, np.ones(len(jobs), bool)):
            bounds[number] = bound = analysis.response()
            if bound < UNBOUNDED:
                demand.lag[number] = bound - demand.least[number]
    pairs = zip(bounds, demand.lag, strict=True)
    return [int(bound) if lag < UNBOUNDED else None for bound, lag in pairs]


def _grown_from_nothing(demand: Demand) -> Array | None:
    """The bounds once the lags have stopped growing, or None if that takes too long."""
    bounds, lags, overshoot, rounds = np.zeros(len(demand.lag)), demand.lag, 0.0, 0
    while True:
        before = lags.copy()
        for number, analysis in _round(demand, lags < UNBOUNDED):
            if demand.windows_tried > _MOST_WINDOWS:
                return None
            bounds[number] = bound = analysis.response()
            if (lag := bound - demand.least[number]) > lags[number]:
                is_bounded = bound < UNBOUNDED and overshoot < _MOST_OVERSHOOT
                lags[number] = np.ceil(lag * (1 + overshoot)) if is_bounded else UNBOUNDED
        if np.array_equal(before, lags):
            return bounds
        rounds += 1
        overshoot = 0 if rounds < demand.exact_rounds else 4 * overshoot + 0.05


def _round(demand: Demand, chosen: Array) -> Iterator[tuple[int, "_Analysis"]]:
    """The chosen jobs from the highest priority down. The caller sets each one's lag in turn."""
    for holder in map(int, np.flatnonzero(demand.sections)):
        demand.holdups[holder] = demand.holdup(holder)
    for number in map(int, np.argsort(-demand.priority, kind="stable")):
        if chosen[number]:
            yield number, (analysis := _Analysis(demand, number))
            demand.request_lag[number] = analysis.request_lag(demand.lag[number])


class _Analysis:
    """One job among the others. Its *head* ends when it gets the mutex for the last time."""

    def __init__(self, demand: Demand, number: int) -> None:
        self._demand, self._number, shape = demand, number, demand.shapes[number]
        self._alone, self._period = float(demand.alone[number]), float(demand.period[number])
        self._requests = requests = len(shape.sections)
        self._jitter, meets = float(demand.jitter[number]), demand.can_meet(number)
        self._rivals = demand.rivals(number) & meets
        self._equals = self._rivals & (demand.priority == demand.priority[number])
        self._blocking = Blocking(demand, number, meets)
        # A window that starts before the release also holds the jobs that this one never meets.
        self._all_rivals = demand.rivals(number)
        self._all_blocking = self._blocking if meets.all() else Blocking(demand, number)
        first, *later = shape.stretches
        self._head = self._in_stretch(first, equals_go_first=True)
        self._head_delay = self._first_delay = float(self._head[_CPU].sum())
        self._tail, self._tail_alone = np.zeros_like(self._head), 0
        if not requests:
            return
        last, loses_turn = later.pop(), not shape.keeps_turn
        for stretch, times in Counter(later).items():
            self._head += times * self._in_stretch(stretch, equals_go_first=loses_turn)
        self._head[_CPU] += (requests - 1) * demand.holdups[number]
        in_wait, wait = self._in_wait()
        self._head_delay = float(self._head[_CPU].sum()) + requests * wait
        self._head += requests * in_wait
        if last:
            self._tail = self._in_stretch(last, equals_go_first=loses_turn)
        self._tail[_CPU] += demand.holdups[number]
        self._tail = self._limited(self._tail)
        self._tail_alone = shape.sections[-1].cpu + shape.sections[-1].npu + last
        # While this job has the mutex, a rival that is newly released runs from its start.
        is_first = (self._tail[_SLEEPS] == 0) & (demand.section_sleeps > 0)
        self._tail_anew = np.minimum(
            self._tail[_CPU], np.where(is_first, demand.first_burst, NO_LIMIT)
        )

    def response(self) -> float:
        """From the job's earliest release."""
        if self._jitter >= UNBOUNDED:
            return UNBOUNDED
        from_idle = self._over_backlog(self._from_idle, UNBOUNDED)
        return self._jitter + self._over_backlog(self._from_release, from_idle)

    def request_lag(self, lag: float) -> float:
        """A job's only request for the mutex comes before most of its lag."""
        if self._requests != 1:
            return lag
        late = max(self._jitter, self._alone + lag - self._period)
        return min(lag, late + self._first_delay)

    def _over_backlog(self, bound: Callable[[int], tuple[float, bool]], known: float) -> float:
        """The worst of a row of releases, or `known` if that is less.

        `bound` gives when so many releases have ended, and whether the row cannot go on. In a long
        row, several releases are taken together: the end of the last from the start of the first.
        """
        worst, done, releases = 0.0, 0, 1
        while releases < _LONGEST_BACKLOG:
            end, is_over = bound(releases)
            worst = max(worst, end - done * self._period)
            if end >= UNBOUNDED or worst >= known:
                break
            if is_over:
                return worst
            if done == 1 and not bound(_LONGEST_BACKLOG)[1]:
                break
            done, releases = releases, releases + 1 + 2 * releases // self._demand.exact_rounds**2
        return known

    def _from_release(self, releases: int) -> tuple[float, bool]:
        demand, alone, requests = self._demand, releases * self._alone, releases * self._requests
        delays = releases * self._head + (releases - 1) * self._tail
        delays[_SLEEPS] += releases - 1  # one can span the gap between two releases
        delays = self._limited(delays)

        def by_rivals(window: float) -> Array:
            times: Array = np.minimum(delays[:_SLEEPS], demand.releases(window) * demand.work)
            return times

        def blocked(window: float) -> float:
            return self._blocking.within(window, requests)

        in_tail = float(self._tail[_CPU].sum())
        head = demand.settle(alone - self._tail_alone, lambda w: by_rivals(w).sum() + blocked(w))
        each_part = (
            alone - self._tail_alone + releases * self._head_delay + (releases - 1) * in_tail
        )
        end = head = min(head, each_part)
        if requests and head < UNBOUNDED:
            delays[:_SLEEPS] = by_rivals(head)
            delays = self._limited(delays + self._tail)
            whole = demand.settle(alone + blocked(head), lambda window: by_rivals(window).sum())
            end = min(whole, head + self._tail_alone + in_tail)
        return end, end <= releases * self._period - self._jitter

    def _from_idle(self, releases: int) -> tuple[float, bool]:
        demand, alone = self._demand, releases * self._alone

        def released(window: float) -> Array:
            counts: Array = self._all_rivals * ((window + demand.jitter) // demand.period + 1)
            return counts

        def delay(window: float) -> float:
            counts = released(window)
            requests = releases * self._requests + counts @ demand.sections
            return float(counts @ demand.alone) + self._all_blocking.within(window, requests)

        def in_tail(window: float) -> float:
            """The head has counted the whole of all earlier releases."""
            work = np.maximum(released(window) - in_head, 0) * demand.work[_CPU]
            return float(np.minimum(work, self._tail_anew).sum())

        end = idle = demand.settle(alone, delay)
        if self._requests and idle < UNBOUNDED:
            head = demand.settle(alone - self._tail_alone, delay)
            in_head = released(head)
            end = min(idle, demand.settle(head + self._tail_alone, in_tail))
        return end, idle < releases * self._period - self._jitter

    def _limited(self, delays: Array) -> Array:
        """A rival needs to sleep to get from one burst to the next."""
        delays[_CPU] = np.minimum(delays[_CPU], self._demand.cpu_around(delays[_SLEEPS]))
        return delays

    def _in_stretch(self, stretch: int, *, equals_go_first: bool) -> Array:
        """What each rival can do during a stretch."""
        demand = self._demand
        most = np.where(self._equals, equals_go_first * demand.burst, self._rivals * NO_LIMIT)
        delays = np.zeros((3, len(most)))

        def delay(window: float) -> float:
            delays[_CPU] = cpu = np.minimum(demand.releases(window) * demand.work[_CPU], most)
            # The CPU is never idle here, so the others' work must fill each of a rival's sleeps.
            delays[_SLEEPS] = (stretch + cpu.sum() - cpu + 1) // demand.shortest_sleep
            return float(self._limited(delays)[_CPU].sum())

        if self._rivals.any():
            delay(demand.settle(stretch, delay))
        return delays

    def _in_wait(self) -> tuple[Array, float]:
        """What each rival can do during one wait for the mutex, and how long that wait can be."""
        demand, blocking = self._demand, self._blocking
        most_turns = np.where(self._equals, 1, self._rivals * NO_LIMIT)  # equals wait in line
        # When a lower job got the mutex, no rival was waiting: all their requests came later.
        request_lag = np.where(self._equals, demand.lag, demand.request_lag)

        def delays(window: float, *, behind_lower: bool) -> Array:
            begun = demand.releases(window + demand.longest)
            if behind_lower:
                begun = np.minimum(begun, (window + request_lag) // demand.period + 1)
            turns = np.minimum(begun * demand.sections, most_turns)
            # The mutex passes straight to a waiter, so no job has it twice in a row.
            turns = np.minimum(turns, turns.sum() - turns + 1)
            whole = self._rivals * demand.releases(window)
            cpu, npu = np.minimum(turns * demand.largest, np.minimum(whole, begun) * demand.held)
            holdups = turns @ demand.holdups + behind_lower * blocking.holdup
            cpu = cpu + np.minimum(holdups, whole * demand.free)
            return self._limited(np.array([cpu, npu, turns * demand.section_sleeps]))

        def worst(start: float, *, behind_lower: bool) -> Array:
            window = demand.settle(
                start, lambda w: delays(w, behind_lower=behind_lower)[:_SLEEPS].sum()
            )
            return delays(window, behind_lower=behind_lower)

        if not self._rivals.any():
            return np.zeros_like(self._head), blocking.once
        plain = worst(0, behind_lower=False)
        if not blocking.is_possible:
            return plain, float(plain[:_SLEEPS].sum())
        behind = worst(blocking.once + blocking.holdup[self._number], behind_lower=True)
        wait = max(plain[:_SLEEPS].sum(), blocking.once + behind[:_SLEEPS].sum())
        return np.maximum(plain, behind), float(wait)
