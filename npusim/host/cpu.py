"""The host CPU, as a SimPy process that runs one task. Time is in picoseconds.

Several tasks take turns in `simulator/schedule/`, which replays what each does here.
"""

from collections.abc import Generator, Mapping
from typing import Any, TypeVar

import simpy

from firmware_model.hal import Busy, Lock, Print, Task, Unlock, WaitForInterrupt, Work
from npusim.config.platform import Platform
from npusim.host.prices import work_cost
from npusim.host.timeline import CpuSpan
from npusim.soc.clock import InterruptLine

T = TypeVar("T")
_UART_BITS_PER_CHARACTER = 10


def on_the_wire(text: str) -> str:
    """Arm's UART drivers send a CR before every LF."""
    return text.replace("\n", "\r\n")


class Cpu:
    def __init__(
        self, env: simpy.Environment, platform: Platform, interrupts: Mapping[int, InterruptLine]
    ) -> None:
        self._env, self._platform, self._interrupts = env, platform, interrupts
        self._durations_ps: dict[Work, int] = {}
        self.spans: list[CpuSpan] = []
        self.uart: list[str] = []

    def run(self, name: str, task: Task[T]) -> Generator[Any, Any, T]:
        env = self._env
        while True:
            try:
                request = next(task)
            except StopIteration as stop:
                result: T = stop.value
                return result
            if isinstance(request, WaitForInterrupt):
                yield self._interrupts[request.irq].wait(env)
            elif not isinstance(request, Lock | Unlock):  # a lone task finds every mutex free
                if duration_ps := self._duration_ps(request):
                    self.spans.append(
                        CpuSpan(name, request, int(env.now), int(env.now) + duration_ps)
                    )
                    yield env.timeout(duration_ps)
                if isinstance(request, Print):
                    self.uart.append(on_the_wire(request.text))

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
