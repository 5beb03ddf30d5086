"""A job as the dispatcher sees it: a priority, a period and the steps of one release."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from firmware_model.hal import Hal, Lock, Request, Task, Unlock, WaitForInterrupt
from npusim.simulator.schedule.sharing import Loads

PS_PER_MS = 10**9


class Action(Enum):
    RUN = auto()  # on the CPU; for no time at all, it still waits for its turn there
    SLEEP = auto()  # while the NPU runs, which is always under the mutex
    LOCK = auto()
    UNLOCK = auto()


class Step(NamedTuple):
    action: Action
    duration_ps: int = 0
    loads: Loads | None = None  # what a sleep asks of the memories that others use too
    slack_ps: int = 0  # by how much they can lengthen it


class Profile(NamedTuple):
    """A core's jobs contend for one mutex: the shared arena's, or else the NPU's."""

    priority: int
    period_ps: int | None  # in a chain, the mean time between its releases
    steps: tuple[Step, ...]
    weight: int = 1  # how many releases each one counts as against `limits.releases`
    core: int = 0  # a master with bursts has one to itself
    after: int | None = None  # the job whose ends release it
    every: int = 1
    jitter_ps: float = 0  # how much later than at the earliest it can be released
    apart: frozenset[int] = frozenset()  # the jobs that are never under way while it is

    @property
    def is_burst(self) -> bool:
        return len(self.steps) == 1 and self.steps[0].action is Action.SLEEP

    @property
    def alone_ps(self) -> int:
        return sum(step.duration_ps for step in self.steps)

    def releases(self, first_ps: int, until_ps: int) -> int:
        """How often the job is released. Its first release always comes."""
        return max(-((first_ps - until_ps) // self.period_ps), 1) if self.period_ps else 1


def chain_of(jobs: Sequence[Profile], number: int) -> list[int]:
    """A job, the job that it follows, and so on back to the first."""
    chain = [number]
    while (earlier := jobs[chain[-1]].after) is not None:
        chain.append(earlier)
    return chain


def first_of(jobs: Sequence[Profile], number: int) -> int:
    return chain_of(jobs, number)[-1]


def to_ps(milliseconds: float) -> int:
    return round(milliseconds * PS_PER_MS)


def recorded(hal: Hal, release: Task[None]) -> Task[tuple[Step, ...]]:
    """Run a release, which must have the chip to itself, and return its steps."""
    timed = []
    for request in release:
        start_ps = hal.time_ps()
        yield request
        timed.append((request, hal.time_ps() - start_ps))
    return _steps(timed)


def _steps(timed: Iterable[tuple[Request, int]]) -> tuple[Step, ...]:
    steps: list[Step] = []
    held = 0
    for request, duration_ps in timed:
        if isinstance(request, Lock):
            # An inner mutex is always free, but a task must have the CPU to take it.
            steps.append(Step(Action.RUN if held else Action.LOCK))
            held += 1
        elif isinstance(request, Unlock):
            held -= 1
            if not held:
                steps.append(Step(Action.UNLOCK))
        elif isinstance(request, WaitForInterrupt):
            steps.append(Step(Action.SLEEP, duration_ps))
        elif duration_ps:
            while steps and steps[-1].action is Action.RUN:
                duration_ps += steps.pop().duration_ps
            steps.append(Step(Action.RUN, duration_ps))
    return tuple(steps)
