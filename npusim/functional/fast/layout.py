"""Say where each pixel of an operand lies, as the lists of offsets that the kernels follow.

This keeps the kernels inside their arrays, whatever a stream says. Every offset into the NPU's
memory is checked here, and every copy of an operand is made to the size that its offsets need.
"""

from itertools import pairwise
from math import prod

import numpy as np

from npusim.arrays import Array
from npusim.functional.fast.plan import GROUP, LANES, PADDING, Element, Input, Map
from npusim.functional.recipe import Workspace
from npusim.program.operands import ChainBuffer, FeatureMap, Operand, Scalar, Shape, Storage
from npusim.program.operations import Axis, Kernel, Upscale, Window

LARGEST = (1 << 31) - 1  # of 32-bit integers
NOTHING = np.zeros(0, np.uint8)
NO_INPUT = Input(Map(NOTHING, 0, NOTHING, 0, 0, 0, 0), 0, NOTHING, NOTHING, False, 0, NOTHING)
_ELEMENTS = {np.dtype(each.name.lower()): each for each in Element}


class Declined(Exception):
    """The operation is left to numpy: it is rare, or unsafe for the kernels, or quicker there."""


def require(condition: bool) -> None:
    if not condition:
        raise Declined


def bricks(depth: int) -> int:
    return -(-depth // LANES)


def windows(
    workspace: Workspace, ifm: Operand, window: Window, shape: Shape, channels: Array, dtype: type
) -> tuple[Input[Array], Array]:
    """Return the padded input for an output of `shape`, and the taps that read these channels."""
    if isinstance(ifm, Scalar):
        raise Declined
    stored, (height, width, _), y, x = _map(workspace, ifm), shape, window.y, window.x
    across = x.padded_size(width) * stored.depth
    values = _values(workspace, "ifm", y.padded_size(height) * across, dtype)
    rows = _sources(y, height, ifm.shape[0], window.upscale)[:, None]
    columns = _sources(x, width, ifm.shape[1], window.upscale)
    offsets = np.where((rows < 0) | (columns < 0), np.int32(PADDING), stored.offsets[rows, columns])
    stored = stored._replace(offsets=offsets, pixels=offsets.size)
    origins = _grid(height, y.stride * across, width, x.stride * stored.depth)
    corners = _grid(y.taps, y.dilation * across, x.taps, x.dilation * stored.depth)
    taps = np.add.outer(corners, channels).astype(np.int32).ravel()
    return Input(stored, 0, values, _in_groups(origins), False, ifm.zero_point, NOTHING), taps


def broadcast(workspace: Workspace, operand: Operand, shape: Shape, pool: str) -> Input[Array]:
    """Return an elementwise operand for an output of `shape`."""
    require(all(size in (1, full) for size, full in zip(operand.shape, shape, strict=True)))
    if isinstance(operand, Scalar):
        require(-LARGEST - 1 <= operand.value <= LARGEST)
        stored, values = NO_INPUT.stored, np.full(1, operand.value, np.int32)
        height = width = depth = 1
    else:
        stored, (height, width, depth) = _map(workspace, operand), operand.shape
        values = _values(workspace, pool, height * width * depth, np.int32)
    origins = _grid(shape[0], (height > 1) * width * depth, shape[1], (width > 1) * depth)
    return Input(stored, 0, values, _in_groups(origins), depth == 1, operand.zero_point, NOTHING)


def destination(workspace: Workspace, kernel: Kernel) -> Map[Array]:
    ofm = kernel.ofm
    if ofm is None or ofm.shape != kernel.shape or (isinstance(ofm, FeatureMap) and _overlaps(ofm)):
        raise Declined
    stored = _map(workspace, ofm)
    require(stored.memory.flags.writeable)
    return stored


def _map(workspace: Workspace, storage: Storage) -> Map[Array]:
    (height, width, depth), element_bytes = storage.shape, storage.dtype.itemsize
    require(storage.dtype in _ELEMENTS and 0 < prod(storage.shape) <= LARGEST)
    stride_brick = LANES * element_bytes
    if isinstance(storage, ChainBuffer):
        memory = workspace.kept(storage.number, storage.shape, storage.dtype)
        offsets = _grid(height, width * depth, width, depth) * element_bytes
    else:
        memory = workspace.regions.get(storage.region, NOTHING)
        offsets = np.full((height, width), -1)  # outside memory, unless a tile covers it
        for tile in storage.tiles:
            area = offsets[tile.y : tile.y + tile.height, tile.x : tile.x + tile.width]
            rows, columns = area.shape
            area[...] = tile.base + _grid(rows, storage.stride_y, columns, storage.stride_x)
        stride_brick = stride_brick if storage.stride_brick is None else storage.stride_brick
    starts = [number * stride_brick for number in range(bricks(depth))]
    ends = (start + min(LANES, depth - n * LANES) * element_bytes for n, start in enumerate(starts))
    require(memory.flags.c_contiguous and int(offsets.min()) + min(starts) >= 0)
    require(int(offsets.max()) + max(ends) <= min(memory.nbytes, LARGEST))
    offsets, element = offsets.astype(np.int32), _ELEMENTS[storage.dtype]
    return Map(memory, memory.nbytes, offsets, offsets.size, depth, stride_brick, element)


def _values(workspace: Workspace, pool: str, size: int, dtype: type) -> Array:
    """The last brick is read and written whole, so it needs room after the last value."""
    require(size + LANES <= LARGEST)
    return workspace.scratch(pool, (size + LANES,), dtype)


def _grid(height: int, down: int, width: int, across: int) -> Array:
    return np.add.outer(np.arange(height) * down, np.arange(width) * across)


def _in_groups(origins: Array) -> Array:
    """Fill the last group with the first pixel, whose result is then not stored."""
    whole = np.zeros(origins.size + -origins.size % GROUP, np.int32)
    whole[: origins.size] = origins.ravel()
    return whole


def _sources(axis: Axis, outputs: int, inputs: int, upscale: Upscale) -> Array:
    """Return the input row or column that each one of the padded input comes from."""
    positions = np.arange(axis.padded_size(outputs)) - axis.pad_before
    is_real = (positions >= 0) & (positions < axis.input_size(outputs))
    if upscale is Upscale.ZEROS:
        is_real &= positions % 2 == 0
    sources = np.where(is_real, positions >> (upscale is not Upscale.NONE), PADDING)
    require(sources.max() < inputs)
    return sources


def _overlaps(ofm: FeatureMap) -> bool:
    """Return whether two results may share a byte, so that the order of the stores would count."""
    spans = sorted((span.offset, span.end) for span in ofm.spans())
    if any(end > start for (_, end), (start, _) in pairwise(spans)):
        return True
    depth = ofm.shape[2]
    run = depth if ofm.stride_brick is None else min(depth, LANES)
    for tile in ofm.tiles:
        axes = (ofm.stride_y, tile.height), (ofm.stride_x, tile.width)
        deep = ofm.stride_brick or 0, -(-depth // run)
        size_bytes = run * ofm.dtype.itemsize
        for stride, count in sorted((abs(s), n) for s, n in (*axes, deep) if n > 1):
            if stride < size_bytes:
                return True
            size_bytes += stride * (count - 1)
    return False
