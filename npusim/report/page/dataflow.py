"""Follow a command stream's data byte by byte: which step writes it, and which steps read it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from firmware_model.runtime.graph import SCRATCH_REGION
from npusim.arrays import Array
from npusim.program.accesses import accesses, parameters
from npusim.program.operands import BRICK_DEPTH, FeatureMap
from npusim.program.operations import Dma, Kernel
from npusim.timing.stream_timing import StepTiming

OUTSIDE = -1  # the writer of what is there when the stream starts
_MARK = np.dtype(np.int32)


class Life(NamedTuple):
    """Some bytes, from the step that writes them to the last that reads them."""

    writer: int
    last: int
    is_copy: bool = False


def lives(steps: Sequence[StepTiming], region: int) -> Counter[Life]:
    """Count the bytes of each life. What nothing touches again lives to the stream's end."""
    # Going backwards, a byte's mark is the step up to which it is needed, counted from 1. If it is
    # not needed, the mark is minus the step that overwrites it.
    untouched = -len(steps) - 1
    marks, found = _marks(steps, untouched).get(region), Counter[Life]()
    if marks is None:
        return found
    for number, step in reversed(list(enumerate(steps, 1))):
        for operation in reversed(step.operations):
            for view in _views(_written(operation), marks, region):
                for mark, count in _counted(view):
                    last = len(steps) if mark == untouched else mark if mark >= 0 else number
                    if last >= number and mark != -number:
                        found[Life(number - 1, last - 1, isinstance(operation, Dma))] += count
                view[...] = -number
            for view in _read(operation, marks, region):
                view[view == -number] = number - 1  # a step that works in place needs it only once
                view[view < 0] = number
    found.update({Life(OUTSIDE, mark - 1): count for mark, count in _counted(marks) if mark > 0})
    return found


def writers(steps: Sequence[StepTiming]) -> Iterator[set[int]]:
    """Yield for each step those that wrote the feature maps that it reads."""
    regions = _marks(steps, OUTSIDE)
    for number, step in enumerate(steps):
        found: set[int] = set()
        for operation in step.operations:
            for region, marks in regions.items():
                for operand in _operands(operation):
                    found.update(
                        mark
                        for view in _views(operand, marks, region)
                        for mark, _ in _counted(view)
                    )
            for region, marks in regions.items():
                for view in _views(_written(operation), marks, region):
                    view[...] = number
        yield found - {number}


def _marks(steps: Sequence[StepTiming], first: int) -> dict[int, Array]:
    """A mark for each byte, in every region but that of the constants."""
    ends: Counter[int] = Counter()
    for span, _ in (each for step in steps for op in step.operations for each in accesses(op)):
        ends[span.region] = max(ends[span.region], span.end)
    return {n: np.full(end, first, _MARK) for n, end in ends.items() if n >= SCRATCH_REGION}


def _counted(view: Array) -> list[tuple[int, int]]:
    low, high = int(view.min(initial=1 << 30)), int(view.max(initial=-1 << 30))
    if low >= high:
        return [(low, view.size)] * bool(view.size)
    counts = np.bincount((view - low).ravel())
    return [(low + int(mark), int(counts[mark])) for mark in np.flatnonzero(counts)]


def _written(operation: Kernel | Dma) -> object:
    return operation.destination if isinstance(operation, Dma) else operation.ofm


def _operands(operation: Kernel | Dma) -> tuple[object, ...]:
    return (operation.source,) if isinstance(operation, Dma) else (operation.ifm, operation.ifm2)


def _read(operation: Kernel | Dma, marks: Array, region: int) -> Iterator[Array]:
    for operand in _operands(operation):
        yield from _views(operand, marks, region)
    if isinstance(operation, Kernel):
        yield from (marks[s.offset : s.end] for s, _ in parameters(operation) if s.region == region)


def _views(operand: object, marks: Array, region: int) -> Iterator[Array]:
    """The marks of exactly the bytes of a feature map, which may lie between another's."""
    if not isinstance(operand, FeatureMap) or operand.region != region:
        return
    depth, element_bytes = operand.shape[2], operand.dtype.itemsize
    stride_brick = operand.stride_brick or 0
    bricks, rest = (0, depth) if operand.stride_brick is None else divmod(depth, BRICK_DEPTH)
    strides = [
        _MARK.itemsize * each for each in (operand.stride_y, operand.stride_x, stride_brick, 1)
    ]
    for tile in operand.tiles:
        for first, count, channels in ((0, bricks, BRICK_DEPTH), (bricks, 1, rest)):
            if count and channels:
                shape = tile.height, tile.width, count, channels * element_bytes
                # An operand that is broadcast has a stride of 0, and its bytes count once.
                once = [size if stride else 1 for size, stride in zip(shape, strides, strict=True)]
                offset = _MARK.itemsize * (tile.base + first * stride_brick)
                yield np.ndarray(once, _MARK, marks.data, offset, strides)
