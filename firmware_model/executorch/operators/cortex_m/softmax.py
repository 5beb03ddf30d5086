"""CMSIS-NN's int8 softmax, whose fixed-point method and constants are gemmlowp's."""

from math import exp

import numpy as np

from firmware_model.executorch.operators.cortex_m.integers import require_int8
from firmware_model.executorch.operators.layout import read, require_shape, write
from firmware_model.runtime.arithmetic import doubling_high_mul as times
from firmware_model.runtime.arithmetic import rounding_shift, saturate, wrap_int32
from firmware_model.runtime.node import require
from npusim.arrays import Array

_ONE = 2**31  # in Q0.31
_QUARTER_BIT = 24  # in Q5.26
_SUM_INTEGER_BITS = 12


def softmax(
    logits: Array,
    axis: int,
    _input_zero_point: int,
    zero_point: int,
    multiplier: int,
    shift: int,
    least_difference: int,
    out: Array,
) -> None:
    require_int8(logits, out)
    require(logits.ndim and axis in (-1, logits.ndim - 1), "it works only along the last axis")
    require(logits.size, "its input is empty")
    require(zero_point == -128, "its output's zero point must be -128")
    require(0 <= shift <= 31, "its shift is out of range")
    require_shape(out, logits.shape)

    differences = -np.arange(256, dtype=np.int64)
    table = _exp(times(wrap_int32(differences << shift), multiplier))
    table[differences < least_difference] = 0
    rows = read(logits).astype(np.int64)
    powers = table[rows.max(axis=-1, keepdims=True) - rows]

    total = rounding_shift(powers, _SUM_INTEGER_BITS).sum(axis=-1, keepdims=True) % 2**32
    headroom = 32 - np.frexp(total)[1].astype(np.int64)
    shares = times(_reciprocal((total << headroom) - _ONE), powers)
    # A sum of 512 or more needs a shift of over 31 bits. Helium gives 0, and plain C is undefined.
    steps = rounding_shift(shares, _SUM_INTEGER_BITS - headroom + 31 - 8)
    write(out, saturate(steps + zero_point, np.int8))


def _exp(values: Array) -> Array:
    """Take numbers in Q5.26 that are not positive, and return their exponentials in Q0.31.

    A Taylor series about -1/8 covers the last quarter, and each higher bit has its own factor.
    """
    fraction = values % (1 << _QUARTER_BIT) - (1 << _QUARTER_BIT)
    x = (fraction << 5) + _ONE // 8
    square = times(x, x)
    higher = rounding_shift(times(square, square), 2) + times(square, x)
    series = x + rounding_shift(times(higher, round(_ONE / 3)) + square, 1)
    centre = round(_ONE * exp(-1 / 8))
    result = centre + times(centre, series)
    quarters = (fraction - values) >> _QUARTER_BIT
    for bit in range(7):
        factor = round(_ONE * exp(-(2**bit) / 4))
        result = np.where(quarters >> bit & 1, times(result, factor), result)
    return np.where(values == 0, _ONE - 1, result)


def _reciprocal(fraction: Array) -> Array:
    """Return 1 / (1 + fraction) in Q0.31, after three of Newton's steps in Q2.29."""
    one = _ONE // 4
    half = (fraction + _ONE) >> 1
    estimate = round(one * 48 / 17) + times(half, round(one * -32 / 17))
    for _ in range(3):
        estimate += times(estimate, one - times(half, estimate)) << 2
    return saturate(estimate << 1, np.int32)
