"""Ways to take operators off the host. Each returns None where it does not apply."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace

import numpy as np

from firmware_model.runtime.graph import Graph
from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from firmware_model.tflm.schema import SAME, VALID
from npusim.models.edits.weights import WEIGHTS, weights_of, with_input, with_values

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
FUNCTIONS = ("SIN", "COS", "ELU", "GELU", "SQUARE", "SQRT", "RSQRT", "LOG", "EXP", "HARD_SWISH")
_ANY_SCALE = Quantization((1 / 16,), (0,))
# TFLite fixes the quantisation of these operators' results.
_FIXED_SCALES = {
    "SOFTMAX": Quantization((1 / 256,), (-128,)),
    "LOGISTIC": Quantization((1 / 256,), (-128,)),
    "TANH": Quantization((1 / 128,), (0,)),
}


def is_float(operator: Operator, graph: Subgraph) -> bool:
    operands = (index for index in operator.inputs + operator.outputs if index >= 0)
    return any(graph.tensors[index].dtype.kind == "f" for index in operands)


def with_own_padding(source: Subgraph, numbers: Collection[int]) -> Subgraph | None:
    """Give each convolution VALID padding, and join constant borders to its input.

    The values stay the same. A PAD would not do, as Vela folds it back into the convolution.
    """
    graph = Graph(list(source.tensors))
    for number, operator in enumerate(source.operators):
        is_chosen = number in numbers and operator.name == "CONV_2D"
        if is_chosen and operator.options.padding == SAME and not is_float(operator, source):
            graph.operators.append(_padded(graph, operator))
        else:
            graph.operators.append(operator)
    has_changed = graph.operators != list(source.operators)
    return graph.finish(source.inputs, source.outputs) if has_changed else None


def with_relu(source: Subgraph, numbers: Collection[int]) -> Subgraph | None:
    """Replace each function of one value with RELU."""
    outputs = {source.operators[number].outputs for number in numbers}
    whole = (
        as_int8(source) if any(is_float(source.operators[n], source) for n in numbers) else source
    )
    operators = tuple(
        replace(each, name="RELU", options=None)
        if each.outputs in outputs and each.name in FUNCTIONS
        else each
        for each in whole.operators
    )
    return None if operators == whole.operators else replace(whole, operators=operators)


def without(source: Subgraph, numbers: Collection[int]) -> Subgraph | None:
    """Take the operators out. What they read becomes an output, and what they wrote an input."""
    kept = [each for number, each in enumerate(source.operators) if number not in numbers]
    gone = [source.operators[number] for number in sorted(numbers)]
    read = {index for each in kept for index in each.inputs}
    written = {index for each in kept for index in each.outputs}
    inputs = [i for i in (*source.inputs, *(i for each in gone for i in each.outputs)) if i in read]
    outputs = [*source.outputs, *(index for each in gone for index in each.inputs)]
    ends = tuple(dict.fromkeys(index for index in outputs if index in written))
    return Subgraph(source.tensors, tuple(kept), tuple(inputs), ends) if ends else None


def as_int8(source: Subgraph) -> Subgraph:
    """Quantise every float tensor, and drop the conversions. Only the weights get true scales."""
    graph, same = Graph(list(source.tensors)), dict[int, int]()
    inputs = [*source.inputs]
    for operator in source.operators:
        if not is_float(operator, source):
            graph.operators.append(replace(operator, inputs=_renamed(operator.inputs, same)))
        elif operator.name == "QUANTIZE" and operator.inputs[0] in inputs:
            real, quantised = operator.inputs[0], operator.outputs[0]
            inputs[inputs.index(real)] = same[real] = quantised
        elif operator.name in CONVERSIONS:
            [same[operator.outputs[0]]] = _renamed(operator.inputs, same)
        else:
            renamed = replace(operator, inputs=_renamed(operator.inputs, same))
            graph.operators.append(_quantised(graph, renamed))
    return graph.finish(inputs, _renamed(source.outputs, same))


def _renamed(indices: tuple[int, ...], same: dict[int, int]) -> tuple[int, ...]:
    return tuple(same.get(index, index) for index in indices)


def _quantised(graph: Graph, operator: Operator) -> Operator:
    has_weights = bool(weights_of(operator, graph.finish((), ())))
    for position, index in enumerate(operator.inputs):
        if index < 0 or (tensor := graph.tensors[index]).dtype.kind != "f":
            continue
        if not tensor.data:
            graph.tensors[index] = replace(tensor, dtype=np.dtype("int8"), quantization=_ANY_SCALE)
        elif has_weights and position > WEIGHTS:
            operator = with_input(graph, operator, position, _bias(graph, operator, tensor))
        else:
            operator = with_input(graph, operator, position, _constant(tensor))
    # Operators that only move values need their input's scale on their output.
    values = (graph.tensors[index] for index in operator.inputs if index >= 0)
    given = next((each.quantization for each in values if not each.data), None) or _ANY_SCALE
    for index in operator.outputs:
        if (tensor := graph.tensors[index]).dtype.kind == "f":
            scaling = _FIXED_SCALES.get(operator.name, given)
            graph.tensors[index] = replace(tensor, dtype=np.dtype("int8"), quantization=scaling)
    return operator


def _constant(tensor: Tensor) -> Tensor:
    values = np.nan_to_num(tensor.values.astype(np.float32))
    scale = float(np.abs(values).max()) / 127 or 1
    quantised = with_values(tensor, np.asarray(np.round(values / scale), np.int8))
    return replace(quantised, quantization=Quantization((scale,), (0,)))


def _bias(graph: Graph, operator: Operator, bias: Tensor) -> Tensor:
    factors = (graph.tensors[index].quantization for index in operator.inputs[: WEIGHTS + 1])
    scale = float(np.prod([(each or _ANY_SCALE).scale for each in factors]))
    zeros = with_values(bias, np.zeros(bias.shape, np.int32))
    return replace(zeros, quantization=Quantization((scale,), (0,)))


def _padded(graph: Graph, operator: Operator) -> Operator:
    options, (given, weights, *_) = copy(operator.options), operator.inputs
    result, kernel = graph.tensors[operator.outputs[0]], graph.tensors[weights].shape
    steps = (options.strideH, options.dilationHFactor), (options.strideW, options.dilationWFactor)
    for axis, (stride, dilation) in enumerate(steps, 1):
        reach = (result.shape[axis] - 1) * stride + (kernel[axis] - 1) * dilation + 1
        if (missing := reach - graph.tensors[given].shape[axis]) > 0:
            given = _with_borders(graph, given, axis, missing)
    options.padding = VALID
    return replace(operator, inputs=(given, *operator.inputs[1:]), options=options)


def _with_borders(graph: Graph, index: int, axis: int, total: int) -> int:
    from ai_edge_litert import schema_py_generated as schema

    inner = graph.tensors[index]

    def shape(length: int) -> tuple[int, ...]:
        return (*inner.shape[:axis], length, *inner.shape[axis + 1 :])

    def border(length: int) -> list[int]:
        zeros = np.full(shape(length), (inner.quantization or _ANY_SCALE).zero_point, inner.dtype)
        return [graph.add(with_values(replace(inner, name="border"), zeros))] if length else []

    parts = *border(total // 2), index, *border(total - total // 2)
    wider = replace(inner, name=f"{inner.name} padded", shape=shape(inner.shape[axis] + total))
    options = schema.ConcatenationOptionsT(axis=axis)
    graph.operators.append(Operator("CONCATENATION", parts, (graph.add(wider),), options))
    return graph.operators[-1].outputs[0]
