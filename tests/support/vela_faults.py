"""Small models that meet each known fault of Vela, and their twins that go round it."""

from dataclasses import replace

import numpy as np

from firmware_model.runtime.model import Model, Operator, Subgraph
from tests.firmware_model.tflm.graphs import constant, delay_line, options, single, tensor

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


def copying(shape):
    table = options("Pool2D", strideW=1, strideH=1, filterWidth=1, filterHeight=1)
    return single("AVERAGE_POOL_2D", [activation(shape)], [activation(shape)], table)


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
    operand = tensor(MAP, dtype, 0.1)
    return single(
        "DIV",
        [operand] * 2,
        [tensor(MAP, dtype, 0.05)],
        options("Div"),
    )


def padded_convolution(shown):
    padded = 1, 7, 8, 8
    border = constant([[0, 0], [1, 1], [1, 1], [0, 0]])
    pad = single("PAD", [activation(), border], [activation(padded)])
    return in_series(pad, convolving(padded, gain=0.2, kernel=3), shown=shown)


def pooled_to_uint8(zero_point=0, ends="uint8"):
    """A pool inside the conversions that the converter adds for its inputs and outputs."""
    inner = tensor(MAP, "int8", 0.37, zero_point)
    outer = tensor(MAP, ends, 0.37, zero_point + 128 * (ends == "uint8"))
    table = options("Pool2D", strideW=1, strideH=1, filterWidth=2, filterHeight=2)
    pool = single("MAX_POOL_2D", [inner], [inner], table)
    return in_series(
        single("QUANTIZE", [outer], [inner]), pool, single("QUANTIZE", [inner], [outer])
    )


def selecting(shown):
    """The greater of two maps. The outputs are the tensors `shown`: 2 is the mask, 4 its cast."""
    tensors = activation(), activation(), tensor(MAP, "bool"), activation(), tensor(MAP, "int32")
    operators = [Operator("GREATER", (0, 1), (2,)), Operator("SELECT_V2", (2, 0, 1), (3,))]
    operators += [Operator("CAST", (2,), (4,))] * (4 in shown)
    return Model((Subgraph(named(tensors), tuple(operators), (0, 1), shown),))


def accumulating(first=-2):
    """Adds the sum of each pixel, which Vela rounds in its own way, to a resource variable."""
    main, start = delay_line().subgraphs
    once, find, read, _ = main.operators
    (graph,) = summing((64, 8), [1], scale=3.1).subgraphs
    state = replace(graph.tensors[2], shape=(64, 1))
    tensors = main.tensors[0], graph.tensors[0], state, graph.tensors[1], state, state
    steps = (
        Operator("SUM", (1, 3), (4,), graph.operators[0].options),
        Operator("ADD", (2, 4), (5,), options("Add")),
        Operator("ASSIGN_VARIABLE", (0, 5), ()),
    )
    start = replace(
        start,
        tensors=(start.tensors[0], replace(state, data=np.full(64, first, np.int8).tobytes())),
    )
    return Model((Subgraph(named(tensors), (once, find, read, *steps), (1,), (5,)), start))


def delaying():
    """Gives the rectified input of the run before, so the assignment needs nothing of the read."""
    main, _ = delay_line().subgraphs
    steps = *main.operators[1:], Operator("RELU", (2,), (3,))
    return Model((Subgraph(named((*main.tensors, main.tensors[2])), steps, (1,), (3,)),))


def branching(arm):
    """An IF that runs this model either way."""
    (graph,) = arm.subgraphs
    tensors = named((tensor((1,), "bool"), *arm.inputs, *arm.outputs))
    choose = Operator("IF", (0, 1), (2,), options("If", thenSubgraphIndex=1, elseSubgraphIndex=2))
    return Model((Subgraph(tensors, (choose,), (0, 1), (2,)), graph, graph))


def named(tensors):
    return tuple(replace(each, name=f"tensor {number}") for number, each in enumerate(tensors))


def rescaled_relu6():
    return single("RELU6", [tensor(MAP, "int8", 0.1)], [tensor(MAP, "int8", 0.03, -128)])


def inverse_root(dtype):
    if dtype == "int8":
        return single("RSQRT", [tensor(MAP, dtype, 0.05, -128)], [tensor(MAP, dtype, 0.02, -128)])
    return single("RSQRT", [tensor(MAP, dtype, 2e-4)], [tensor(MAP, dtype, 1e-4)])
