"""Give layers fewer output channels, and carry that through the layers that follow."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from math import prod

import numpy as np

from firmware_model.runtime.graph import Graph
from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.schema import RESHAPES
from npusim.models.edits.weights import WEIGHTS, cut, weights_of, with_input, with_values

_CHOOSERS = ("CONV_2D", "FULLY_CONNECTED")  # Their weights alone say how many channels they give.
_BINARY = ("ADD", "SUB", "MUL", "DIV", "MINIMUM", "MAXIMUM", "SQUARED_DIFFERENCE", "PRELU")
_CHANNEL_WISE = (
    *_BINARY, "AVERAGE_POOL_2D", "MAX_POOL_2D", "MEAN", "SUM", "REDUCE_MAX", "PAD", "PADV2",
    "MIRROR_PAD", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "QUANTIZE", "DEQUANTIZE", "RELU",
    "RELU6", "RELU_N1_TO_1", "LEAKY_RELU", "HARD_SWISH", "GELU", "ELU", "LOGISTIC", "TANH", "ABS",
    "EXP", "RSQRT", "SOFTMAX",
)  # fmt: skip
_BIAS = 2


class _Stuck(Exception):
    """An operator cannot follow the change of its input."""


def choosers_of(graph: Subgraph) -> dict[int, frozenset[int]]:
    """Return, for each tensor, the operators that set its channels, which must change together."""
    origin: dict[int, int] = {}
    tied: dict[int, frozenset[int]] = {}
    for number, operator in enumerate(graph.operators):
        if operator.name in _CHOOSERS and weights_of(operator, graph):
            origin[operator.outputs[0]], tied[number] = number, frozenset({number})
        elif operator.name in (*_CHANNEL_WISE, *RESHAPES, "DEPTHWISE_CONV_2D"):
            channels = graph.tensors[operator.outputs[0]].shape[-1:]
            flattens = operator.name in RESHAPES
            alike = (
                i for i in operator.inputs if flattens or graph.tensors[i].shape[-1:] == channels
            )
            if group := frozenset(n for i in alike if i in origin for n in tied[origin[i]]):
                origin[operator.outputs[0]] = min(group)
                tied |= dict.fromkeys(group, group)
    return {index: tied[number] for index, number in origin.items()}


def narrowed(source: Subgraph, channels: Mapping[int, int]) -> Subgraph | None:
    """`channels` is by operator. Return None if a layer cannot follow, or an output changes."""
    graph = Graph(list(source.tensors))
    try:
        for number, operator in enumerate(source.operators):
            has_changed = any(graph.tensors[i] is not source.tensors[i] for i in _given(operator))
            if has_changed or number in channels:
                graph.operators.append(_followed(graph, source, operator, channels.get(number)))
            else:
                graph.operators.append(operator)
    except _Stuck:
        return None
    if any(graph.tensors[index] is not source.tensors[index] for index in source.outputs):
        return None
    return graph.finish(source.inputs, source.outputs)


def _given(operator: Operator) -> list[int]:
    return [index for index in operator.inputs if index >= 0]


def _followed(graph: Graph, source: Subgraph, operator: Operator, wanted: int | None) -> Operator:
    """Return the operator with constants that fit, and set its output's shape in `graph`."""
    if len(operator.outputs) != 1 or not (output := source.tensors[operator.outputs[0]]).shape:
        raise _Stuck
    pairs = [(source.tensors[index], graph.tensors[index]) for index in _given(operator)]
    old, new = next((pair for pair in pairs if pair[0] is not pair[1]), pairs[0])
    channels, weights = output.shape[-1], weights_of(operator, source)
    if weights and operator.name == "DEPTHWISE_CONV_2D":
        channels = _scaled(channels, old, new)
        operator = _with_weights(graph, operator, cut(weights, -1, channels), channels)
    elif weights:
        channels = wanted or channels
        weights = cut(cut(weights, -1, _scaled(weights.shape[-1], old, new)), 0, channels)
        operator = _with_weights(graph, operator, weights, wanted)
    elif operator.name in RESHAPES and channels % old.shape[-1] == 0:
        channels = _scaled(channels, old, new)
        operator = _reshaping(graph, operator, (*output.shape[:-1], channels))
    elif operator.name == "CONCATENATION" and old.shape[-1] != channels:
        channels = sum(after.shape[-1] for _, after in pairs)
    elif operator.name in (*_CHANNEL_WISE, "CONCATENATION") and old.shape[-1] == channels:
        operator = _alike(graph, operator, channels, new.shape[-1])
        channels = new.shape[-1]
    else:
        raise _Stuck
    if channels != output.shape[-1]:
        graph.tensors[operator.outputs[0]] = replace(output, shape=(*output.shape[:-1], channels))
    return operator


def _scaled(length: int, old: Tensor, new: Tensor) -> int:
    scaled, rest = divmod(length * prod(new.shape), prod(old.shape) or 1)
    if rest or not scaled:
        raise _Stuck
    return scaled


def _with_weights(
    graph: Graph, operator: Operator, weights: Tensor, biases: int | None
) -> Operator:
    operator = with_input(graph, operator, WEIGHTS, weights)
    if biases and len(_given(operator)) > _BIAS:
        if not (bias := graph.tensors[operator.inputs[_BIAS]]).data:
            raise _Stuck
        return with_input(graph, operator, _BIAS, cut(bias, 0, biases))
    return operator


def _reshaping(graph: Graph, operator: Operator, shape: tuple[int, ...]) -> Operator:
    if operator.name != "RESHAPE":
        return operator
    if options := copy(operator.options):
        options.newShape = list(shape)
    operator = replace(operator, options=options)
    if len(_given(operator)) == 1:
        return operator
    stated = with_values(graph.tensors[operator.inputs[1]], np.array(shape, np.int32))
    return with_input(graph, operator, 1, stated)


def _alike(graph: Graph, operator: Operator, before: int, after: int) -> Operator:
    """Every operand that had as many channels as the result must have as few as it has now."""
    operands = operator.inputs if operator.name in (*_BINARY, "CONCATENATION") else ()
    for position, tensor in enumerate([graph.tensors[index] for index in operands]):
        if tensor.data and tensor.shape[-1:] == (before,):
            operator = with_input(graph, operator, position, cut(tensor, -1, after))
        elif tensor.shape[-1:] not in ((), (1,), (after,)):
            raise _Stuck
    return operator
