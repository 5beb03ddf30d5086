"""A tensor, and the memory that holds it."""

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from npusim.arrays import Array


@dataclass(frozen=True)
class Quantization:
    """real = scale * (quantised - zero_point), for the whole tensor or along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0
    # If the file gives scales alone, TFLite Micro takes the tensor not to be quantised.
    stores_zero_points: bool = field(default=True, compare=False)

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        return self.zero_points[0]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    quantization: Quantization | None = None
    data: bytes | None = None  # a constant's bytes
    is_variable: bool = False  # state that is kept between inferences
    arena_offset: int | None = None  # from the compiler's offline plan
    stored_as: str = ""  # such as "int4", where `dtype` only stands in for the file's type
    appended: bool = False  # its data lies after the flatbuffer, where TFLite Micro does not look
    misdeclared: bool = False  # the file gives it another type or less room than it needs

    @property
    def size_bytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def values(self) -> Array:
        """A constant's elements, as a read-only array of its shape."""
        return np.frombuffer(self.data or b"", self.dtype, prod(self.shape)).reshape(self.shape)

    @property
    def initial_value(self) -> int:
        """What state starts at. TFLite Micro applies the zero point only to int8."""
        return self.quantization.zero_point if self.quantization and self.dtype == np.int8 else 0


@dataclass(frozen=True)
class Slot:
    """A tensor at its address, with an array that is a view of that memory."""

    tensor: Tensor
    address: int
    array: Array
    is_apart: bool = False  # it lies in the memory for inputs and outputs, outside the arena
