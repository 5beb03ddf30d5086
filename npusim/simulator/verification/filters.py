"""Hold each layer's weights against those that the stream decodes to.

This finds a changed weight whatever the inputs, also where it moves no result by over one step.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.schema import WEIGHTED
from npusim.arrays import Array


@dataclass(frozen=True)
class ChangedFilter:
    index: int  # of the tensor
    in_stream: Tensor
    detail: str


def changed_filters(
    graph: Subgraph, blocks: Sequence[Array], on_host: Set[int]
) -> dict[int, ChangedFilter]:
    """By layer. A filter that Vela has reshaped is not recognised, and its values must tell."""
    by_shape = defaultdict(list)
    for block in blocks:
        by_shape[block.shape[1:]].append(block)
    filters = [
        (layer, weights, positions)
        for layer, operator in enumerate(graph.operators)
        if operator.name in WEIGHTED and not on_host & {*operator.outputs}
        for weights, positions in _as_the_npu_orders(operator, graph)
    ]
    unchanged = {
        id(block)
        for _, weights, _ in filters
        for start, block in _lay(weights, by_shape[weights.shape[1:]], frozenset())
        if _equal(weights, start, block)
    }
    changed = {}
    for layer, weights, positions in filters:
        decoded = weights.copy()
        for start, block in _lay(weights, by_shape[weights.shape[1:]], unchanged):
            decoded[start : start + len(block)] = block
        if (decoded != weights).any():
            changed[layer] = _describe(graph, layer, positions, decoded - weights)
    return changed


def _as_the_npu_orders(operator: Operator, graph: Subgraph) -> Iterator[tuple[Array, Array]]:
    """Each form of a filter: the weights without their zero point, and where each came from."""
    tensor = graph.tensors[operator.inputs[1]]
    zero_points = set(tensor.quantization.zero_points if tensor.quantization else ())
    rank = 2 if operator.name == "FULLY_CONNECTED" else 4
    is_plain = tensor.dtype.itemsize == 1 and len(tensor.shape) == rank and len(zero_points) == 1
    if not tensor.data or not is_plain:
        return
    stored = tensor.values.ravel().astype(np.int16)
    positions = np.arange(stored.size, dtype=np.int32).reshape(tensor.shape)
    match operator.name:
        case "FULLY_CONNECTED":
            forms = [positions[:, None, None]]
        case "DEPTHWISE_CONV_2D":
            forms = [positions.transpose(3, 1, 2, 0)]
        case "TRANSPOSE_CONV":  # U85 runs one convolution for each phase of the stride
            flipped = positions[:, ::-1, ::-1]
            down, across = operator.options.strideH, operator.options.strideW
            phases = product(range(min(down, tensor.shape[1])), range(min(across, tensor.shape[2])))
            forms = [flipped, *(flipped[:, y::down, x::across] for y, x in phases)]
        case _:
            forms = [positions]
    yield from ((stored[form] - min(zero_points), form) for form in forms)


def _equal(weights: Array, start: int, block: Array) -> bool:
    return np.array_equal(weights[start : start + len(block)], block)


def _lay(
    weights: Array, blocks: Sequence[Array], spoken_for: Set[int]
) -> Iterator[tuple[int, Array]]:
    """The blocks that hold this filter's output channels, for as long as one mostly agrees."""
    start = 0
    while start < len(weights):
        fitting = [block for block in blocks if start + len(block) <= len(weights)]
        exact = [block for block in fitting if _equal(weights, start, block)]
        free = (block for block in fitting if id(block) not in spoken_for)
        near = (block for block in free if _mostly_agree(weights[start:][: len(block)], block))
        block = max(exact, key=len) if exact else next(near, None)
        if block is None:
            return
        yield start, block
        start += len(block)


def _mostly_agree(first: Array, second: Array) -> bool:
    """Zeros do not count, or all sparse filters would."""
    differing = np.count_nonzero(first != second)
    return bool(differing < np.count_nonzero((first == second) & (first != 0)))


def _describe(graph: Subgraph, layer: int, positions: Array, changes: Array) -> ChangedFilter:
    index = graph.operators[layer].inputs[1]
    tensor = graph.tensors[index]
    stored = tensor.values.ravel().astype(np.int16)
    decoded = stored.copy()
    decoded[positions] += changes
    first, *others = np.flatnonzero(decoded != stored)
    where = [int(each) for each in np.unravel_index(first, tensor.shape)]
    detail = f"weight {where} is {stored[first]} in the source and {decoded[first]} in the stream"
    limits = np.iinfo(tensor.dtype)
    data = decoded.clip(limits.min, limits.max).astype(tensor.dtype).tobytes()
    more = f", and {len(others):,} more differ" if others else ""
    return ChangedFilter(index, replace(tensor, data=data), detail + more)
