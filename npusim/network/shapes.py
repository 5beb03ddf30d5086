"""The shape of each layer's result and weights. Shapes leave out the batch."""

from dataclasses import dataclass
from itertools import zip_longest
from math import prod

from npusim.config import layers
from npusim.errors import BadInput

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    size: int
    kernel: int
    stride: int
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        return (self.before + self.size + self.after - self.span) // self.stride + 1


def slide(size: int, kernel: int, stride: int, dilation: int, padding: str | int) -> Slide:
    span = (kernel - 1) * dilation + 1
    if padding == "same":
        total = max(0, (size - 1) // stride * stride + span - size)
    else:
        total = 2 * padding if isinstance(padding, int) else 0
    if span > size + total:
        raise BadInput(
            f"a window of {span} does not fit an input of {size}; "
            'use a smaller kernel or padding = "same"'
        )
    return Slide(size, kernel, stride, dilation, total // 2, total - total // 2)


def slides(
    layer: layers.Conv | layers.Depthwise | layers.MaxPool | layers.AveragePool | layers.FixedConv,
    shape: Shape,
) -> list[Slide]:
    """The layer's window along the height and along the width."""
    size = _feature_map(shape)[:2]
    kernel = layer.kernel or size
    stride = layer.stride or layer.kernel or (size if layer.padding == "same" else (1, 1))
    if isinstance(layer, layers.FixedConv) and layer.padding == "same":
        centre = layer.centre or [(taps - 1) // 2 for taps in kernel]
        return [
            Slide(n, taps, step, 1, at, max(0, (n - 1) // step * step + taps - at - n))
            for n, taps, step, at in zip(size, kernel, stride, centre, strict=True)
        ]
    dilation = getattr(layer, "dilation", (1, 1))
    padding = (layer.padding,) * 2 if isinstance(layer.padding, str) else layer.padding
    return [slide(size[i], kernel[i], stride[i], dilation[i], padding[i]) for i in (0, 1)]


def transposed_slides(layer: layers.TransposedConv, shape: Shape) -> list[Slide]:
    """The convolution that this layer is the transpose of: its `size` is this layer's output."""
    return [
        slide(n * step + (layer.padding == "valid") * max(0, k - step), k, step, 1, layer.padding)
        for n, k, step in zip(_feature_map(shape)[:2], layer.kernel, layer.stride, strict=True)
    ]


def fused_pool_slides(layer: layers.FixedConv, shape: Shape) -> list[Slide]:
    moves = zip(slides(layer, shape), layer.pool, layer.pool_stride or layer.pool, strict=True)
    pools = [Slide(conv.positions, window, step) for conv, window, step in moves]
    if any(pool.kernel > pool.size for pool in pools):
        sizes = [pool.size for pool in pools]
        raise BadInput(f"pool {list(layer.pool)} does not fit the convolution's result of {sizes}")
    return pools


def result_shape(layer: layers.Primitive, inputs: list[Shape]) -> Shape:
    """Raises `BadInput` if the layer cannot take these inputs."""
    _check_input_count(layer, len(inputs))
    shape = inputs[0]
    match layer:
        case layers.Conv():
            return (*_positions(slides(layer, shape)), layer.filters)
        case layers.Depthwise():
            return (*_positions(slides(layer, shape)), shape[-1] * layer.multiplier)
        case layers.MaxPool() | layers.AveragePool():
            return (*_positions(slides(layer, shape)), shape[-1])
        case layers.FixedConv():
            return (*_positions(fused_pool_slides(layer, shape)), layer.filters)
        case layers.TransposedConv():
            return (*(axis.size for axis in transposed_slides(layer, shape)), layer.filters)
        case layers.FullyConnected():
            return (layer.units,)
        case layers.Elementwise():
            return broadcast(shape, inputs[-1])
        case layers.Concat():
            return _joined(inputs, axis_number(layer.axis, shape))
        case layers.Pad():
            margins = (layer.height, layer.width, layer.channels)
            return tuple(n + sum(m) for n, m in zip(_feature_map(shape), margins, strict=True))
        case layers.Mean():
            axes = mean_axes(layer, shape)
            if layer.keep_dims:
                return tuple(1 if axis in axes else n for axis, n in enumerate(shape))
            if len(axes) == len(shape):
                raise BadInput("a mean over every axis needs keep_dims = true")
            return tuple(n for axis, n in enumerate(shape) if axis not in axes)
        case layers.Resize():
            height, width, channels = _feature_map(shape)
            down, across = layer.factor or (1, 1)
            return (*(layer.size or (height * down, width * across)), channels)
        case layers.Reshape():
            return _reshaped(shape, layer.shape)
    return shape


def weight_shape(layer: layers.Primitive, shape: Shape) -> Shape | None:
    """In TFLite's layout."""
    match layer:
        case layers.Conv() | layers.TransposedConv() | layers.FixedConv():
            return (layer.filters, *layer.kernel, shape[-1])
        case layers.Depthwise():
            return (1, *layer.kernel, shape[-1] * layer.multiplier)
        case layers.FullyConnected():
            return (layer.units, prod(shape))
    return None


def broadcast(first: Shape, second: Shape) -> Shape:
    pairs = list(zip_longest(first[::-1], second[::-1], fillvalue=1))
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise BadInput(f"shapes {list(first)} and {list(second)} do not match or broadcast")
    return tuple(max(pair) for pair in reversed(pairs))


def axis_number(axis: int, shape: Shape) -> int:
    if not -len(shape) <= axis < len(shape):
        raise BadInput(f"shape {list(shape)} has no axis {axis}; axes count from 0, with no batch")
    return axis % len(shape)


def mean_axes(layer: layers.Mean, shape: Shape) -> tuple[int, ...]:
    axes = layer.axes or range(max(1, len(shape) - 1))
    return tuple(sorted({axis_number(axis, shape) for axis in axes}))


def _check_input_count(layer: layers.Primitive, count: int) -> None:
    if isinstance(layer, layers.Concat):
        if count < 2:
            raise BadInput('needs two inputs or more, such as input = ["left", "right"]')
    elif isinstance(layer, layers.Elementwise) and layer.constant is None:
        if count != 2:
            raise BadInput('needs two inputs, such as input = ["previous", "skip"], or a constant')
    elif count != 1:
        raise BadInput(f"takes one input, not {count}")


def _feature_map(shape: Shape) -> Shape:
    if len(shape) != 3:
        raise BadInput(f"needs [height, width, channels] but gets {list(shape)}; reshape it first")
    return shape


def _positions(window: list[Slide]) -> Shape:
    return tuple(axis.positions for axis in window)


def _joined(inputs: list[Shape], axis: int) -> Shape:
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in inputs}) > 1:
        shapes = " and ".join(str(list(shape)) for shape in dict.fromkeys(inputs))
        raise BadInput(f"shapes {shapes} may differ only along axis {axis}")
    return (*inputs[0][:axis], sum(shape[axis] for shape in inputs), *inputs[0][axis + 1 :])


def _reshaped(shape: Shape, wanted: Shape) -> Shape:
    rest = prod(shape) // max(1, -prod(wanted))
    result = tuple(rest if n == -1 else n for n in wanted)
    if wanted.count(-1) > 1 or min(result) < 1 or prod(result) != prod(shape):
        raise BadInput(f"cannot reshape {list(shape)}, {prod(shape):,} values, to {list(wanted)}")
    return result
