"""Split delimited text into cells, and tell a decimal mark from a thousands mark.

What the cells mean is left to the caller.
"""

import csv
import io
import re
from collections.abc import Iterable
from typing import NamedTuple

from npusim.errors import BadInput

SEPARATORS = "\t;|,"  # the comma is last, as it can also be a decimal mark

_SAMPLED_LINES = 20
_QUOTED = re.compile('"([^"\n]*)"')
_TO_SPACES = str.maketrans(dict.fromkeys(f"{SEPARATORS}\"'[]{{}}\ufeff\x1a", " ") | {"\u2212": "-"})
_COMMA_NUMBER = r"[-+\u2212]?\d+,\d+(?:[eE][-+]?\d+)?"


class Row(NamedTuple):
    line: int
    cells: list[str]


def find_separator(text: str) -> str | None:
    """Return the separator that most of the last lines hold. The first lines may be a title."""
    lines = [line for line in text.splitlines() if line.strip()]
    last = [_QUOTED.sub("", line) for line in lines[-_SAMPLED_LINES:]]
    common = (mark for mark in SEPARATORS if 2 * sum(mark in line for line in last) > len(last))
    return next(common, None)


def read_rows(text: str, separator: str) -> list[Row]:
    """Return the rows that are not empty. A quoted cell may hold the separator."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    stripped = ([cell.strip() for cell in cells] for cells in reader)
    try:
        return [Row(reader.line_num, cells) for cells in stripped if any(cells)]
    except csv.Error as error:
        raise BadInput(f"line {reader.line_num}: not CSV: {error}") from None


def split_numbers(line: str) -> list[str]:
    """Split at every separator, space, quote and bracket, since no number holds one."""
    return line.translate(_TO_SPACES).split()


def is_grouped(digits: str, marks: str = ".,") -> bool:
    """Return whether every mark in a number stands where a thousands mark would."""
    return bool(re.fullmatch(rf"[1-9]\d{{0,2}}([{marks}]\d{{3}})+", digits))


def decimal_mark(numbers: Iterable[str]) -> str:
    """Return the mark of the first number that can be read in only one way, if any can."""
    for digits in numbers:
        marks: list[str] = re.findall("[.,]", digits)
        if len(set(marks)) == 2 or (marks and not is_grouped(digits)):
            return marks[-1]
    return ""


def with_decimal_points(text: str) -> str:
    """Turn commas into points where something else separates or quotes the numbers."""
    if ";" in text and "," not in text:
        cells = split_numbers(text)
        pointed = [cell for cell in cells if "." in cell]
        if len(pointed) < len(cells):
            _refuse_thousands(pointed)
    if "," not in text or not re.search(r'[;|"]|[0-9]\t', text):
        return text
    cells = _QUOTED.findall(text) if '"' in text else re.split(r"[;|\t\n]", text)
    with_comma = [cell.strip() for cell in cells if "," in cell]
    if not with_comma or not all(re.fullmatch(_COMMA_NUMBER, cell) for cell in with_comma):
        return text
    _refuse_thousands(with_comma)
    if '"' in text:
        return _QUOTED.sub(lambda quoted: quoted[0].replace(",", "."), text)
    return text.replace(",", ".")


def _refuse_thousands(cells: list[str]) -> None:
    if cells and all(re.fullmatch(r"\D?[1-9]\d{0,2}[,.]\d{3}", cell) for cell in cells):
        raise BadInput(
            f"the mark in '{cells[0]}' may be for decimals or thousands; "
            "save the file with commas between cells, and no thousands separator"
        )
