"""Lookup tables. Each kind is expanded to one result for every possible input."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from npusim.arrays import Array
from npusim.program.operations import Table, TableKind
from npusim.program.registers import value_range

_SEGMENTS = 512
_FRACTION_BITS = {TableKind.TANH: 8, TableKind.SIGMOID: 9}


class Lookup(NamedTuple):
    first_input: int
    results: Array  # inputs beyond either end give the result at that end


def expand(table: Table, entries: bytes, dtype: np.dtype[Any]) -> Lookup:
    if table.kind is TableKind.DIRECT:
        stored = np.frombuffer(entries, f"<{dtype.kind}{len(entries) // 256}")
        return Lookup(table.first_input, stored.astype(dtype))
    return _expand_segments(table.kind, entries, table.clamp, dtype)


def _expand_segments(
    kind: TableKind, entries: bytes, clamp: tuple[int, int] | None, dtype: np.dtype[Any]
) -> Lookup:
    fraction_bits = _FRACTION_BITS.get(kind, 7)
    x = np.arange(-_SEGMENTS // 2 << fraction_bits, _SEGMENTS // 2 << fraction_bits)
    results = _interpolate(kind, entries, x, fraction_bits) if entries else _built_in(kind, x)
    return Lookup(int(x[0]), np.clip(results, *clamp or value_range(dtype)).astype(dtype))


def _interpolate(kind: TableKind, entries: bytes, x: Array, fraction_bits: int) -> Array:
    base, slope = (
        np.frombuffer(entries, "<i2").astype(np.int64).reshape(-1, 2, 1).transpose(1, 0, 2)
    )
    exact: Array = ((base << fraction_bits) + slope * np.arange(1 << fraction_bits)).ravel()
    match kind:
        case TableKind.INTERPOLATED:
            exact = (exact + 64) >> 7
        case TableKind.TANH:
            exact = (exact + 128 - (x < 0)) >> 8
        case TableKind.SIGMOID:
            exact = np.maximum(1, (exact + (1 << 24) + 512 - (x < 0)) >> 10)
    return exact


def _built_in(kind: TableKind, x: Array) -> Array:
    """Compute the U55's tanh or sigmoid of x / 12288, from a table of the sigmoid's upper half."""
    bits, points = _FRACTION_BITS[kind], _sigmoid_points()
    segment, fraction = np.minimum(abs(x) >> bits, 254), abs(x) & (1 << bits) - 1
    upper = (points[segment] << bits) + fraction * (points[segment + 1] - points[segment])
    if kind is TableKind.TANH:
        upper = np.where(abs(x) >> bits < 255, upper, 65535 << 8)
        return np.where(x >= 0, upper - (1 << 23) + 128 >> 8, (1 << 23) - upper + 127 >> 8)
    upper = np.where(abs(x) >> bits < 255, upper, 32767 << 10)
    return np.where(x >= 0, upper + 512 >> 10, (1 << 25) - upper + 511 >> 10)


@cache
def _sigmoid_points() -> Array:
    """Return the table's points, each moved by half the error of interpolating to the next."""
    at, halfway, after = (65536 / (1 + np.exp(-(np.arange(255) + n) / 24)) for n in (0, 0.5, 1))
    return np.append(np.round(at + (halfway - (at + after) / 2) / 2), 65535).astype(np.int64)
