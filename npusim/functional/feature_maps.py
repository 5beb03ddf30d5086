"""Move feature maps between their tiles and bricks in memory and plain arrays."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from npusim.arrays import Array
from npusim.functional.recipe import Recipe, Workspace
from npusim.program.operands import (
    BRICK_DEPTH,
    ChainBuffer,
    FeatureMap,
    Operand,
    Scalar,
    Storage,
)
from npusim.program.operations import Upscale, Window
from npusim.program.registers import value_range


def direct_view(workspace: Workspace, storage: Storage) -> Array | None:
    """Return a view of the storage by height, width and depth, if strides can express one."""
    if isinstance(storage, ChainBuffer):
        return workspace.kept(storage.number, storage.shape, storage.dtype)
    if not storage.tiles:
        return np.empty(storage.shape, storage.dtype)
    if len(storage.tiles) > 1 or (
        storage.stride_brick is not None and storage.shape[2] > BRICK_DEPTH
    ):
        return None
    strides = storage.stride_y, storage.stride_x, storage.dtype.itemsize
    memory = workspace.regions[storage.region]
    return np.ndarray(storage.shape, storage.dtype, memory.data, storage.tiles[0].base, strides)


def load(recipe: Recipe, operand: Operand, pool: str) -> Array:
    if isinstance(operand, Scalar):
        return np.full(operand.shape, operand.value, np.int64)
    array = direct_view(recipe.workspace, operand)
    if array is None:
        array = recipe.scratch(pool, operand.shape, operand.dtype)
        gather(recipe, operand, array)
    return array


def gather(recipe: Recipe, storage: Storage, array: Array) -> None:
    for stored, plain in _pairs(recipe.workspace, storage, array):
        recipe.copy(plain, stored)


def scatter(recipe: Recipe, storage: Storage, array: Array) -> None:
    for stored, plain in _pairs(recipe.workspace, storage, array):
        recipe.copy(stored, plain)


def load_windows(
    recipe: Recipe, ifm: Operand, window: Window, outputs: tuple[int, int], padding: int
) -> Array:
    """Return each output's inputs, by row, column, kernel row, kernel column and depth."""
    y, x = window.y, window.x
    if window.is_padded or window.upscale is not Upscale.NONE:
        source = _padded(recipe, ifm, window, outputs, padding)
    else:
        source = load(recipe, ifm, "ifm")
    down, across, deep = source.strides
    shape = (*outputs, y.taps, x.taps, source.shape[2])
    strides = down * y.stride, across * x.stride, down * y.dilation, across * x.dilation, deep
    return as_strided(source, shape, strides)


def _padded(
    recipe: Recipe, ifm: Operand, window: Window, outputs: tuple[int, int], padding: int
) -> Array:
    y, x = window.y, window.x
    lowest, highest = value_range(ifm.dtype)
    dtype = ifm.dtype if lowest <= padding <= highest else np.dtype(np.int64)
    shape = y.padded_size(outputs[0]), x.padded_size(outputs[1]), ifm.shape[2]
    padded = recipe.scratch("padded", shape, dtype)
    recipe.call(padded.fill, padding)
    inside = padded[y.pad_before :, x.pad_before :][
        : y.input_size(outputs[0]), : x.input_size(outputs[1])
    ]
    if window.upscale is Upscale.NONE and dtype == ifm.dtype and not isinstance(ifm, Scalar):
        gather(recipe, ifm, inside)
        return padded
    source = load(recipe, ifm, "ifm")
    step = 1 if window.upscale is Upscale.NONE else 2
    phases = range(step if window.upscale is Upscale.NEAREST else 1)
    for part in (inside[down::step, across::step] for down in phases for across in phases):
        recipe.copy(part, source[: part.shape[0], : part.shape[1]])
    return padded


class Piece(NamedTuple):
    """Some channels of a tile. Each run of them is one opaque item, which copies far faster."""

    plain: Array
    tile: int
    offset: int  # from the tile's base
    memory: memoryview
    strides: tuple[int, int, int]

    def stored(self, base: int) -> Array:
        """Return the view of memory that matches `plain`, if the tile starts at `base`."""
        plain, _, offset, memory, strides = self
        return np.ndarray(plain.shape, plain.dtype, memory, base + offset, strides)


def pieces(workspace: Workspace, fm: FeatureMap, array: Array) -> Iterator[Piece]:
    """Cut `array`, whose channels must be contiguous, into what strides can express in memory."""
    depth, stride_brick = fm.shape[2], fm.stride_brick or 0
    in_bricks = depth // BRICK_DEPTH * BRICK_DEPTH if fm.stride_brick is not None else 0
    strides = fm.stride_y, fm.stride_x, stride_brick
    for number, tile in enumerate(fm.tiles):
        area = array[tile.y : tile.y + tile.height, tile.x : tile.x + tile.width]
        for first, end, run in (0, in_bricks, BRICK_DEPTH), (in_bricks, depth, depth - in_bricks):
            if first < end:
                plain = area[..., first:end].view(f"V{run * fm.dtype.itemsize}")
                offset = first // BRICK_DEPTH * stride_brick
                yield Piece(plain, number, offset, workspace.regions[fm.region].data, strides)


def _pairs(workspace: Workspace, storage: Storage, array: Array) -> Iterator[tuple[Array, Array]]:
    """Pair views of the storage with views of `array`."""
    if isinstance(storage, ChainBuffer):
        yield workspace.kept(storage.number, storage.shape, storage.dtype), array
        return
    for piece in pieces(workspace, storage, array):
        yield piece.stored(storage.tiles[piece.tile].base), piece.plain
