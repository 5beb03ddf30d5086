"""Tell from the CPU's own registers why it faulted, and where."""

import struct

from npusim.arch.cpu_faults import Cfsr, cfsr_in_words
from npusim.emulation.image import Image
from npusim.emulation.interrupts import exception_number
from npusim.emulation.qemu import LR, Qemu
from npusim.emulation.systems import System

EXCEPTIONS = {3: "HardFault", 4: "MemManage", 5: "BusFault", 6: "UsageFault", 7: "SecureFault"}
_CFSR = 0xE000_ED28
_STACKING_FAILED, _PAST_STACK_LIMIT = Cfsr.MSTKERR | Cfsr.STKERR, Cfsr.STKOF
_ON_PROCESS_STACK, _ON_SECURE_STACK = 1 << 2, 1 << 6  # in the value of LR in a handler
_MSP, _MSPLIM, _NON_SECURE = 0x08, 0x0A, 0x80  # as MRS numbers them; PSP's are one more
_BKPT, _SEARCHED_BYTES = 0xBE, 1 << 16


def described_fault(qemu: Qemu, system: System, image: Image) -> tuple[str, int | None]:
    """Return what went wrong and where. The CPU must be at its handler's first instruction."""
    name, cause = EXCEPTIONS[exception_number(qemu)], flagged_causes(qemu)
    [status], returns = qemu.words(_CFSR, 1), qemu.get(LR)
    which = bool(returns & _ON_PROCESS_STACK) | _NON_SECURE * (not returns & _ON_SECURE_STACK)
    stack, limit = (qemu.special(each | which, qemu.entry) for each in (_MSP, _MSPLIM))
    if status & _STACKING_FAILED or (status & _PAST_STACK_LIMIT and stack <= limit):
        # The CPU had no room to save where it was.
        call = _latest_call(qemu, system, image, stack)
        where = f"; the latest call on the stack is in {image.place(call)}" if call else ""
        return f"{name}: {cause}{where}", call
    caller, address = qemu.words(stack + 20, 2)
    if not status and system.window(address, 2) and qemu.read(address + 1, 1)[0] == _BKPT:
        cause = "a breakpoint instruction"
    is_astray = not image.function(address) and image.function(caller & ~1)
    called = f", called from {image.place(caller & ~1)}" if is_astray else ""
    return f"{name} in {image.place(address)}{called}: {cause}", address


def flagged_causes(qemu: Qemu) -> str:
    status, _, _, mmfar, bfar = qemu.words(_CFSR, 5)
    return cfsr_in_words(status, mmfar, bfar) or "no cause is flagged"


def _latest_call(qemu: Qemu, system: System, image: Image, stack: int) -> int | None:
    """Find the BL or BLX to which the lowest return address on the stack belongs."""
    pieces = range(stack & ~0xFF, stack + _SEARCHED_BYTES, 0x100)
    for piece in (each for each in pieces if system.window(each, 0x100)):
        for n, (word,) in enumerate(struct.iter_unpack("<I", qemu.read(piece, 0x100))):
            code = image.read(word - 5, 4) if word & 1 and piece + 4 * n >= stack else None
            first, second = struct.unpack("<HH", code or bytes(4))
            if first & 0xF800 == 0xF000 and second & 0xD000 == 0xD000:
                return int(word - 5)
            if second & 0xFF87 == 0x4780:
                return int(word - 3)
    return None
