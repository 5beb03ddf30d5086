"""Arm's timing adapter, with which firmware makes the memory behind an NPU port look slower."""

from npusim.config.parts import Memory

ADAPTER_BYTES = 0x200
# The first eight words, from MAXR to BWCAP, with the bits that are kept. A limit of 64 wraps to 0.
SETTINGS = {
    "max_reads": 6,
    "max_writes": 6,
    "max_transfers": 6,
    "read_latency_cycles": 24,
    "write_latency_cycles": 24,
    "pulse_on_cycles": 24,
    "pulse_off_cycles": 24,
    "bandwidth_cap_beats": 24,
}
_VERSION_OFFSET, _VERSION = 0x38, 0x1117


class Adapter:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory  # with the settings that hold now
        self.was_set = False
        self._others = {_VERSION_OFFSET: _VERSION}

    def read(self, offset: int) -> int:
        if offset < 4 * len(SETTINGS):
            return int(getattr(self.memory, list(SETTINGS)[offset // 4]))
        return self._others.get(offset, 0)

    def write(self, offset: int, value: int) -> None:
        if offset < 4 * len(SETTINGS):
            key, bits = list(SETTINGS.items())[offset // 4]
            self.memory, self.was_set = self.memory.replace(**{key: value % (1 << bits)}), True
        elif offset != _VERSION_OFFSET:
            self._others[offset] = value

    @property
    def in_effect(self) -> Memory:
        """Without a pulse there is no period, so nothing is held back or capped."""
        if self.memory.pulse_on_cycles:
            return self.memory
        return self.memory.replace(pulse_off_cycles=0, bandwidth_cap_beats=0)
