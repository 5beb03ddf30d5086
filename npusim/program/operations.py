"""What a command stream asks for, in terms that hold for every NPU generation.

The parts of an operation are named tuples, which take a fifth of a dataclass's time to import.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, TypeAlias

from npusim.arch.registers import Status
from npusim.program.operands import FeatureMap, Operand, Shape, Span, Storage


class Rounding(Enum):
    DOUBLE_SYMMETRIC = 0  # TFLite's two roundings
    NATURAL = 1  # halves go up
    DOUBLE_ASYMMETRIC = 2
    SYMMETRIC = 3  # halves go away from zero
    TOWARD_ZERO = 4
    FLOOR = 5


class Scale(NamedTuple):
    """A scaling of x to x * multiplier / 2^shift."""

    multiplier: int = 1
    shift: int = 0
    rounding: Rounding = Rounding.NATURAL
    pre_shift: int = 0  # double rounding acts as if x had been shifted left by this much


class ScaleRecords(NamedTuple):
    """A bias, multiplier and shift for each output channel, in ten bytes."""

    streams: tuple[Span, ...]  # stream k holds channels k, k + n, ...
    bias_bytes: int
    multiplier_bytes: int


class TableKind(Enum):
    DIRECT = "direct"  # 256 entries
    INTERPOLATED = "interpolated"  # 512 pairs of base and slope
    INTERPOLATED_WIDE = "interpolated wide"  # the same, keeping the fraction bits
    TANH = "tanh"
    SIGMOID = "sigmoid"


class Table(NamedTuple):
    kind: TableKind
    entries: Span | None  # None for a table that is built into the NPU
    first_input: int = 0  # the value that selects entry 0 of a direct table
    clamp: tuple[int, int] | None = None  # of the result


@dataclass(frozen=True)
class OutputStage:
    """What happens to an accumulator on its way to the OFM.

    The order is bias, scale, zero point, clamp, table, narrowing, and then reverse or transpose.
    """

    scale: Scale  # only its rounding counts if there are records
    records: ScaleRecords | None
    zero_point: int
    clamp: tuple[int, int] | None  # None lets the result wrap
    table: Table | None = None
    reversed_axis: int | None = None
    axes: tuple[int, int, int] = (0, 1, 2)  # the computed axes, in the order they are stored

    @property
    def reorders(self) -> bool:
        return self.reversed_axis is not None or self.axes != (0, 1, 2)


class Upscale(Enum):
    NONE = 0
    NEAREST = 1
    ZEROS = 2


class Axis(NamedTuple):
    """How a kernel slides along the height or the width."""

    taps: int = 1
    stride: int = 1
    dilation: int = 1
    pad_before: int = 0
    pad_after: int = 0
    subkernel_span: int = 8  # a wider kernel is run in pieces

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def padded_size(self, outputs: int) -> int:
        return (outputs - 1) * self.stride + self.span

    def input_size(self, outputs: int) -> int:
        return max(0, self.padded_size(outputs) - self.pad_before - self.pad_after)

    def subkernels(self) -> list[range]:
        step = self.subkernel_span // self.dilation
        return [range(first, min(first + step, self.taps)) for first in range(0, self.taps, step)]


class Window(NamedTuple):
    y: Axis = Axis()
    x: Axis = Axis()
    upscale: Upscale = Upscale.NONE

    @property
    def is_padded(self) -> bool:
        return any((self.y.pad_before, self.y.pad_after, self.x.pad_before, self.x.pad_after))


class WeightOrder(NamedTuple):
    """The loops in which the MAC array consumes weights; see `weight_order.py`."""

    tap_depth: int  # input channels that are handled for one tap before the next
    run_depth: int  # input channels that lie together, for one output channel
    tap_multiple: int  # a sub-kernel's taps are padded to a multiple of this
    idle_taps: int = 0  # empty taps after each such group
    splits_microblocks: bool = False  # streams share each microblock, or have their own
    groups_stride_phases: bool = False


class Weights(NamedTuple):
    streams: tuple[Span, ...]
    decoders: int
    order: WeightOrder
    fast_format: bool = False  # one stream then holds every decoder's share
    sparse: bool = False  # two of every four weights are zero


class Traversal(Enum):
    DEPTH_FIRST = "depth first"
    PART_KERNEL = "part kernel"
    DEPTHWISE = "depthwise"


class Convolution(NamedTuple):
    window: Window
    traversal: Traversal
    weights: Weights | None  # None is a matrix multiply, whose weights are IFM2


class PoolingMode(Enum):
    MAX = 0
    AVERAGE = 1  # of the elements that are not padding
    REDUCE_SUM = 2
    SUM = 3
    NONE = 4  # passes the accumulators on
    MIN = 5
    ARGMAX_X = 6
    ARGMAX_Y = 7


class Pooling(NamedTuple):
    window: Window
    mode: PoolingMode


class ElementwiseMode(Enum):
    MUL = 0
    ADD = 1
    SUB = 2
    MIN = 3
    MAX = 4
    LRELU = 5
    ABS = 6
    CLZ = 7
    SHR = 8
    SHL = 9
    LSR = 10
    DIV = 11
    CMP_EQ = 0x10
    CMP_NE = 0x11
    CMP_GE = 0x12
    CMP_GT = 0x13
    AND = 0x21
    OR = 0x22
    XOR = 0x23
    NOT = 0x24
    AND_NOT = 0x2A

    @property
    def is_unary(self) -> bool:
        return self.name in ("LRELU", "ABS", "CLZ", "NOT")


class Elementwise(NamedTuple):
    mode: ElementwiseMode
    # These scale the two operands. For LRELU, they scale values from zero up and negative ones.
    scales: tuple[Scale, Scale] = (Scale(), Scale())


class ResizeAxis(NamedTuple):
    """Output i samples the input at (i * step + offset) / unit."""

    unit: int
    step: int
    offset: int


class Resize(NamedTuple):
    bilinear: bool
    y: ResizeAxis
    x: ResizeAxis


class Accumulators(Enum):
    """What the accumulators hold when an operation starts."""

    ZERO = 0
    KEPT = 1
    IFM2 = 2


class Blocking(NamedTuple):
    """How the work is cut up. It changes the order of weights and the time, never a value."""

    block: Shape
    microblock: Shape
    slice_depth: int  # input channels in one job of a convolution or reduce-sum
    blockdep: int
    wide_accumulators: bool
    serpentine: bool = False  # input slices, and rows of taps, run back and forth
    folds_one_row: bool = False  # a 2x2 microblock acts as 1x4 on an output of one row
    buffer_layout: tuple[int, ...] = ()  # a change of layout drains the pipeline


@dataclass(slots=True, unsafe_hash=True)
class Kernel:
    """An operation that computes a feature map. Like a `FeatureMap`, it never changes."""

    offset: int  # of its command in the stream, in bytes
    compute: Convolution | Pooling | Elementwise | Resize
    shape: Shape  # of the result, before any transpose
    ifm: Operand | None
    ifm2: Operand | None
    ofm: Storage | None  # None leaves the result in the accumulators
    output: OutputStage
    blocking: Blocking
    accumulators: Accumulators = Accumulators.ZERO
    # Kernels that have the same pattern differ only in their offsets and their tiles' bases.
    pattern: object = field(default_factory=object, init=False, compare=False, repr=False)
    bases: tuple[int, ...] = field(init=False, compare=False, repr=False)  # of all its tiles

    def __post_init__(self) -> None:
        self.bases = ()
        for operand in self.ifm, self.ifm2, self.ofm:
            for tile in operand.tiles if isinstance(operand, FeatureMap) else ():
                self.bases += (tile.base,)

    def moved(
        self, offset: int, ifm: Operand | None, ifm2: Operand | None, ofm: Storage | None
    ) -> Kernel:
        """Return a kernel of the same pattern, given the same operands at other addresses."""
        rest = self.output, self.blocking, self.accumulators
        kernel = Kernel(offset, self.compute, self.shape, ifm, ifm2, ofm, *rest)
        kernel.pattern = self.pattern
        return kernel

    @property
    def name(self) -> str:
        match self.compute:
            case Convolution(weights=None):
                return "MATMUL"
            case Convolution(traversal=traversal):
                return "DEPTHWISE" if traversal is Traversal.DEPTHWISE else "CONV"
            case Pooling(mode=mode):
                return f"POOL_{mode.name}"
            case Elementwise(mode=elementwise_mode):
                return elementwise_mode.name
            case Resize(bilinear=bilinear):
                return "RESIZE_BILINEAR" if bilinear else "RESIZE_NEAREST"

    @property
    def macs(self) -> int:
        """Count the multiply-accumulates that the result needs, without the NPU's padding."""
        if not isinstance(self.compute, Convolution) or self.ifm is None:
            return 0
        window = self.compute.window
        depth = 1 if self.compute.traversal is Traversal.DEPTHWISE else self.ifm.shape[2]
        height, width, channels = self.shape
        return height * width * channels * window.y.taps * window.x.taps * depth


class DmaIndex(NamedTuple):
    """Row numbers from memory, for a gather or a scatter."""

    numbers: FeatureMap  # int32, of shape (planes, rows, 1)
    scatters: bool


@dataclass(frozen=True)
class Dma:
    """A copy between two ends, each of which is bytes of shape (planes, rows, length).

    An indexed end spans every row that an index could choose.
    """

    offset: int
    source: FeatureMap
    destination: FeatureMap
    index: DmaIndex | None = None


@dataclass(frozen=True)
class Wait:
    offset: int
    for_dma: bool  # False if it waits for kernels
    outstanding: int  # how many may stay unfinished


@dataclass(frozen=True)
class Branch:
    offset: int
    target: int
    conditional: bool  # taken if the last kernel's result is not zero


@dataclass(frozen=True)
class Stop:
    offset: int
    mask: int = 0


@dataclass(frozen=True)
class Fault:
    """The hardware stops here with an error in STATUS."""

    offset: int
    status: Status
    reason: str
    region: int = 0  # for a bus error
    channel: int = 0


Operation: TypeAlias = Kernel | Dma | Wait | Branch | Stop | Fault
