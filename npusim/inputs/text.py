"""Read a tensor from numbers in text: a list, a column, or a table with any usual separator."""

import re
from math import isfinite, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.errors import BadInput
from npusim.formats.delimited import split_numbers, with_decimal_points
from npusim.inputs.fit import (
    Change,
    Input,
    describe,
    fit,
    fit_bytes,
    in_range,
    integer_range,
    long_axes,
    real_range,
    usable_quantization,
)

_COMMENT = re.compile(r"(#(?![A-Z/0]+[!?]|N/A)|//).*")  # not a spreadsheet's error value
_CHARACTERS_PER_NUMBER, _SPARE_CHARACTERS = 100, 1 << 20
_WORDS = {"true": 1, "false": 0}


def read_text(text: str, tensor: Tensor) -> Input:
    if len(text) > _SPARE_CHARACTERS + _CHARACTERS_PER_NUMBER * prod(tensor.shape):
        raise BadInput(f"got {len(text):,} characters, far too many where {describe(tensor)}")
    lines = [(n, _COMMENT.sub("", line)) for n, line in enumerate(text.splitlines(), start=1)]
    lines = [(number, line) for number, line in lines if split_numbers(line)]
    headings = next((i for i, (_, line) in enumerate(lines) if _is_data(line, lines[-1][1])), 0)
    pointed = with_decimal_points("\n".join(line for _, line in lines[headings:])).splitlines()
    rows = [_row(n, line) for (n, _), line in zip(lines[headings:], pointed, strict=True)]
    skipped = f" below line {lines[headings - 1][0]}" if headings else ""
    if sum(map(len, rows)) > prod(tensor.shape) == sum(map(len, bare := _unnumbered(rows))):
        rows, skipped = bare, f"{skipped} without the row or column numbers"
    values = [value for row in rows for value in row]
    changes = (Change.SKIPPED_TEXT,) if skipped else ()
    is_hexadecimal = all("0x" in line.lower() for _, line in lines[headings:])

    if is_hexadecimal and (stored := _bit_patterns(values, tensor)) is not None:
        array = fit_bytes(stored, tensor).array
        return Input(array, f"hexadecimal bytes{skipped}", changes=changes)
    if len(values) != prod(tensor.shape):
        layout = f" in {len(rows):,} rows of {len(rows[0]):,}" if _is_table(rows) else ""
        has_pairs = len(values) > prod(tensor.shape) == len(rows) and "," in text
        raise BadInput(
            f"got {len(values):,} numbers{layout}{skipped}, but {describe(tensor)} "
            f"({prod(tensor.shape):,} numbers)"
            + ("; remove any index column, and write decimals with a point" if has_pairs else "")
        )
    array = _array(values, tensor)
    # Lines may be wrapped anywhere, but a table the wrong way round is a mistake.
    if _is_table(rows) and long_axes(tensor.shape) == [len(rows[0]), len(rows)]:
        array = array.reshape(len(rows), -1)
    return fit(array, tensor, f"{len(values):,} numbers{skipped}").after("", *changes)


def _is_data(line: str, last_line: str) -> bool:
    """A row that is mostly numbers is no heading, so that a typing error in it is reported."""
    cells = split_numbers(line)
    numbers = [_number(cell) is not None for cell in cells[:100]]
    is_row = numbers[0] or len(cells) > 3 or len(cells) == len(split_numbers(last_line))
    return is_row and 2 * sum(numbers) > len(numbers)


def _is_table(rows: list[list[float]]) -> bool:
    return len(rows) > 1 and len(rows[0]) > 1 and len({len(row) for row in rows}) == 1


def _unnumbered(rows: list[list[float]]) -> list[list[float]]:
    """pandas numbers a table's columns and rows from 0. Fewer than three could well be data."""

    def counts(values: list[float]) -> bool:
        return values == list(range(len(values)))

    body = rows[1:] if rows and counts(rows[0]) else rows
    for table in body, rows:
        if len(table) >= 3 and _is_table(table) and counts([row[0] for row in table]):
            return [row[1:] for row in table]
    return body if rows and len(rows[0]) >= 3 else rows


def _row(number: int, line: str) -> list[float]:
    row = []
    for cell in split_numbers(line):
        if (value := _number(cell)) is None:
            raise BadInput(f"line {number}: {cell[:40]!r} is not a number")
        if isinstance(value, float) and not isfinite(value):
            raise BadInput(f"line {number}: {cell[:40]!r} is not a finite number")
        row.append(value)
    return row


def _number(cell: str) -> float | None:
    """An int where the cell is written as one."""
    try:
        if cell.lstrip("+-").isdecimal() and len(cell) < 40:
            return int(cell)
        if "x" in cell.lower():
            return int(cell, 16)
        return float(cell.removesuffix("f") if "." in cell else cell)
    except ValueError:
        return _WORDS.get(cell.lower())


def _bit_patterns(values: list[float], tensor: Tensor) -> bytes | None:
    """Hexadecimal numbers are memory: one for each element, or one for each byte."""
    for size_bytes in tensor.dtype.itemsize, 1:
        if len(values) * size_bytes == tensor.size_bytes and all(
            isinstance(value, int) and 0 <= value < 256**size_bytes for value in values
        ):
            return np.array(values, f"<u{size_bytes}").tobytes()
    return None


def _array(values: list[float], tensor: Tensor) -> NDArray[Any]:
    """Integers are stored values, and numbers with a point are real ones."""
    array = np.array(values)
    if array.dtype.kind == "O":  # wider than any integer type
        raise BadInput(f"holds a number too large for any tensor, where {describe(tensor)}")
    quantization = usable_quantization(tensor)
    if array.dtype.kind == "f" and quantization and (array == np.floor(array)).all():
        return _whole_numbers(array, quantization, tensor)
    if array.dtype.kind == "i" and tensor.dtype == np.uint64 and in_range(array, 0, np.inf):
        return array.astype(np.uint64)
    return array


def _whole_numbers(array: NDArray[Any], quantization: Quantization, tensor: Tensor) -> NDArray[Any]:
    """numpy.savetxt writes integers as 1.27e+02, so only the range tells stored from real."""
    if not in_range(array, *integer_range(tensor.dtype)):
        return array
    lowest, highest = real_range(quantization, tensor.dtype)
    could_be_real = in_range(array, lowest - quantization.scale, highest + quantization.scale)
    if could_be_real and (fit(array, tensor).array.ravel() != array).any():
        raise BadInput(
            "its numbers are whole but have a decimal point, so may be stored or real values; "
            "write stored values without the point, or give real ones as a float .npy"
        )
    return array.astype(np.int64)
