"""The memory of a model's tensors: constants, the arena and the fast scratch."""

import numpy as np

from firmware_model.hal import Buffer, Hal
from firmware_model.runtime.arena import ArenaPlan, fast_scratch_tensors
from firmware_model.runtime.model import Model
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
    return subgraphs


def _load(hal: Hal, data: bytes) -> Buffer:
    buffer = hal.allocate(Area.CONSTANTS, len(data))
    buffer.data[:] = np.frombuffer(data, np.uint8)
    return buffer


def _slot(tensor: Tensor, buffer: Buffer, offset: int) -> Slot:
    raw = buffer.data[offset : offset + tensor.size_bytes]
    return Slot(tensor, buffer.address + offset, raw.view(tensor.dtype).reshape(tensor.shape))
