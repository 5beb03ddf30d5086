"""Tell from the CPU's own registers why it faulted, and whether it can ever be interrupted."""

from npusim.emulation.image import Image
from npusim.emulation.qemu import LR, SP, XPSR, Qemu

EXCEPTIONS = {3: "HardFault", 4: "MemManage", 5: "BusFault", 6: "UsageFault", 7: "SecureFault"}
_SYSTICK, _ENABLED_INTERRUPTS, _CFSR = 0xE000_E010, 0xE000_E100, 0xE000_ED28
# The bits of CFSR.
_CAUSES = {
    0: "a fetch that the MPU forbids",
    1: "an access that the MPU forbids",
    4: "the MPU forbids the stack's memory",
    8: "a fetch from no memory",
    9: "a bus error",
    10: "a bus error of an earlier store",
    12: "the stack is in no memory",
    16: "an undefined instruction",
    17: "a jump to an address that is not Thumb code",
    18: "an invalid return from an exception",
    19: "the floating-point or vector unit is off",
    20: "a stack overflow",
    24: "an unaligned access",
    25: "a division by zero",
}
_MMFAR_IS_VALID, _BFAR_IS_VALID, _STACK_OVERFLOW = 1 << 7, 1 << 15, 1 << 20
_ON_PROCESS_STACK = 4  # in the value of LR in a handler


def exception_number(qemu: Qemu) -> int:
    return qemu.get(XPSR) & 0x1FF


def described_fault(qemu: Qemu, image: Image) -> tuple[str, int | None]:
    """At the first instruction of a fault's handler: what happened, and at which instruction."""
    status, _, _, mmfar, bfar = qemu.words(_CFSR, 5)
    causes = [text for bit, text in _CAUSES.items() if status >> bit & 1] or ["no cause is flagged"]
    if status & (_MMFAR_IS_VALID | _BFAR_IS_VALID):
        causes[-1] += f" at 0x{bfar if status & _BFAR_IS_VALID else mmfar:08x}"
    stack = qemu.process_stack() if qemu.get(LR) & _ON_PROCESS_STACK else qemu.get(SP)
    caller, address = qemu.words(stack + 20, 2)
    name, cause = EXCEPTIONS[exception_number(qemu)], ", and ".join(causes)
    if not address and status & _STACK_OVERFLOW:  # there was no room to save where it happened
        return f"{name}: {cause}", None
    called = f", called from {image.place(caller & ~1)}" * (not image.function(address))
    return f"{name} in {image.place(address)}{called}: {cause}", address


def can_be_interrupted(qemu: Qemu, silent_irq: int | None) -> bool:
    """Whether an interrupt is enabled, apart from one that is known not to come."""
    if exception_number(qemu) in (2, 3):  # nothing pre-empts an NMI or a HardFault
        return False
    enabled = sum(word << 32 * n for n, word in enumerate(qemu.words(_ENABLED_INTERRUPTS, 5)))
    enabled &= ~(0 if silent_irq is None else 1 << silent_irq)
    return bool(enabled) or qemu.words(_SYSTICK, 1)[0] & 0b11 == 0b11
