"""Read the arrays that a C or C++ source file initialises.

The text stays bytes: numbers are ASCII, and vendors' comments come in any encoding.
"""

import codecs
import json
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.config.limits import Limits
from npusim.errors import BadInput

# An unclosed comment or literal matches too, so that no text is scanned twice.
_COMMENT_OR_LITERAL = re.compile(
    rb"""//[^\r\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\r\n]++|\\.)*+"?|'(?:[^'\\]|\\.\w{0,3})'""", re.S
)
_INITIALISER = re.compile(
    rb'=\s*+(?>(?:#[^\r\n]{0,200}+\s++){0,4})[{"]'
    rb"|\]\s*+\{|(?:array|vector)<[^<>]{1,99}>\s*+\w++\s*+\{"
)
_NEXT_ROW = re.compile(rb"\}\s*+,\s*+\{")
_ESCAPE_OR_TEXT = re.compile(rb"\\x[0-9a-fA-F]+|\\[0-7]{1,3}|\\.|[^\\]{1,64}", re.S)
_DIRECTIVE = re.compile(rb"#[^\r\n]*")
_CONDITIONAL = re.compile(rb"#[ \t]*+(if|el|endif)([^\r\n]*+)")
_ATTRIBUTE = re.compile(rb"\[\[[^\]]*\]\]|\([^()]*\)")
_DEFINITION = re.compile(rb"#[ \t]*+define[ \t]++(\w++)[ \t]++([^\r\n]{1,200})")
_EXTERN_ARRAY = re.compile(rb"extern\b[^;={}\[]{1,200}?\b(\w++)\s*+\[[^;={}]{1,200}+;")
_ALIGNMENT = re.compile(
    rb"align[a-z_]{0,8}+\s*+[(=][\s(]*+(0x[0-9a-f]{1,8}|\d{1,9})u?[ \t]*+[),\r\n]", re.I
)
_DECLARATION_BYTES = 1000
_DEEPEST_MACRO = 3
_MOST_ARRAYS = 10_000
_CHUNK_BYTES = 1 << 20
_LITERAL_BYTES = 100
_CAST = re.compile(rb"\([A-Za-z_][\w :]*\)|static_cast<[\w :]*>|std::byte|[()]")
_INTEGER = re.compile(rb"([-+]?)\s*(0x[0-9a-f]+|0b[01]+|\d+)[ul]*", re.I)
_SIZED_TYPE = re.compile(rb"\b(?:\w+_)?(u|s|i|uint|int|sint)(8|16|32|64)(?:_t)?\b", re.I)
_NAMED_TYPES = {
    b"char": "i1", b"short": "i2", b"long long": "i8", b"long": "i4", b"int": "i4",
    b"float": "f4", b"float32_t": "f4", b"double": "f8",
    b"q7_t": "i1", b"q15_t": "i2", b"q31_t": "i4",
}  # fmt: skip


@dataclass(frozen=True)
class CArray:
    name: str
    dtype: np.dtype[Any]
    declared_length: int  # 0 when the declaration gives none, or gives a macro
    initialiser: bytes  # the text between the braces, or a string literal's bytes
    is_string: bool = False
    alignment_bytes: int | None = None  # None if a macro that we cannot see may set it

    def values(self, limits: Limits) -> NDArray[Any]:
        """The elements, flat, as a little-endian compiler stores them."""
        where = f"array '{self.name}'"
        most = max(self.declared_length, self.initialiser.count(b",") * (not self.is_string))
        if most * self.dtype.itemsize > limits.file_bytes:
            raise limits.exceeded("file_mib", where)
        if self.is_string:
            given = np.frombuffer(self.initialiser, self.dtype)
        else:
            given = _numbers(self.initialiser, self.dtype, where)
        if given.size < self.declared_length and _NEXT_ROW.search(self.initialiser):
            raise BadInput(f"{where} leaves values out of its rows; write every element")
        # C fills what an initialiser leaves out with zeros.
        return np.pad(given, (0, max(self.declared_length - given.size, 0)))


