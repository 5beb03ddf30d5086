"""The NPU's performance monitor: the events that the model knows, behind the real registers."""

from collections import Counter
from collections.abc import Mapping

from npusim.arch import registers as reg
from npusim.arch.events import event_numbers
from npusim.arch.spec import Generation
from npusim.timing.stream_timing import MACS, OUTPUT_UNIT, WEIGHT_DECODER, StreamTiming

_ACTIVITY = {MACS: "MAC_ACTIVE", OUTPUT_UNIT: "AO_ACTIVE", WEIGHT_DECODER: "WD_ACTIVE"}
_STALLS = {
    "blockdep": ("CC_STALLED_ON_BLOCKDEP",),
    "input": ("MAC_STALLED_BY_IB",),
    "accumulators": ("MAC_STALLED_BY_ACC",),
    "weights": ("MAC_STALLED_BY_WD", "MAC_STALLED_BY_W"),  # before U85, and on it
}
_CYCLE_BITS, _WORD = 48, 0xFFFFFFFF
_CLEARS = {
    reg.PMCNTENCLR: reg.PMCNTENSET,
    reg.PMOVSCLR: reg.PMOVSSET,
}  # each clears bits of the other


def events_of(timing: StreamTiming, generation: Generation) -> dict[str, int]:
    events = {"NPU_ACTIVE": timing.active_cycles}
    for (port, writes), (beats, bursts) in timing.traffic.items():
        name = generation.port_names[port]
        events[f"{name}_WR_DATA_BEAT_WRITTEN" if writes else f"{name}_RD_DATA_BEAT_RECEIVED"] = (
            beats
        )
        events[f"{name}_{'WR' if writes else 'RD'}_TRANS_ACCEPTED"] = bursts
    events |= {event: timing.unit_cycles[unit] for unit, event in _ACTIVITY.items()}
    for cause, names in _STALLS.items():
        events |= dict.fromkeys(names, timing.stall_cycles.get(cause, 0))
    return {name: count for name, count in events.items() if name in event_numbers(generation)}


class Pmu:
    """A counter that is set to an event that is not modelled stays at zero."""

    def __init__(self, generation: Generation) -> None:
        self._base, self._counters = generation.pmu_base, generation.pmu_counters
        self._names = {number: name for name, number in event_numbers(generation).items()}
        self.reset()

    def reset(self) -> None:
        self._registers: dict[int, int] = Counter()
        self._cycles = self._updated = 0
        self._is_active = False

    def advance(self, now: int, *, is_active: bool | None = None) -> None:
        """Count the cycles up to `now`, after which the NPU may have started or stopped."""
        elapsed, self._updated, registers = now - self._updated, now, self._registers
        if registers[reg.PMCR] & reg.PMCR_ENABLE:
            if registers[reg.PMCNTENSET] & reg.PMCNTEN_CYCLES and not self._is_stopped:
                wraps, self._cycles = divmod(self._cycles + elapsed, 1 << _CYCLE_BITS)
                registers[reg.PMOVSSET] |= reg.PMCNTEN_CYCLES * bool(wraps)
            self.count({"CYCLE": elapsed, "NPU_IDLE": 0 if self._is_active else elapsed})
        self._is_active = self._is_active if is_active is None else is_active

    def count(self, events: Mapping[str, int]) -> None:
        registers = self._registers
        for counter in range(self._counters):
            if registers[reg.PMCR] & reg.PMCR_ENABLE and registers[reg.PMCNTENSET] >> counter & 1:
                event = self._names.get(registers[reg.PMEVTYPER + 4 * counter], "")
                total = registers[reg.PMEVCNTR + 4 * counter] + events.get(event, 0)
                wraps, registers[reg.PMEVCNTR + 4 * counter] = divmod(total, 1 << 32)
                registers[reg.PMOVSSET] |= bool(wraps) << counter

    def owns(self, offset: int) -> bool:
        return offset >= self._base + reg.PMCR

    def read(self, offset: int) -> int:
        offset -= self._base
        if offset in (reg.PMCCNTR, reg.PMCCNTR + 4):
            return self._cycles >> 8 * (offset - reg.PMCCNTR) & _WORD
        counters = self._counters << 11 if offset == reg.PMCR else 0
        return self._registers[_CLEARS.get(offset, offset)] | counters

    def write(self, offset: int, value: int) -> None:
        offset, registers = offset - self._base, self._registers
        if offset == reg.PMCR:
            registers[offset] = value & reg.PMCR_ENABLE
            self._cycles *= not value & reg.PMCR_RESET_CYCLES
            for counter in range(self._counters if value & reg.PMCR_RESET_EVENTS else 0):
                registers[reg.PMEVCNTR + 4 * counter] = 0
        elif offset in (reg.PMCCNTR, reg.PMCCNTR + 4):
            shift = 8 * (offset - reg.PMCCNTR)
            self._cycles = (self._cycles & ~(_WORD << shift) | value << shift) % (1 << _CYCLE_BITS)
        elif offset in _CLEARS:
            registers[_CLEARS[offset]] &= ~value
        else:
            registers[offset] = value | registers[offset] * (offset in _CLEARS.values())

    @property
    def _is_stopped(self) -> bool:
        """Whether the event that stops the cycle counter is the state that the NPU is in."""
        stop = self._names.get(self._registers[reg.PMCCNTR_CFG] >> 16 & 0x3FF)
        return stop == ("NPU_ACTIVE" if self._is_active else "NPU_IDLE")
