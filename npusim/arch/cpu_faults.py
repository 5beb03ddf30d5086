"""The bits of a Cortex-M's Configurable Fault Status Register, which say why it faulted."""

from enum import IntFlag


class Cfsr(IntFlag):
    # MemManage
    IACCVIOL = 1 << 0
    DACCVIOL = 1 << 1
    MUNSTKERR = 1 << 3
    MSTKERR = 1 << 4
    MLSPERR = 1 << 5
    MMARVALID = 1 << 7
    # BusFault
    IBUSERR = 1 << 8
    PRECISERR = 1 << 9
    IMPRECISERR = 1 << 10
    UNSTKERR = 1 << 11
    STKERR = 1 << 12
    LSPERR = 1 << 13
    BFARVALID = 1 << 15
    # UsageFault
    UNDEFINSTR = 1 << 16
    INVSTATE = 1 << 17
    INVPC = 1 << 18
    NOCP = 1 << 19
    STKOF = 1 << 20
    UNALIGNED = 1 << 24
    DIVBYZERO = 1 << 25


_MEANINGS = {
    Cfsr.IACCVIOL: "a fetch that the MPU forbids",
    Cfsr.DACCVIOL: "an access that the MPU forbids",
    Cfsr.MUNSTKERR: "a return from an exception to a stack that the MPU forbids",
    Cfsr.MSTKERR: "the stack has overflowed into memory that the MPU forbids",
    Cfsr.MLSPERR: "the MPU forbids saving the floating-point registers",
    Cfsr.IBUSERR: "a fetch from no memory",
    Cfsr.PRECISERR: "a bus error",
    Cfsr.IMPRECISERR: "a bus error of an earlier store",
    Cfsr.UNSTKERR: "a return from an exception to a stack that cannot be read",
    Cfsr.STKERR: "the stack has overflowed its memory",
    Cfsr.LSPERR: "the floating-point registers could not be saved",
    Cfsr.UNDEFINSTR: "an undefined instruction",
    Cfsr.INVSTATE: "a jump to an address that is not Thumb code",
    Cfsr.INVPC: "an invalid return from an exception",
    Cfsr.NOCP: "the floating-point or vector unit is off",
    Cfsr.STKOF: "a stack overflow",
    Cfsr.UNALIGNED: "an unaligned access",
    Cfsr.DIVBYZERO: "a division by zero",
}


def cfsr_in_words(cfsr: int, mmfar: int | None, bfar: int | None) -> str:
    """The reasons that are flagged, each with its address if that is known to be valid."""
    addresses = {
        Cfsr.DACCVIOL: mmfar if cfsr & Cfsr.MMARVALID else None,
        Cfsr.PRECISERR: bfar if cfsr & Cfsr.BFARVALID else None,
    }
    return ", and ".join(
        text if (address := addresses.get(bit)) is None else f"{text} at 0x{address:08x}"
        for bit, text in _MEANINGS.items()
        if cfsr & bit
    )
