"""Resizing an image, and sampling it at given points.

Positions are worked out in single precision, as in ExecuTorch, since a rounding can pick a pixel.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from firmware_model.executorch.operators.portable.tensors import (
    Ints,
    Tensor,
    expect,
    kernel,
    promoted,
    store,
)
from firmware_model.runtime.node import require

Factors = Sequence[float] | None


class _Axis(NamedTuple):
    size: int
    new_size: int
    step: np.float32  # the input pixels for each output pixel

    def outputs(self) -> Tensor:
        return np.arange(self.new_size, dtype=np.float32)


def _axes(
    x: Tensor, extent: Ints | None, factors: Factors, align: bool, out: Tensor
) -> list[_Axis]:
    require(x.ndim == 4 and x.size and out.size, "it needs images with four dimensions")
    sizes = x.shape[2:]
    extent = extent or [int(size * f) for size, f in zip(sizes, factors or (), strict=True)]
    factors = factors or [new / size for size, new in zip(sizes, extent, strict=True)]
    expect(out, (*x.shape[:2], *extent))
    require(all(factor > 0 for factor in factors), f"it cannot scale by {factors}")
    return [
        _Axis(size, new, np.float32((size - 1) / max(new - 1, 1) * (new > 1) if align else 1 / f))
        for size, new, f in zip(sizes, extent, factors, strict=True)
    ]


def _nearest(x: Tensor, extent: Ints | None, factors: Factors, out: Tensor) -> None:
    rows, columns = (
        np.minimum((axis.outputs() * axis.step).astype(int), axis.size - 1)
        for axis in _axes(x, extent, factors, False, out)
    )
    store(out, x[..., rows[:, None], columns])


def _bilinear(x: Tensor, extent: Ints | None, align: bool, factors: Factors, out: Tensor) -> None:
    x, _ = promoted(x, 1.0)
    for axis in reversed(_axes(x, extent, factors, align, out)):
        if axis.new_size != axis.size:
            centre = 0 if align else 0.5
            source = np.maximum(axis.step * (axis.outputs() + centre) - centre, 0)
            before = np.minimum(source.astype(int), axis.size - 1)
            share = (source - before.astype(np.float32)).clip(0, 1)
            x = x[..., before] * (1 - share) + x[..., np.minimum(before + 1, axis.size - 1)] * share
        x = x.swapaxes(-1, -2)
    store(out, x)


def _antialiased(
    x: Tensor, extent: Ints, align: bool, down: float | None, across: float | None, out: Tensor
) -> None:
    """Each output is a mean under a triangle, which widens as the image shrinks."""
    factors = None if down is None or across is None else [down, across]
    for axis in reversed(_axes(x, extent, factors, align, out)):
        centre = axis.step * (axis.outputs() + 0.5)
        radius = np.maximum(axis.step, 1)
        first = (centre - radius + 0.5).astype(int).clip(0, axis.size - 1)
        stop = (centre + radius + 0.5).astype(int).clip(first + 1, axis.size)
        total, weights = np.zeros((*x.shape[:-1], axis.new_size)), np.zeros(axis.new_size)
        for tap in range((stop - first).max()):
            source = np.minimum(first + tap, stop - 1)
            weight = np.maximum(1 - abs(source + 0.5 - centre) / radius, 0) * (first + tap < stop)
            total += x[..., source] * weight
            weights += weight
        x = np.where(weights > 0, total / weights, x[..., first]).swapaxes(-1, -2)
    store(out, x)


class _Interpolation(IntEnum):
    BILINEAR = 0
    NEAREST = 1
    BICUBIC = 2


class _Outside(IntEnum):
    ZEROS = 0
    BORDER = 1
    REFLECTION = 2


def _brought_inside(position: Tensor, size: int, outside: _Outside, align: bool) -> Any:
    if outside is _Outside.REFLECTION:
        edge, span = (0, size - 1) if align else (-0.5, size)
        position = edge + span - abs(abs(position - edge) % max(2 * span, 1) - span)
    return position if outside is _Outside.ZEROS else position.clip(0, size - 1)


def _cubic(distance: Tensor) -> Tensor:
    """This is Keys' kernel, with PyTorch's a = -0.75."""
    near = (1.25 * distance - 2.25) * distance**2 + 1
    far = -0.75 * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, far)


def _taps(
    grid: Tensor, size: int, mode: _Interpolation, outside: _Outside, align: bool
) -> Iterator[tuple[Tensor, Any]]:
    """Yield the pixels that each point takes from one axis, with their weights."""
    position = (grid + 1) / 2 * (size - 1) if align else ((grid + 1) * size - 1) / 2
    if mode is _Interpolation.BICUBIC:
        for offset in range(-1, 3):
            pixel = np.floor(position) + offset
            yield _brought_inside(pixel, size, outside, align), _cubic(abs(position - pixel))
        return
    position = _brought_inside(position, size, outside, align)
    if mode is _Interpolation.NEAREST:
        yield np.rint(position), 1
    else:
        for pixel in (np.floor(position), np.floor(position) + 1):
            yield pixel, 1 - abs(position - pixel)


def _grid_sample(
    x: Tensor, grid: Tensor, mode: int, outside: int, align: bool, out: Tensor
) -> None:
    batch, channels, height, width = x.shape
    require(grid.ndim == 4 and grid.shape[::3] == (batch, 2), "its grid does not fit its input")
    expect(out, (batch, channels, *grid.shape[1:3]))
    grid, _ = promoted(grid, 1.0)
    options = _Interpolation(mode), _Outside(outside), align
    rows, columns = _taps(grid[..., 1], height, *options), _taps(grid[..., 0], width, *options)
    images = np.arange(batch)[:, None, None]
    total = np.zeros((*grid.shape[:3], channels))
    for (row, row_weight), (column, column_weight) in product(rows, columns):
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        top, left = (np.where(inside, pixel, 0).astype(int) for pixel in (row, column))
        weight = np.asarray(row_weight * column_weight)[..., None]
        total += np.where(inside[..., None], x[images, :, top, left] * weight, 0)
    store(out, np.moveaxis(total, -1, 1))


KERNELS = {
    "upsample_nearest2d.vec_out": kernel(_nearest, "RESIZE_NEAREST_NEIGHBOR"),
    "upsample_bilinear2d.vec_out": kernel(_bilinear, "RESIZE_BILINEAR"),
    "_upsample_bilinear2d_aa.out": kernel(_antialiased, "RESIZE_BILINEAR", same=()),
    "grid_sampler_2d.out": kernel(_grid_sample, "RESIZE_BILINEAR", same=(), plain=(0,)),
}
