"""Split a stream's words into commands."""

import struct
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from npusim.arch.commands import COMMANDS, WIDE
from npusim.arch.spec import NpuSpec


class Command(NamedTuple):
    offset: int
    name: str | None  # None if this NPU has no such command, or its data word is missing
    code: int
    parameter: int
    data: int | None


_new_command = partial(tuple.__new__, Command)  # it takes a third of the constructor's time


def decode(stream: bytes, spec: NpuSpec, start: int = 0) -> Iterator[Command]:
    names = COMMANDS[spec.generation]
    words = struct.iter_unpack("<I", memoryview(stream)[start : len(stream) & ~3])
    offset = start
    for (word,) in words:
        code = word & 0xFFFF
        name, data = names.get(code), None
        if name and code & WIDE:
            (data,) = next(words, (None,))
            name = None if data is None else name
        yield _new_command((offset, name, code, word >> 16, data))
        offset += 4 if data is None else 8
