"""Small models, written tensor by tensor."""

from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from firmware_model.runtime.model import Model, Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor


def options(table, **fields):
    return getattr(schema, f"{table}OptionsT")(**fields)


def tensor(shape, dtype, scale=None, zero_point=0, axis=0, **fields):
    quantization = None
    if scale is not None and np.dtype(dtype).kind != "f":
        scales = tuple(np.float32(scale).reshape(-1).tolist())
        quantization = Quantization(scales, (zero_point,) * len(scales), axis)
    return Tensor("layer", tuple(shape), np.dtype(dtype), quantization, **fields)


def constant(values, dtype="int32", *quantization, **fields):
    array = np.asarray(values, dtype)
    return tensor(array.shape, dtype, *quantization, data=array.tobytes(), **fields)


def single(name, inputs, outputs, table=None, **fields):
    """A model of one operator. An input of None is left out."""
    tensors = [each for each in (*inputs, *outputs) if each]
    numbers = iter(range(len(tensors)))
    given = tuple(next(numbers) if each else -1 for each in inputs)
    results = tuple(numbers)
    fed = tuple(i for i in given if i >= 0 and not (tensors[i].data or tensors[i].is_variable))
    operator = Operator(name, given, results, table, **fields)
    return Model((Subgraph(tuple(tensors), (operator,), fed, results),))


def random_values(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 2, shape).astype(dtype)
    if np.dtype(dtype).kind == "b":
        return rng.random(shape) < 0.5
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(2**15)), min(limits.max, 2**15), shape, dtype, True)


def side_by_side(models):
    """One model that holds the operators, inputs and outputs of all of these."""
    tensors, operators, inputs, outputs = [], [], [], []

    def moved(indices):
        return tuple(index + len(tensors) if index >= 0 else -1 for index in indices)

    for (graph,) in (model.subgraphs for model in models):
        for operator in graph.operators:
            ends = {"inputs": moved(operator.inputs), "outputs": moved(operator.outputs)}
            operators.append(replace(operator, **ends))
        inputs += moved(graph.inputs)
        outputs += moved(graph.outputs)
        tensors += graph.tensors
    return Model((Subgraph(tuple(tensors), tuple(operators), tuple(inputs), tuple(outputs)),))


def counting_loop():
    """(count, value) -> (10, value * 2 ** (10 - count))"""
    count, value = tensor((1,), "int32"), tensor((4,), "float32")
    loop = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    main = Subgraph((count, value) * 2, (Operator("WHILE", (0, 1), (2, 3), loop),), (0, 1), (2, 3))
    less = Operator("LESS", (0, 2), (3,))
    condition = Subgraph(
        (count, value, constant([10]), tensor((1,), "bool")), (less,), (0, 1), (3,)
    )
    add = options("Add")
    steps = Operator("ADD", (0, 4), (2,), add), Operator("ADD", (1, 1), (3,), add)
    body = Subgraph((count, value, count, value, constant([1])), steps, (0, 1), (2, 3))
    return Model((main, condition, body))


def branch():
    """(condition, x) -> -x if the condition holds, and otherwise abs(x)"""
    value, table = tensor((4,), "float32"), options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    choose = Operator("IF", (0, 1), (2,), table)
    main = Subgraph((tensor((1,), "bool"), value, value), (choose,), (0, 1), (2,))
    arms = [single(name, [value], [value]).subgraphs[0] for name in ("NEG", "ABS")]
    return Model((main, *arms))


def running_sum():
    """Returns [7, 8] plus every input so far."""
    main, start = delay_line().subgraphs
    once, find, read, _ = main.operators
    add = Operator("ADD", (1, 2), (3,), options("Add"))
    steps = once, find, read, add, Operator("ASSIGN_VARIABLE", (0, 3), ())
    return Model((Subgraph((*main.tensors, main.tensors[2]), steps, (1,), (3,)), start))


def delay_line():
    """Returns the input of the inference before, and at first [7, 8]."""
    handle, value = tensor((), "int32"), tensor((2,), "int8", 1.0)
    find = Operator("VAR_HANDLE", (), (0,), options("VarHandle", sharedName=b"last"))
    assign = Operator("ASSIGN_VARIABLE", (0, 1), ())
    once = Operator("CALL_ONCE", (), (), options("CallOnce", initSubgraphIndex=1))
    steps = once, find, Operator("READ_VARIABLE", (0,), (2,)), assign
    start = Subgraph((handle, constant([7, 8], "int8", 1.0)), (find, assign), (), ())
    return Model((Subgraph((handle, value, value), steps, (1,), (2,)), start))
