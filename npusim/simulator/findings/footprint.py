"""Whether two operands share a byte. Strided feature maps interleave, so ranges are not enough."""

import numpy as np

from npusim.arrays import Array
from npusim.program.operands import BRICK_DEPTH, FeatureMap, Span


def overlap(first: FeatureMap | Span, second: FeatureMap | Span) -> bool:
    if first.region != second.region or not any(
        max(a.offset, b.offset) < min(a.end, b.end) for a in _spans(first) for b in _spans(second)
    ):
        return False
    (starts, ends), (other_starts, other_ends) = _runs(first), _runs(second)
    order = np.argsort(starts)
    furthest = np.maximum.accumulate(ends[order])
    begun = np.searchsorted(starts[order], other_ends)
    return bool(((begun > 0) & (furthest[begun - 1] > other_starts)).any())


def _spans(operand: FeatureMap | Span) -> list[Span]:
    return [operand] if isinstance(operand, Span) else list(operand.spans())


def _runs(operand: FeatureMap | Span) -> tuple[Array, Array]:
    """Where each run of adjacent bytes starts and ends."""
    if isinstance(operand, Span):
        return np.array([operand.offset]), np.array([operand.end])
    depth = operand.shape[2]
    run_depth = depth if operand.stride_brick is None else BRICK_DEPTH
    firsts = np.arange(0, depth, run_depth)
    lengths = np.minimum(run_depth, depth - firsts) * operand.dtype.itemsize
    pixels = np.concatenate(
        [
            np.add.outer(
                tile.base + operand.stride_y * np.arange(tile.height),
                operand.stride_x * np.arange(tile.width),
            ).ravel()
            for tile in operand.tiles
        ]
    )
    starts = np.add.outer(pixels, firsts // BRICK_DEPTH * (operand.stride_brick or 0))
    return starts.ravel(), (starts + lengths).ravel()
