"""Tell from the CPU's own registers which interrupts could still end a wait."""

import struct

from npusim.emulation.qemu import PC, XPSR, Qemu

FIRST_IRQ = 16  # as an exception's number
_NMI, _HARD_FAULT, _SYSTICK = 2, 3, 15
_SYSTICK_CONTROL, _ENABLED, _IRQ_PRIORITIES = 0xE000_E010, 0xE000_E100, 0xE000_E400
_CPUID, _SYSTEM_PRIORITIES = 0xE000_ED00, 0xE000_ED18
_PRIMASK, _BASEPRI, _FAULTMASK = 0x10, 0x11, 0x13  # as MRS numbers them
_IRQS, _THREAD_PRIORITY = 160, 256


def exception_number(qemu: Qemu) -> int:
    return qemu.get(XPSR) & 0x1FF


class Interrupts:
    """The state of the interrupts at one stop. In doubt, it says that an interrupt can come."""

    def __init__(self, qemu: Qemu) -> None:
        self._qemu = qemu
        cpuid, state, self._vectors, _, control = qemu.words(_CPUID, 5)
        self.are_hidden = not cpuid  # a debugger has only the rights of the code that it stopped
        self.pending = state >> 12 & 0x1FF  # the most urgent exception that is enabled, or 0
        self.any_ends_wfe = bool(control & 0x10)  # SEVONPEND

    def urgent(self, *, masked: bool) -> set[int]:
        """Return the enabled exceptions that outrank the running code. `masked` applies masks."""
        qemu = self._qemu
        bits = sum(word << 32 * n for n, word in enumerate(qemu.words(_ENABLED, _IRQS // 32)))
        enabled = {FIRST_IRQ + irq for irq in range(_IRQS) if bits >> irq & 1}
        if self.pending:
            enabled.add(self.pending)
        # Reading SysTick's control clears its COUNTFLAG, which a pending handler may need.
        if _SYSTICK not in enabled and qemu.words(_SYSTICK_CONTROL, 1)[0] & 0b11 == 0b11:
            enabled.add(_SYSTICK)
        if not enabled:
            return enabled
        words = *qemu.words(_SYSTEM_PRIORITIES, 3), *qemu.words(_IRQ_PRIORITIES, _IRQS // 4)
        priorities = {0: _THREAD_PRIORITY, _NMI: -2, _HARD_FAULT: -1}
        priorities |= enumerate(struct.pack(f"<{len(words)}I", *words), _HARD_FAULT + 1)
        level = min(
            priorities[exception_number(qemu)], self._mask() if masked else _THREAD_PRIORITY
        )
        return {number for number in enabled if priorities[number] < level}

    def handler(self, number: int) -> int:
        return self._qemu.words(self._vectors + 4 * number, 1)[0] & ~1

    def _mask(self) -> int:
        qemu, here = self._qemu, self._qemu.get(PC)
        if qemu.special(_PRIMASK, here) or qemu.special(_FAULTMASK, here):
            return 0
        return qemu.special(_BASEPRI, here) or _THREAD_PRIORITY
