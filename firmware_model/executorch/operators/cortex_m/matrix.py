"""The `cortex_m` matrix products and convolutions.

They add in float64, which is exact: a product is below 2**17, and a sum has under 2**31 terms.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from firmware_model.executorch.operators.cortex_m.integers import (
    requantize,
    require_int8,
    with_offset,
)
from firmware_model.executorch.operators.kernel import Effort
from firmware_model.executorch.operators.layout import nhwc, read, require_shape, write
from firmware_model.runtime.node import require
from npusim.arrays import Array

_MISFIT = "its weights do not fit its input"
# With more input channels, CMSIS-NN runs a transposed convolution of a small stride as a plain one.
_ROW_BY_ROW_CHANNELS = 16


def linear(
    rows: Array,
    weights: Array,
    bias: Array | None,
    kernel_sum: Array | None,
    input_offset: int,
    weight_offset: int,
    zero_point: int,
    multipliers: list[int],
    shifts: list[int],
    high: int,
    low: int,
    out: Array,
) -> None:
    """This gives the values of the kind of core that the file was exported for.

    An export for Helium has `kernel_sum`, which holds the bias and the input offset's share.
    """
    require_int8(rows, weights, out)
    require(weights.ndim == 2 and rows.shape[-1:] == weights.shape[1:], _MISFIT)
    require(multipliers and shifts, "it has no multiplier")
    require_shape(out, (*rows.shape[:-1], len(weights)))
    if kernel_sum is not None:
        bias, input_offset = kernel_sum, 0
    left = with_offset(read(rows), input_offset, np.float64)
    total = left @ with_offset(weights, weight_offset, np.float64).T
    total += _per_channel(bias, len(weights))
    write(out, requantize(total, multipliers[0], shifts[0], zero_point, low, high))


def batch_matmul(
    left: Array,
    left_offset: int,
    right_transposed: Array,
    right_offset: int,
    zero_point: int,
    multiplier: int,
    shift: int,
    _scratch: Array,
    out: Array,
) -> None:
    require_int8(left, right_transposed, out)
    require(left.ndim == right_transposed.ndim == 3, "its operands must have three axes")
    require(left.shape[::2] == right_transposed.shape[::2], "its operands' shapes differ")
    require_shape(out, (*left.shape[:2], right_transposed.shape[1]))
    right = with_offset(read(right_transposed), right_offset, np.float64).swapaxes(1, 2)
    total = with_offset(read(left), left_offset, np.float64) @ right
    write(out, requantize(total, multiplier, shift, zero_point))


def conv(
    image: Array,
    weights: Array,
    bias: Array | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    input_offset: int,
    zero_point: int,
    multipliers: Array,
    shifts: Array,
    low: int,
    high: int,
    _scratch: Array,
    out: Array,
) -> None:
    """The weights are OHWI, and have fewer input channels than the image if there are groups."""
    _require_convolution(image, weights, stride, padding, dilation, out)
    grouped = weights.shape[3] != image.shape[1]
    require(bias is not None or not grouped, "CMSIS-NN needs a bias where there are groups")
    channels, height, width, depth = weights.shape
    groups = image.shape[1] // depth
    require(groups * depth == image.shape[1] and channels % groups == 0, _MISFIT)
    axes = list(zip(image.shape[2:], (height, width), stride, padding, dilation, strict=True))
    sizes = [(n + 2 * pad - gap * (taps - 1) - 1) // step + 1 for n, taps, step, pad, gap in axes]
    require_shape(out, (len(image), channels, *sizes))

    source = with_offset(nhwc(image), input_offset, np.float64)
    filters = read(weights).astype(np.float64)
    total = np.zeros(nhwc(out).shape)
    overlaps = (_overlaps(size, *axis) for size, axis in zip(sizes, axes, strict=True))
    for (y, out_rows, rows), (x, out_columns, columns) in product(*overlaps):
        total[:, out_rows, out_columns] += _mix(source[:, rows, columns], filters[:, y, x], groups)
    _finish(total, bias, multipliers, shifts, zero_point, low, high, out)


def depthwise_conv(
    image: Array,
    weights: Array,
    bias: Array | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    depth_multiplier: int,
    input_offset: int,
    zero_point: int,
    multipliers: Array,
    shifts: Array,
    low: int,
    high: int,
    _scratch: Array,
    out: Array,
) -> None:
    """The weights are 1HWO."""
    _require_convolution(image, weights, stride, padding, dilation, out)
    require(len(image) == 1, "it takes a batch of one")
    require(weights.shape[::3] == (1, image.shape[1] * depth_multiplier), _MISFIT)
    filters = np.ascontiguousarray(read(weights).swapaxes(0, 3))
    bias = _per_channel(bias, len(filters))
    scaling = input_offset, zero_point, multipliers, shifts, low, high
    conv(image, filters, bias, stride, padding, dilation, *scaling, _scratch, out)


def transpose_conv(
    image: Array,
    weights: Array,
    bias: Array | None,
    stride: list[int],
    padding: list[int],
    output_padding: list[int],
    dilation: list[int],
    input_offset: int,
    zero_point: int,
    multipliers: Array,
    shifts: Array,
    low: int,
    high: int,
    _scratch: Array,
    _output_scratch: Array,
    out: Array,
) -> None:
    """The weights are OHWI."""
    _require_convolution(image, weights, stride, padding, dilation, out)
    plain = not any(output_padding) and max(dilation) == 1
    require(plain, "CMSIS-NN has no output padding or dilation for it")
    require(weights.shape[3] == image.shape[1], _MISFIT)
    axes = list(zip(image.shape[2:], weights.shape[1:3], stride, padding, strict=True))
    if max(stride) <= 2 and image.shape[1] > _ROW_BY_ROW_CHANNELS:
        fits = all(pad < taps for _, taps, _, pad in axes)
    else:
        fits = padding[0] <= min(weights.shape[1] - stride[0], image.shape[2] * stride[0])
    require(fits, "CMSIS-NN gets it wrong, as its padding or stride is too large for its sizes")
    sizes = [(n - 1) * step + taps - 2 * pad for n, taps, step, pad in axes]
    require_shape(out, (len(image), len(weights), *sizes))

    source = with_offset(nhwc(image), input_offset, np.float64)
    filters = read(weights).astype(np.float64)
    total = np.zeros(nhwc(out).shape)
    overlaps = (_overlaps(n, size, *rest) for size, (n, *rest) in zip(sizes, axes, strict=True))
    for (y, rows, out_rows), (x, columns, out_columns) in product(*overlaps):
        total[:, out_rows, out_columns] += _mix(source[:, rows, columns], filters[:, y, x], 1)
    _finish(total, bias, multipliers, shifts, zero_point, low, high, out)


def linear_effort(
    rows: Array, weights: Array, bias: Array | None, kernel_sum: Array | None, *rest: Any
) -> Effort:
    macs = prod(rows.shape[:-1]) * weights.size
    return Effort(rest[-1].size, macs, weight_bytes=_bytes(weights, bias, kernel_sum))


def batch_matmul_effort(left: Array, *rest: Any) -> Effort:
    return Effort(rest[-1].size, rest[-1].size * prod(left.shape[-1:]))


def conv_effort(_image: Array, weights: Array, bias: Array | None, *rest: Any) -> Effort:
    return _filter_effort(rest[-1], weights, bias, rest[-1])


def transpose_conv_effort(image: Array, weights: Array, bias: Array | None, *rest: Any) -> Effort:
    return _filter_effort(image, weights, bias, rest[-1])


def _filter_effort(visited: Array, weights: Array, bias: Array | None, out: Array) -> Effort:
    """Every weight is used once for each pixel of `visited`."""
    pixels = prod(visited.shape[:1] + visited.shape[2:])
    window = max(1, prod(weights.shape[1:3]))
    return Effort(out.size, pixels * weights.size, window, _bytes(weights, bias))


def _bytes(*tensors: Array | None) -> int:
    return sum(tensor.nbytes for tensor in tensors if tensor is not None)


def _overlaps(
    count: int, size: int, taps: int, step: int, margin: int, gap: int = 1
) -> Iterator[tuple[int, slice, slice]]:
    """Yield each tap, those of `count` windows in which it is within `size`, and where it is."""
    for tap in range(taps):
        offset = tap * gap - margin
        first, last = max(0, -(offset // step)), min(count - 1, (size - 1 - offset) // step)
        if first <= last:
            places = slice(first * step + offset, last * step + offset + 1, step)
            yield tap, slice(first, last + 1), places


def _mix(pixels: Array, filters: Array, groups: int) -> Array:
    """Apply one tap's weights, which are output channels by a group's input channels."""
    depth = filters.shape[1]
    if groups == 1:
        mixed = pixels.reshape(-1, depth) @ filters.T
    else:
        grouped = pixels.reshape(-1, groups, depth), filters.reshape(groups, -1, depth)
        mixed = np.einsum("pgi,goi->pgo", *grouped)
    return np.asarray(mixed).reshape(*pixels.shape[:3], -1)


def _finish(
    total: Array,
    bias: Array | None,
    multipliers: Array,
    shifts: Array,
    zero_point: int,
    low: int,
    high: int,
    out: Array,
) -> None:
    bias, multipliers, shifts = (_per_channel(v, out.shape[1]) for v in (bias, multipliers, shifts))
    nhwc(out)[...] = requantize(total + bias, multipliers, shifts, zero_point, low, high)


def _per_channel(values: Array | None, channels: int) -> Array:
    if values is None:
        return np.zeros(channels, np.int32)
    fits = values.dtype == np.int32 and values.size == channels
    require(fits, "its bias, multipliers and shifts must have one int32 for each channel")
    return values.ravel()


def _require_convolution(
    image: Array,
    weights: Array,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    out: Array,
) -> None:
    require_int8(image, weights, out)
    require(nhwc(image).size and nhwc(out).size, "its input or output is empty")
    require(weights.ndim == 4 and weights.size, _MISFIT)
    require(len(stride) == len(padding) == len(dilation) == 2, "its window must have two axes")
    require(min(*stride, *dilation) > 0 and min(padding) >= 0, "its window is impossible")
