"""Where an operation's data is: in memory as tiles and bricks, in a chain buffer, or a scalar."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, int, int]  # height, width, depth

BRICK_DEPTH = 16
TABLE_REGION = 8  # the NPU's own memory for lookup tables, after the eight that BASEP points to


class Span(NamedTuple):
    region: int
    offset: int
    size_bytes: int

    @property
    def end(self) -> int:
        return self.offset + self.size_bytes


class Tile(NamedTuple):
    """A rectangle of a feature map that has a base address of its own."""

    base: int
    y: int
    x: int
    height: int
    width: int


@dataclass(slots=True, unsafe_hash=True)
class FeatureMap:
    """It never changes. A frozen dataclass would take several times as long to build."""

    shape: Shape
    dtype: np.dtype[Any]
    zero_point: int
    region: int
    tiles: tuple[Tile, ...]
    stride_y: int
    stride_x: int
    stride_brick: int | None  # None for NHWC, whose channels are all together
    # The register that gave each tile its base, if it is the operand of a kernel.
    base_registers: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def with_tiles(self, tiles: tuple[Tile, ...]) -> "FeatureMap":
        """This is several times as fast as `dataclasses.replace`."""
        strides = self.stride_y, self.stride_x, self.stride_brick
        return FeatureMap(self.shape, self.dtype, self.zero_point, self.region, tiles, *strides)

    def spans(self) -> Iterator[Span]:
        """Return each tile's span, from the first byte that it touches to the last."""
        last_channel, element_bytes = self.shape[2] - 1, self.dtype.itemsize
        if self.stride_brick is None:
            channels = [0, last_channel * element_bytes]
        else:
            brick, channel = divmod(last_channel, BRICK_DEPTH)
            channels = [0, brick * self.stride_brick + channel * element_bytes]
            if brick:  # the last brick may be partial, and bricks need not ascend
                full = (BRICK_DEPTH - 1) * element_bytes
                channels += [
                    full,
                    (brick - 1) * self.stride_brick + full,
                    brick * self.stride_brick,
                ]
        for tile in self.tiles:
            down, across = (tile.height - 1) * self.stride_y, (tile.width - 1) * self.stride_x
            low = tile.base + min(0, down) + min(0, across) + min(channels)
            high = tile.base + max(0, down) + max(0, across) + max(channels) + element_bytes
            yield Span(self.region, low, high - low)


@dataclass(frozen=True)
class ChainBuffer:
    """A result that goes straight to the next elementwise operation, inside the NPU."""

    shape: Shape
    dtype: np.dtype[Any]
    zero_point: int
    number: int


@dataclass(frozen=True)
class Scalar:
    dtype: np.dtype[Any]
    zero_point: int
    value: int
    shape: Shape = (1, 1, 1)


Storage: TypeAlias = FeatureMap | ChainBuffer
Operand: TypeAlias = FeatureMap | ChainBuffer | Scalar


def byte_rows(region: int, base: int, shape: Shape, strides: tuple[int, int]) -> FeatureMap:
    """Describe memory as a DMA sees it: as planes of rows of bytes."""
    tiles = (Tile(base, 0, 0, shape[0], shape[1]),) if all(shape) else ()
    return FeatureMap(shape, np.dtype(np.uint8), 0, region, tiles, *strides, None)
