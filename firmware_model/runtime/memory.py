"""The memory of a model's tensors: constants, the arena and the fast scratch."""

from dataclasses import replace

import numpy as np

from firmware_model.hal import Buffer, Hal
from firmware_model.runtime.arena import ArenaPlan, fast_scratch_tensors
from firmware_model.runtime.model import ETHOS_U, FIRST_INPUT, Model, Subgraph
from firmware_model.runtime.tensor import Slot, Tensor
from npusim.arch.areas import Area


def allocate_tensors(model: Model, plan: ArenaPlan, hal: Hal) -> list[dict[int, Slot]]:
    """Allocate the model's memory, and return each subgraph's slots by tensor number."""
    arena = hal.allocate(Area.ARENA, plan.size_bytes)
    fast = hal.allocate(Area.FAST_SCRATCH, plan.fast_scratch_bytes)
    constants: dict[int, Buffer] = {}  # tensors can share a buffer
    subgraphs = []
    for subgraph, placements in zip(model.subgraphs, plan.subgraphs, strict=True):
        slots = {}
        fast_scratch = fast_scratch_tensors(subgraph)
        for index, tensor in enumerate(subgraph.tensors):
            if index in fast_scratch:
                slots[index] = _slot(tensor, fast, 0)
            elif index in placements:
                slots[index] = _slot(tensor, arena, placements[index].offset)
            elif tensor.data is not None:
                if id(tensor.data) not in constants:
                    constants[id(tensor.data)] = _load(hal, tensor.data)
                slots[index] = _slot(tensor, constants[id(tensor.data)], 0)
        subgraphs.append(slots)
    if hal.has_io_apart:
        subgraphs[0] |= _io_regions(model.subgraphs[0], subgraphs[0], hal)
    return subgraphs


def _io_regions(main: Subgraph, slots: dict[int, Slot], hal: Hal) -> dict[int, Slot]:
    """Move each region that holds a model's inputs or outputs, if a stream has such regions.

    Other streams reach them in the scratch, where they must stay.
    """
    given = {*main.inputs, *(index for each in main.operators for index in each.outputs)}
    moved = {}
    for call in (operator for operator in main.operators if operator.name == ETHOS_U):
        operands = call.inputs[FIRST_INPUT:] + call.outputs
        for index in (i for i in operands if i not in given and not main.tensors[i].is_variable):
            start, size_bytes = slots[index].address, slots[index].array.nbytes
            inside = [i for i in operands if start <= slots[i].address < start + size_bytes]
            if not {*main.inputs, *main.outputs}.isdisjoint(inside):
                buffer = hal.allocate(Area.IO, size_bytes)
                for i in inside:
                    slot = _slot(main.tensors[i], buffer, slots[i].address - start)
                    moved[i] = replace(slot, is_apart=True)
    return moved


def _load(hal: Hal, data: bytes) -> Buffer:
    buffer = hal.allocate(Area.CONSTANTS, len(data))
    buffer.data[:] = np.frombuffer(data, np.uint8)
    return buffer


def _slot(tensor: Tensor, buffer: Buffer, offset: int) -> Slot:
    raw = buffer.data[offset : offset + tensor.size_bytes]
    return Slot(tensor, buffer.address + offset, raw.view(tensor.dtype).reshape(tensor.shape))
