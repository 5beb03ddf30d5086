"""Pooling over the last two axes, one axis after the other."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from firmware_model.executorch.operators.kernel import Effort
from firmware_model.executorch.operators.portable.tensors import (
    Ints,
    Tensor,
    expect,
    is_float,
    kernel,
    per_axis,
    store,
    store_all,
    wide,
)
from firmware_model.runtime.node import require


class _Windows(NamedTuple):
    """The windows along one axis. Each array has an element for each window."""

    first: Tensor  # the first position that is inside the input
    taps: Tensor  # how many positions are inside the input
    padded_taps: Tensor  # how many are inside the input or its padding
    dilation: int = 1

    def positions(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each tap's position in every window, and whether that window has the tap."""
        for tap in range(self.taps.max(initial=0)):
            present = tap < self.taps
            yield np.where(present, self.first + tap * self.dilation, 0), present


def _sliding(
    x: Tensor, window: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil: bool, out: Tensor
) -> list[_Windows]:
    require(x.ndim in (3, 4) and out.shape[:-2] == x.shape[:-2], "its tensors' shapes do not fit")
    axes = []
    for size, given, k, s, p, d in zip(
        x.shape[-2:],
        out.shape[-2:],
        per_axis(window, 2, 1, "kernel size"),
        per_axis(stride or window, 2, 1, "stride"),
        per_axis(padding or [0], 2, 0, "padding"),
        per_axis(dilation or [1], 2, 1, "dilation"),
        strict=True,
    ):
        count = (size + 2 * p - d * (k - 1) - 1 + (s - 1 if ceil else 0)) // s + 1
        if ceil and (count - 1) * s >= size + p:
            count -= 1  # No window starts beyond the input.
        require(count == given > 0, f"it has {count} windows along an axis, not {given}")
        start = np.arange(count) * s - p
        skipped = np.maximum(-(start // d), 0)
        taps = np.minimum((size - 1 - start) // d + 1, k) - skipped
        require(taps.min() > 0, "one of its windows holds nothing but padding")
        axes.append(_Windows(start + skipped * d, taps, np.minimum(size + p - start, k), d))
    return axes


def _sums(x: Tensor, rows: _Windows, columns: _Windows) -> Tensor:
    x = wide(x)
    for windows in (columns, rows):
        total = np.zeros((*x.shape[:-1], len(windows.first)), x.dtype)
        for position, present in windows.positions():
            total += np.where(present, x[..., position], 0)
        x = total.swapaxes(-1, -2)
    return x


def _average_pool(
    x: Tensor,
    window: Ints,
    stride: Ints,
    padding: Ints,
    ceil: bool,
    count_padding: bool,
    divisor: int | None,
    out: Tensor,
) -> None:
    require(divisor != 0, "its divisor is zero")
    axes = _sliding(x, window, stride, padding, [1], ceil, out)
    counts = np.outer(*(axis.padded_taps if count_padding else axis.taps for axis in axes))
    store(out, _sums(x, *axes) / (divisor or counts))


def _adaptive_average_pool(x: Tensor, extent: Ints, out: Tensor) -> None:
    expect(out, (*x.shape[:-2], *extent))
    axes = []
    for size, count in zip(x.shape[-2:], extent, strict=True):
        edges = np.arange(count + 1) * size
        first = edges[:-1] // count
        taps = -(-edges[1:] // count) - first
        axes.append(_Windows(first, taps, taps))
    store(out, _sums(x, *axes) / np.outer(*(axis.taps for axis in axes)))


def _max_pool(
    x: Tensor,
    window: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil: bool,
    out: Tensor,
    indices: Tensor,
) -> None:
    """The first of equal elements wins. Unlike in PyTorch, a NaN wins only if it comes first."""
    rows, columns = _sliding(x, window, stride, padding, dilation, ceil, out)
    height, width = x.shape[-2:]
    values = np.fmax(x, -np.inf) if is_float(x.dtype) else x
    places = np.broadcast_to(np.arange(height * width).reshape(height, width), x.shape)
    for windows in (columns, rows):
        best, best_places = values[..., windows.first], places[..., windows.first]
        for position, present in windows.positions():
            candidates = values[..., position]
            better = present & (candidates > best)
            best = np.where(better, candidates, best)
            best_places = np.where(better, places[..., position], best_places)
        values, places = best.swapaxes(-1, -2), best_places.swapaxes(-1, -2)
    top, left = np.ix_(rows.first, columns.first)
    corners = x[..., top, left]
    stuck = np.isnan(corners)
    results = np.where(stuck, corners, values), np.where(stuck, top * width + left, places)
    store_all([out, indices], results)


def _effort(_x: Tensor, window: Ints, *others: Any) -> Effort:
    return Effort(others[-1].size, window=math.prod(per_axis(window, 2, 1, "kernel size")))


def _adaptive_effort(x: Tensor, _extent: Ints, out: Tensor) -> Effort:
    return Effort(out.size, window=max(1, math.ceil(x.size / max(out.size, 1))))


KERNELS = {
    "avg_pool2d.out": kernel(_average_pool, "AVERAGE_POOL_2D", _effort, plain=(0,)),
    "_adaptive_avg_pool2d.out": kernel(
        _adaptive_average_pool, "AVERAGE_POOL_2D", _adaptive_effort, plain=(0,)
    ),
    "max_pool2d_with_indices.out": kernel(
        _max_pool, "MAX_POOL_2D", _effort, writes=(-2, -1), same=()
    ),
}
