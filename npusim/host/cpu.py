"""The host CPU: of the firmware's tasks that are ready, the highest priority runs.

Equals run in the order they became ready, with no time slices. Time is in picoseconds, and
switching tasks takes none. A mutex passes straight to its highest waiter, and lends no priority.
`simulator/replay.py` and `simulator/worst_case.py` rest on these rules, and change with them.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Any, TypeVar

import simpy

from firmware_model.hal import (
    Busy,
    Lock,
    Print,
    Request,
    SleepUntil,
    Task,
    Unlock,
    WaitForInterrupt,
    Work,
)
from npusim.config.platform import Platform
from npusim.host.prices import work_cost
from npusim.host.timeline import CpuSpan
from npusim.soc.clock import InterruptLine

T = TypeVar("T")
_UART_BITS_PER_CHARACTER = 10


def on_the_wire(text: str) -> str:
    """Arm's UART drivers send a CR before every LF."""
    return text.replace("\n", "\r\n")


@dataclass(eq=False)
class _Thread:
    name: str
    priority: int
    number: int
    task: Task[Any]
    finished: simpy.Event
    request: Request | None = None  # that it is part way through
    left_ps: int = 0
    ready_since_ps: int = 0

    @property
    def rank(self) -> tuple[int, int, int]:
        return -self.priority, self.ready_since_ps, self.number


class Cpu:
    def __init__(
        self, env: simpy.Environment, platform: Platform, interrupts: Mapping[int, InterruptLine]
    ) -> None:
        self._env, self._platform, self._interrupts = env, platform, interrupts
        self._numbers = count()
        self._ready: list[_Thread] = []
        self._mutexes: dict[str, list[_Thread]] = {}  # those that are held, and who waits for each
        self._current: _Thread | None = None
        self._outranked = env.event()
        self._durations_ps: dict[Work, int] = {}
        self.spans: list[CpuSpan] = []
        self.uart: list[str] = []
        self.waiting: dict[int, str] = {}  # by interrupt: the task that last waited for it
        env.process(self._dispatch())

    def run(self, name: str, priority: int, task: Task[T]) -> Generator[Any, Any, T]:
        thread = _Thread(name, priority, next(self._numbers), task, self._env.event())
        self._wake(thread)
        self._advance(thread)  # so its first release counts from its time, however busy the CPU is
        result: T = yield thread.finished
        return result

    def _dispatch(self) -> Generator[Any, Any, None]:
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
                assert isinstance(thread.request, Work | Busy | Print)
                start_ps = int(env.now)
                yield env.timeout(thread.left_ps) | self._outranked
                self.spans.append(CpuSpan(thread.name, thread.request, start_ps, int(env.now)))
                thread.left_ps -= int(env.now) - start_ps
            if not thread.left_ps:
                self._advance(thread)

    def _advance(self, thread: _Thread) -> None:
        """Run its code, which takes no time, until it needs time, a mutex or an event."""
        while not thread.left_ps:
            if isinstance(thread.request, Print):
                self.uart.append(on_the_wire(thread.request.text))
            try:
                thread.request = request = next(thread.task)
            except StopIteration as stop:
                self._ready.remove(thread)
                thread.finished.succeed(stop.value)
                return
            match request:
                case Work() | Busy() | Print():
                    thread.left_ps = self._duration_ps(request)
                case Unlock(name=mutex):
                    self._unlock(mutex)
                case Lock():
                    return
                case SleepUntil(time_ps=time_ps):
                    self._block(thread, self._env.timeout(max(0, time_ps - self._env.now)))
                    return
                case WaitForInterrupt(irq=irq):
                    self.waiting[irq] = thread.name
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

    def _duration_ps(self, request: Work | Busy | Print) -> int:
        match request:
            case Busy(duration_ps=duration_ps):
                return duration_ps
            case Print(text=text):
                bits = _UART_BITS_PER_CHARACTER * len(on_the_wire(text).encode(errors="replace"))
                return round(bits * 1e12 / self._platform.uart_baud)
            case Work():
                if request not in self._durations_ps:
                    cycles = work_cost(request, self._platform).cycles
                    self._durations_ps[request] = round(cycles * 1e6 / self._platform.host_mhz)
                return self._durations_ps[request]
