"""The TFLite operators that more than one kind of layer lowers to."""

from collections.abc import Sequence

import numpy as np

from firmware_model.runtime.tensor import Quantization
from firmware_model.tflm.schema import SAME, VALID
from npusim.errors import BadInput
from npusim.network import probes, shapes
from npusim.network.graph import Call, Graph, Value, options, per_tensor
from npusim.network.probes import Probe
from npusim.network.shapes import Shape, Slide

# ActivationFunctionType in the TFLite schema.
FUSED = {"none": 0, "relu": 1, "relu6": 3}

_LEAKY_RELU_ALPHA = 0.1


def pad(graph: Graph, name: str, value: Value, margins: Sequence[tuple[int, int]]) -> Value:
    shape = tuple(n + sum(margin) for n, margin in zip(value.shape, margins, strict=True))
    call = Call("PAD", [value.index, graph.integers(f"{name}/margins", [(0, 0), *margins])])
    return graph.emit(name, call, shape, probes.pad(value.real, value.shape, margins), value)


def pad_window(graph: Graph, name: str, value: Value, window: Sequence[Slide]) -> Value:
    """`value` with the window's padding as real zeros."""
    margins = [(axis.before, axis.after) for axis in window]
    return pad(graph, f"{name}/pad", value, [*margins, (0, 0)]) if np.any(margins) else value


def padded_for(graph: Graph, name: str, value: Value, window: Sequence[Slide]) -> tuple[Value, int]:
    """A convolution's input and padding mode. What TFLite cannot express becomes a PAD."""
    is_same = all(a == shapes.slide(a.size, a.kernel, a.stride, a.dilation, "same") for a in window)
    if is_same and any(axis.after for axis in window):
        return value, SAME
    return pad_window(graph, name, value, window), VALID


def convolution(operator: str, inputs: list[int], window: Sequence[Slide], padding: int) -> Call:
    down, across = window
    settings = options(
        "Conv2DOptions" if operator == "CONV_2D" else "DepthwiseConv2DOptions",
        padding=padding,
        strideH=down.stride,
        strideW=across.stride,
        dilationHFactor=down.dilation,
        dilationWFactor=across.dilation,
    )
    return Call(operator, inputs, settings)


def pool(graph: Graph, name: str, value: Value, window: Sequence[Slide], maximum: bool) -> Value:
    down, across = window
    settings = options(
        "Pool2DOptions",
        padding=SAME if any(axis.before or axis.after for axis in window) else VALID,
        strideH=down.stride,
        strideW=across.stride,
        filterHeight=down.kernel,
        filterWidth=across.kernel,
    )
    call = Call("MAX_POOL_2D" if maximum else "AVERAGE_POOL_2D", [value.index], settings)
    shape = (down.positions, across.positions, value.shape[-1])
    return graph.emit(name, call, shape, probes.pool(value.real, window, maximum), value)


def reshape(graph: Graph, name: str, value: Value, shape: Shape) -> Value:
    inputs = [value.index, graph.integers(f"{name}/shape", (1, *shape))]
    call = Call("RESHAPE", inputs, options("ReshapeOptions", newShape=[1, *shape]))
    return graph.emit(name, call, shape, probes.reshape(value.real, value.shape, shape), value)


def barrier(graph: Graph, name: str, value: Value) -> Value:
    """An average of one element: it changes no value, and Vela merges nothing across it."""
    if any(op.name == "AVERAGE_POOL_2D" and value.index in op.outputs for op in graph.operators):
        return value
    if len(value.shape) != 3:
        image = reshape(graph, f"{name}/image", value, (1, 1, *value.shape)[-3:])
        return reshape(graph, f"{name}/back", barrier(graph, name, image), value.shape)
    return pool(graph, name, value, [Slide(size, 1, 1) for size in value.shape[:2]], maximum=False)


def activated(
    graph: Graph,
    name: str,
    call: Call,
    shape: Shape,
    real: Probe,
    function: str,
    given: Quantization | None,
) -> Value:
    """An operator and its activation, fused if TFLite can fuse it."""
    if function not in FUSED:
        value = graph.emit(f"{name}/linear", call, shape, real)
        return activation(graph, name, value, function, given)
    call.options.fusedActivationFunction = FUSED[function]
    real = _apply(function, real)
    return graph.emit(name, call, shape, real, given)


def activation(
    graph: Graph,
    name: str,
    value: Value,
    function: str,
    given: Quantization | None,
    alpha: float = _LEAKY_RELU_ALPHA,
) -> Value:
    scale: Quantization | Value | None = given
    if function in ("sigmoid", "tanh", "softmax"):
        scale = _unit_range(graph, signed=function == "tanh")
    elif function == "relu6":  # TFLite Micro's kernel only clamps
        scale = value
    elif function == "hard_swish" and graph.dtype == np.int16:
        raise BadInput("TFLite has no int16 hard_swish; use int8 or another activation")
    settings = None
    if function == "softmax":
        settings = options("SoftmaxOptions", beta=1.0)
    elif function == "leaky_relu":
        settings = options("LeakyReluOptions", alpha=alpha)
    call = Call("LOGISTIC" if function == "sigmoid" else function.upper(), [value.index], settings)
    real = _apply(function, value.real, alpha)
    if given and given != (scale.quantization if isinstance(scale, Value) else scale):
        value = graph.emit(f"{name}/{function}", call, value.shape, real, scale)
        return graph.rescale(name, value, given)
    return graph.emit(name, call, value.shape, real, scale)


def _unit_range(graph: Graph, signed: bool) -> Quantization:
    """The quantisation that TFLite prescribes for results from 0, or -1, to 1."""
    if graph.dtype == np.int16:
        return per_tensor(1 / 32768)
    return per_tensor(1 / 128) if signed else per_tensor(1 / 256, -128)


def _apply(function: str, x: Probe, alpha: float = 0.0) -> Probe:
    match function:
        case "relu":
            x = np.maximum(x, 0)
        case "relu6":
            x = np.clip(x, 0, 6)
        case "leaky_relu":
            x = np.maximum(x, alpha * x)
        case "sigmoid":
            x = (np.tanh(x / 2) + 1) / 2
        case "tanh":
            x = np.tanh(x)
        case "hard_swish":
            x = x * np.clip(x + 3, 0, 6) / 6
        case "softmax":
            powers = np.exp(x - x.max(-1, keepdims=True))
            x = powers / powers.sum(-1, keepdims=True)
    return x
