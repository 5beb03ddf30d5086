"""The chip's time, in whole picoseconds, and the interrupt lines that hosts wait for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import simpy


class Clock:
    """It runs only inside `running`. Outside, time stays at 0 and all work ends as it starts."""

    def __init__(self) -> None:
        self.env: simpy.Environment | None = None

    @property
    def now_ps(self) -> int:
        return int(self.env.now) if self.env else 0

    def cycles(self, mhz: float) -> int:
        return round(self.env.now * mhz / 1e6) if self.env else 0

    @contextmanager
    def running(self) -> Iterator[simpy.Environment]:
        """Every run starts at 0, so that no result depends on the runs before it."""
        self.env = simpy.Environment()
        try:
            yield self.env
        finally:
            self.env = None


class InterruptLine:
    """A level: it stays raised until its device lowers it."""

    def __init__(self) -> None:
        self.is_raised = False
        self._waiting: list[Callable[[], object]] = []

    def set(self, is_raised: bool) -> None:
        self.is_raised = is_raised
        while is_raised and self._waiting:
            self._waiting.pop(0)()

    def wait(self, env: simpy.Environment) -> simpy.Event:
        event = env.event()
        self._waiting.append(event.succeed)
        self.set(self.is_raised)
        return event