def find_c_arrays(text: bytes) -> list[CArray]:
    """Every initialised array, in order. Their numbers are read on demand."""
    strings: list[bytes] = []

    def set_aside(match: re.Match[bytes]) -> bytes:
        if match[0].startswith(b"/"):
            return b" "
        if match[0].startswith(b"'"):
            return b"%d" % int.from_bytes(_unescape(match[0][1:-1]))
        strings.append(match[0][1:-1])
        return b'"%d"' % (len(strings) - 1)

    joined = text.removeprefix(codecs.BOM_UTF8).replace(b"\\\r\n", b"").replace(b"\\\n", b"")
    code = _without_if_0(_COMMENT_OR_LITERAL.sub(set_aside, joined))
    matches = list(filter(None, map(_INITIALISER.search, code.split(b";"))))
    if len(matches) > _MOST_ARRAYS:
        raise BadInput(f"defines more than {_MOST_ARRAYS:,} arrays; keep only those that are used")
    macros = _macros(code)
    arrays = [_array(match.string, match.end() - 1, strings, macros) for match in matches]
    # An attribute on an earlier declaration also holds for the definition.
    declared = {
        each[1].decode(): _alignment_bytes(each[0], each[1], macros)
        for each in _EXTERN_ARRAY.finditer(code)
    }
    return [
        replace(array, alignment_bytes=declared.get(array.name, 1))
        if array.alignment_bytes == 1
        else array
        for array in filter(None, arrays)
    ]


def code_of(text: bytes) -> str:
    """A source file without its comments and its blocks under `#if 0`."""
    source = text.decode(json.detect_encoding(text), errors="replace").encode()
    code = _COMMENT_OR_LITERAL.sub(lambda match: b" " if match[0][:1] == b"/" else match[0], source)
    return _without_if_0(code).decode()


def bare_c_array(text: bytes) -> CArray:
    """A list of bytes with no declaration, as in a file meant for `#include`."""
    numbers = _COMMENT_OR_LITERAL.sub(b" ", text.removeprefix(codecs.BOM_UTF8))
    return CArray("unnamed", np.dtype("u1"), 0, numbers)


def _without_if_0(code: bytes) -> bytes:
    """`#if 0` is how C programmers comment a block out."""
    kept, start, depth = [], 0, 0
    for directive in _CONDITIONAL.finditer(code):
        word, rest = directive.groups()
        if depth:
            depth += (word == b"if") - (word == b"endif" or (word, depth) == (b"el", 1))
            start = directive.end()
        elif (word, rest.strip(b" \t()")) == (b"if", b"0"):
            kept.append(code[start : directive.start()])
            start, depth = directive.end(), 1
    return b"".join(kept) + (b"" if depth else code[start:])


def _macros(code: bytes) -> dict[bytes, bytes]:
    """A macro that asks for different alignments under #if stays unknown."""
    macros: dict[bytes, bytes] = {}
    unclear = set()
    for name, body in _DEFINITION.findall(code):
        asked = [_ALIGNMENT.findall(each) for each in (macros.setdefault(name, body), body)]
        if all(asked) and asked[0] != asked[1]:
            unclear.add(name)
        elif asked[1] or not asked[0]:
            macros[name] = body
    return {name: body for name, body in macros.items() if name not in unclear}


def _array(
    statement: bytes, start: int, strings: list[bytes], macros: dict[bytes, bytes]
) -> CArray | None:
    before = statement[max(start - _DECLARATION_BYTES, 0) : start]
    declaration = _DIRECTIVE.sub(b"", before)
    # Of alternatives under #if, the last is taken.
    declaration = _without_attributes(re.split(rb"[{}]", declaration)[-1])
    head, bracket, dimensions = declaration.rstrip(b"= \t\r\n").split(b"=")[-1].partition(b"[")
    words = re.findall(rb"[A-Za-z_]\w*", head)
    if not words:
        return None
    name = words[-1].decode()
    sizes = [size.strip() for size in re.findall(rb"\[([^\]]*)\]", bracket + dimensions)]
    length = prod(int(size) if size.isdigit() else 0 for size in sizes) if sizes else 0
    body, alignment = statement[start:], _alignment_bytes(before, words[-1], macros)
    if b'"' in body:
        pieces = [strings[int(number)] for number in re.findall(rb'"(\d+)"', body)]
        return CArray(name, np.dtype("u1"), 0, b"".join(map(_unescape, pieces)), True, alignment)
    if not bracket and b"<" not in head:  # a struct
        return None
    if b"}" not in body:
        raise BadInput(f"array '{name}' has no closing brace: the file is cut short")
    inside = body[: body.rindex(b"}")]
    return CArray(name, _element_type(b" ".join(words[:-1])), length, inside, False, alignment)


