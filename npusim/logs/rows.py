"""Pick the rows of a hex dump out from among prefixes and other tasks' lines."""

import re
from dataclasses import dataclass

from npusim.logs.text import CUT

_VALUE = r"0x[0-9a-fA-F]{2}"
# Before Python 3.11.5, a group with ++ keeps part of a failed round, unless it has a branch.
_RUN = re.compile(rf'(?:{_VALUE}(?:, ?|(?="))|(?!))++')
# Whatever its prefix, a long run is a row, and so is one that closes a string it did not open.
_SURE_RUN = re.compile(r'0x(?<![\w"=]0x)(?=(?:.., ?0x){7}|(?:..,0x){0,7}.."\s*$)')
_TORN_END = re.compile(r"(?<![0-9a-fx])[0-9a-fx]{0,3},")
_VARYING = str.maketrans("", "", "0123456789 \t")
_MARGIN_CHARACTERS = 400


class Margin:
    """The prefix that a terminal or an RTOS gave a line, apart from its numbers."""

    def __init__(self, prefix: str) -> None:
        self._outline = prefix[-_MARGIN_CHARACTERS:].translate(_VARYING).removesuffix("INFO-")

    def fits(self, prefix: str) -> bool:
        """A shorter prefix fits too: a terminal stamps every line, an RTOS only some."""
        return len(prefix) <= _MARGIN_CHARACTERS and self._outline.startswith(
            prefix.translate(_VARYING)
        )

    def end_in(self, line: str) -> int:
        """Where a line's own text begins, with its indent; 0 if it has no such prefix."""
        end = 0
        for character in self._outline:
            end = line.find(character, end, _MARGIN_CHARACTERS) + 1
            if not end:
                return 0
        return end if end and self.fits(line[:end]) else 0


@dataclass(frozen=True)
class Row:
    data: bytes
    rest: str  # of the line

    @property
    def is_garbled(self) -> bool:
        return "0x" in self.rest[2:] and not self.rest.endswith(CUT)


class Rows:
    def __init__(self, margin: Margin) -> None:
        self.margin = margin
        self._torn = ""  # the start of a value that a line break or another task interrupted

    def find(self, line: str) -> Row | None:
        line = self._mended(line)
        start = line.find("0x")
        if start < 0:
            return None
        if not self.margin.fits(line[:start]):
            if not (sure := _SURE_RUN.search(line)):
                return None
            start = sure.start()
        if not (run := _RUN.match(line, start)):
            return None
        rest = line[run.end() :]
        self._torn = rest[:4] if rest.startswith("0") else ""
        return Row(bytes.fromhex(run[0].replace("0x", "").replace(",", "")), rest)

    def _mended(self, line: str) -> str:
        end = self._torn and _TORN_END.search(line, 0, _MARGIN_CHARACTERS)
        if end and self.margin.fits(line[: end.start()]):
            value = self._torn[: 5 - len(end[0])] + end[0]
            if _RUN.fullmatch(value):
                return value + line[end.end() :]
        return line
