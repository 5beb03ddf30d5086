"""The NPU's copy of the machine's RAM.

The NPU computes as it starts, but firmware must not see its results until it has finished. So it
works on a copy of the bytes that its stream reaches, and its changes go back when its time is up.
"""

import mmap
from collections.abc import Iterable

import numpy as np

from npusim.arrays import Array
from npusim.emulation.qemu import Qemu
from npusim.emulation.systems import DDR, QSPI, SECURE, System, non_secure
from npusim.soc.bus import Bus

# Without Linux's MAP_NORESERVE the whole DDR counts as used, and a later fork can be refused.
_NO_RESERVE = 0x4000


class Shadow:
    def __init__(self, qemu: Qemu, system: System, bus: Bus) -> None:
        self._qemu, self._system, self._bus = qemu, system, bus
        self._before: dict[int, Array] = {}  # by address: the bytes as they were copied in
        self._pages: list[mmap.mmap] = []
        for window in system.windows:
            if window.memory:
                pages = mmap.mmap(-1, window.size_bytes, mmap.MAP_PRIVATE | _NO_RESERVE)
                self._pages.append(pages)
                data = np.frombuffer(pages, np.uint8)
                for base in {window.base, window.base | SECURE * (window != DDR)}:
                    bus.map_memory(base, data, window.memory, writable=window != QSPI)

    def copy_in(self, address: int, size_bytes: int) -> bytes:
        """Copy a stretch of QEMU's memory, as far as the NPU can reach it."""
        if not len(ours := self._at(address, size_bytes)):
            return b""
        data = self._qemu.read(non_secure(address), len(ours))
        ours[:] = fetched = np.frombuffer(data, np.uint8)
        if len(fetched) > len(self._before.get(address, ())):
            self._before[address] = fetched
        return data

    def changed(self) -> Iterable[tuple[int, int]]:
        """Yield the start and the size of the NPU's changes to each stretch that was copied in."""
        for address, before in self._before.items():
            if (differs := before != self._at(address, len(before))).any():
                first, end = int(differs.argmax()), len(differs) - int(differs[::-1].argmax())
                yield address + first, end - first

    def copy_out(self) -> None:
        """Write back only the bytes that the NPU changed, as the CPU may have written others."""
        for address, before in self._before.items():
            ours = self._at(address, len(before))
            if (differs := before != ours).any():
                theirs = np.frombuffer(self._qemu.read(non_secure(address), len(ours)), np.uint8)
                self._qemu.write(non_secure(address), np.where(differs, ours, theirs).tobytes())
        self.forget()

    def forget(self) -> None:
        self._before.clear()

    def close(self) -> None:
        """Give the memory back now, since results may hold on to its addresses for long."""
        for pages in self._pages:
            pages.madvise(mmap.MADV_DONTNEED)

    def _at(self, address: int, size_bytes: int) -> Array:
        mapped = self._bus.find(address)
        return mapped.data[:size_bytes] if mapped else np.empty(0, np.uint8)
