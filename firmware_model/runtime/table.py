"""Walk a flatbuffer by field number. Damage raises ValueError or struct.error."""

import struct
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    data: bytes
    position: int

    @staticmethod
    def root(data: bytes) -> "Table":
        return Table(data, Table(data, 0)._follow(0))

    def scalar(self, field: int, code: str) -> Any:
        """Read a field of the `struct` type `code`. A field that is left out reads as 0."""
        position = self.position_of(field)
        return self._read(code, position) if position else 0

    def table(self, field: int) -> "Table":
        if not self.has(field):
            raise ValueError(field)
        return Table(self.data, self._follow(self.position_of(field)))

    def has(self, field: int) -> bool:
        return bool(self.position_of(field))

    def tables(self, field: int) -> list["Table"]:
        return [Table(self.data, self._follow(position)) for position in self._vector(field, 4)]

    def scalars(self, field: int, code: str) -> tuple[Any, ...]:
        items = self._vector(field, struct.calcsize(f"<{code}"))
        return struct.unpack_from(f"<{len(items)}{code}", self.data, items.start)

    def blob(self, field: int) -> bytes:
        items = self._vector(field, 1)
        return self.data[items.start : items.stop]

    def text(self, field: int) -> str:
        return self.blob(field).decode(errors="replace")

    def texts(self, field: int) -> list[str]:
        starts = (self._follow(position) + 4 for position in self._vector(field, 4))
        texts = (self.data[start : start + self._read("I", start - 4)] for start in starts)
        return [text.decode(errors="replace") for text in texts]

    def position_of(self, field: int) -> int:
        vtable = self.position - self._read("i", self.position)
        slot = 4 + 2 * field
        offset = self._read("H", vtable + slot) if slot < self._read("H", vtable) else 0
        return self.position + offset if offset else 0

    def _vector(self, field: int, item_bytes: int) -> range:
        if not self.has(field):
            return range(0)
        start = self._follow(self.position_of(field)) + 4
        end = start + self._read("I", start - 4) * item_bytes
        if end > len(self.data):
            raise ValueError(field)
        return range(start, end, item_bytes)

    def _follow(self, position: int) -> int:
        return position + int(self._read("I", position))

    def _read(self, code: str, position: int) -> Any:
        if position < 0:
            raise ValueError(position)
        return struct.unpack_from(f"<{code}", self.data, position)[0]
