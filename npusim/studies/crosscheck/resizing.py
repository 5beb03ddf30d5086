"""The filters with which firmware and its scripts resize a picture."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from PIL import Image

from npusim.arrays import Array

Size: TypeAlias = tuple[int, int]  # width and height
Filter: TypeAlias = Callable[[Image.Image, Size], Image.Image]
# Where each of the output's rows or columns lies in the source, given the two lengths.
Grid: TypeAlias = Callable[[int, int], Array]

_ONE = 1 << 14  # in the fixed point of Edge Impulse's and Alif's code


def _corners(source: int, output: int) -> Array:
    return np.arange(output) * source / output


def _centres(source: int, output: int) -> Array:
    return (np.arange(output) + 0.5) * source / output - 0.5


def _ends(source: int, output: int) -> Array:
    return np.linspace(0, source - 1, output)


def _steps(source: int, output: int) -> Array:
    return np.arange(output) * max(source // output, 1)


def _fixed(source: int, output: int, start: int) -> Array:
    return (start + np.arange(output) * (source * _ONE // output)) / _ONE


def _nearest(image: Image.Image, size: Size, grid: Grid) -> Image.Image:
    columns, rows = (
        np.minimum(grid(source, output).astype(int), source - 1)
        for source, output in zip(image.size, size, strict=True)
    )
    return Image.fromarray(np.asarray(image)[rows][:, columns])


def _along(pixels: Array, axis: int, output: int, grid: Grid) -> Array:
    last = pixels.shape[axis] - 1
    places = np.clip(grid(last + 1, output), 0, last)
    before = places.astype(int)
    share = (places - before).reshape(-1, *[1] * (pixels.ndim - axis - 1))
    first, second = (pixels.take(each, axis) for each in (before, np.minimum(before + 1, last)))
    return np.asarray(first * (1 - share) + second * share)


def _bilinear(
    image: Image.Image, size: Size, grid: Grid, *, bias: float, rounds_rows: bool = False
) -> Image.Image:
    """Blend the four nearest pixels. `bias` is added before the fraction is dropped."""
    rows = _along(np.asarray(image), 1, size[0], grid)
    rows = np.floor(rows + bias) if rounds_rows else rows
    return Image.fromarray((_along(rows, 0, size[1], grid) + bias + 1e-9).astype(np.uint8))


def _pillow(image: Image.Image, size: Size, resample: Image.Resampling) -> Image.Image:
    return image.resize(size, resample)


FILTERS: dict[str, Filter] = {
    "nearest neighbour, from each pixel's corner": partial(_nearest, grid=_corners),
    "nearest neighbour, from each pixel's centre": partial(
        _pillow, resample=Image.Resampling.NEAREST
    ),
    "nearest neighbour, in whole steps": partial(_nearest, grid=_steps),
    "Edge Impulse's bilinear interpolation": partial(
        _bilinear, grid=partial(_fixed, start=0), bias=0.5, rounds_rows=True
    ),
    "the bilinear interpolation of Alif's kit and older Edge Impulse SDKs": partial(
        _bilinear, grid=partial(_fixed, start=_ONE // 2), bias=0.5, rounds_rows=True
    ),
    "bilinear interpolation, as in label_image": partial(_bilinear, grid=_corners, bias=0),
    "bilinear interpolation between pixel centres": partial(_bilinear, grid=_centres, bias=0.5),
    "bilinear interpolation with aligned corners": partial(_bilinear, grid=_ends, bias=0.5),
    "the mean of each area": partial(_pillow, resample=Image.Resampling.BOX),
    "Pillow's bilinear filter": partial(_pillow, resample=Image.Resampling.BILINEAR),
    "Pillow's bicubic filter": partial(_pillow, resample=Image.Resampling.BICUBIC),
}
