"""The whole chip, which is the firmware's `Hal`. It runs tasks with the clock, or without."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import simpy

from firmware_model.hal import Buffer, Print, Task
from npusim.arch.areas import Area
from npusim.arch.registers import CMD
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.host.cpu import Cpu, CpuSpan, on_the_wire
from npusim.soc.execution import Execution
from npusim.soc.memory import MemoryMap
from npusim.soc.npu import Npu, Prepared
from npusim.timing.stream_timing import StreamTiming

T = TypeVar("T")


class Thread(NamedTuple):
    name: str
    priority: int
    task: Task[Any]


class NpuSpan(NamedTuple):
    task: str
    execution: Execution
    timing: StreamTiming
    start_ps: int
    end_ps: int


@dataclass(frozen=True)
class Timeline:
    cpu: Sequence[CpuSpan] = ()
    npu: Sequence[NpuSpan] = ()
    uart: str = ""
    end_ps: int = 0

    @property
    def work_end_ps(self) -> int:
        """When the last operator or driver call ended, which is before any report is printed."""
        working = (span.end_ps for span in self.cpu if not isinstance(span.request, Print))
        return max([0, *working, *(span.end_ps for span in self.npu)])


class Chip:
    def __init__(
        self,
        platform: Platform,
        prepared: Prepared,
        limits: Limits,
        *,
        computes: bool,
        shared: Collection[Area] = (),
    ) -> None:
        self.platform, spec = platform, platform.spec
        self.memory = MemoryMap(platform, limits, shared)
        parts = platform, self.memory, prepared, limits
        self.npu = Npu(spec, *parts, computes=computes) if spec else None
        self._ports: dict[int, int] = {}
        self._clock: tuple[simpy.Environment, Cpu] | None = None
        self._npu_spans: list[NpuSpan] = []

    def run_untimed(self, task: Task[T]) -> tuple[T, str]:
        """A task's result and what it printed. Everything takes no time."""
        uart = ""
        try:
            while True:
                if isinstance(request := next(task), Print):
                    uart += on_the_wire(request.text)
        except StopIteration as stop:
            return stop.value, uart

    def run_timed(self, threads: Sequence[Thread]) -> tuple[list[Any], Timeline]:
        env = simpy.Environment()
        cpu = Cpu(env, self.platform)
        self._clock, self._npu_spans = (env, cpu), []
        try:
            by_priority = sorted(threads, key=lambda thread: -thread.priority)
            processes = {id(thread): env.process(cpu.run(*thread)) for thread in by_priority}
            env.run()
        finally:
            self._clock = None
        timeline = Timeline(cpu.spans, self._npu_spans, "".join(cpu.uart), int(env.now))
        return [processes[id(thread)].value for thread in threads], timeline

    def read_register(self, offset: int) -> int:
        assert self.npu
        return self.npu.read(offset, self._npu_cycles() if self._clock else 0)

    def write_register(self, offset: int, value: int) -> None:
        assert self.npu
        was_running = offset == CMD and self.npu.is_running
        self.npu.write(offset, value, self._npu_cycles() if self._clock else 0)
        if offset == CMD and self.npu.is_running and not was_running:
            self._let_npu_finish(self.npu)

    def allocate(self, area: Area, size_bytes: int) -> Buffer:
        return self.memory.allocate(area, size_bytes)

    def axi_port(self, address: int) -> int:
        if address not in self._ports:
            mapped = self.memory.find(address)
            self._ports[address] = self.platform.port_of(mapped.area) if mapped else 0
        return self._ports[address]

    def time_ps(self) -> int:
        return int(self._clock[0].now) if self._clock else 0

    def cpu_cycles(self) -> int:
        return round(self.time_ps() * self.platform.host_mhz / 1e6) if self._clock else 0

    def _npu_cycles(self) -> int:
        return round(self.time_ps() * self.platform.npu_mhz / 1e6)

    def _let_npu_finish(self, npu: Npu) -> None:
        if self._clock is None:
            npu.finish(0, None)
            return
        (env, cpu), timing = self._clock, npu.timing()
        cycles = timing.active_cycles if timing else 0
        start_ps, duration_ps = self.time_ps(), round(cycles * 1e6 / self.platform.npu_mhz)
        end_cycles = self._npu_cycles() + cycles
        if timing and npu.execution:
            span = NpuSpan(cpu.running, npu.execution, timing, start_ps, start_ps + duration_ps)
            self._npu_spans.append(span)

        def interrupt(_: simpy.Event) -> None:
            npu.finish(end_cycles, timing)
            cpu.interrupt.put(None)

        env.timeout(duration_ps).callbacks.append(interrupt)
