"""The Corstone systems as firmware sees them, from the linker scripts and headers of Arm's kit.

QEMU has only a Corstone-300. The others are that machine with another boot address, another
place for the NPU and, for the -315 and -320, the parts that `mps4.c` adds.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

SECURE = 0x1000_0000  # below the DDR, each address has a secure alias this much higher
_KIB = 1024


class Window(NamedTuple):
    """A stretch of RAM, at its non-secure address."""

    base: int
    size_bytes: int
    memory: str | None  # the platform's name for what the NPU finds here; None if it cannot reach

    def holds(self, address: int, size_bytes: int) -> bool:
        return self.base <= address <= address + size_bytes <= self.base + self.size_bytes


DDR = Window(0x6000_0000, 2 << 30, "ext")
QSPI = Window(0x2800_0000, 8192 * _KIB, "ext")  # read-only, for the CPU and for the NPU
_WINDOWS = (
    Window(0, 512 * _KIB, None),  # ITCM
    Window(0x0100_0000, 2048 * _KIB, "sram"),  # code SRAM
    Window(0x2000_0000, 512 * _KIB, None),  # DTCM
    Window(0x2100_0000, 4096 * _KIB, "sram"),
    QSPI,
    DDR,
)


@dataclass(frozen=True)
class System:
    name: str
    boot_address: int  # of the vector table
    npu_address: int
    npu_irq: int
    adapters: tuple[int, int]  # the timing adapters of the NPU's two ports
    cpuid: int | None = None  # where QEMU's Cortex-M55 must pass for another CPU
    is_mps4: bool = False
    windows: tuple[Window, ...] = _WINDOWS

    def window(self, address: int, size_bytes: int = 1) -> Window | None:
        return next((w for w in self.windows if w.holds(non_secure(address), size_bytes)), None)


def non_secure(address: int) -> int:
    return address & ~SECURE if address < DDR.base else address


_CORTEX_M85 = 0x411F_D230
_MPS3_ADAPTERS = 0x4810_3000, 0x4810_3200
_CORSTONE_315 = System(
    "corstone-315",
    0x1100_0000,
    0x4000_4000,
    16,
    (0x4000_6000, 0x4000_6800),
    _CORTEX_M85,
    is_mps4=True,
    windows=(*_WINDOWS, Window(0x0200_0000, 2048 * _KIB, "sram")),
)
SYSTEMS = {
    system.name: system
    for system in (
        System("corstone-300", 0x1000_0000, 0x4810_2000, 56, _MPS3_ADAPTERS),
        System("corstone-310", 0x1100_0000, 0x4000_4000, 16, _MPS3_ADAPTERS, _CORTEX_M85),
        _CORSTONE_315,
        replace(_CORSTONE_315, name="corstone-320"),
    )
}