def _alignment_bytes(declaration: bytes, name: bytes, macros: dict[bytes, bytes]) -> int | None:
    """What the declaration asks for, which is 1 if it asks for nothing."""
    text = re.sub(rb"#[ \t]*+(?!pragma)[^\r\n]*|\[[^\[\]]*+\](?!\])", b" ", declaration)
    for _ in range(_DEEPEST_MACRO):
        text = re.sub(rb"\w+", lambda word: macros.get(word[0], word[0]), text)
        text = text[-_DECLARATION_BYTES:]
    words = set(re.findall(rb"[A-Za-z_]\w*", text)) - {macros.get(name, name)}
    if asked := _ALIGNMENT.findall(text):
        return max(int(number, 16 if b"x" in number else 10) for number in asked)
    # A linker script may align a section.
    may_align = (word.isupper() or re.search(rb"(?i)align|section", word) for word in words)
    return None if any(may_align) else 1


def _without_attributes(declaration: bytes) -> bytes:
    while (shorter := _ATTRIBUTE.sub(b" ", declaration)) != declaration:
        declaration = shorter
    return declaration


def _element_type(words: bytes) -> np.dtype[Any]:
    if sized := _SIZED_TYPE.search(words):
        kind = "u" if sized[1][:1] in b"uU" else "i"
        return np.dtype(f"<{kind}{int(sized[2]) // 8}")
    # A typedef that we don't know is taken as bytes; a wider value is then refused.
    code = next((c for n, c in _NAMED_TYPES.items() if b" %s " % n in b" %s " % words), "u1")
    return np.dtype("<" + (code.replace("i", "u") if b"unsigned" in words else code))


def _unescape(literal: bytes) -> bytes:
    return b"".join(map(_characters, _ESCAPE_OR_TEXT.findall(literal)))


@lru_cache(maxsize=1 << 10)
def _characters(piece: bytes) -> bytes:
    if not piece.startswith(b"\\"):
        return piece
    if piece[1:2] == b"x" and piece[2:]:
        return bytes([int(piece[2:], 16) & 0xFF])
    if piece[1:2] in b"01234567":
        return bytes([int(piece[1:], 8) & 0xFF])
    return piece[1:].translate(bytes.maketrans(b"abfnrtv", b"\a\b\f\n\r\t\v"))


def _numbers(initialiser: bytes, dtype: np.dtype[Any], where: str) -> NDArray[Any]:
    # A byte array has millions of literals but few different ones.
    @lru_cache(maxsize=1 << 14)
    def element(literal: bytes) -> bytes:
        try:
            return _element(literal, dtype)
        except (ValueError, OverflowError):
            shown = literal.strip()[:40].decode(errors="replace")
            raise BadInput(
                f"{where} holds {shown!r}, which is not a plain number that fits {dtype}"
            ) from None

    text = initialiser.translate(bytes.maketrans(b"{}", b"  "))
    stored = bytearray()
    start = 0
    while start < len(text):
        end = text.find(b",", start + _CHUNK_BYTES) + 1 or len(text)
        stored += b"".join(map(element, text[start:end].split(b",")))
        start = end
    return np.frombuffer(stored, dtype)


def _element(literal: bytes, dtype: np.dtype[Any]) -> bytes:
    literal = literal.strip()
    if not literal:  # after a trailing comma
        return b""
    if len(literal) > _LITERAL_BYTES:
        raise ValueError
    integer = _INTEGER.fullmatch(literal)
    if not integer:
        literal = _CAST.sub(b"", literal).strip()
        integer = _INTEGER.fullmatch(literal)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(float(literal.rstrip(b"fFlL")), dtype).tobytes()
    if not integer:
        raise ValueError
    sign, digits = integer.groups()
    value = int(sign + digits, 8 if digits.isdigit() and digits.startswith(b"0") else 0)
    return value.to_bytes(dtype.itemsize, "little", signed=value < 0)
