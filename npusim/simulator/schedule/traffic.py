"""The streams and bursts that are under way on shared memories."""

from bisect import bisect_right
from math import ceil

from npusim.simulator.schedule.sharing import Loads, Sharing

_ROUNDING_PS = 0.01  # the most by which sums of floats are off


class Run:
    __slots__ = "asks", "ends_ps", "job", "load", "peak", "progress_ps"

    def __init__(self, job: int, loads: Loads) -> None:
        self.job, (self.ends_ps, self.asks, self.peak) = job, loads
        self.load = 0
        self.progress_ps: float = 0  # in the time that it takes alone


class Traffic:
    def __init__(self, sharing: Sharing) -> None:
        self.sharing = sharing
        self.runs: list[Run] = []

    def advance(self, most_ps: int) -> int:
        """Move on by that time, or until a run ends. Return the time that has passed."""
        runs, speeds_of = self.runs, self.sharing.speeds
        if min(speeds_of(tuple([run.peak for run in runs]))[: len(runs)]) == 1:
            return self._unhindered(most_ps)
        asks, passed_ps = [run.asks[run.load] for run in runs], 0.0
        while True:
            speeds, step_ps, first = speeds_of(tuple(asks)), most_ps - passed_ps, -1
            for number, run in enumerate(runs):
                if (
                    left_ps := (run.ends_ps[run.load] - run.progress_ps) / speeds[number]
                ) <= step_ps:
                    step_ps, first = left_ps, number
            for number, run in enumerate(runs):
                run.progress_ps += step_ps * speeds[number]
            if first < 0:
                return most_ps
            passed_ps, run = passed_ps + step_ps, runs[first]
            run.progress_ps = run.ends_ps[run.load]
            if run.load + 1 == len(run.asks):
                # The clock counts whole picoseconds, so the others go on for the rest of one.
                most_ps = min(ceil(passed_ps - _ROUNDING_PS), most_ps)
                for other, speed in zip(runs, speeds, strict=False):
                    progress_ps = other.progress_ps + max(most_ps - passed_ps, 0) * speed
                    other.progress_ps = min(progress_ps, other.ends_ps[other.load])
                return most_ps
            run.load += 1
            asks[first] = run.asks[run.load]

    def take_ended(self) -> list[int]:
        """Remove the runs that have ended, and return their jobs."""
        ended = [run for run in self.runs if run.progress_ps > run.ends_ps[-1] - 0.5]
        for run in ended:
            self.runs.remove(run)
        return [run.job for run in ended]

    def _unhindered(self, most_ps: int) -> int:
        passed_ps = min(most_ps, *[ceil(run.ends_ps[-1] - run.progress_ps - _ROUNDING_PS) for run in self.runs])
        for run in self.runs:
            run.progress_ps += passed_ps
            run.load = min(bisect_right(run.ends_ps, run.progress_ps), len(run.asks) - 1)
        return passed_ps
