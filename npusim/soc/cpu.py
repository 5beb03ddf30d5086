"""The host CPU: firmware tasks as SimPy processes, of which the highest priority runs.

Time is in picoseconds. Switching tasks takes none, and a mutex lends no priority.
"""

from collections import defaultdict
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

import simpy

from firmware_model.hal import (
    Busy,
    Lock,
    Print,
    Routine,
    SleepUntil,
    Task,
    Unlock,
    WaitForInterrupt,
    Work,
)
from npusim.config.platform import Platform
from npusim.soc.cpu_cost import Cost, operator_cost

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
            return operator_cost(work, platform.cpu)
    return Cost(round(cycles), rough=False)


def on_the_wire(text: str) -> str:
    """Arm's UART drivers send a CR before every LF."""
    return text.replace("\n", "\r\n")


class Cpu:
    def __init__(self, env: simpy.Environment, platform: Platform) -> None:
        self._env, self._platform = env, platform
        self._core = simpy.PreemptiveResource(env)
        self._mutexes: dict[str, simpy.PriorityResource] = defaultdict(
            lambda: simpy.PriorityResource(env)
        )
        self._durations_ps: dict[Work, int] = {}
        self.interrupt = simpy.Store(env)
        self.spans: list[CpuSpan] = []
        self.uart: list[str] = []
        self.running = ""

    def run(self, name: str, priority: int, task: Task[T]) -> Generator[Any, Any, T]:
        held: dict[str, Any] = {}
        claim = None  # on the core, which a task keeps until it blocks or is pre-empted
        while True:
            self.running = name
            try:
                request = next(task)
            except StopIteration as stop:
                self._leave(claim)
                result: T = stop.value
                return result
            match request:
                case Work() | Busy() | Print():
                    claim = yield from self._spend(name, priority, request, claim)
                    continue
                case Unlock(name=mutex):
                    self._mutexes[mutex].release(held.pop(mutex))
                    continue
                case Lock(name=mutex):
                    event = held[mutex] = self._mutexes[mutex].request(priority=-priority)
                    if event.triggered:
                        continue
                case SleepUntil(time_ps=time_ps):
                    event = self._env.timeout(max(0, time_ps - self._env.now))
                case WaitForInterrupt():
                    event = self.interrupt.get()
            self._leave(claim)
            yield event
            # A task that wakes does nothing, not even take a mutex, until it has the core.
            claim = yield from self._spend(name, priority, Busy("", 0), None)

    def _spend(
        self, name: str, priority: int, request: Work | Busy | Print, claim: Any
    ) -> Generator[Any, Any, Any]:
        env, left_ps = self._env, self._duration_ps(request)
        while claim is None or left_ps:
            start_ps = None
            try:
                if claim is None:
                    claim = self._core.request(priority=-priority)
                    yield claim
                start_ps = int(env.now)
                # Even with nothing left, a task released at this moment gets to claim the core.
                yield env.timeout(left_ps)
            except simpy.Interrupt:
                claim = None
            if start_ps is not None and env.now > start_ps:
                self.spans.append(CpuSpan(name, request, start_ps, int(env.now)))
                left_ps -= int(env.now) - start_ps
        if isinstance(request, Print):
            self.uart.append(on_the_wire(request.text))
        return claim

    def _leave(self, claim: Any) -> None:
        if claim is not None:
            self._core.release(claim)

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
