"""Tell a hang from a wait that an interrupt will end.

Each WFI, WFE and endless loop has a breakpoint. If an interrupt can come, that breakpoint is lifted
until QEMU next stops, and the interrupt's handler gets one, so that the question is asked again.
"""

from npusim.emulation.devices import Devices
from npusim.emulation.image import Image
from npusim.emulation.interrupts import FIRST_IRQ, Interrupts
from npusim.emulation.qemu import XPSR, Qemu
from npusim.emulation.thumb import after_it

WFI, _WFE, _SEV, _NOP = b"\x30\xbf", b"\x20\xbf", b"\x40\xbf", b"\x00\xbf"
# A branch to itself, or back over one instruction that does nothing.
ENDLESS_LOOPS = b"\xfe\xe7", *(each + b"\xfd\xe7" for each in (WFI, _WFE, _NOP))
WAITS = WFI, _WFE, *ENDLESS_LOOPS


class Waits:
    def __init__(self, qemu: Qemu, image: Image, devices: Devices, npu_irq: int) -> None:
        self._qemu, self._devices, self._npu = qemu, devices, FIRST_IRQ + npu_irq
        self.addresses = {address for code in WAITS for address in image.find(code)}
        self.addresses -= {address + len(_SEV) for address in image.find(_SEV + _WFE)}
        self._next_breakpoints, self._runs = self.addresses, 0
        self._unmasked_loop: int | None = None  # the latest that an interrupt was found to reach
        self._sleeper: tuple[int, int] | None = None  # a wait, and the instructions before it
        self._overtaken: int | None = None  # a wait whose interrupt came before it could sleep
        self._lone_wfe: tuple[int, list[int]] | None = None  # after which run, and the registers

    def breakpoints(self) -> set[int]:
        """Return the breakpoints for the run that is about to start."""
        chosen, self._next_breakpoints = self._next_breakpoints, self.addresses
        self._runs += 1
        return chosen

    def on_any_breakpoint(self) -> None:
        if self._sleeper and self._sleeper[1] == self._qemu.instructions():
            self._overtaken = self._sleeper[0]
        self._sleeper = None

    def hang(self, address: int, code: bytes) -> str | None:
        """Return the name of this wait if nothing can end it. Otherwise let the firmware go on."""
        qemu, npu, interrupts = self._qemu, self._npu, Interrupts(self._qemu)
        is_loop = code.startswith(ENDLESS_LOOPS)
        is_wfe = code.startswith(_WFE) and not is_loop
        is_conditional = after_it(xpsr := qemu.get(XPSR)) != xpsr
        if interrupts.are_hidden or is_conditional or (is_wfe and interrupts.any_ends_wfe):
            self._next_breakpoints = self.addresses - {address}
            return None
        # A masked interrupt ends a WFI, but not a loop.
        wakers = interrupts.urgent(masked=is_loop and address != self._unmasked_loop)
        if not self._devices.will_interrupt and interrupts.pending != npu:
            wakers.discard(npu)
        is_due = interrupts.pending in wakers or (npu in wakers and not self._devices.is_running)
        if (is_due or address == self._overtaken) and not is_loop:
            # Time moved on as QEMU stopped. A handler that ran first must not leave the CPU asleep.
            self._overtaken = None
            qemu.skip(address, len(WFI))
        elif wakers:
            self._next_breakpoints = self.addresses - {address}
            self._unmasked_loop = address if is_loop else self._unmasked_loop
            if npu not in wakers:  # whose handler stops QEMU anyway, at the NPU's registers
                self._next_breakpoints |= set(map(interrupts.handler, wakers))
                self._sleeper = address, qemu.instructions()
        elif is_wfe and self._lone_wfe != (self._runs - 1, qemu.registers()):
            self._lone_wfe = self._runs, qemu.registers()  # an earlier event may end it once
            qemu.skip(address, len(_WFE))
        else:
            return "endless loop" if is_loop else "WFE" if is_wfe else "WFI"
        return None
