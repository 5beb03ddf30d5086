"""The hooks with which applications count the PMU's events."""

from collections import Counter
from collections.abc import Sequence

from firmware_model.hal import Hal
from npusim.arch import registers as reg
from npusim.arch.events import event_numbers
from npusim.arch.spec import Generation


class PmuMonitor:
    """Counts events between the driver's begin and end hooks, summed over every invocation."""

    def __init__(
        self, hal: Hal, base_address: int, generation: Generation, events: Sequence[str]
    ) -> None:
        self._hal, self._base, self.generation = hal, base_address + generation.pmu_base, generation
        self.events = tuple(events)
        self.counts: Counter[str] = Counter()
        self.cycles = 0
        self.invocations = 0
        self.cpu_cycles = self._cpu_start = 0  # between the hooks

    def inference_begin(self) -> None:
        numbers = event_numbers(self.generation)
        for counter, event in enumerate(self.events):
            self._write(reg.PMEVTYPER + 4 * counter, numbers[event])
        self._write(reg.PMCNTENSET, reg.PMCNTEN_CYCLES | (1 << len(self.events)) - 1)
        self._write(reg.PMCR, reg.PMCR_ENABLE | reg.PMCR_RESET_EVENTS | reg.PMCR_RESET_CYCLES)
        self._cpu_start = self._hal.cpu_cycles()

    def inference_end(self) -> None:
        self._write(reg.PMCR, 0)
        for counter, event in enumerate(self.events):
            self.counts[event] += self._read(reg.PMEVCNTR + 4 * counter)
        self.cycles += self._read(reg.PMCCNTR) | self._read(reg.PMCCNTR + 4) << 32
        self.invocations += 1
        self.cpu_cycles += self._hal.cpu_cycles() - self._cpu_start

    def _read(self, offset: int) -> int:
        return self._hal.read32(self._base + offset)

    def _write(self, offset: int, value: int) -> None:
        self._hal.write32(self._base + offset, value)
