"""Convolutions and matrix multiplies, as floating-point dot products that are provably exact.

Every partial sum is an integer no larger than the sum of |weight| * |input|. A float32 holds
those up to 2^24 and a float64 up to 2^53, in whatever order BLAS adds them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from npusim.arrays import Array
from npusim.functional.fast_numpy import einsum
from npusim.functional.feature_maps import load, load_windows
from npusim.functional.output_stage import OutputWriter
from npusim.functional.recipe import Recipe
from npusim.program.operations import Convolution, Kernel, Traversal
from npusim.program.registers import value_range


class Filters(NamedTuple):
    matrix: Array  # one column for each output channel
    sums: Array  # of each column


def prepare_filters(weights: Array, ifm_type: np.dtype[Any]) -> Filters:
    rows = weights.reshape(len(weights), -1)
    largest_sum = int(np.abs(rows).sum(axis=1, dtype=np.int64).max())
    bound = largest_sum * max(map(abs, value_range(ifm_type)))
    dtype = np.float32 if bound <= 1 << 24 else np.float64 if bound <= 1 << 53 else np.int64
    return Filters(np.ascontiguousarray(rows.T, dtype), rows.sum(axis=1, dtype=np.int64))


def convolve(
    recipe: Recipe, kernel: Kernel, convolution: Convolution, filters: Filters, writer: OutputWriter
) -> None:
    assert kernel.ifm
    # The input keeps its zero point and is padded with it. The bias is corrected instead.
    zero_point = kernel.ifm.zero_point
    writer.add_bias(-zero_point * filters.sums)
    windows = load_windows(recipe, kernel.ifm, convolution.window, kernel.shape[:2], zero_point)
    if convolution.traversal is Traversal.DEPTHWISE:
        _depthwise(recipe, convolution, windows, filters.matrix, writer)
        return
    taps, outputs = filters.matrix.shape
    for rows, sums in writer.bands(filters.matrix.dtype, taps / outputs / 8):
        patches = recipe.scratch("patches", windows[rows].shape, sums.dtype)
        _copy_patches(recipe, patches, windows[rows])
        recipe.call(np.dot, patches.reshape(-1, taps), filters.matrix, sums.reshape(-1, outputs))


def _copy_patches(recipe: Recipe, patches: Array, windows: Array) -> None:
    """Copy and convert windows. numpy converts short runs slowly, so they are first joined up."""
    if not windows.flags.c_contiguous and windows.strides[-1] == windows.itemsize:
        if windows.strides[-2] == windows.shape[-1] * windows.itemsize:
            windows = windows.reshape(*windows.shape[:-2], -1)  # still a view: the two axes adjoin
        collected = recipe.scratch("collected", windows.shape, windows.dtype)
        run = np.dtype((np.void, windows.shape[-1] * windows.itemsize))
        recipe.copy(collected.view(run), windows.view(run))
        windows = collected.reshape(patches.shape)
    recipe.copy(patches, windows)


def _depthwise(
    recipe: Recipe, convolution: Convolution, windows: Array, matrix: Array, writer: OutputWriter
) -> None:
    """Copy the input once for each kernel column, so that every tap reads whole rows."""
    y = convolution.window.y
    _, width, height_taps, width_taps, depth = windows.shape
    filters = np.tile(matrix, width).reshape(height_taps, width_taps, width * depth)
    input_row = windows.strides[2] // y.dilation
    for rows, sums in writer.bands(matrix.dtype):
        height = len(sums)
        shape = width_taps, y.padded_size(height), width, depth
        strides = windows.strides[3], input_row, windows.strides[1], windows.strides[4]
        columns = recipe.scratch("patches", shape, matrix.dtype)
        _copy_patches(recipe, columns, as_strided(windows[rows], shape, strides))
        column, row, _, element = columns.strides
        taps = as_strided(
            columns,
            (height_taps, width_taps, height, width * depth),
            (row * y.dilation, column, row * y.stride, element),
        )
        recipe.call(einsum, "yxhn,yxn->hn", taps, filters, out=sums.reshape(height, -1))


def multiply_matrices(
    recipe: Recipe, kernel: Kernel, convolution: Convolution, writer: OutputWriter
) -> None:
    ifm, ifm2 = kernel.ifm, kernel.ifm2
    assert ifm and ifm2
    left = load_windows(recipe, ifm, convolution.window, kernel.shape[:2], ifm.zero_point)[
        :, :, 0, 0
    ]
    right = load(recipe, ifm2, "ifm2")[0].T
    # A float64 holds the sum of 2^16 products of two 17-bit numbers exactly.
    dtype = np.float64 if max(ifm.dtype.itemsize, ifm2.dtype.itemsize) <= 2 else np.int64
    matrix = recipe.scratch("matrix", right.shape, dtype)
    recipe.call(np.subtract, right, dtype(ifm2.zero_point), matrix)
    for rows, sums in writer.bands(dtype):
        vectors = recipe.scratch("patches", left[rows].shape, dtype)
        recipe.call(np.subtract, left[rows], dtype(ifm.zero_point), vectors)
        recipe.call(np.matmul, vectors, matrix, sums)
