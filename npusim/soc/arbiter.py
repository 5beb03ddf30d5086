"""Share the memories' bandwidth between the masters that run at one time.

A master's work is a list of loads, each as it runs alone. While a memory is asked for more than
it has, it is shared fairly, and a master runs at the smallest share that it is granted of what it
wants. Reads and writes each have the memory's whole rate. The latency that queues add is left out.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from math import ceil, inf
from typing import NamedTuple, TypeAlias

import simpy

from npusim.soc.clock import Clock

Path: TypeAlias = tuple[str, bool]  # a memory, and whether it is written


class Load(NamedTuple):
    duration_ps: int
    moved_bytes: Mapping[Path, float]


class Run:
    """One master's work. Its loads are asked for only if another master joins it."""

    def __init__(
        self, alone_ps: int, loads: Callable[[], Sequence[Load]], done: Callable[[], None]
    ) -> None:
        self.alone_ps, self.done, self._make_loads = alone_ps, done, loads
        self.progress_ps: float = 0  # how far it has come, in the time that it takes alone
        self.speed: float = 1
        self._loads: list[Load] | None = None
        self._passed_ps = 0

    def current(self) -> tuple[dict[Path, float], float]:
        """The bytes a picosecond that it wants now, and the progress at which that changes."""
        if self._loads is None:
            self._loads = list(reversed(self._make_loads()))
        while self._loads and self._passed_ps + self._loads[-1].duration_ps <= self.progress_ps:
            self._passed_ps += self._loads.pop().duration_ps
        if not self._loads:
            return {}, self.alone_ps
        duration_ps, moved = self._loads[-1]
        wanted = {
            path: size_bytes / duration_ps for path, size_bytes in moved.items() if size_bytes
        }
        return wanted, min(self._passed_ps + duration_ps, self.alone_ps)


class Arbiter:
    def __init__(self, clock: Clock, total_mb_s: Mapping[str, float]) -> None:
        """A memory that `total_mb_s` leaves out has as much as its masters ask for."""
        self.clock = clock
        self._capacity = {memory: mb_s / 1e6 for memory, mb_s in total_mb_s.items()}
        self._runs: list[Run] = []
        self._updated_ps = 0
        self._timer: simpy.Event | None = None

    def start(self, run: Run) -> None:
        self._advance()
        self._runs.append(run)
        self._plan()

    def cancel(self, run: Run) -> None:
        self._advance()
        self._runs.remove(run)
        self._plan()

    def _advance(self) -> None:
        now_ps = self.clock.now_ps
        for run in self._runs:
            run.progress_ps += run.speed * (now_ps - self._updated_ps)
        self._updated_ps = now_ps

    def _plan(self) -> None:
        """Set each run's speed, and one timer for the first whose load will change."""
        self._timer, env = None, self.clock.env
        if not self._runs or env is None:
            return
        contend = len(self._runs) > 1 and self._capacity
        states = [run.current() if contend else ({}, run.alone_ps) for run in self._runs]
        for run, speed in zip(self._runs, self._speeds([each for each, _ in states]), strict=True):
            run.speed = speed
        left_ps = (
            (until - run.progress_ps) / run.speed
            for run, (_, until) in zip(self._runs, states, strict=True)
        )
        self._timer = env.timeout(max(0, ceil(min(left_ps))))
        self._timer.callbacks.append(self._on_timer)

    def _on_timer(self, timer: simpy.Event) -> None:
        if timer is not self._timer:
            return
        self._advance()
        ended = [run for run in self._runs if run.progress_ps >= run.alone_ps]
        self._runs = [run for run in self._runs if run not in ended]
        self._plan()
        for run in ended:
            run.done()

    def _speeds(self, wanted: Sequence[Mapping[Path, float]]) -> list[float]:
        """Those who want least are served first, and the others share what they leave."""
        speeds = [1.0] * len(wanted)
        askers: defaultdict[Path, list[tuple[float, int]]] = defaultdict(list)
        for number, rates in enumerate(wanted):
            for path, rate in rates.items():
                askers[path].append((rate, number))
        for (memory, _), asks in askers.items():
            # What a master gets alone, the memory can evidently give.
            left = max(self._capacity.get(memory, inf), *(rate for rate, _ in asks))
            for served, (rate, number) in enumerate(sorted(asks)):
                granted = min(rate, left / (len(asks) - served))
                left -= granted
                speeds[number] = min(speeds[number], granted / rate)
        return speeds
