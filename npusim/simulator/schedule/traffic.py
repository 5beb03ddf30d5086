"""The streams and bursts that are under way on shared memories."""

from bisect import bisect_right
from itertools import accumulate, pairwise
from math import ceil
from typing import NamedTuple

from npusim.simulator.schedule.sharing import Loads, Sharing

_ROUNDING_PS = 0.01  # the most by which sums of floats are off


class Run:
    __slots__ = "asks", "ends_ps", "job", "load", "peak", "progress_ps"

    def __init__(self, job: int, loads: Loads) -> None:
        self.job, (self.ends_ps, self.asks, self.peak) = job, loads
        self.load = 0
        self.progress_ps: float = 0  # in the time that it takes alone


class _Pace(NamedTuple):
    """A stream among masters that ask the same throughout."""

    ends_ps: list[float]  # of each load
    speeds: list[float]


class Traffic:
    def __init__(self, sharing: Sharing) -> None:
        self.sharing = sharing
        self.runs: list[Run] = []
        self._paces: dict[tuple[int, ...], _Pace | None] = {}

    def advance(self, most_ps: int) -> int:
        """Move on by that time, or until a run ends. Return the time that has passed.

        The first two ways are short cuts to what the last would give.
        """
        runs = self.runs
        if min(self.sharing.speeds(tuple([run.peak for run in runs]))) == 1:
            return _unhindered(runs, most_ps)
        streams = [run for run in runs if len(run.asks) > 1]
        bursts = [run for run in runs if len(run.asks) == 1]
        if len(streams) == 1 and (pace := self._pace(streams[0], bursts)):
            return _among_bursts(streams[0], pace, bursts, most_ps)
        return self._load_by_load(most_ps)

    def take_ended(self) -> list[int]:
        """Remove the runs that have ended, and return their jobs."""
        ended = [run for run in self.runs if run.progress_ps >= run.ends_ps[-1] - _ROUNDING_PS]
        for run in ended:
            self.runs.remove(run)
        return [run.job for run in ended]

    def _pace(self, stream: Run, bursts: list[Run]) -> _Pace | None:
        """There is none if the stream slows a burst."""
        others = [burst.peak for burst in bursts]
        if (key := (id(stream.asks), *others)) not in self._paces:
            rows = [self.sharing.speeds((ask, *others))[: 1 + len(others)] for ask in stream.asks]
            spans = zip(pairwise((0, *stream.ends_ps)), rows, strict=True)
            ends_ps = accumulate((end - start) / row[0] for (start, end), row in spans)
            is_even = all(speed == 1 for row in rows for speed in row[1:])
            self._paces[key] = _Pace(list(ends_ps), [row[0] for row in rows]) if is_even else None
        return self._paces[key]

    def _load_by_load(self, most_ps: int) -> int:
        runs, speeds_of, numbers = self.runs, self.sharing.speeds, range(len(self.runs))
        asks, passed_ps = [run.asks[run.load] for run in runs], 0.0
        lefts_ps = [run.ends_ps[run.load] - run.progress_ps for run in runs]  # of each one's load
        while True:
            speeds, step_ps, first = speeds_of(tuple(asks)), most_ps - passed_ps, -1
            for number in numbers:
                if (until_ps := lefts_ps[number] / speeds[number]) <= step_ps:
                    step_ps, first = until_ps, number
            run = runs[first]
            if is_last := first < 0 or run.load + 1 == len(run.asks):
                most_ps = min(ceil(passed_ps + step_ps - _ROUNDING_PS), most_ps)
                step_ps = max(step_ps, most_ps - passed_ps)
            for number in numbers:
                lefts_ps[number] -= step_ps * speeds[number]
            if is_last:
                break
            passed_ps, run.load = passed_ps + step_ps, run.load + 1
            asks[first] = run.asks[run.load]
            lefts_ps[first] = run.ends_ps[run.load] - run.ends_ps[run.load - 1]
        for run, left_ps in zip(runs, lefts_ps, strict=True):
            run.progress_ps = run.ends_ps[run.load] - max(left_ps, 0)
        return most_ps


def _unhindered(runs: list[Run], most_ps: int) -> int:
    for run in runs:
        most_ps = min(most_ps, ceil(run.ends_ps[-1] - run.progress_ps - _ROUNDING_PS))
    for run in runs:
        run.progress_ps += most_ps
        run.load = min(bisect_right(run.ends_ps, run.progress_ps), len(run.asks) - 1)
    return most_ps


def _among_bursts(stream: Run, pace: _Pace, bursts: list[Run], most_ps: int) -> int:
    (ends_ps, speeds), load = pace, stream.load
    at_ps = ends_ps[load] - (stream.ends_ps[load] - stream.progress_ps) / speeds[load]
    passed_ps = _unhindered(bursts, min(most_ps, ceil(ends_ps[-1] - at_ps - _ROUNDING_PS)))
    stream.load = load = min(bisect_right(ends_ps, at_ps + passed_ps), len(ends_ps) - 1)
    stream.progress_ps = stream.ends_ps[load] - (ends_ps[load] - at_ps - passed_ps) * speeds[load]
    return passed_ps
