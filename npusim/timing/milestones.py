"""How the NPU's units tell each other how far they are."""

import simpy


class Milestones(list[float]):
    """The times at which a unit reaches its items. Entry n is for the nth, once that is known.

    A time may lie in the future. A unit that needs no port never sleeps: it computes its times as
    soon as those that it depends on are published. This keeps the events to a few for each job.
    """

    __slots__ = "_published", "grown"

    def __init__(self, env: simpy.Environment) -> None:
        super().__init__([0.0])
        self.grown = env.event()  # It never fires, so units can wait on it for every new entry.
        self._published = env.event().succeed()  # what they are resumed with

    def publish(self, time: float) -> None:
        """The waiting units resume within this call, which spares the clock an event for each."""
        self.append(time)
        if waiting := self.grown.callbacks:
            self.grown.callbacks = []
            for resume in waiting:
                resume(self._published)


class Feed:
    """The milestones that a fetcher shares with the unit that it fetches for."""

    def __init__(self, env: simpy.Environment) -> None:
        self.first_byte, self.last_byte, self.started = (Milestones(env) for _ in range(3))
