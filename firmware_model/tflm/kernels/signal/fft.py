"""The real Fourier transform, rounded as KISS FFT 1.3.0 rounds it in int16, int32 and float32.

A complex array holds its real and its imaginary parts along the first axis. An integer transform
divides by the radix in every pass, so its result is scaled by one over the length. Integer sums
wrap in the samples' own type, and float sums are made in KISS FFT's order.
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from npusim.arrays import Array

_RADICES = 4, 2, 3, 5  # in the order in which they are taken out of the length


def takes_length(length: int) -> bool:
    """Any other prime factor needs the heap, which TFLite Micro takes away from KISS FFT."""
    return length >= 4 and length % 2 == 0 and 30 ** length.bit_length() % length == 0


def forward(samples: Array) -> Array:
    """Transform each row of n samples into n / 2 + 1 pairs of a real and an imaginary part."""
    half = samples.shape[-1] // 2
    twiddles, turns = _tables(half, samples.dtype, -1)
    packed = _transform(_unpaired(samples), twiddles, -1)
    near = np.arange(1, half // 2 + 1)
    low, high = _divided(packed[..., near], 2), _divided(_conjugate(packed[..., half - near]), 2)
    sum_type = np.float32 if samples.dtype.kind == "f" else np.int32  # C promotes an int16
    even = (low + high).astype(sum_type)
    odd = _product(low - high, turns).astype(sum_type)
    bins = np.zeros((*packed.shape[:-1], half + 1), samples.dtype)
    real, imaginary = _divided(packed[..., 0], 2)
    bins[0, ..., 0], bins[0, ..., half] = real + imaginary, real - imaginary
    bins[..., near] = _halved(even + odd)
    bins[..., half - near] = _halved(np.stack([even[0] - odd[0], odd[1] - even[1]]))
    return _paired(bins)


def inverse(pairs: Array) -> Array:
    """Transform each row of n / 2 + 1 pairs into n samples."""
    bins, half = _unpaired(pairs), pairs.shape[-1] // 2 - 1
    twiddles, turns = _tables(half, pairs.dtype, 1)
    near = np.arange(1, half // 2 + 1)
    low, high = _divided(bins[..., near], 2), _divided(_conjugate(bins[..., half - near]), 2)
    even, odd = low + high, _product(low - high, turns)
    packed = np.empty_like(bins[..., :half])
    first, last = bins[0, ..., 0], bins[0, ..., half]
    packed[..., 0] = _divided(np.stack([first + last, first - last]), 2)
    packed[..., near] = even + odd
    packed[..., half - near] = _conjugate(even - odd)
    samples = _paired(_transform(packed, twiddles, 1))
    return samples / np.float32(2 * half) if samples.dtype.kind == "f" else samples


@lru_cache(16)
def _tables(half: int, dtype: np.dtype[np.generic], sign: int) -> tuple[Array, Array]:
    """Return the complex transform's twiddle factors, and the turns that make it a real one."""
    twiddles = (sign * 2 * math.pi * k / half for k in range(half))
    turns = (sign * math.pi * (k / half + 0.5) for k in range(1, half // 2 + 1))
    return _on_circle(twiddles, dtype), _on_circle(turns, dtype)


def _on_circle(phases: Iterable[float], dtype: np.dtype[np.generic]) -> Array:
    # A cosine of one half is a tie, which numpy's vector routines may round otherwise than C's.
    points = np.array([(math.cos(phase), math.sin(phase)) for phase in phases]).T
    return (points if dtype.kind == "f" else np.floor(0.5 + _one(dtype) * points)).astype(dtype)


def _transform(points: Array, twiddles: Array, sign: int) -> Array:
    """Decimate in time along the last axis. The parts of one pass are all transformed at once."""
    *rows, length = points.shape
    if length == 1:
        return points
    radix = next(each for each in _RADICES if length % each == 0)
    interleaved = points.reshape(*rows, length // radix, radix).swapaxes(-1, -2)
    parts = _divided(_transform(interleaved, twiddles, sign), radix)
    steps = np.arange(length // radix) * (twiddles.shape[1] // length)
    turned = [_product(parts[..., n, :], twiddles[:, n * steps]) for n in range(1, radix)]
    roots = twiddles[:, :: twiddles.shape[1] // radix]
    return np.concatenate(_BUTTERFLIES[radix]([parts[..., 0, :], *turned], roots, sign), -1)


def _radix_2(parts: list[Array], roots: Array, sign: int) -> list[Array]:
    a, b = parts
    return [a + b, a - b]


def _radix_3(parts: list[Array], roots: Array, sign: int) -> list[Array]:
    a, b, c = parts
    middle, side = a - _halved(b + c), _times_i(_scaled(b - c, roots[1, 1]))
    return [a + (b + c), middle + side, middle - side]


def _radix_4(parts: list[Array], roots: Array, sign: int) -> list[Array]:
    a, b, c, d = parts
    side = sign * _times_i(b - d)
    return [(a + c) + (b + d), (a - c) + side, (a + c) - (b + d), (a - c) - side]


def _radix_5(parts: list[Array], roots: Array, sign: int) -> list[Array]:
    a, b, c, d, e = parts
    (cos1, cos2), (sin1, sin2) = roots[:, 1:3]
    outer = a + _scaled(b + e, cos1) + _scaled(c + d, cos2)
    inner = a + _scaled(b + e, cos2) + _scaled(c + d, cos1)
    outer_side = _times_i(_scaled(b - e, sin1)) + _times_i(_scaled(c - d, sin2))
    inner_side = _times_i(_scaled(b - e, sin2)) - _times_i(_scaled(c - d, sin1))
    total = a + ((b + e) + (c + d))
    return [total, outer + outer_side, inner + inner_side, inner - inner_side, outer - outer_side]


_BUTTERFLIES: dict[int, Callable[[list[Array], Array, int], list[Array]]] = {
    2: _radix_2, 3: _radix_3, 4: _radix_4, 5: _radix_5,
}  # fmt: skip


def _one(dtype: np.dtype[np.generic]) -> int:
    """The largest integer stands for 1."""
    return (1 << 8 * dtype.itemsize - 1) - 1


def _widened(values: Array) -> Array:
    return values if values.dtype.kind == "f" else values.astype(np.int64)


def _rounded(products: Array, dtype: np.dtype[np.generic]) -> Array:
    """Round halves up, and wrap."""
    if dtype.kind == "f":
        return products
    fraction_bits = 8 * dtype.itemsize - 1
    return ((products + (1 << fraction_bits - 1)) >> fraction_bits).astype(dtype)


def _scaled(values: Array, factor: Array | int) -> Array:
    return _rounded(_widened(values) * factor, values.dtype)


def _product(values: Array, factors: Array) -> Array:
    (a, b), (c, d) = _widened(values), factors
    return _rounded(np.stack([a * c - b * d, a * d + b * c]), values.dtype)


def _divided(values: Array, radix: int) -> Array:
    """Keep an integer transform in range. A float one is not scaled."""
    return values if values.dtype.kind == "f" else _scaled(values, _one(values.dtype) // radix)


def _halved(values: Array) -> Array:
    return values / 2 if values.dtype.kind == "f" else values >> 1


def _conjugate(values: Array) -> Array:
    return np.stack([values[0], -values[1]])


def _times_i(values: Array) -> Array:
    return np.stack([-values[1], values[0]])


def _unpaired(rows: Array) -> Array:
    return np.stack([rows[..., 0::2], rows[..., 1::2]])


def _paired(values: Array) -> Array:
    return np.moveaxis(values, 0, -1).reshape(*values.shape[1:-1], -1)
