"""The steps on int8 tensors that CMSIS-NN's kernels share."""

from typing import Any

import numpy as np

from firmware_model.runtime.arithmetic import Multiplier
from firmware_model.runtime.node import require
from npusim.arrays import Array


def require_int8(*tensors: Array) -> None:
    require(all(tensor.dtype == np.int8 for tensor in tensors), "its tensors must be int8")


def with_offset(values: Array, offset: int, dtype: type = np.int64) -> Array:
    """An offset is a zero point with its sign changed."""
    require(abs(offset) <= 128, "a zero point is outside the range of int8")
    return np.asarray(np.add(values, offset, dtype=dtype))


def rescale(values: Array, multiplier: Any, shift: Any) -> Array:
    """Helium shifts by more than 31 bits to zero, which a channel of tiny weights can ask for."""
    shift = np.asarray(shift, np.int64)
    require(((shift >= -62) & (shift <= 31)).all(), "a shift is out of range")
    return Multiplier(multiplier, shift).round_twice(values)


def requantize(
    values: Array, multiplier: Any, shift: Any, zero_point: int, low: int = -128, high: int = 127
) -> Array:
    return np.asarray(np.clip(rescale(values, multiplier, shift) + zero_point, low, high))
