"""The NPU's performance monitor: the events that the model knows, behind the real registers."""

from collections import Counter
from collections.abc import Mapping

from npusim.arch import registers as reg
from npusim.arch.events import event_numbers
from npusim.timing.stream_timing import MACS, OUTPUT_UNIT, WEIGHT_DECODER, StreamTiming

_ACTIVITY = {MACS: "MAC_ACTIVE", OUTPUT_UNIT: "AO_ACTIVE", WEIGHT_DECODER: "WD_ACTIVE"}
_STALLS = {
    "blockdep": ("CC_STALLED_ON_BLOCKDEP",),
    "input": ("MAC_STALLED_BY_IB",),
    "accumulators": ("MAC_STALLED_BY_ACC",),
    "weights": ("MAC_STALLED_BY_WD", "MAC_STALLED_BY_W"),  # before U85, and on it
}


def events_of(timing: StreamTiming, product: int) -> dict[str, int]:
    events = {"NPU_ACTIVE": timing.active_cycles}
    for (port, writes), (beats, bursts) in timing.traffic.items():
        name = reg.PRODUCTS[product].ports[port]
        events[f"{name}_WR_DATA_BEAT_WRITTEN" if writes else f"{name}_RD_DATA_BEAT_RECEIVED"] = (
            beats
        )
        events[f"{name}_{'WR' if writes else 'RD'}_TRANS_ACCEPTED"] = bursts
    events |= {event: timing.unit_cycles[unit] for unit, event in _ACTIVITY.items()}
    for cause, names in _STALLS.items():
        events |= dict.fromkeys(names, timing.stall_cycles.get(cause, 0))
    return {name: count for name, count in events.items() if name in event_numbers(product)}


class Pmu:
    """A counter that is set to an event that is not modelled stays at zero."""

    def __init__(self, product: int) -> None:
        self._product = reg.PRODUCTS[product]
        self._names = {number: name for name, number in event_numbers(product).items()}
        self.reset()

    def reset(self) -> None:
        self._registers: dict[int, int] = Counter()
        self._cycles = self._updated = 0
        self._is_active = False

    def advance(self, now: int, *, is_active: bool | None = None) -> None:
        """Count the cycles up to `now`, after which the NPU may have started or stopped."""
        elapsed, self._updated = now - self._updated, now
        if self._registers[reg.PMCR] & reg.PMCR_ENABLE:
            self._cycles += elapsed * bool(self._registers[reg.PMCNTENSET] & reg.PMCNTEN_CYCLES)
            self.count({"CYCLE": elapsed, "NPU_IDLE": 0 if self._is_active else elapsed})
        self._is_active = self._is_active if is_active is None else is_active

    def count(self, events: Mapping[str, int]) -> None:
        registers = self._registers
        for counter in range(self._product.pmu_counters):
            if registers[reg.PMCR] & reg.PMCR_ENABLE and registers[reg.PMCNTENSET] >> counter & 1:
                event = self._names.get(registers[reg.PMEVTYPER + 4 * counter], "")
                registers[reg.PMEVCNTR + 4 * counter] += events.get(event, 0)

    def owns(self, offset: int) -> bool:
        return offset >= self._product.pmu_base + reg.PMCR

    def read(self, offset: int) -> int:
        offset -= self._product.pmu_base
        if offset in (reg.PMCCNTR, reg.PMCCNTR + 4):
            return self._cycles >> 8 * (offset - reg.PMCCNTR) & 0xFFFFFFFF
        counters = self._product.pmu_counters << 11 if offset == reg.PMCR else 0
        return self._registers[offset] & 0xFFFFFFFF | counters

    def write(self, offset: int, value: int) -> None:
        offset, registers = offset - self._product.pmu_base, self._registers
        if offset == reg.PMCR:
            registers[offset] = value & reg.PMCR_ENABLE
            self._cycles *= not value & reg.PMCR_RESET_CYCLES
            for counter in range(
                self._product.pmu_counters if value & reg.PMCR_RESET_EVENTS else 0
            ):
                registers[reg.PMEVCNTR + 4 * counter] = 0
        elif offset == reg.PMCNTENSET:
            registers[offset] |= value
        elif offset == reg.PMCNTENCLR:
            registers[reg.PMCNTENSET] &= ~value
        else:
            registers[offset] = value
