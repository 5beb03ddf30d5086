"""An upper bound on each job's response on a whole chip, with chains and shared memories.

`worst_case.py` bounds each core alone, given two things that depend on the bounds themselves. One
is each job's *jitter*: how late the job before it can end. The other is each stream's *slack*: how
much other masters can slow it. Both start at nothing and grow until every bound holds, which is
sound because no job can then be the first to exceed its bound.
"""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from math import ceil, inf
from operator import itemgetter

from npusim.simulator.schedule.sharing import Loads, Sharing
from npusim.simulator.schedule.steps import Profile, Step, chain_of
from npusim.simulator.schedule.worst_case import worst_cases_ps

_EXACT_ROUNDS, _MOST_ROUNDS = 8, 16  # between these, a bound that grows is overshot


def chip_worst_cases_ps(jobs: Sequence[Profile], sharing: Sharing) -> list[int | None]:
    """Each counts from the release of the first job of its chain. None is a job with no bound."""
    earliest = _earliest_ps(jobs)
    bounds: list[float] = [job.alone_ps for job in jobs]  # from each job's earliest release
    known: dict[tuple[Profile, ...], list[int | None]] = {}
    for turn in count():
        hindered, found = _hindered(jobs, bounds, earliest, sharing), list(bounds)
        for core in {job.core for job in jobs}:
            numbers = [n for n, job in enumerate(jobs) if job.core == core]
            own = tuple(_among(hindered[n], numbers) for n in numbers)
            if own not in known:
                known[own] = _burst_bound(own[0]) if own[0].is_burst else worst_cases_ps(own)
            for number, bound in zip(numbers, known[own], strict=True):
                if bound is None or (bound > bounds[number] and turn >= _MOST_ROUNDS):
                    found[number] = inf
                elif bound > bounds[number]:
                    found[number] = bound if turn < _EXACT_ROUNDS else ceil(1.2 * bound)
        if found == bounds:
            break
        bounds = found
    return [
        None if ps == inf else start + int(ps) for start, ps in zip(earliest, bounds, strict=True)
    ]


def most_slack_ps(
    jobs: Sequence[Profile], sharing: Sharing, bounds: Sequence[int | None]
) -> list[int]:
    """By how much other masters can lengthen each job's streams together."""
    earliest = _earliest_ps(jobs)
    own = [inf if ps is None else ps - at for ps, at in zip(bounds, earliest, strict=True)]
    return [sum(s.slack_ps for s in job.steps) for job in _hindered(jobs, own, earliest, sharing)]


def _earliest_ps(jobs: Sequence[Profile]) -> list[int]:
    """How soon after the first job of its chain each job can be released."""
    return [sum(jobs[each].alone_ps for each in chain_of(jobs, n)[1:]) for n in range(len(jobs))]


def _burst_bound(burst: Profile) -> list[int | None]:
    longest_ps = burst.alone_ps + burst.steps[0].slack_ps
    return [longest_ps if longest_ps <= (burst.period_ps or inf) else None]


def _among(job: Profile, numbers: Sequence[int]) -> Profile:
    """The job as one core's analysis numbers the others."""
    return job._replace(apart=frozenset(at for at, n in enumerate(numbers) if n in job.apart))


def _hindered(
    jobs: Sequence[Profile], bounds: Sequence[float], earliest: Sequence[int], sharing: Sharing
) -> list[Profile]:
    """The jobs with the jitter and the slack that follow from these bounds."""
    apart: list[set[int]] = [set() for _ in jobs]
    for number in range(len(jobs)):
        for earlier in chain_of(jobs, number)[1:]:
            # A job that always ends before an earlier one of its chain starts again never meets it.
            next_start = earliest[earlier] + (jobs[earlier].period_ps or inf)
            if earliest[number] + bounds[number] < next_start:
                apart[number].add(earlier)
                apart[earlier].add(number)
    rivalry = _Rivalry(jobs, bounds, apart, sharing)
    return [
        job._replace(
            steps=tuple(step._replace(slack_ps=rivalry.slack_ps(n, step)) for step in job.steps),
            jitter_ps=0 if job.after is None else bounds[job.after] - jobs[job.after].alone_ps,
            apart=frozenset(apart[n]),
        )
        for n, job in enumerate(jobs)
    ]


