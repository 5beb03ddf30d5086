"""A network described as layers. Shapes leave out the batch, which is always 1."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from npusim.config.base import Settings, refusal, suggest
from npusim.config.layer_values import (
    Count,
    Extent,
    FileOrNumbers,
    FractionBits,
    Function,
    Margins,
    Name,
    Names,
    Padding,
    PaddingOrMargins,
    Pair,
    Scale,
    Share,
    Spread,
    Values,
    Word,
    as_word,
    several,
)

MAX_NESTING = 16
PREVIOUS = "previous"
BLOCK_INPUT = "block_input"


class _Quantised(Settings):
    scale: Scale | None = None
    """real = scale * (quantised - zero_point). Left out, both are chosen to fit the values."""
    zero_point: int | None = None
    """Goes with `scale`; by default, the middle of the type's range."""

    @model_validator(mode="after")
    def _zero_point_has_a_scale(self) -> Self:
        if self.zero_point is not None and self.scale is None:
            raise ValueError("zero_point needs a scale beside it")
        return self


class Input(_Quantised):
    name: Name = "input"
    """What layers call it."""
    shape: Annotated[tuple[Count, ...], several(int), Field(min_length=1)]
    """[height, width, channels], [rows, channels] or [features]."""

    @model_validator(mode="after")
    def _has_one_batch(self) -> Self:
        if len(self.shape) > 3 and self.shape[:-3] != (1,):
            raise ValueError(f"shape {list(self.shape)} should be [height, width, channels]")
        return self


class _Layer(Settings):
    name: Name | None = None
    """Its label in tables, and what other layers call it. By default: conv1, conv2, ..."""
    input: Names = (PREVIOUS,)
    """What it reads: names of inputs or earlier layers, `previous` or `block_input`."""


class _Activated(_Layer, _Quantised):
    activation: Annotated[Literal["none", Function], Word] = "none"
    """Applied to the result."""


class _Trained(_Layer):
    weights: Values | None = None
    """In TFLite's layout. Left out, they are drawn from the network's seed."""
    bias: Annotated[bool | str | list[Any], FileOrNumbers] = True
    """One value for each output channel, or false. True is seeded if the weights are."""
    sparsity: Share | None = None
    """Replaces the network's, for this layer."""


class Weighted(_Trained, _Activated):
    weight_scale: Annotated[tuple[Scale, ...], several(float)] = (1.0,)
    """The real value of one step of integer `weights`: one, or one for each output channel."""
    spread: Spread | None = None
    """Replaces the network's, for this layer."""


class _Sliding(Weighted):
    kernel: Pair
    """One number, or [height, width]."""
    stride: Pair = (1, 1)
    """One number, or [down, across]."""
    dilation: Pair = (1, 1)
    """One number, or [down, across]."""
    padding: PaddingOrMargins = "same"
    """TensorFlow's `same` or `valid`, or the [rows, columns] of zeros on each side."""


class Conv(_Sliding):
    type: Literal["conv"]
    filters: Count
    """The output channels."""


class Depthwise(_Sliding):
    type: Literal["depthwise"]
    multiplier: Count = 1
    """The output channels for each input channel."""


class TransposedConv(Weighted):
    type: Literal["transposed_conv"]
    filters: Count
    """The output channels."""
    kernel: Pair
    """One number, or [height, width]."""
    stride: Pair = (1, 1)
    """The factor by which the map grows."""
    padding: Padding = "same"
    """As in TensorFlow."""


class FullyConnected(Weighted):
    type: Literal["fully_connected"]
    units: Count
    """The outputs. The input is flattened."""


class _Pool(_Layer):
    kernel: Pair | None = None
    """One number, or [height, width]. By default, the whole map."""
    stride: Pair | None = None
    """By default, the kernel."""
    padding: Padding = "valid"
    """As in TensorFlow."""


class MaxPool(_Pool):
    type: Literal["max_pool"]


