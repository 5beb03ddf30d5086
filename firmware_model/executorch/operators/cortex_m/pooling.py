"""The `cortex_m` pools, whose windows leave the padding out."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from firmware_model.executorch.operators.cortex_m.integers import require_int8
from firmware_model.executorch.operators.kernel import Effort
from firmware_model.executorch.operators.layout import nhwc, require_shape
from firmware_model.runtime.node import require
from npusim.arrays import Array


def average(
    image: Array,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    _zero_point: int,
    _multiplier: int,
    _shift: int,
    _scratch: Array,
    out: Array,
) -> None:
    """The stored integers are averaged, and a half is rounded away from zero."""
    windows = _windows(image, kernel, stride, padding, ceil_mode, out)
    total = image
    for axis, (starts, ends) in enumerate(windows, 2):
        running = np.insert(total.cumsum(axis, np.int64), 0, 0, axis)
        total = running.take(ends, axis) - running.take(starts, axis)
    count = np.outer(*(ends - starts for starts, ends in windows))
    out[...] = np.sign(total) * ((abs(total) + count // 2) // count)


def maximum(
    image: Array,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
    input_zero_point: int,
    zero_point: int,
    low: int,
    high: int,
    out: Array,
) -> None:
    require(list(dilation) == [1, 1] and not ceil_mode, "it takes no dilation and no ceil_mode")
    require(input_zero_point == zero_point, "its input and output must have one zero point")
    require(-128 <= low <= high <= 127, "its activation's range is wrong")
    for axis, (starts, ends) in enumerate(_windows(image, kernel, stride, padding, False, out), 2):
        peak = image.take(starts, axis)
        for step in range(1, (ends - starts).max()):
            np.maximum(peak, image.take(np.minimum(starts + step, ends - 1), axis), out=peak)
        image = peak
    out[...] = image.clip(low, high)


def effort(image: Array, kernel: list[int], *rest: Any) -> Effort:
    return Effort(rest[-1].size, window=max(1, prod(map(min, kernel, image.shape[2:]))))


def _windows(
    image: Array,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    out: Array,
) -> list[tuple[Array, Array]]:
    """Return where the windows start and end in the image, for its rows and for its columns."""
    require_int8(image, out)
    require(nhwc(image).size and nhwc(out).size, "its input or output is empty")
    require(len(kernel) == len(stride) == len(padding) == 2, "its window must have two axes")
    counts, windows = [], []
    for size, taps, step, margin in zip(image.shape[2:], kernel, stride, padding, strict=True):
        require(min(taps, step) > 0 and 0 <= 2 * margin <= taps, "its window is impossible")
        reach = size + 2 * margin - taps + (step - 1 if ceil_mode else 0)
        starts = np.arange(-margin, min(reach - margin + 1, size), step)
        counts.append(len(starts))
        windows.append((np.maximum(starts, 0), np.minimum(starts + taps, size)))
    require_shape(out, (*image.shape[:2], *counts))
    return windows
