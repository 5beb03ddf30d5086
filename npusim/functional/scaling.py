"""The NPU's one scaling formula: (x * multiplier + offset) >> shift, in 64 bits.

A rounding mode only chooses the offset, for values from zero up and for negative ones.
"""

from typing import NamedTuple

import numpy as np

from npusim.arrays import Array
from npusim.functional.recipe import Recipe
from npusim.program.operations import Rounding, Scale
from npusim.program.weights import ChannelScales


class Factors(NamedTuple):
    """The terms of the formula. Each is a single value, or has one value for every channel."""

    bias: Array
    multiplier: Array
    shift: Array
    offset: Array
    negative_change: Array  # added to the offset where x + bias is negative


def rounding_offsets(rounding: Rounding, shift: Array, pre_shift: int = 0) -> tuple[Array, Array]:
    half = (shift > 0).astype(np.int64) << np.maximum(shift - 1, 0)
    # TFLite first rounds the product at bit 31, which nudges the final rounding.
    nudge = (shift > 31 - pre_shift) * ((1 << 30) >> pre_shift)
    match rounding:
        case Rounding.DOUBLE_SYMMETRIC:
            return half + nudge, half - nudge
        case Rounding.NATURAL:
            return half, half
        case Rounding.DOUBLE_ASYMMETRIC:
            return half + nudge, half + nudge
        case Rounding.SYMMETRIC:
            return half, half - (shift > 0)
        case Rounding.TOWARD_ZERO:
            return 0 * half, half - (shift > 0) + half
        case Rounding.FLOOR:
            return 0 * half, 0 * half


def factors_of(scale: Scale, channels: ChannelScales | None = None) -> Factors:
    bias, multiplier, shift = channels or ChannelScales(
        *np.array([[0], [scale.multiplier], [scale.shift]])
    )
    offset, negative_offset = rounding_offsets(scale.rounding, shift, scale.pre_shift)
    # Cancelling the powers of two changes no result, spares bits, and reveals a unit scale.
    twos = np.minimum(np.bitwise_count((multiplier & -multiplier) - 1), shift) * (multiplier > 0)
    offset, negative_offset = offset >> twos, negative_offset >> twos
    return Factors(bias, multiplier >> twos, shift - twos, offset, negative_offset - offset)


def apply_factors(recipe: Recipe, values: Array, factors: Factors) -> None:
    """Scale 64-bit `values` in place."""
    bias, multiplier, shift, offset, negative_change = factors
    depends_on_sign = negative_change.any()
    if depends_on_sign:
        if bias.any():
            recipe.update(values, np.add, bias)
        change = recipe.scratch("signs", values.shape, np.int64)
        recipe.call(np.right_shift, values, np.array(63), change)
        recipe.update(change, np.bitwise_and, negative_change)
    else:
        offset = offset + bias * multiplier
    if (multiplier != 1).any():
        recipe.update(values, np.multiply, multiplier)
    if offset.any():
        recipe.update(values, np.add, offset)
    if depends_on_sign:
        recipe.update(values, np.add, change)
    if shift.any():
        recipe.update(values, np.right_shift, shift)


def apply_scale(recipe: Recipe, values: Array, scale: Scale) -> None:
    if (scale.multiplier, scale.shift) != (1, 0):
        apply_factors(recipe, values, simplified(factors_of(scale)))


def simplified(factors: Factors, repeats: int = 1) -> Factors:
    return Factors(*(as_row(each, repeats) for each in factors))


def as_row(values: Array, repeats: int) -> Array:
    """Return a scalar if the values are all equal, or else one long row. numpy is quickest so."""
    if len(values) == 1 or (values == values[0]).all():
        return values[0, ...]
    return values[None].repeat(repeats, axis=0).ravel()
