"""What the kernels are told about an operation. It is all 64-bit integers, laid out in order.

The kernels check nothing and know no shape. They follow lists of 32-bit offsets, which
`layout.py` has checked, and take the 16 channels of a brick at once.
"""

from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from npusim.program.operands import BRICK_DEPTH

LANES = BRICK_DEPTH
GROUP = 4  # pixels that a convolution keeps in registers together
BAND = 64  # pixels whose accumulators stay in the first cache until they are scaled
PADDING = -1  # the offset of a pixel that is not in memory
TERMS = 5  # rows of a table of `Factors`, each with a value for every lane

Memory = TypeVar("Memory")  # an array while the plan is made, and its address when it is run


class Work(IntEnum):
    CONVOLVE = 0
    DEPTHWISE = 1
    POOL_SUM = 2
    POOL_AVERAGE = 3
    POOL_MAX = 4
    POOL_MIN = 5
    MUL = 6
    ADD = 7
    SUB = 8
    MIN = 9
    MAX = 10
    LRELU = 11
    ABS = 12
    CLZ = 13
    SHR = 14
    SHL = 15


class Element(IntEnum):
    """The types of feature maps. Each value, without its sign, is a size in bytes."""

    INT8 = 1
    UINT8 = -1
    INT16 = 2
    INT32 = 4


class Map(NamedTuple, Generic[Memory]):
    """A feature map in memory."""

    memory: Memory
    size_bytes: int  # of the memory
    offsets: Memory  # in bytes, of each pixel's first channel
    pixels: int
    depth: int
    stride_brick: int
    element: int


class Input(NamedTuple, Generic[Memory]):
    """An operand. It is first copied out of memory, so the output can overwrite it."""

    stored: Map[Memory]
    padding: int
    values: Memory  # the copy, in NHWC: 16 bits for a convolution, and otherwise 32
    origins: Memory  # for each output pixel, the index of its first value
    is_shared: int  # every output channel reads the same value
    zero_point: int
    factors: Memory  # of an elementwise operand


class Output(NamedTuple, Generic[Memory]):
    stored: Map[Memory]
    factors: Memory  # for each brick
    rounds_by_sign: int  # it matters that negative values are rounded in another way
    low: int
    high: int
    zero_point: int  # added after the clamp; with a table, this gives the index
    table: Memory  # of 32-bit results
    has_table: int


class Plan(NamedTuple, Generic[Memory]):
    work: int
    ifm: Input[Memory]
    ifm2: Input[Memory]
    taps: Memory  # the index of each value in a window, from its origin
    tap_count: int
    weights: Memory  # 16 bits, by brick, tap and lane; a convolution's taps are pairs of values
    counts: Memory  # for each output pixel, what an average is divided by
    band: Memory  # 32-bit accumulators, and then results, of one brick of a band of pixels
    spare: Memory  # room for a brick that memory holds only a part of
    output: Output[Memory]
