"""How much of the arena holds data that is still needed, from what the NPU reads and writes.

A byte is live from the step that writes it to the last that reads it, or to the stream's end if
nothing touches it again. What the host keeps across a stream, and padding, are not seen.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from npusim.arch.areas import Area
from npusim.arrays import Array
from npusim.host.timeline import NpuSpan
from npusim.program.accesses import accesses, parameters
from npusim.program.operands import BRICK_DEPTH, FeatureMap
from npusim.program.operations import Dma, Kernel
from npusim.timing.stream_timing import StepTiming

_REGIONS = {1: Area.ARENA, 2: Area.FAST_SCRATCH}


def live_bytes(spans: Iterable[NpuSpan], npu_mhz: float) -> dict[str, list[tuple[float, int]]]:
    """For each area that is used: milliseconds, and the live bytes from then on."""
    series: dict[str, list[tuple[float, int]]] = {}
    for span in spans:
        steps = span.timing.steps
        times_ms = [span.start_ps / 1e9 + step.start / npu_mhz / 1e3 for step in steps]
        for region, area in _REGIONS.items():
            if any(counts := _counts(steps, region)):
                points = [*zip(times_ms, counts, strict=True), (span.end_ps / 1e9, 0)]
                series.setdefault(area.value, []).extend(points)
    return series


def _counts(steps: Sequence[StepTiming], region: int) -> list[int]:
    operations = [operation for step in steps for operation in step.operations]
    touched = (span for operation in operations for span, _ in accesses(operation))
    live = np.zeros(max((span.end for span in touched if span.region == region), default=0), bool)
    for operation in operations:
        _mark(_written(operation, live, region), True)
        _mark(_read(operation, live, region), False)
    counts = []  # what is live now are the stream's outputs, so go backwards from them
    for step in reversed(steps):
        peak = 0
        for operation in reversed(step.operations):
            written, read = _written(operation, live, region), _read(operation, live, region)
            _mark(written + read, True)
            peak = max(peak, int(np.count_nonzero(live)))
            _mark(written, False)
            _mark(read, True)
        counts.append(peak)
    return counts[::-1]


def _mark(views: Iterable[Array], is_live: bool) -> None:
    for view in views:
        view[...] = is_live


def _written(operation: Kernel | Dma, flags: Array, region: int) -> list[Array]:
    result = operation.destination if isinstance(operation, Dma) else operation.ofm
    return list(_views(result, flags, region))


def _read(operation: Kernel | Dma, flags: Array, region: int) -> list[Array]:
    if isinstance(operation, Dma):
        return list(_views(operation.source, flags, region))
    spans = (span for span, _ in parameters(operation) if span.region == region)
    return [
        *_views(operation.ifm, flags, region),
        *_views(operation.ifm2, flags, region),
        *(flags[span.offset : span.end] for span in spans),
    ]


def _views(operand: object, flags: Array, region: int) -> Iterator[Array]:
    """The flags of exactly the bytes of a feature map, which may lie between another's."""
    if not isinstance(operand, FeatureMap) or operand.region != region:
        return
    depth, element_bytes = operand.shape[2], operand.dtype.itemsize
    stride_brick = operand.stride_brick or 0
    bricks, rest = (0, depth) if operand.stride_brick is None else divmod(depth, BRICK_DEPTH)
    strides = operand.stride_y, operand.stride_x, stride_brick, 1
    for tile in operand.tiles:
        for first, count, channels in ((0, bricks, BRICK_DEPTH), (bricks, 1, rest)):
            if count and channels:
                shape = tile.height, tile.width, count, channels * element_bytes
                yield np.ndarray(shape, bool, flags.data, tile.base + first * stride_brick, strides)
