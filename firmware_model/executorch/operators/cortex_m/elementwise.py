"""The `cortex_m` operators that work on one element at a time."""

from itertools import permutations

import numpy as np

from firmware_model.executorch.operators.cortex_m.integers import (
    requantize,
    require_int8,
    rescale,
    with_offset,
)
from firmware_model.executorch.operators.layout import read, require_shape, write
from firmware_model.executorch.operators.quantized import dequantize_per_tensor, quantize_per_tensor
from firmware_model.runtime.arithmetic import round_half_away, saturate
from firmware_model.runtime.node import require
from npusim.arrays import Array

_ADD_HEADROOM_BITS = 20


def quantize(
    real: Array, scale: float, zero_point: int, low: int, high: int, dtype: int, out: Array
) -> None:
    """This is the plain C loop.

    Helium's fuses the multiplication with the rounding, so on a board a value within one float32
    rounding of a half may land one step away.
    """
    _require_conversion(real, out)
    quantize_per_tensor(real, scale, zero_point, low, high, dtype, out)


def dequantize(
    steps: Array, scale: float, zero_point: int, low: int, high: int, dtype: int, out: Array
) -> None:
    _require_conversion(out, steps)
    require(low <= zero_point <= high, "its zero point is outside its range")
    dequantize_per_tensor(steps, scale, zero_point, low, high, dtype, None, out)


def add(
    a: Array,
    a_zero_point: int,
    a_multiplier: int,
    a_shift: int,
    b: Array,
    b_zero_point: int,
    b_multiplier: int,
    b_shift: int,
    zero_point: int,
    multiplier: int,
    shift: int,
    low: int,
    high: int,
    out: Array,
) -> None:
    _require_shifts(a_shift, b_shift, shift)
    a, b = _operands(a, b, out)
    left = rescale(with_offset(a, -a_zero_point) << _ADD_HEADROOM_BITS, a_multiplier, a_shift)
    right = rescale(with_offset(b, -b_zero_point) << _ADD_HEADROOM_BITS, b_multiplier, b_shift)
    write(out, requantize(left + right, multiplier, shift, zero_point, low, high))


def mul(
    a: Array,
    a_zero_point: int,
    b: Array,
    b_zero_point: int,
    zero_point: int,
    multiplier: int,
    shift: int,
    out: Array,
) -> None:
    _require_shifts(shift)
    a, b = _operands(a, b, out)
    product = with_offset(a, -a_zero_point) * with_offset(b, -b_zero_point)
    write(out, requantize(product, multiplier, shift, zero_point))


def div(
    a: Array,
    a_zero_point: int,
    b: Array,
    b_zero_point: int,
    zero_point: int,
    scale: float,
    out: Array,
) -> None:
    """The quotient is a float32, which is zero where the divisor is."""
    typed = a.dtype == b.dtype == out.dtype and out.dtype in ("int8", "int16")
    require(typed, "its tensors must all be int8 or all be int16")
    for operand in (a, b):
        require_shape(out, operand.shape)
    dividend = read(a, (a.size,)) - np.float32(a_zero_point)
    divisor = read(b, (b.size,)) - np.float32(b_zero_point)
    quotient = np.where(divisor == 0, 0, dividend / divisor) * np.float32(scale)
    write(out, saturate(round_half_away(quotient) + zero_point, out.dtype))


def look_up(steps: Array, table: Array, out: Array) -> None:
    require_int8(steps, table, out)
    require(table.size == 256, "its table must have 256 entries")
    require_shape(out, steps.shape)
    write(out, read(table, (256,))[with_offset(read(steps, (steps.size,)), 128)])


def minimum(a: Array, b: Array, out: Array) -> None:
    _choose(np.minimum, a, b, out)


def maximum(a: Array, b: Array, out: Array) -> None:
    _choose(np.maximum, a, b, out)


def _choose(choice: np.ufunc, a: Array, b: Array, out: Array) -> None:
    require_int8(a, b, out)
    require(all(size == 1 for size in out.shape[:-4]), "CMSIS-NN takes at most four axes")
    require_shape(out, np.broadcast_shapes(a.shape, b.shape))
    for one, other in permutations((1, 1, 1, *operand.shape)[-3:] for operand in (a, b)):
        skips = one[0] > 1 and one[1:] == (1, 1) and other[1] > 1
        require(not skips, "CMSIS-NN misreads an operand that is broadcast over the last two axes")
    write(out, choice(read(a), read(b)))


def _operands(a: Array, b: Array, out: Array) -> tuple[Array, Array]:
    """Only one value for each channel is broadcast, and the channels are taken to come last."""
    require_int8(a, b, out)
    small, large = (a, b) if a.size < b.size else (b, a)
    require_shape(out, large.shape)
    if a.shape == b.shape:
        return read(a, (a.size,)), read(b, (b.size,))
    by_channel = a.ndim == b.ndim == 4 and a.shape[1] == b.shape[1] == small.size > 0
    require(by_channel, "it broadcasts only one value for each channel")
    return read(a, (-1, small.size)), read(b, (-1, small.size))


def _require_conversion(real: Array, steps: Array) -> None:
    typed = real.dtype == np.float32 and steps.dtype.kind == "i" and steps.itemsize <= 2
    require(typed, "it converts only between float32 and int8 or int16")


def _require_shifts(*shifts: int) -> None:
    require(max(map(abs, shifts)) <= 31, "a shift is out of range")
