"""A CPU on a chip, as the firmware's `Hal`. It runs tasks with the clock, or without."""

from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Collection
from functools import partial
from operator import itemgetter
from typing import TypeVar, cast

import numpy as np

from firmware_model.hal import Buffer, Task
from npusim.arch.areas import ALIGNMENT_BYTES, Area
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.host.cpu import Cpu
from npusim.host.timeline import NpuSpan, Timeline
from npusim.soc.chip import Chip
from npusim.soc.npu import NpuRun
from npusim.soc.spec import NpuUnit

T = TypeVar("T")


class Host:
    def __init__(
        self, chip: Chip, platform: Platform, limits: Limits, shared: Collection[Area] = ()
    ) -> None:
        """Jobs take turns in the fast scratch, and in the areas that are `shared`."""
        self._chip, self._platform, self._limits = chip, platform, limits
        self.has_io_apart = platform.has_io_apart
        self._shared = {Area.FAST_SCRATCH, *shared}
        self._next = {name: memory.base_address for name, memory in chip.spec.memories.items()}
        self._used_bytes: Counter[Area] = Counter()
        self._ports: list[tuple[int, int]] = []  # where each allocation starts, and its port

    def read32(self, address: int) -> int:
        return self._chip.bus.read32(address)

    def write32(self, address: int, value: int) -> None:
        self._chip.bus.write32(address, value)

    def allocate(self, area: Area, size_bytes: int) -> Buffer:
        """Each allocation is mapped on its own, so that an access past its end is a bus error."""
        name, used, bus = self._platform.memory_of(area), self._used_bytes, self._chip.bus
        used[area] = (
            max(used[area], size_bytes) if area in self._shared else used[area] + size_bytes
        )
        if area is not Area.CONSTANTS and used[area] > self._limits.memory_bytes:
            what = f"the {area.value} of {used[area] >> 20:,} MiB"
            raise self._limits.exceeded("memory_mib", what)
        address = _aligned(self._next[name])
        # If this memory overflows into the next one, skip what is already mapped there.
        while end := bus.end_of_overlap(address, size_bytes):
            address = _aligned(end)
        self._next[name] = address + max(size_bytes, 1)
        data = np.zeros(size_bytes, np.uint8)
        bus.map_memory(address, data, name, writable=area is not Area.CONSTANTS)
        insort(self._ports, (address, self._platform.port_of(area)))
        return Buffer(address, data)

    def axi_port(self, address: int) -> int:
        return self._ports[bisect_right(self._ports, address, key=itemgetter(0)) - 1][1]

    def time_ps(self) -> int:
        return self._chip.clock.now_ps

    def cpu_cycles(self) -> int:
        return self._chip.clock.cycles(self._platform.host_mhz)

    def run_untimed(self, task: Task[T]) -> T:
        """Run a task without a clock, so that it takes no time and prints nothing."""
        try:
            while True:
                next(task)
        except StopIteration as stop:
            result: T = stop.value
            return result

    def run_timed(self, name: str, task: Task[T]) -> tuple[T, Timeline]:
        """Run a task on the chip's clock, and return its result and its timeline."""
        spans: list[NpuSpan] = []

        def record(unit: NpuUnit, run: NpuRun) -> None:
            spans.append(NpuSpan(name, *run, unit.name))

        with self._chip.clock.running() as env:
            cpu = Cpu(env, self._platform, self._chip.interrupts)
            for npu in self._chip.npus:
                npu.on_end = partial(record, npu.unit)
            process = env.process(cpu.run(name, task))
            env.run()
        return cast(T, process.value), Timeline(cpu.spans, spans, "".join(cpu.uart), int(env.now))


def _aligned(address: int) -> int:
    return address + -address % ALIGNMENT_BYTES
