"""The output block of ethos-u-core-software, from `num_of_outputs` to `output_end`, in any form."""

import base64
import re
import zlib
from dataclasses import replace
from math import prod
from typing import Any

from npusim.logs.rows import Margin, Rows
from npusim.logs.rules import END, NUMBER, Match, integers, rule
from npusim.logs.state import Draft, Log
from npusim.logs.tensor_records import LoggedTensor
from npusim.logs.text import CUT

_KEY = re.compile(r'"(?<![{,]")(?<![{,] ")(dims|data_address|data_bytes|crc32|data(?=":"))": ?')
_VALUES = {
    "dims": re.compile(r"\[(\d{1,10}+(?>(?:, ?\d{1,10}+){0,16}))\]", re.ASCII),
    "data_address": re.compile(r'"(?:0x){0,2}([0-9a-fA-F]{1,16})"'),
    "data_bytes": re.compile(rf"({NUMBER}),", re.ASCII),
    "crc32": re.compile(r'"([0-9a-fA-F]{8})"'),
}
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/=]*+")
_BASE64_CHARACTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_HEX_START = re.compile(r'0x..[,"]|0(?:x.?.?)?\0')
_MOST_TENSORS = 1000
_MOST_PIECES = 100_000


class _HexString:
    """The first row holds 16 bytes. The others hold 16 up to 21.05, and 15 since."""

    def __init__(self, margin: Margin) -> None:
        self._rows = Rows(margin)
        self._data = bytearray()
        self._widths = {15, 16}  # those that every line so far is consistent with
        self.is_closed = False

    def read(self, line: str) -> bool:
        if not (row := self._rows.find(line)):
            return False
        start = len(self._data)
        self._data += row.data
        self.is_closed = row.rest.startswith('"')
        # A row that was interrupted comes in two lines, but no line runs past the end of a row.
        last = len(self._data) - 1 - self.is_closed
        self._widths = {
            width
            for width in self._widths
            if max(start - 16, -1) // width >= max(last - 16, -1) // width and not row.is_garbled
        }
        return True

    def data(self, tensor: LoggedTensor) -> tuple[bytes, bool]:
        """The bytes, and whether they came through unharmed."""
        data = bytes(self._data)
        return data, bool(self._widths) or zlib.crc32(data) == tensor.printed_crc32


class _Base64String:
    """Printed on one line. If it comes in pieces, only its CRC can tell them from other text."""

    def __init__(self, margin: Margin) -> None:
        self._margin = margin
        self._pieces: list[str] = []
        self._is_garbled = False
        self.is_closed = False

    def read(self, line: str) -> bool:
        line = line.rstrip()
        if not self._pieces:
            run = _BASE64_RUN.match(line)
            piece = run[0] if run else ""
            self.is_closed = line.startswith('"', len(piece)) or line.endswith('"')
            self._is_garbled = self.is_closed and not line.startswith('"', len(piece))
        else:
            text = line.removesuffix('"')
            prefix = text.rstrip(_BASE64_CHARACTERS)
            if not self._margin.fits(prefix) or "output_" in line:
                return False
            piece, self.is_closed = text[len(prefix) :], text != line
        if len(self._pieces) < _MOST_PIECES:
            self._pieces.append(piece)
        return True

    def data(self, tensor: LoggedTensor) -> tuple[bytes, bool]:
        first, *others = self._pieces
        if not self.is_closed:
            return b"", True
        if not others:
            data = _decoded(first)
            return (b"", False) if data is None or self._is_garbled else (data, True)
        # What interrupted the first piece may itself start with letters or digits.
        length = ((tensor.size_bytes or 0) + 2) // 3 * 4
        for rest in ("".join(others), others[-1]):
            data = _decoded(first[: length - len(rest)] + rest)
            if data and zlib.crc32(data) == tensor.printed_crc32:
                return data, True
        return b"", True


def _decoded(text: str) -> bytes | None:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        return None


