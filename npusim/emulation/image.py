"""A firmware image: the bytes that an ELF file loads, and the names of its functions."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from npusim.emulation.systems import System, non_secure
from npusim.errors import BadInput

_DAMAGE = (
    ELFError,
    struct.error,
    zlib.error,
    MemoryError,
    ValueError,
    OverflowError,
    AssertionError,
    LookupError,
    TypeError,
)
_EXECUTABLE, _FUNCTION = 1, 2  # a segment's flag, and a symbol's type
_OTHER_PROFILE = re.compile(rb"\x06.\x07([AR])", re.DOTALL)  # Tag_CPU_arch, and then its profile
_SYMBOL = struct.Struct("<IIIBxH")


class Segment(NamedTuple):
    address: int  # where it is loaded
    runs_at: int  # where the start-up code copies it to, if it does
    data: bytes
    is_code: bool


class Image:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(b"\x7fELF"):
            raise BadInput("not an ELF file; give the .elf or .axf that the linker wrote")
        try:
            self._elf = elf = ELFFile(io.BytesIO(data))
            if other := _other_cpu(elf):
                raise BadInput(f"built for {other}, and not for a Cortex-M")
            self.segments = list(self._segments())
        except _DAMAGE:
            raise BadInput("the ELF file is damaged or cut short; copy or link it again") from None
        if not self.segments:
            raise BadInput("it loads nothing; give the linked program, not an object file")

    def misfit(self, system: System) -> str | None:
        """Return why the system cannot boot this image, or None if it can."""
        for address, _, data, _ in self.segments:
            if not system.window(address, len(data)):
                return f"{system.name} has no memory for its {len(data):,} bytes at 0x{address:08x}"
        vectors = self.read(system.boot_address, 8)
        if vectors is None:
            return (
                f"it has no vector table at 0x{system.boot_address:08x}, where {system.name} boots"
            )
        stack, entry = struct.unpack("<II", vectors)
        if not entry & 1:
            return "its reset vector is no Thumb address, so it is not for a Cortex-M"
        if not system.window(entry):
            return f"{system.name} has no memory for its reset handler at 0x{entry - 1:08x}"
        if stack and not system.window(stack - 4):
            return f"{system.name} has no memory for its stack below 0x{stack:08x}"
        return None

    def starts_on(self, system: System) -> bool:
        """Return whether the system's reset vector is the ELF file's entry point."""
        return self.read(system.boot_address + 4, 4) == struct.pack("<I", self._elf["e_entry"] | 1)

    def read(self, address: int, size_bytes: int) -> bytes | None:
        for segment in self.segments:
            offset = non_secure(address) - non_secure(segment.address)
            if 0 <= offset <= len(segment.data) - size_bytes:
                return segment.data[offset : offset + size_bytes]
        return None

    def find(self, code: bytes) -> Iterator[int]:
        """Yield each address that may hold this instruction. Data that looks like it counts too."""
        for _, runs_at, data, is_code in self.segments:
            found = re.finditer(b"(?=%s)" % re.escape(code), data) if is_code else ()
            yield from (runs_at + each.start() for each in found if not each.start() % 2)

    def place(self, address: int) -> str:
        """Describe an address, with its function if the symbols know it."""
        name = self.function(address)
        return f"{name} (0x{address:08x})" if name else f"0x{address:08x}"

    def function(self, address: int) -> str | None:
        address = non_secure(address)
        return next((name for start, end, name in self._functions if start <= address < end), None)

    @cached_property
    def _functions(self) -> list[tuple[int, int, str]]:
        """Strong names come before weak ones, of which a default handler has many."""
        try:
            table = self._elf.get_section_by_name(".symtab")
            if table is None:
                return []
            # pyelftools takes seconds to parse the symbols of a large image one by one.
            rows, names = _SYMBOL.iter_unpack(table.data()), table.stringtable.data()
            return [
                (start := non_secure(value & ~1), start + max(size, 2), _name(names, name))
                for name, value, size, info, _ in sorted(rows, key=lambda row: row[3] >> 4)
                if info & 15 == _FUNCTION
            ]
        except (*_DAMAGE, AttributeError):
            return []

    def _segments(self) -> Iterator[Segment]:
        for each in self._elf.iter_segments("PT_LOAD"):
            if len(data := each.data()) < each["p_filesz"]:
                raise ValueError
            if data:
                is_code = bool(each["p_flags"] & _EXECUTABLE)
                yield Segment(each["p_paddr"], each["p_vaddr"], data, is_code)


def _other_cpu(elf: ELFFile) -> str | None:
    if elf["e_machine"] != "EM_ARM" or elf.elfclass != 32:
        return str(elf.get_machine_arch())
    if not elf.little_endian:
        return "a big-endian CPU"
    with suppress(*_DAMAGE):  # the sections are not needed to run it
        attributes = elf.get_section_by_name(".ARM.attributes")
        if attributes and (found := _OTHER_PROFILE.search(attributes.data())):
            return f"a Cortex-{found[1].decode()}"
    return None


def _name(names: bytes, offset: int) -> str:
    """Read a symbol. Of a C++ one, keep the scopes and the name, which each follow their length."""
    symbol = names[offset : names.index(0, offset)][:500].decode(errors="replace")
    rest, parts = re.sub(r"^_ZN?K?L?", "", symbol), list[str]()
    while symbol.startswith("_Z") and (length := re.match(r"L?(\d{1,3})", rest)):
        end = length.end() + int(length[1])
        parts, rest = [*parts, rest[length.end() : end]], rest[end:]
    return "::".join(parts) or symbol
