"""The address space, in which hosts and NPUs find memories and devices."""

from bisect import bisect_right, insort
from operator import itemgetter
from typing import NamedTuple, Protocol

from npusim.arrays import Array


class Device(Protocol):
    def read(self, offset: int) -> int: ...

    def write(self, offset: int, value: int) -> None: ...


class Mapped(NamedTuple):
    memory: str
    data: Array  # bytes, from an address to the end of its mapping
    writable: bool


class Bus:
    """Nothing lies between mappings. One array can be mapped at several addresses."""

    def __init__(self) -> None:
        self.revision = 0  # it grows with each mapping, so that a master can keep what it found
        self._memories: list[tuple[int, Mapped]] = []
        self._devices: list[tuple[int, int, Device]] = []

    def map_memory(self, base: int, data: Array, memory: str, *, writable: bool) -> None:
        insort(self._memories, (base, Mapped(memory, data, writable)), key=itemgetter(0))
        self.revision += 1

    def map_device(self, base: int, size_bytes: int, device: Device) -> None:
        self._devices.append((base, base + size_bytes, device))

    def find(self, address: int) -> Mapped | None:
        base, mapped = self._below(address)
        if mapped is None or address - base > len(mapped.data):
            return None
        return mapped._replace(data=mapped.data[address - base :])

    def end_of_overlap(self, address: int, size_bytes: int) -> int | None:
        """Where the last mapping that reaches into these bytes ends, if any does."""
        base, mapped = self._below(address + size_bytes)
        end = base + max(1, len(mapped.data)) if mapped else 0
        return end if end > address else None

    def read32(self, address: int) -> int:
        for base, end, device in self._devices:
            if base <= address < end:
                return device.read(address - base)
        return int(self._word(address, writes=False)[0])

    def write32(self, address: int, value: int) -> None:
        for base, end, device in self._devices:
            if base <= address < end:
                return device.write(address - base, value)
        self._word(address, writes=True)[0] = value
        return None

    def _below(self, address: int) -> tuple[int, Mapped | None]:
        position = bisect_right(self._memories, address, key=itemgetter(0))
        return self._memories[position - 1] if position else (0, None)

    def _word(self, address: int, *, writes: bool) -> Array:
        mapped = self.find(address)
        if mapped is None or len(mapped.data) < 4 or (writes and not mapped.writable):
            raise LookupError(f"bus error at 0x{address:08x}")
        return mapped.data[:4].view("<u4")
