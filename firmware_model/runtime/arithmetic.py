"""The rounding rules of TFLite Micro's and CMSIS-NN's integer kernels, on int64 arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.arrays import Array


@dataclass(frozen=True)
class Multiplier:
    """real = mantissa * 2 ** (shift - 31), for the whole tensor or for each channel."""

    mantissa: Any
    shift: Any

    @classmethod
    def of(cls, real: Any) -> "Multiplier":
        if not np.all(np.isfinite(real) & (np.asarray(real) >= 0)):
            raise ValueError("a scale is negative or not finite")
        fraction, shift = np.frexp(np.asarray(real, np.float64))
        mantissa = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
        carry = mantissa >> 31
        mantissa, shift = mantissa >> carry, shift + carry
        return cls(np.where(shift < -31, 0, mantissa), np.where(shift < -31, 0, shift))

    def round_twice(self, values: Array) -> Array:
        """Scale 32-bit values, rounding to nearest after the product and again after the shift."""
        shifted = wrap_int32(values.astype(np.int64) << np.maximum(self.shift, 0))
        return rounding_shift(doubling_high_mul(shifted, self.mantissa), np.maximum(-self.shift, 0))

    def round_once(self, values: Array) -> Array:
        """Scale 64-bit accumulators, which leave room for only 16 bits of the mantissa."""
        mantissa = np.minimum((self.mantissa + (1 << 15)) >> 16, 0x7FFF)
        shift = 15 - self.shift
        return wrap_int32((values.astype(np.int64) * mantissa + (1 << (shift - 1))) >> shift)


def doubling_high_mul(a: Any, b: Any) -> Any:
    """a * b / 2 ** 31, with halves rounded up."""
    return (a * b + (1 << 30)) >> 31


def rounding_shift(values: Array, shift: Any) -> Array:
    """values / 2 ** shift, with halves rounded away from zero."""
    half = (1 << shift) >> 1
    return np.asarray((values + half - ((values < 0) & (half > 0))) >> shift)


def round_half_away(values: Any) -> Any:
    wide = np.asarray(values, np.float64)  # so that adding a half to a float32 is exact
    return np.trunc(wide + np.copysign(0.5, wide))


def wrap_int32(values: Array) -> Array:
    return values.astype(np.int32).astype(np.int64)


def saturate(values: Array, dtype: Any) -> Array:
    limits = np.iinfo(dtype)
    return np.minimum(np.maximum(values, limits.min), limits.max)
