"""The AXI beats and bursts that moving part of a feature map takes.

A contiguous run costs every aligned beat that it touches, and is cut into bursts at aligned
boundaries. These rules reproduce the measured beat counters.
"""

from collections import Counter
from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

from npusim.program.operands import BRICK_DEPTH, FeatureMap


class Box(NamedTuple):
    """Half-open ranges of rows, columns and channels."""

    top: int
    bottom: int
    left: int
    right: int
    front: int
    back: int


def units_touched(offset: int, size_bytes: int, unit_bytes: int) -> int:
    return -(-(offset + size_bytes) // unit_bytes) - offset // unit_bytes if size_bytes else 0


class TrafficMeter:
    """Counts one feature map's traffic. `run_channels` limits the channels in an NHWC run."""

    def __init__(
        self, feature_map: FeatureMap, beat_bytes: int, burst_bytes: int, run_channels: int = 0
    ) -> None:
        self._map, self._run_channels = feature_map, run_channels
        self._beat_bytes, self._burst_bytes = beat_bytes, burst_bytes
        self._known: dict[tuple[int, int, int, int], tuple[int, int]] = {}

    def measure(self, box: Box) -> tuple[int, int]:
        """Return the beats and the bursts that moving a box takes."""
        fm, beats, bursts = self._map, 0, 0
        top, bottom, left, right, front, back = box
        if fm.stride_brick is None:
            channel_offset, depth = front * fm.dtype.itemsize, back - front
        else:
            channel_offset = front // BRICK_DEPTH * fm.stride_brick
            depth = units_touched(front, back - front, BRICK_DEPTH)
        for tile in fm.tiles:
            y, x = max(top - tile.y, 0), max(left - tile.x, 0)
            rows = min(bottom - tile.y, tile.height) - y
            columns = min(right - tile.x, tile.width) - x
            if rows > 0 and columns > 0:
                address = tile.base + y * fm.stride_y + x * fm.stride_x + channel_offset
                # The cost depends on the address only through its alignment.
                key = address % self._burst_bytes, rows, columns, depth
                if key not in self._known:
                    self._known[key] = self._count(*key)
                tile_beats, tile_bursts = self._known[key]
                beats, bursts = beats + tile_beats, bursts + tile_bursts
        return beats, bursts

    def _count(self, address: int, rows: int, columns: int, depth: int) -> tuple[int, int]:
        beats = bursts = 0
        for offset, size_bytes, count, stride in self._runs_in_a_row(columns, depth):
            starts = {address + offset: 1}
            starts = self._repeat(self._repeat(starts, count, stride), rows, self._map.stride_y)
            for start, times in starts.items():
                beats += times * units_touched(start, size_bytes, self._beat_bytes)
                bursts += times * units_touched(start, size_bytes, self._burst_bytes)
        return beats, bursts

    def _runs_in_a_row(self, columns: int, depth: int) -> Iterator[tuple[int, int, int, int]]:
        """Yield each series of equal runs as its first offset, run size, count and stride."""
        fm, element_bytes = self._map, self._map.dtype.itemsize
        if fm.stride_brick is not None:
            brick_bytes = BRICK_DEPTH * element_bytes  # a partial brick moves whole
            if fm.stride_x == brick_bytes:
                yield 0, columns * brick_bytes, depth, fm.stride_brick
            else:
                for brick in range(depth):
                    yield brick * fm.stride_brick, brick_bytes, columns, fm.stride_x
        elif depth * element_bytes == fm.stride_x and (
            not self._run_channels or depth <= BRICK_DEPTH
        ):
            yield 0, columns * fm.stride_x, 1, 0
        else:
            step = self._run_channels or depth
            for first in range(0, depth, step):
                size_bytes = min(step, depth - first) * element_bytes
                yield first * element_bytes, size_bytes, columns, fm.stride_x

    def _repeat(self, starts: dict[int, int], count: int, stride: int) -> dict[int, int]:
        """Count how often each alignment occurs when `starts` is repeated `count` times."""
        if count == 1:
            return starts
        period = self._burst_bytes // gcd(stride, self._burst_bytes)
        repeated: Counter[int] = Counter()
        for step in range(min(count, period)):
            occurrences = -((step - count) // period)
            for start, times in starts.items():
                repeated[(start + step * stride) % self._burst_bytes] += times * occurrences
        return repeated