class AveragePool(_Pool):
    type: Literal["average_pool"]
    count_padding: bool = False
    """Whether padding counts as zeros in the average."""


class Elementwise(_Activated):
    type: Literal["add", "sub", "mul"]
    constant: Annotated[float | str | list[Any] | None, FileOrNumbers] = None
    """Real values that take the place of a second input."""


class Concat(_Layer):
    type: Literal["concat"]
    axis: int = -1
    """0 is height, 1 width, and 2 or -1 channels."""


class Pad(_Layer):
    type: Literal["pad"]
    height: Margins = (0, 0)
    """The rows of zeros: one number, or [above, below]."""
    width: Margins = (0, 0)
    """One number, or [left, right]."""
    channels: Margins = (0, 0)
    """One number, or [before, after]."""


class Mean(_Layer, _Quantised):
    type: Literal["mean"]
    axes: Annotated[tuple[int, ...], several(int), Field(min_length=1)] | None = None
    """By default, all but the channels."""
    keep_dims: bool = True
    """Whether the averaged axes stay, with a length of 1."""


class Resize(_Layer):
    type: Literal["resize"]
    factor: Pair | None = None
    """How many times larger the map becomes."""
    size: Pair | None = None
    """The new [height, width], in place of a factor."""
    method: Annotated[Literal["nearest", "bilinear"], Word] = "nearest"
    """How the new values are found."""
    align_corners: bool = False
    """As in TensorFlow."""
    half_pixel_centers: bool = False
    """As in TensorFlow."""

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if (self.factor is None) == (self.size is None):
            raise ValueError("give either factor or size")
        if self.align_corners and self.half_pixel_centers:
            raise ValueError("align_corners and half_pixel_centers cannot both be true")
        return self


class Reshape(_Layer):
    type: Literal["reshape"]
    shape: Annotated[tuple[int, ...], several(int), Field(min_length=1, max_length=3)]
    """One length may be -1, for whatever is left."""


class Activation(_Layer, _Quantised):
    type: Literal["relu", "relu6", "sigmoid", "tanh", "hard_swish"]


class LeakyRelu(_Layer, _Quantised):
    type: Literal["leaky_relu"]
    alpha: Share = 0.1
    """The slope below zero."""


class Softmax(_Layer):
    type: Literal["softmax"]


class FixedPoint(_Layer):
    input_fraction: FractionBits
    """The fraction bits of the int16 input."""
    accumulator_fraction: FractionBits
    """The fraction bits of the sum."""
    output_fraction: FractionBits
    """The fraction bits of the int16 output."""


