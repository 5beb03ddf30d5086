"""What a log prints of a tensor. None, or an empty field, means that it does not say."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import prod

_ELEMENT_BYTES = (1, 2, 4, 8)
_STOCK_PRINT_BYTES = 512  # the limit in Arm's bare-metal application


class ScoreUnit(StrEnum):
    REAL = "real"  # dequantised, and perhaps after a softmax
    STEPS = "steps"  # the element itself
    PERCENT = "percent"  # of the type's range, rounded down
    SHARE = "share"  # of the type's range, from 0 to 1


@dataclass(frozen=True)
class LoggedScore:
    """A line of a classifier's result. It has a rank, an index or both."""

    value: float
    unit: ScoreUnit = ScoreUnit.REAL
    rank: int | None = None  # 0 for the highest score
    index: int | None = None  # the class's position in the output
    label: str | None = None  # the class's name, where the line gives no index
    is_ceiling: bool = False  # the line says only that no score reached `value`
    decimals: int = 6  # to which `value` is rounded
    is_odd: bool = False  # it is printed unlike the rest of its list, so it may be no score


@dataclass(frozen=True)
class LoggedTensor:
    """An input or output, as far as it was printed.

    `data` is the tensor's first bytes, often not all of them. A row that the capture lost from a
    partial dump cannot be seen here, so if `printed_crc32` matches a simulation and `data` does
    not, the capture is at fault.

    ExecuTorch prints elements and no size: `values[n]` is the element at the flat position
    `indices[n]`. Indices rise, and skip where lines are missing. Floats have six decimals.

    A classifier prints `scores` of its first output, whose quantisation only the model tells.
    """

    shape: tuple[int, ...] | None = None
    dtype: str | None = None  # numpy's name; ExecuTorch's `int` is "int32"
    address: int | None = None
    size_bytes: int | None = None
    printed_crc32: int | None = None
    data: bytes = b""
    indices: Sequence[int] = ()
    values: Sequence[float] = ()
    scores: tuple[LoggedScore, ...] = ()
    lists_every_class: bool = False  # so there are as many scores as elements
    scale: float = 1
    zero_point: int = 0

    @property
    def has_only_scores(self) -> bool:
        return bool(self.scores) and self.crc32 is None and not (self.data or self.values)

    @property
    def is_whole(self) -> bool:
        """Whether `data` is all of the tensor.

        Blocks before 22.05 give a shape, but no type or size. Data that fills the shape with
        elements of some width is then assumed whole, unless it stops at the usual print limit.
        `LoggedInference.with_output_sizes` replaces that assumption with the model's sizes.
        """
        if self.size_bytes is not None:
            return len(self.data) == self.size_bytes
        if self.shape is None or not self.data or len(self.data) == _STOCK_PRINT_BYTES:
            return False
        return any(len(self.data) == prod(self.shape) * width for width in _ELEMENT_BYTES)

    @property
    def crc32(self) -> int | None:
        """The CRC of the whole tensor: the one printed, or else that of a whole dump."""
        if self.printed_crc32 is None and self.is_whole:
            return zlib.crc32(self.data)
        return self.printed_crc32

    @property
    def contradiction(self) -> str | None:
        """How the data contradicts the tensor's own size or CRC."""
        if self.size_bytes is not None and len(self.data) > self.size_bytes:
            return f"{len(self.data)} bytes are printed of a tensor of {self.size_bytes}"
        if self.is_whole and (computed := zlib.crc32(self.data)) != self.crc32:
            return f"its data has CRC {computed:08x}, but the log says {self.crc32:08x}"
        return None
