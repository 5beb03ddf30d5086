"""Small models, written tensor by tensor."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from firmware_model.tflm.model import Model, Operator, Quantization, Subgraph, Tensor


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
