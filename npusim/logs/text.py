"""Turn a stream of bytes into passages of whole lines, in bounded memory."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

from npusim.logs.records import Capture

CUT = "\0"  # ends a line whose real end was not seen, so that no pattern takes "12" for "123"
_PIECE_BYTES = 1 << 18
_LINE_CHARACTERS = 1 << 22
_OVERLAP_CHARACTERS = 256
# Dropping NUL also reads UTF-16, as PowerShell writes it, because firmware prints ASCII.
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\x1b"))
_OTHER_CONTROLS = _CONTROLS.translate(None, b"\0\a\b\f")  # than those that consoles use
_CLEAN = bytes(set(range(0x7F)) - set(_OTHER_CONTROLS))
# Bytes that are no UTF-8, as they are decoded here or as a terminal has saved them.
_GARBLED = re.compile("[\x7f-\xff\N{REPLACEMENT CHARACTER}\u2592\u2e2e]+")
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]{0,32}+[@-~]|\([0-B])")
# CRs and colour codes as `cat -v`, syslog and web pages spell them out after a line's text.
_SPELLED_MARKS = ("^M", "#015", "[0m", "<br")
_SPELLED_END = re.compile(r"(?>(?:\^M|#015|\[0m|<br ?/?>){1,4})$", re.MULTILINE)


@dataclass(frozen=True)
class Passage:
    first_line: int
    text: str  # lines joined by "\n"


class Passages:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._line = 1
        self._unended: list[str] = []
        self._unended_characters = 0
        self._returns = ""  # CRs that may yet turn out to come before an LF

    def feed(self, chunk: bytes) -> Iterator[Passage]:
        for start in range(0, len(chunk), _PIECE_BYTES):
            text = self._returns + self._decoded(chunk[start : start + _PIECE_BYTES])
            self._returns = text[-2:][len(text[-2:].rstrip("\r")) :]
            text = text.removesuffix(self._returns)
            if "\r" in text:
                text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
            lines, newline, rest = text.rpartition("\n")
            if newline:
                yield self._take(lines)
                self._line += lines.count("\n") + 1
            self._keep(rest)
            if self._unended_characters > _LINE_CHARACTERS:
                yield (passage := self._take(CUT))
                self._keep(passage.text[-_OVERLAP_CHARACTERS:-1])

    def finish(self) -> Iterator[Passage]:
        if self._unended:
            yield self._take("" if self._returns else CUT)

    def _decoded(self, piece: bytes) -> str:
        text = self._decoder.decode(piece.translate(None, _CONTROLS))
        # A log that was copied from a web page or a chat has no-break spaces.
        text = text.replace("\N{NO-BREAK SPACE}", " ")
        controls = len(piece) - len(piece.translate(None, _OTHER_CONTROLS))
        capture = self._capture
        capture.size_bytes += len(piece)
        capture.characters += len(text) + controls
        capture.garbled_characters += controls
        clean = piece[len(piece.rstrip(_CLEAN)) :]
        earlier = capture.clean_characters if len(clean) == len(piece) else 0
        capture.clean_characters = earlier + len(clean.translate(None, _CONTROLS))
        if not text.isascii():
            capture.garbled_characters += len(text) - len(_GARBLED.sub("", text))
        return text

    def _keep(self, text: str) -> None:
        if text:
            self._unended.append(text)
            self._unended_characters += len(text)

    def _take(self, ending: str) -> Passage:
        text = "".join([*self._unended, ending])
        self._unended, self._unended_characters = [], 0
        text = text.replace("^[[", "\x1b[").replace("#033[", "\x1b[")
        text = _TERMINAL_CODE.sub("", text) if "\x1b" in text else text
        is_spelled = any(mark in text for mark in _SPELLED_MARKS)
        return Passage(self._line, _SPELLED_END.sub("", text) if is_spelled else text)
