"""The host CPU: of the firmware's tasks that are ready, the highest priority runs.

Equals run in the order they became ready, with no time slices. Time is in picoseconds, and
switching tasks takes none. A mutex passes straight to its highest waiter, and lends no priority.
`simulator/replay.py` and `simulator/worst_case.py` rest on these rules, and change with them.
"""

from collections.abc import Generator
from dataclasses import dataclass
from itertools import count
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import simpy

from firmware_model.hal import (
    Busy,
    Lock,
    Print,
    Request,
    Routine,
    SleepUntil,
    Task,
    Unlock,
    WaitForInterrupt,
    Work,
)
from npusim.arch.areas import Area
from npusim.config.platform import Platform
from npusim.host.cost import Cost, operator_cost

T = TypeVar("T")
_UART_BITS_PER_CHARACTER = 10


class CpuSpan(NamedTuple):
    """A stretch in which one task had the CPU. Pre-emption cuts a request into several."""

    task: str
    request: Work | Busy | Print
    start_ps: int
    end_ps: int


def work_cost(work: Work, platform: Platform) -> Cost:
    driver = platform.driver
    match work.kind:
        case Routine.DRIVER_SETUP:
            cycles = driver.setup_cycles
        case Routine.DRIVER_START:
            cycles = driver.start_cycles
        case Routine.INTERRUPT:
            cycles = driver.interrupt_cycles
        case Routine.CACHE_MAINTENANCE:
            cycles = driver.cache_cycles + driver.cache_cycles_per_kib * work.size_bytes / 1024
        case _:
            return operator_cost(work, platform.cpu, _weight_byte_cycles(platform))
    return Cost(round(cycles), rough=False)


def _weight_byte_cycles(platform: Platform) -> float:
    """The memory's own rate. A timing adapter stands only in front of the NPU."""
    memory = platform.memories[platform.memory_of(Area.CONSTANTS)]
    mb_s = (memory.bytes_per_cycle or inf) * (memory.clock_mhz or platform.npu_mhz)
    return platform.host_mhz / mb_s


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
    def __init__(self, env: simpy.Environment, platform: Platform) -> None:
        self._env, self._platform = env, platform
        self._numbers = count()
        self._ready: list[_Thread] = []
        self._mutexes: dict[str, list[_Thread]] = {}  # those that are held, and who waits for each
        self._current: _Thread | None = None
        self._outranked = env.event()
        self._durations_ps: dict[Work, int] = {}
        self.interrupt = simpy.Store(env)
        self.spans: list[CpuSpan] = []
        self.uart: list[str] = []
        self.running = ""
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
        self.running = thread.name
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
                case WaitForInterrupt():
                    self._block(thread, self.interrupt.get())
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
