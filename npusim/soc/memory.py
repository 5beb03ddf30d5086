"""The address space: what the firmware has allocated, and in which memory."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from firmware_model.hal import Buffer
from npusim.arch.areas import Area
from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.config.platform import Platform

_ALIGNMENT_BYTES = 16
_FIRST_ADDRESS, _MEMORY_SPACING = 0x2000_0000, 0x2000_0000  # where a platform gives no address


class Mapped(NamedTuple):
    area: Area
    data: Array  # from an address to the end of its allocation


class MemoryMap:
    """Nothing lies between allocations, so that an access outside a region is a bus error."""

    def __init__(self, platform: Platform, limits: Limits, shared: Collection[Area] = ()) -> None:
        self._platform, self._limits = platform, limits
        self._shared = {Area.FAST_SCRATCH, *shared}  # jobs take turns in these
        self._addresses: list[int] = []
        self._allocations: list[Mapped] = []
        self._next = {
            name: _FIRST_ADDRESS + n * _MEMORY_SPACING
            if memory.base_address is None
            else memory.base_address
            for n, (name, memory) in enumerate(platform.memories.items())
        }
        self.used_bytes: Counter[Area] = Counter()

    def allocate(self, area: Area, size_bytes: int) -> Buffer:
        name, used = self._platform.memory_of(area), self.used_bytes
        used[area] = (
            max(used[area], size_bytes) if area in self._shared else used[area] + size_bytes
        )
        if area is not Area.CONSTANTS and used[area] > self._limits.memory_bytes:
            raise self._limits.exceeded(
                "memory_mib", f"the {area.value} of {used[area] >> 20:,} MiB"
            )
        address = self._free_address(self._next[name], size_bytes)
        self._next[name] = address + max(size_bytes, 1)
        position, data = bisect_right(self._addresses, address), np.zeros(size_bytes, np.uint8)
        self._addresses.insert(position, address)
        self._allocations.insert(position, Mapped(area, data))
        return Buffer(address, data)

    def find(self, address: int) -> Mapped | None:
        position = bisect_right(self._addresses, address) - 1
        if position < 0:
            return None
        (area, data), offset = self._allocations[position], address - self._addresses[position]
        return Mapped(area, data[offset:]) if offset <= len(data) else None

    def _free_address(self, address: int, size_bytes: int) -> int:
        """A memory that overflows steps over what lies in the next one."""
        while True:
            address += -address % _ALIGNMENT_BYTES
            last = bisect_right(self._addresses, address + size_bytes) - 1
            end = (
                self._addresses[last] + max(1, len(self._allocations[last].data))
                if last >= 0
                else 0
            )
            if end <= address:
                return address
            address = end