class _Rivalry:
    """How much the streams and bursts of the other cores can slow a stream."""

    def __init__(
        self,
        jobs: Sequence[Profile],
        bounds: Sequence[float],
        apart: Sequence[set[int]],
        sharing: Sharing,
    ) -> None:
        self._jobs, self._bounds, self._apart, self._sharing = jobs, bounds, apart, sharing
        self._loads = [[step.loads for step in job.steps if step.loads] for job in jobs]
        # For how long each job can be on the memories in one release.
        self._busy_ps = [
            sum(self._slowest_ps(loads, [ask for ask, _ in self._rivals(n)]) for loads in own)
            for n, own in enumerate(self._loads)
        ]

    def slack_ps(self, number: int, step: Step) -> int:
        """A stream that ends sooner meets fewer releases, so the bound is worked out twice."""
        if not (loads := step.loads):
            return 0
        rivals = list(self._rivals(number))
        window_ps = self._slowest_ps(loads, [ask for ask, _ in rivals])
        for _ in range(2):
            window_ps = min(window_ps, self._longest_ps(loads, rivals, window_ps))
        slack_ps = window_ps - step.duration_ps
        return ceil(slack_ps) + len(loads.asks) if slack_ps > 0 else 0  # each load is rounded

    def _longest_ps(
        self, loads: Loads, rivals: Sequence[tuple[int, list[int]]], window_ps: float
    ) -> float:
        """Bound a stream that ends within the window, adding the longest active rival first.

        What a rival adds to the slowing can last only while it or a later one is active, and is
        taken to meet the loads that it hurts most.
        """
        timed = [(ask, sum(self._active_ps(n, window_ps) for n in own)) for ask, own in rivals]
        timed.sort(key=itemgetter(1), reverse=True)
        asks = [ask for ask, _ in timed]
        levels = [self._speeds(loads, asks[:some]) for some in range(len(asks) + 1)]
        lasts_ps = [ps / speed for ps, speed in zip(_durations(loads), levels[-1], strict=True)]
        total_ps = self._slowest_ps(loads, [])
        for level, (before, after) in enumerate(pairwise(levels)):
            left_ps = sum(active_ps for _, active_ps in timed[level:])
            harms = ((b - a) / base for b, a, base in zip(before, after, levels[0], strict=True))
            for harm, load_ps in sorted(zip(harms, lasts_ps, strict=True), reverse=True):
                total_ps += harm * min(load_ps, left_ps)
                left_ps -= min(load_ps, left_ps)
        return total_ps

    def _rivals(self, number: int) -> Iterator[tuple[int, list[int]]]:
        """Yield the most that each other core asks, with its jobs. It runs one stream at a time."""
        jobs = self._jobs
        for core in sorted({job.core for job in jobs} - {jobs[number].core}):
            own = [n for n, job in enumerate(jobs) if job.core == core and self._loads[n]]
            if own := [n for n in own if n not in self._apart[number]]:
                yield self._sharing.most_of(each.peak for n in own for each in self._loads[n]), own

    def _active_ps(self, number: int, window_ps: float) -> float:
        period_ps, bound = self._jobs[number].period_ps, self._bounds[number]
        if not period_ps:
            return self._busy_ps[number]
        return (
            inf if bound == inf else ((window_ps + bound) // period_ps + 1) * self._busy_ps[number]
        )

    def _speeds(self, loads: Loads, rivals: Sequence[int]) -> list[float]:
        return [self._sharing.speeds((ask, *rivals))[0] for ask in loads.asks]

    def _slowest_ps(self, loads: Loads, rivals: Sequence[int]) -> float:
        return sum(
            ps / s for ps, s in zip(_durations(loads), self._speeds(loads, rivals), strict=True)
        )


def _durations(loads: Loads) -> list[int]:
    return [end - start for start, end in pairwise((0, *loads.ends_ps))]
