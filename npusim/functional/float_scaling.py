"""Scale to 8 bits in float64, which numpy does twice as fast as in 64-bit integers.

It is used only where it is proved to give the integer formula's result for every accumulator.
Each number in it is a multiple of 2^-shift, so it is exact while that leaves 53 bits. Where it
does not, both formulas are rising staircases, and are compared on either side of every step.
"""

from typing import NamedTuple

import numpy as np

from npusim.arrays import Array
from npusim.functional.fast_numpy import clip
from npusim.functional.recipe import Recipe
from npusim.functional.scaling import Factors, as_row

LARGEST_SUM = 1 << 24  # no float32 accumulator exceeds this
_LARGEST_BIAS = 1 << 30  # keeps the integer formula within 64 bits


class FloatFactors(NamedTuple):
    """floor(x * slope + intercept + (x < zero) * negative_change), from 0 to `steps`."""

    slope: Array
    intercept: Array
    zero: Array
    negative_change: Array
    steps: int


def float_factors(factors: Factors, low: int, high: int) -> FloatFactors | None:
    """Return factors for results from `low` to `high`, or None if they would not be exact.

    The factors give each result as a number of steps above `low`.
    """
    exact = Factors(*np.broadcast_arrays(*factors))
    if not 0 <= high - low <= 255 or np.abs(exact.bias).max() > _LARGEST_BIAS:
        return None
    unit = np.ldexp(1.0, -exact.shift)
    fast = FloatFactors(
        slope=exact.multiplier * unit,
        intercept=(exact.bias * exact.multiplier + exact.offset) * unit - low,
        zero=np.clip(-exact.bias, -LARGEST_SUM, LARGEST_SUM + 2).astype(np.float32),
        negative_change=exact.negative_change * unit,
        steps=high - low,
    )
    doubtful = np.abs(fast.intercept) + abs(low) + 257 >= 2.0**53 * unit
    if doubtful.any():
        slope, intercept, zero, change = (each[doubtful] for each in fast[:4])
        chosen = FloatFactors(slope, intercept, zero, change, fast.steps)
        if not _agree(Factors(*(each[doubtful] for each in exact)), chosen, low):
            return None
    return fast


def _agree(exact: Factors, fast: FloatFactors, low: int) -> bool:
    levels = np.arange(1, fast.steps + 1)[:, None]
    changes = np.where(levels + low <= 0, fast.negative_change, 0)  # such steps lie below zero
    nearest = np.rint((levels - fast.intercept - changes) / np.maximum(fast.slope, 1e-30))
    x = np.clip([nearest - 1, nearest, nearest + 1], -LARGEST_SUM, LARGEST_SUM)
    biased = x.astype(np.int64) + exact.bias
    offset = exact.offset + (biased < 0) * exact.negative_change
    integers = ((biased * exact.multiplier + offset) >> exact.shift) - low
    floats = np.floor(x * fast.slope + fast.intercept + (x < fast.zero) * fast.negative_change)
    return np.array_equal(integers.clip(0, fast.steps), floats.clip(0, fast.steps))


def in_rows(factors: FloatFactors, repeats: int) -> FloatFactors:
    slope, intercept, zero, change = (as_row(each, repeats) for each in factors[:4])
    return FloatFactors(slope, intercept, zero, change, factors.steps)


def apply_float_factors(recipe: Recipe, sums: Array, factors: FloatFactors, result: Array) -> None:
    """Scale the float32 `sums`, and write them to `result` as unsigned steps."""
    values = recipe.scratch("values", sums.shape, np.float64)
    recipe.copy(values, sums)
    recipe.update(values, np.multiply, factors.slope)
    recipe.update(values, np.add, factors.intercept)
    if factors.negative_change.any():
        is_negative = recipe.scratch("negative", sums.shape, np.bool_)
        change = recipe.scratch("signs", sums.shape, np.float64)
        recipe.call(np.less, sums, factors.zero, is_negative)
        recipe.copy(change, is_negative.view(np.uint8))
        recipe.update(change, np.multiply, factors.negative_change)
        recipe.update(values, np.add, change)
    recipe.call(clip, values, np.array(0.0), np.array(float(factors.steps)), values)
    recipe.copy(result.reshape(values.shape), values)