class FixedConv(FixedPoint, _Trained):
    type: Literal["fixed_conv"]
    filters: Count
    """The output channels."""
    kernel: Pair
    """One number, or [height, width]."""
    stride: Pair = (1, 1)
    """One number, or [down, across]."""
    centre: Margins | None = None
    """The kernel's [row, column] that lies over the output's position. By default, the middle."""
    padding: Padding = "same"
    """`valid` keeps only the positions where the whole kernel lies on the input."""
    weight_bits: Literal[8, 16] = 16
    """With 8 the NPU can run the layer. Weights have accumulator less input fraction bits."""
    activation: Annotated[Literal["none", "relu"], Word] = "none"
    """Applied before the pool."""
    pool: Pair = (1, 1)
    """The window of the fused max pool."""
    pool_stride: Pair | None = None
    """By default, the window."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.accumulator_fraction < max(self.input_fraction, self.output_fraction):
            raise ValueError("accumulator_fraction is below input_fraction or output_fraction")
        if self.centre and self.padding == "valid":
            raise ValueError("centre has no effect with valid padding; leave one of them out")
        if self.centre and any(
            at >= size for at, size in zip(self.centre, self.kernel, strict=True)
        ):
            raise ValueError(f"centre {list(self.centre)} is outside the kernel; it counts from 0")
        return self


class FixedLrn(FixedPoint):
    """x / (k + alpha * the sum of x squared over `size` channels) ** beta."""

    type: Literal["fixed_lrn"]
    size: Extent = 5
    """The channels in the window."""
    alpha: Annotated[float, Field(ge=0, le=1e6)] = 1e-4
    """The weight of the sum, which is not divided by `size`."""
    beta: Annotated[float, Field(ge=0, le=8)] = 0.75
    """The exponent."""
    k: Annotated[float, Field(ge=1e-12, le=1e6)] = 2.0
    """The offset."""


class Repeat(_Layer):
    type: Literal["repeat"]
    times: Annotated[int, Field(gt=0, lt=1 << 63)] = 1
    """How often the layers run in a row, each time with weights of their own."""
    layers: "Layers"
    """The block."""


Primitive = (
    Conv | Depthwise | TransposedConv | FullyConnected | MaxPool | AveragePool | Elementwise
    | Concat | Pad | Mean | Resize | Reshape | Activation | LeakyRelu | Softmax
    | FixedConv | FixedLrn
)  # fmt: skip
TYPES = [
    name
    for model in (*get_args(Primitive), Repeat)
    for name in get_args(model.__annotations__["type"])
]
# Other frameworks use these names, whose spelling alone would not suggest the right type.
_KNOWN_AS = {
    "dense": "fully_connected", "linear": "fully_connected", "fc": "fully_connected",
    "flatten": "reshape", "upsample": "resize", "logistic": "sigmoid", "lrn": "fixed_lrn",
    "deconv": "transposed_conv", "conv_transpose": "transposed_conv", "block": "repeat",
}  # fmt: skip


def _typed(layer: Any) -> Any:
    if not isinstance(layer, Mapping):
        return layer
    if "type" not in layer:
        raise ValueError(f"a layer needs a type; choose from {', '.join(TYPES)}")
    kind = as_word(str(layer["type"]))
    if kind not in TYPES:
        hint = suggest(_KNOWN_AS.get(kind, kind), TYPES)
        raise ValueError(f"unknown layer type '{kind:.60}'; {hint}")
    return {**layer, "type": kind}


Layer = Annotated[Primitive | Repeat, Field(discriminator="type"), BeforeValidator(_typed)]
Layers = Annotated[list[Layer], Field(min_length=1)]


def _inputs(value: Any) -> Any:
    """A bare shape or a single table stands for a list of one input."""
    if isinstance(value, list | tuple) and any(isinstance(v, Mapping | Input) for v in value):
        return value
    return [value if isinstance(value, Mapping | Input) else {"shape": value}]


class Network(Settings):
    """A quantised network, from which a `.tflite` is built."""

    input: Annotated[
        tuple[Input, ...], BeforeValidator(_inputs, int | list[int] | Input | list[Input])
    ]
    """A shape, a table with `shape`, `name`, `scale` and `zero_point`, or a list of such tables."""
    layers: Layers
    """In the order in which they run."""
    output: Annotated[Names, Field(min_length=1)] = (PREVIOUS,)
    """The layers whose results the network returns. By default, the last."""
    dtype: Annotated[Literal["int8", "uint8", "int16"], Word] = "int8"
    """The type of the inputs and outputs. int16 has 8-bit weights."""
    seed: Annotated[int, Field(ge=0, lt=1 << 32)] = 0
    """Of the weights that no file gives."""
    sparsity: Share = 0.0
    """The share of seeded weights that are zero."""
    spread: Spread = 40.0
    """The standard deviation of the other seeded weights, in integer steps."""

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise refusal(error, "network") from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_deep_nesting(cls, values: Any) -> Any:
        level = [values]
        for _ in range(MAX_NESTING + 2):
            blocks = [block.get("layers") for block in level if isinstance(block, Mapping)]
            level = [item for block in blocks if isinstance(block, list | tuple) for item in block]
        if level:
            raise ValueError(f"repeats are nested more than {MAX_NESTING} deep")
        return values
