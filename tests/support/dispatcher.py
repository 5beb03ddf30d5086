"""A plain RTOS on SimPy, which runs tasks as generators. The replay is held against it."""

from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import NamedTuple

import simpy

from firmware_model.hal import Busy, Lock, Unlock, WaitForInterrupt


class SleepUntil(NamedTuple):
    time_ps: int


def periodic(hal, releases_ps, body):
    """Run `body` for each release, late if need be, and return the response times."""
    responses_ps = []
    for release_ps in releases_ps:
        yield SleepUntil(release_ps)
        yield from body()
        responses_ps.append(hal.time_ps() - release_ps)
    return responses_ps


@dataclass(eq=False)
class _Thread:
    priority: int
    number: int
    task: object
    finished: simpy.Event
    request: object = None  # that it is part way through
    left_ps: int = 0
    ready_since_ps: int = 0

    @property
    def rank(self) -> tuple[int, int, int]:
        return -self.priority, self.ready_since_ps, self.number


class Dispatcher:
    def __init__(self, env, interrupts):
        self._env, self._interrupts = env, interrupts
        self._numbers = count()
        self._ready: list[_Thread] = []
        self._mutexes: dict[str, list[_Thread]] = {}  # those that are held, and who waits for each
        self._current: _Thread | None = None
        self._outranked = env.event()
        env.process(self._dispatch())

    def run(self, priority, task):
        thread = _Thread(priority, next(self._numbers), task, self._env.event())
        self._wake(thread)
        self._advance(thread)  # so its first release counts from its time, however busy the CPU is
        return (yield thread.finished)

    def _dispatch(self):
        env = self._env
        while True:
            while env.peek() == env.now:  # whoever wakes at this moment takes part in the choice
                yield env.timeout(0)
            self._current = thread = min(self._ready, key=attrgetter("rank"), default=None)
            self._outranked = env.event()
            if thread is None:
                yield self._outranked
                continue
            if isinstance(thread.request, Lock):
                self._lock(thread, thread.request.name)
                continue
            if thread.left_ps:
                start_ps = int(env.now)
                yield env.timeout(thread.left_ps) | self._outranked
                thread.left_ps -= int(env.now) - start_ps
            if not thread.left_ps:
                self._advance(thread)

    def _advance(self, thread: _Thread) -> None:
        """Run its code, which takes no time, until it needs time, a mutex or an event."""
        while not thread.left_ps:
            try:
                thread.request = request = next(thread.task)
            except StopIteration as stop:
                self._ready.remove(thread)
                thread.finished.succeed(stop.value)
                return
            match request:
                case Busy(duration_ps=duration_ps):
                    thread.left_ps = duration_ps
                case Unlock(name=mutex):
                    self._unlock(mutex)
                case Lock():
                    return
                case SleepUntil(time_ps=time_ps):
                    self._block(thread, self._env.timeout(max(0, time_ps - self._env.now)))
                    return
                case WaitForInterrupt(irq=irq):
                    self._block(thread, self._interrupts[irq].wait(self._env))
                    return

    def _lock(self, thread: _Thread, mutex: str) -> None:
        thread.request = None
        if mutex in self._mutexes:
            self._ready.remove(thread)
            self._mutexes[mutex].append(thread)
        else:
            self._mutexes[mutex] = []

    def _unlock(self, mutex: str) -> None:
        if waiting := self._mutexes[mutex]:
            heir = max(waiting, key=attrgetter("priority"))
            waiting.remove(heir)
            self._wake(heir)
        else:
            del self._mutexes[mutex]

    def _block(self, thread: _Thread, until: simpy.Event) -> None:
        self._ready.remove(thread)
        until.callbacks.append(lambda _: self._wake(thread))

    def _wake(self, thread: _Thread) -> None:
        thread.ready_since_ps = int(self._env.now)
        self._ready.append(thread)
        outranks = self._current is None or thread.priority > self._current.priority
        if outranks and not self._outranked.triggered:
            self._outranked.succeed()
