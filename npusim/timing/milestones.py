"""How the NPU's units tell each other how far they are."""

import simpy


class Milestones(list[float]):
    """Entry n is the time at which a unit has reached n of its items, as far as that is known.

    The time may lie ahead: a unit that needs no port never sleeps, it only waits for news. This
    keeps the events to a few for each job.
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
        """An event for when entry `count`, which is not there yet, is published."""
        if count not in self._awaited:
            self._awaited[count] = simpy.Event(self._env)
        return self._awaited[count]


class Feed:
    """Between a fetcher and the unit that it fetches for."""

    def __init__(self, env: simpy.Environment) -> None:
        self.first_byte, self.last_byte, self.started = (Milestones(env) for _ in range(3))
