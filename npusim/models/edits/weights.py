"""Cut and prune the constants of a graph."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from firmware_model.runtime.graph import Graph
from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.schema import WEIGHTED
from npusim.arrays import Array

WEIGHTS = 1  # the position of the weights among an operator's inputs


def with_values(tensor: Tensor, values: Array) -> Tensor:
    return replace(tensor, shape=values.shape, dtype=values.dtype, data=values.tobytes())


def weights_of(operator: Operator, graph: Subgraph) -> Tensor | None:
    if operator.name not in WEIGHTED or len(operator.inputs) <= WEIGHTS:
        return None
    weights = graph.tensors[operator.inputs[WEIGHTS]]
    return weights if weights.data else None


def with_input(graph: Graph, operator: Operator, position: int, tensor: Tensor) -> Operator:
    """The tensor is added, since other operators may share the one that it replaces."""
    inputs = list(operator.inputs)
    inputs[position] = graph.add(tensor)
    return replace(operator, inputs=tuple(inputs))


def cut(tensor: Tensor, axis: int, length: int) -> Tensor:
    """Keep the start of one axis of a constant, and of its scales if they follow that axis."""
    axis, scaling = axis % len(tensor.shape), tensor.quantization
    if scaling and scaling.axis == axis:
        scaling = replace(
            scaling, scales=scaling.scales[:length], zero_points=scaling.zero_points[:length]
        )
    kept = tensor.values.take(range(length), axis)
    return replace(with_values(tensor, kept), quantization=scaling)


def pruned(source: Subgraph, numbers: Iterable[int]) -> Subgraph:
    """Make the smaller half of each of these operators' weights zero."""
    graph = Graph(list(source.tensors), list(source.operators))
    for number in numbers:
        if weights := weights_of(operator := source.operators[number], source):
            zero = weights.quantization.zero_point if weights.quantization else 0
            values = weights.values.copy()
            order = np.argsort(np.abs(values.astype(np.float32) - zero), axis=None, kind="stable")
            values.flat[order[: values.size // 2]] = zero
            sparse = with_values(weights, values)
            graph.operators[number] = with_input(graph, operator, WEIGHTS, sparse)
    return graph.finish(source.inputs, source.outputs)
