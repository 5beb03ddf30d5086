"""Pooling, and the reductions that the NPU runs as pooling."""

from functools import partial

import numpy as np

from npusim.arrays import Array
from npusim.functional.feature_maps import load_windows
from npusim.functional.output_stage import OutputWriter
from npusim.functional.recipe import Recipe
from npusim.program.operands import Operand
from npusim.program.operations import Axis, Kernel, Pooling, PoolingMode
from npusim.program.registers import value_range

_FEW_TAPS = 64


def pool(recipe: Recipe, kernel: Kernel, pooling: Pooling, writer: OutputWriter) -> None:
    ifm, mode, window = kernel.ifm, pooling.mode, pooling.window
    if ifm is None:
        for _, values in writer.bands():
            recipe.call(values.fill, 0)
        return
    windows = load_windows(recipe, ifm, window, kernel.shape[:2], padding_of(ifm, mode))
    taps = window.y.taps * window.x.taps
    for rows, values in writer.bands():
        part, terms = windows[rows], 1
        match mode:
            case PoolingMode.ARGMAX_X | PoolingMode.ARGMAX_Y:
                along, other = (2, 3) if mode is PoolingMode.ARGMAX_Y else (3, 2)
                recipe.compute(values, partial(_argmax, part, along, other))
                terms = 0
            case PoolingMode.REDUCE_SUM:
                terms = taps * ifm.shape[2]
                recipe.call(np.add.reduce, part, (2, 3, 4), np.int64, values[..., 0])
                if values.shape[2] > 1:
                    recipe.copy(values, values[..., :1])
            case PoolingMode.MAX | PoolingMode.MIN:
                extremes = recipe.scratch("sums", values.shape, part.dtype)
                _reduce(
                    recipe, np.maximum if mode is PoolingMode.MAX else np.minimum, part, extremes
                )
                recipe.copy(values, extremes)
            case _:
                terms = taps
                _reduce(recipe, np.add, part, values)
        if ifm.zero_point * terms:
            recipe.update(values, np.subtract, ifm.zero_point * terms)
        if mode is PoolingMode.AVERAGE:
            height, width, _ = kernel.shape
            counts = np.outer(real_taps(window.y, height)[rows], real_taps(window.x, width))
            recipe.compute(values, partial(_divide_ties_away, values, counts[..., None].clip(1)))


def padding_of(ifm: Operand, mode: PoolingMode) -> int:
    """Return a value that adds nothing to a sum, and is never the maximum or minimum."""
    lowest, highest = value_range(ifm.dtype)
    is_sum = mode in (PoolingMode.SUM, PoolingMode.AVERAGE, PoolingMode.REDUCE_SUM)
    return ifm.zero_point if is_sum else highest if mode is PoolingMode.MIN else lowest


def _reduce(recipe: Recipe, ufunc: np.ufunc, windows: Array, result: Array) -> None:
    height, width, height_taps, width_taps, _ = windows.shape
    if height_taps * width_taps > min(_FEW_TAPS, height * width):
        recipe.call(ufunc.reduce, windows, (2, 3), result.dtype, result)
        return
    first, *others = (windows[:, :, y, x] for y in range(height_taps) for x in range(width_taps))
    recipe.copy(result, first)
    for tap in others:
        recipe.call(ufunc, result, tap, out=result)


def _argmax(windows: Array, along: int, other: int) -> Array:
    indices: Array = windows.max(axis=other, keepdims=True).argmax(axis=along)[:, :, 0]
    return indices


def real_taps(axis: Axis, outputs: int) -> Array:
    """Count the taps of each output that are not padding."""
    positions = np.arange(outputs)[:, None] * axis.stride + np.arange(axis.taps) * axis.dilation
    positions -= axis.pad_before
    counts: Array = ((positions >= 0) & (positions < axis.input_size(outputs))).sum(axis=1)
    return counts


def _divide_ties_away(sums: Array, counts: Array) -> Array:
    quotients: Array = np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
    return quotients
