"""How the NPU's units tell each other how far they are."""

import simpy


class Milestones(list[float]):
    """The times at which a unit reaches its items. Entry n is for the nth, once that is known.

    A time may lie in the future. A unit that needs no port never sleeps: it computes its times as
    soon as those that it depends on are published. This keeps the events to a few for each job.
    """

    def __init__(self, env: simpy.Environment) -> None:
        super().__init__([0.0])
        self._env = env
        self._awaited: dict[int, simpy.Event] = {}

    def publish(self, time: float) -> None:
        if len(self) in self._awaited:
            self._awaited.pop(len(self)).succeed()
        self.append(time)

    def known(self, count: int) -> simpy.Event:
        """Return an event that fires when entry `count`, which is not there yet, is published."""
        if count not in self._awaited:
            self._awaited[count] = simpy.Event(self._env)
        return self._awaited[count]


class Feed:
    """The milestones that a fetcher shares with the unit that it fetches for."""

    def __init__(self, env: simpy.Environment) -> None:
        self.first_byte, self.last_byte, self.started = (Milestones(env) for _ in range(3))