class _Block:
    def __init__(self, outputs: int | None) -> None:
        self._outputs = outputs
        self._tensors: list[dict[str, Any]] = []  # by the log's keys; None if unreadable
        self._string: _HexString | _Base64String | None = None
        self.has_begun = False

    def read(self, line: str) -> bool:
        if not (key := _KEY.search(line)):
            return bool(self._string and not self._string.is_closed and self._string.read(line))
        name, value = key[1], line[key.end() :]
        if not self._tensors or name == "dims" or name in self._tensors[-1]:
            if len(self._tensors) > _MOST_TENSORS:
                return False
            self._tensors.append({})
        self._string = None
        if name == "data":
            kind = _HexString if _HEX_START.match(value, 1) else _Base64String
            self._tensors[-1][name] = self._string = kind(Margin(line[: key.start()]))
            self._string.read(value[1:])
        elif match := _VALUES[name].match(value):
            self._tensors[-1][name] = match[1]
        elif not line.endswith(CUT):
            self._tensors[-1][name] = None
        return True

    def close(self, draft: Draft, ended: bool) -> None:
        keys = {key for fields in self._tensors for key in fields} - {"data"}
        if ended and self._outputs not in (None, len(self._tensors)):
            draft.flaws.append(f"the block has {len(self._tensors)} of {self._outputs} outputs")
        # Every block has these keys, and each later form keeps those of the form before.
        keys |= {"dims", "data_address"} | ({"crc32"} if "data_bytes" in keys else set())
        tensors = []
        for index, fields in enumerate(self._tensors):
            tensor, flaws = _tensor(fields, keys if ended else set(), ended)
            draft.flaws += (f"output {index}: {flaw}" for flaw in flaws)
            tensors.append(tensor)
        # One limit holds for every tensor, so one that printed less than another is whole.
        longest = max((len(tensor.data) for tensor in tensors), default=0)
        for index, tensor in enumerate(tensors):
            if ended and 0 < len(tensor.data) < longest:
                least = prod(tensor.shape or ()) if tensor.size_bytes is None else tensor.size_bytes
                if len(tensor.data) < least:
                    draft.flaws.append(f"output {index}: some of its data is missing")
                elif tensor.size_bytes is None:
                    tensor = replace(tensor, size_bytes=len(tensor.data))
            draft.outputs.append(tensor)


def _tensor(fields: dict[str, Any], keys: set[str], ended: bool) -> tuple[LoggedTensor, list[str]]:
    flaws = [f"its {key} line is missing or garbled" for key in sorted(keys) if not fields.get(key)]
    shape = None
    if dims := fields.get("dims"):
        rank, *lengths = integers(dims.split(","))
        if rank in (0, len(lengths)):  # for a scalar, the firmware prints a stray number
            shape = tuple(lengths[:rank])
        else:
            flaws.append(f"its dims line has {len(lengths)} of {rank} dimensions")
    address, size, crc32 = (
        int(fields[key], base) if fields.get(key) else None
        for key, base in (("data_address", 16), ("data_bytes", 10), ("crc32", 16))
    )
    tensor = LoggedTensor(shape, None, address, size, crc32)
    if size and shape and (not prod(shape) or size % prod(shape)):
        flaws.append(f"{size} bytes do not fit its shape")
    if string := fields.get("data"):
        data, is_sound = string.data(tensor)
        if data and size is None and zlib.crc32(data) == crc32:
            tensor = replace(tensor, size_bytes=len(data))
        elif not is_sound or (ended and data and not string.is_closed):
            flaws.append("its data is garbled")
            data = b""
        elif not string.is_closed:
            data = b""  # it might otherwise pass for a whole tensor of narrower elements
        tensor = replace(tensor, data=data)
    return tensor, flaws


def _count(log: Log, match: Match) -> None:
    log.open(_Block(int(match[1])))


def _begin(log: Log, _: Match) -> None:
    block = log.section
    if not isinstance(block, _Block) or block.has_begun:
        if "block" in log.draft.marks:
            log.next_inference()
        log.open(block := _Block(None))
    block.has_begun = True


def _end(log: Log, _: Match) -> None:
    if isinstance(log.section, _Block):
        log.close_section(ended=True)
    else:
        if "output_end" in log.draft.marks:
            log.next_inference()
        log.draft.awaited.add("the start of the block")


RULES = (
    rule(
        "core",
        "utput",
        rf"num_of_outputs: ({NUMBER}){END}",
        _count,
        marks="block",
        after="block finished",
        awaits="output_end",
    ),
    rule("core", "utput", "output_begin", _begin, marks="block", after="", awaits="output_end"),
    rule("core", "utput", "output_end", _end, marks="block output_end job_end", is_result=True),
)
