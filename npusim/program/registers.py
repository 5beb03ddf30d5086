"""The registers that commands set, and the fields that every generation lays out alike."""

from collections.abc import Callable, Iterable
from enum import Enum
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from npusim.arch.fields import Fields
from npusim.program.commands import Command
from npusim.program.operands import TABLE_REGION, FeatureMap, Shape, Span, Tile
from npusim.program.operations import Axis, Upscale, Window

E = TypeVar("E", bound=Enum)

_ADDRESS_MASK = (1 << 40) - 1
# What a kernel does depends on none of these, but for where its feature maps lie.
OUTSIDE_PATTERNS = ("IFM_BASE", "IFM2_BASE", "OFM_BASE", "DMA0_")
_DTYPES = [[np.dtype(f"<{kind}{1 << size}") for size in range(4)] for kind in "ui"]


class IllegalCommand(Exception):
    """The registers hold something that the hardware has no meaning for."""


class NotModelled(Exception):
    """The registers ask for something that the hardware has and the simulator has not."""


def signed(value: int, count: int) -> int:
    return (value & (1 << count) - 1 ^ 1 << count - 1) - (1 << count - 1)


def choice(enum: type[E], value: int, field: str) -> E:
    try:
        return enum(value)
    except ValueError:
        raise IllegalCommand(f"{field} {value} does not exist") from None


def value_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    width = 8 * dtype.itemsize
    return (-1 << width - 1, (1 << width - 1) - 1) if dtype.kind == "i" else (0, (1 << width) - 1)


class Registers(dict[str, int]):
    """The registers' values by name, laid out as `arch/fields.py` describes."""

    def __init__(self, fields: Fields, values: Iterable[tuple[str, int]]) -> None:
        super().__init__(values)
        self._fields = fields
        self._written = -1  # how many registers had been written when `_settings` was made
        self._settings: Callable[[Registers], object]

    def __missing__(self, name: str) -> int:
        return 0

    def kernel_settings(self) -> object:
        """Return a value that is equal only when kernels would differ in nothing but addresses."""
        if self._written != len(self):
            names = [name for name in self if not name.startswith(OUTSIDE_PATTERNS)]
            self._written, self._settings = len(self), itemgetter("BLOCKDEP", *names)
        return self._settings(self)

    def data(self, name: str) -> int:
        return self[name] & 0xFFFFFFFF

    def field(self, register: str, name: str) -> int:
        low, mask = self._fields[register][name]
        return self.get(register, 0) >> low & mask

    def option(self, command: Command, name: str) -> int:
        """Return a field of the parameter of a command that acts."""
        low, mask = self._fields[command.name or ""][name]
        return command.parameter >> low & mask

    def address(self, name: str) -> int:
        return self[name] & _ADDRESS_MASK

    def stride(self, name: str) -> int:
        return signed(self[name], 32)

    def value16(self, name: str, dtype: np.dtype[Any]) -> int:
        return signed(self[name], 16) if dtype.kind == "i" else self[name]

    def dtype(self, prefix: str) -> np.dtype[Any]:
        register = f"{prefix}_PRECISION"
        sizes = _DTYPES[self.field(register, "activation_type")]
        return sizes[self.field(register, "activation_precision")]

    def zero_point(self, prefix: str) -> int:
        return self.value16(f"{prefix}_ZERO_POINT", self.dtype(prefix))

    def span(self, stream: str, region: str) -> Span:
        base, length = self.address(f"{stream}_BASE"), self.data(f"{stream}_LENGTH")
        return Span(self.field(f"{region}_REGION", "region"), base, length)

    def dma_end(self, end: str, table_offset: int) -> tuple[int, int]:
        """Return the region and address of a DMA's SRC or DST."""
        register, address = f"DMA0_{end}_REGION", self.address(f"DMA0_{end}")
        if not self.field(register, "region_mode"):
            return self.field(register, "region"), address
        if address < table_offset:
            raise NotModelled(f"DMA0_{end}: internal memory outside the lookup tables")
        return TABLE_REGION, address - table_offset

    def ofm_shape(self, prefix: str = "OFM") -> Shape:
        height, width, depth = (self[f"{prefix}_{n}_M1"] + 1 for n in ("HEIGHT", "WIDTH", "DEPTH"))
        return height, width, depth

    def feature_map(self, prefix: str, shape: Shape) -> FeatureMap:
        layout = self.field(f"{prefix}_PRECISION", "activation_format")
        if layout > 1:
            raise IllegalCommand(f"{prefix}_PRECISION format {layout} does not exist")
        dtype, tiles = self.dtype(prefix), self._tiles(prefix, shape)
        return FeatureMap(
            shape,
            dtype,
            self.value16(f"{prefix}_ZERO_POINT", dtype),
            self.field(f"{prefix}_REGION", "region"),
            tuple(tiles.values()),
            self.stride(f"{prefix}_STRIDE_Y"),
            self.stride(f"{prefix}_STRIDE_X"),
            self.stride(f"{prefix}_STRIDE_C") if layout else None,
            tuple(tiles),
        )

    def _tiles(self, prefix: str, shape: Shape) -> dict[str, Tile]:
        """Return each tile by the register that holds its base."""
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
        return {
            f"{prefix}_BASE{number}": Tile(self.address(f"{prefix}_BASE{number}"), *rectangle)
            for number, rectangle in enumerate(rectangles)
            if rectangle[2] and rectangle[3]
        }

    def window(self) -> Window:
        return Window(
            self._axis("y", "HEIGHT", "TOP", "BOTTOM"),
            self._axis("x", "WIDTH", "LEFT", "RIGHT"),
            choice(Upscale, self.field("IFM_UPSCALE", "mode"), "IFM_UPSCALE"),
        )

    def _axis(self, axis: str, size: str, before: str, after: str) -> Axis:
        dilation = 1 + self.field("KERNEL_STRIDE", f"dilation_{axis}")
        low = self.field("KERNEL_STRIDE", f"stride_{axis}_lsb")
        high = self.field("KERNEL_STRIDE", f"stride_{axis}_msb")
        return Axis(
            taps=self[f"KERNEL_{size}_M1"] // dilation + 1,
            stride=1 + low + 2 * high,
            dilation=dilation,
            pad_before=self.field(f"IFM_PAD_{before}", "pad"),
            pad_after=self.field(f"IFM_PAD_{after}", "pad"),
            subkernel_span=4 if self.field("KERNEL_STRIDE", "decomposition") else 8,
        )

    @property
    def part_kernel_first(self) -> bool:
        return bool(self.field("KERNEL_STRIDE", "weight_order"))

    @property
    def global_scale(self) -> bool:
        return bool(self.field("OFM_PRECISION", "scale_mode"))


def windowed_shape(window: Window, ofm: Shape, depth: int) -> Shape:
    """Work out the IFM's shape from the OFM and the kernel, since no register holds it."""
    height, width = window.y.input_size(ofm[0]), window.x.input_size(ofm[1])
    if window.upscale is not Upscale.NONE:
        height, width = -(-height // 2), -(-width // 2)
    return height, width, depth


def broadcast_shape(ofm: Shape, is_broadcast: Iterable[int]) -> Shape:
    height, width, depth = (1 if flag else n for n, flag in zip(ofm, is_broadcast, strict=True))
    return height, width, depth
