"""Lay out one call of the NPU's driver, for the files that describe no more than that."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from firmware_model.runtime.arena import align
from firmware_model.runtime.graph import (
    FAST_SCRATCH_REGION,
    INPUT_REGION,
    OUTPUT_REGION,
    SCRATCH_REGION,
    Graph,
)
from firmware_model.runtime.model import Model
from firmware_model.runtime.tensor import Tensor
from npusim.errors import BadInput, Unsupported
from npusim.models.containers.regions import state_is_lost

# A region's number, and a tensor whose offset counts from that region's start.
Operand: TypeAlias = tuple[int, Tensor]
_REGION_NAMES = {INPUT_REGION: "input region", OUTPUT_REGION: "output region"}


class NpuCall(NamedTuple):
    payload: bytes
    weights: bytes
    sizes: Mapping[int, int]  # by region; the fast scratch is here only if it is separate
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]
    variables: Sequence[Operand] = ()


class Placed(NamedTuple):
    """A call's tensors in a graph."""

    operands: list[int]  # the inputs of its ethos-u operator
    inputs: list[int]
    outputs: list[int]
    end: int  # of its regions in the arena


def model_of(call: NpuCall) -> Model:
    graph = Graph()
    placed = place_call(graph, call, 0)
    graph.call_npu(placed.operands, placed.outputs)
    return Model((graph.finish(placed.inputs, placed.outputs),))


def place_call(graph: Graph, call: NpuCall, start: int) -> Placed:
    """Add a call's tensors, with its regions one after another from `start` in the arena."""
    sizes, starts, end = _arena_regions(call), {}, start
    for region, size_bytes in sizes.items():
        starts[region], end = end, end + align(size_bytes)
    payload = graph.add_constant("command stream", call.payload)
    constants = graph.add_constant("constants", call.weights)
    scratch = fast_scratch = graph.add_memory("scratch", sizes.pop(SCRATCH_REGION), start)
    if FAST_SCRATCH_REGION in call.sizes:
        fast_scratch = graph.add_memory("fast scratch", call.sizes[FAST_SCRATCH_REGION], 0)
    memory = [payload, constants, scratch, fast_scratch]
    for region, size_bytes in sizes.items() if any(sizes.values()) else ():
        name = _REGION_NAMES.get(region, f"region {region}")
        memory.append(graph.add_memory(name, size_bytes, starts[region]))

    def place(operands: Sequence[Operand]) -> list[int]:
        return [
            graph.add(replace(tensor, arena_offset=starts[region] + (tensor.arena_offset or 0)))
            for region, tensor in operands
        ]

    inputs, outputs = place(call.inputs), place(call.outputs)
    return Placed(memory + inputs + place(call.variables), inputs, outputs, end)


def _arena_regions(call: NpuCall) -> dict[int, int]:
    """Return the size of each region that lies in the arena, in the order of their numbers."""
    operands = [*call.inputs, *call.outputs, *call.variables]
    if not call.outputs:
        raise BadInput("the model has no outputs")
    if call.variables and any(region != SCRATCH_REGION for region, _ in operands):
        raise state_is_lost()
    regions = SCRATCH_REGION, *range(INPUT_REGION, max([OUTPUT_REGION, *call.sizes]) + 1)
    sizes = {region: call.sizes.get(region, 0) for region in regions}
    for region, tensor in operands:
        if region not in sizes:
            raise Unsupported(f"{tensor.name} lies in region {region}, which is not modelled")
        sizes[region] = max(sizes[region], (tensor.arena_offset or 0) + tensor.size_bytes)
    return sizes
