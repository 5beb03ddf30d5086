"""Small models that meet each known fault of Vela, and their twins that go round it."""

from dataclasses import replace

import numpy as np

from firmware_model.tflm.model import Model, Operator, Subgraph
from tests.firmware_model.tflm.graphs import constant, options, single, tensor

MAP = (1, 5, 6, 8)


def in_series(*models, shown=()):
    """Each model's one operator feeds the next. The results of `shown` are outputs as well."""
    tensors, operators = [], []
    for (graph,) in (model.subgraphs for model in models):
        (operator,), base = graph.operators, len(tensors)
        inputs = [base + index for index in operator.inputs]
        inputs[0] = operators[-1].outputs[0] if operators else inputs[0]
        tensors += [replace(t, name=f"tensor {base + n}") for n, t in enumerate(graph.tensors)]
        outputs = (base + operator.outputs[0],)
        operators.append(Operator(operator.name, tuple(inputs), outputs, operator.options))
    outputs = tuple(operators[number].outputs[0] for number in (*shown, -1))
    return Model((Subgraph(tuple(tensors), tuple(operators), (0,), outputs),))


def activation(shape=MAP, dtype="int8"):
    return tensor(shape, dtype, 0.37, -2 * (dtype == "int8"))


def reducing(name, shape, axes, keeps=True, dtype="int8"):
    result = [1 if n in axes else size for n, size in enumerate(shape) if keeps or n not in axes]
    inputs = [activation(shape, dtype), constant(axes)]
    return single(name, inputs, [activation(result, dtype)], options("Reducer", keepDims=keeps))


def summing(shape, axes, scale=0.37):
    result = [1 if axis in axes else size for axis, size in enumerate(shape)]
    inputs = [tensor(shape, "int8", 0.1, 3), constant(axes)]
    return single(
        "SUM", inputs, [tensor(result, "int8", scale, -2)], options("Reducer", keepDims=1)
    )


def reshaping(shape, result):
    return single("RESHAPE", [activation(shape), constant(result)], [activation(result)])


def resizing(depth, size=(7, 9), **flags):
    inputs = [activation((1, 5, 6, depth)), constant(size)]
    table = options("ResizeNearestNeighbor", **flags)
    return single("RESIZE_NEAREST_NEIGHBOR", inputs, [activation((1, *size, depth))], table)


def convolving(shape, filters=4, gain=8, dtype="int8", bias="int32", kernel=1):
    weights = np.random.RandomState(0).randint(-127, 128, (filters, kernel, kernel, shape[3]))
    inputs = [
        activation(shape, dtype),
        constant(weights, "int8", 0.01),
        constant([0] * filters, bias, 0.0037),
    ]
    result = 1, shape[1] - kernel + 1, shape[2] - kernel + 1, filters
    table = options("Conv2D", strideW=1, strideH=1, padding=int(kernel > 1))
    return single("CONV_2D", inputs, [tensor(result, dtype, 0.0037 * 127 / gain)], table)


def dividing(dtype="int8"):
    operand = tensor(MAP, dtype, None if dtype == "int32" else 0.1)
    return single(
        "DIV",
        [operand] * 2,
        [tensor(MAP, dtype, None if dtype == "int32" else 0.05)],
        options("Div"),
    )


def padded_convolution(shown):
    padded = 1, 7, 8, 8
    border = constant([[0, 0], [1, 1], [1, 1], [0, 0]])
    pad = single("PAD", [activation(), border], [activation(padded)])
    return in_series(pad, convolving(padded, gain=0.2, kernel=3), shown=shown)


def between_uint8(*models, shape=MAP):
    """The converter's wrapping for uint8 ends, where the second QUANTIZE undoes the first."""
    ends = [tensor(each, "uint8", 0.37, 126) for each in (MAP, shape)]
    first = single("QUANTIZE", ends[:1], [activation()])
    return in_series(first, *models, single("QUANTIZE", [activation(shape)], ends[1:]))


def rescaled_relu6():
    return single("RELU6", [tensor(MAP, "int8", 0.1)], [tensor(MAP, "int8", 0.03, -128)])


def wide_rsqrt():
    return single("RSQRT", [tensor(MAP, "int16", 2e-4)], [tensor(MAP, "int16", 1e-4)])
