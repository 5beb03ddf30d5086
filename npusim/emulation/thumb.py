"""Decode the Thumb instructions that load or store general registers (Armv8-M, section C2.4).

QEMU stops the CPU before it touches one of our devices, and npusim then does the access for it.
"""

from collections.abc import Sequence
from typing import NamedTuple

THUMB_STATE = 1 << 24  # in xPSR


class Access(NamedTuple):
    length: int  # of the instruction, in bytes
    loads: bool
    address: int
    registers: tuple[int, ...]  # at consecutive addresses
    size_bytes: int = 4
    is_signed: bool = False
    writeback: tuple[int, int] | None = None  # the base register, and its new value

    @property
    def transfers(self) -> list[tuple[int, int]]:
        """Return each register that is moved, with its address."""
        return [(r, self.address + 4 * n & 0xFFFF_FFFF) for n, r in enumerate(self.registers)]


# Bits 9 to 11 of a 16-bit access at a register's offset give whether it loads, its size and sign.
_BY_REGISTER = (
    (False, 4, False), (False, 2, False), (False, 1, False), (True, 1, True),
    (True, 4, False), (True, 2, False), (True, 1, False), (True, 2, True),
)  # fmt: skip


def decode(first: int, second: int, r: Sequence[int]) -> Access | None:
    """Decode a load or store from its halfwords and the registers `r`, or else return None."""
    return _narrow(first, r) if first < 0xE800 else _wide(first, second, r)


def after_it(xpsr: int) -> int:
    """Return xPSR as it is after one more instruction of an IT block."""
    state = xpsr >> 8 & 0xFC | xpsr >> 25 & 3
    state = state & 0xE0 | state << 1 & 0x1F if state & 7 else 0
    return xpsr & ~0x0600_FC00 | (state & 0xFC) << 8 | (state & 3) << 25


def _narrow(code: int, r: Sequence[int]) -> Access | None:
    base, target, loads = r[code >> 3 & 7], (code & 7,), bool(code & 0x800)
    match code >> 12:
        case 5:
            loads, size_bytes, is_signed = _BY_REGISTER[code >> 9 & 7]
            return Access(2, loads, base + r[code >> 6 & 7], target, size_bytes, is_signed)
        case 6 | 7 | 8 as form:
            size_bytes = {6: 4, 7: 1, 8: 2}[form]
            return Access(2, loads, base + (code >> 6 & 31) * size_bytes, target, size_bytes)
        case 12:  # LDM and STM
            n, listed = code >> 8 & 7, _listed(code & 0xFF)
            moved = None if loads and n in listed else (n, r[n] + 4 * len(listed))
            return Access(2, loads, r[n], listed, writeback=moved)
    return None


def _wide(first: int, second: int, r: Sequence[int]) -> Access | None:
    n, target, loads = first & 15, second >> 12, bool(first & 0x10)
    if first & 0xFE40 == 0xE800 and first >> 7 & 3 in (1, 2):  # LDM and STM, upwards or downwards
        listed = _listed(second)
        moved = r[n] + (4 if first & 0x80 else -4) * len(listed)
        writeback = (n, moved) if first & 0x20 else None
        access = Access(4, loads, min(r[n], moved), listed, writeback=writeback)
    elif first & 0xFE40 == 0xE840 and first & 0x120:  # LDRD and STRD
        moved = r[n] + (second & 0xFF) * (4 if first & 0x80 else -4)
        pair, writeback = (target, second >> 8 & 15), (n, moved) if first & 0x20 else None
        access = Access(4, loads, moved if first & 0x100 else r[n], pair, writeback=writeback)
    elif first & 0xFFE0 == 0xE8C0 and second & 0xFCF == 0xF8F:  # LDA and STL
        access = Access(4, loads, r[n], (target,), 1 << (second >> 4 & 3))
    elif first & 0xFE00 == 0xF800 and first >> 5 & 3 < 3:
        address, writeback = r[n] + (r[second & 15] << (second >> 4 & 3)), None
        if first & 0x80:
            address = r[n] + (second & 0xFFF)
        elif second & 0x800:
            moved = r[n] + (second & 0xFF) * (1 if second & 0x200 else -1)
            address = moved if second & 0x400 else r[n]
            writeback = (n, moved) if second & 0x100 else None
        size_bytes, is_signed = 1 << (first >> 5 & 3), bool(first & 0x100)
        access = Access(4, loads, address, (target,), size_bytes, is_signed, writeback)
    else:
        return None
    return None if 15 in (n, *access.registers) else access


def _listed(mask: int) -> tuple[int, ...]:
    return tuple(number for number in range(16) if mask >> number & 1)
