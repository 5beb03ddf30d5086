"""The registers that commands set, and the fields that every generation lays out alike."""

from enum import Enum
from typing import Any, TypeVar

import numpy as np

from npusim.program.operands import TABLE_REGION, FeatureMap, Shape, Span, Tile
from npusim.program.operations import Axis, Upscale, Window

E = TypeVar("E", bound=Enum)

_DTYPES = [[np.dtype(f"<{kind}{1 << size}") for size in range(4)] for kind in "ui"]


class IllegalCommand(Exception):
    """The registers hold something that the hardware has no meaning for."""


class NotModelled(Exception):
    """The registers ask for something that the hardware has and the simulator has not."""


def bits(value: int, low: int, count: int = 1) -> int:
    return value >> low & (1 << count) - 1


def signed(value: int, count: int) -> int:
    return (bits(value, 0, count) ^ 1 << count - 1) - (1 << count - 1)


def choice(enum: type[E], value: int, field: str) -> E:
    try:
        return enum(value)
    except ValueError:
        raise IllegalCommand(f"{field} {value} does not exist") from None


def value_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    width = 8 * dtype.itemsize
    return (-1 << width - 1, (1 << width - 1) - 1) if dtype.kind == "i" else (0, (1 << width) - 1)


class Registers(dict[str, int]):
    """By name. A two-word command stores its parameter above its 32 bits of data."""

    def __missing__(self, name: str) -> int:
        return 0

    def data(self, name: str) -> int:
        return self[name] & 0xFFFFFFFF

    def parameter(self, name: str) -> int:
        return self[name] >> 32

    def address(self, name: str) -> int:
        return bits(self[name], 0, 40)

    def stride(self, name: str) -> int:
        return signed(self[name], 32)

    def value16(self, name: str, dtype: np.dtype[Any]) -> int:
        return signed(self[name], 16) if dtype.kind == "i" else self[name]

    def dtype(self, prefix: str) -> np.dtype[Any]:
        precision = self[f"{prefix}_PRECISION"]
        return _DTYPES[precision & 1][bits(precision, 1 if prefix == "OFM" else 2, 2)]

    def zero_point(self, prefix: str) -> int:
        return self.value16(f"{prefix}_ZERO_POINT", self.dtype(prefix))

    def span(self, stream: str, region: str) -> Span:
        base, length = self.address(f"{stream}_BASE"), self.data(f"{stream}_LENGTH")
        return Span(self[f"{region}_REGION"] & 7, base, length)

    def dma_end(self, end: str, table_offset: int) -> tuple[int, int]:
        """The region and address of a DMA's SRC or DST."""
        region, address = self[f"DMA0_{end}_REGION"], self.address(f"DMA0_{end}")
        if not bits(region, 8):
            return region & 7, address
        if address < table_offset:
            raise NotModelled(f"DMA0_{end}: internal memory outside the lookup tables")
        return TABLE_REGION, address - table_offset

    def ofm_shape(self, prefix: str = "OFM") -> Shape:
        height, width, depth = (self[f"{prefix}_{n}_M1"] + 1 for n in ("HEIGHT", "WIDTH", "DEPTH"))
        return height, width, depth

    def feature_map(self, prefix: str, shape: Shape) -> FeatureMap:
        layout = bits(self[f"{prefix}_PRECISION"], 6, 2)
        if layout > 1:
            raise IllegalCommand(f"{prefix}_PRECISION format {layout} does not exist")
        return FeatureMap(
            shape,
            self.dtype(prefix),
            self.zero_point(prefix),
            self[f"{prefix}_REGION"] & 7,
            self._tiles(prefix, shape),
            self.stride(f"{prefix}_STRIDE_Y"),
            self.stride(f"{prefix}_STRIDE_X"),
            self.stride(f"{prefix}_STRIDE_C") if layout else None,
        )

    def _tiles(self, prefix: str, shape: Shape) -> tuple[Tile, ...]:
        height, width, _ = shape
        left = min(width, self[f"{prefix}_WIDTH0_M1"] + 1)
        top_left = min(height, self[f"{prefix}_HEIGHT0_M1"] + 1)
        top_right = min(height, self[f"{prefix}_HEIGHT1_M1"] + 1)
        rectangles = (
            (0, 0, top_left, left),
            (0, left, top_right, width - left),
            (top_left, 0, height - top_left, left),
            (top_right, left, height - top_right, width - left),
        )
        return tuple(
            Tile(self.address(f"{prefix}_BASE{number}"), *rectangle)
            for number, rectangle in enumerate(rectangles)
            if rectangle[2] and rectangle[3]
        )

    def window(self) -> Window:
        return Window(
            self._axis(1, "HEIGHT", "TOP", "BOTTOM"),
            self._axis(0, "WIDTH", "LEFT", "RIGHT"),
            choice(Upscale, bits(self["IFM_UPSCALE"], 0, 2), "IFM_UPSCALE"),
        )

    def _axis(self, bit: int, size: str, before: str, after: str) -> Axis:
        kernel = self["KERNEL_STRIDE"]
        dilation = 1 + bits(kernel, 3 + bit)
        return Axis(
            taps=self[f"KERNEL_{size}_M1"] // dilation + 1,
            stride=1 + bits(kernel, bit) + 2 * bits(kernel, 6 + 3 * bit, 3),
            dilation=dilation,
            pad_before=bits(self[f"IFM_PAD_{before}"], 0, 7),
            pad_after=bits(self[f"IFM_PAD_{after}"], 0, 8),
            subkernel_span=4 if bits(kernel, 5) else 8,
        )

    @property
    def part_kernel_first(self) -> bool:
        return bool(bits(self["KERNEL_STRIDE"], 2))

    @property
    def global_scale(self) -> bool:
        return bool(bits(self["OFM_PRECISION"], 8))


def windowed_shape(window: Window, ofm: Shape, depth: int) -> Shape:
    """No register holds the IFM's height and width: they follow from the OFM and the kernel."""
    height, width = window.y.input_size(ofm[0]), window.x.input_size(ofm[1])
    if window.upscale is not Upscale.NONE:
        height, width = -(-height // 2), -(-width // 2)
    return height, width, depth


def broadcast_shape(ofm: Shape, mask: int) -> Shape:
    height, width, depth = (1 if bits(mask, axis) else size for axis, size in enumerate(ofm))
    return height, width, depth
