"""Where each tensor lives in the arena: the compiler's offline plan, then first fit.

As in TFLite Micro's greedy planner, the largest tensor goes first, into the lowest gap that is
free for as long as it lives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firmware_model.runtime.model import (
    ETHOS_U,
    FAST_SCRATCH,
    FIRST_INPUT,
    SCRATCH,
    Model,
    Subgraph,
)
from firmware_model.runtime.tensor import Tensor
from firmware_model.runtime.timeline import Call, Key, Lifetimes, Timeline, timeline
from firmware_model.runtime.validation import callees
from npusim.arch.areas import ALIGNMENT_BYTES
from npusim.arrays import Array


class Block(NamedTuple):
    """A piece of memory that is needed from one step to another, both included."""

    size_bytes: int
    first: int
    last: int
    offset: int | None = None  # from an offline plan
    goes_last: bool = False


@dataclass(frozen=True)
class Placement:
    offset: int
    size_bytes: int
    # The operators between which the tensor is alive, both included. Those of a called subgraph
    # are counted where it is called.
    first: int
    last: int

    @property
    def end(self) -> int:
        return self.offset + self.size_bytes


@dataclass(frozen=True)
class ArenaPlan:
    subgraphs: tuple[dict[int, Placement], ...]  # by tensor number
    size_bytes: int
    fast_scratch_bytes: int
    repaired: bool = False  # a subgraph was moved off the live tensors of its caller


def align(size_bytes: int) -> int:
    return -(-size_bytes // ALIGNMENT_BYTES) * ALIGNMENT_BYTES


def place(blocks: Sequence[Block]) -> list[int]:
    """Return the offset of each block. Of two blocks of one size, the later is placed first."""

    def turn(number: int) -> tuple[bool, bool, int, int]:
        block = blocks[number]
        return block.offset is not None, not block.goes_last, align(block.size_bytes), number

    offsets = [0] * len(blocks)
    starts, ends, firsts, lasts = taken = np.zeros((4, len(blocks)), np.int64)
    for placed, number in enumerate(sorted(range(len(blocks)), key=turn, reverse=True)):
        size_bytes, first, last, offset, _ = blocks[number]
        if offset is None:
            alive = np.flatnonzero((firsts[:placed] <= last) & (first <= lasts[:placed]))
            offset = _first_gap(starts[alive], ends[alive], align(size_bytes))
        taken[:, placed] = offset, align(offset + size_bytes), first, last
        offsets[number] = offset
    return offsets


def plan_arena(model: Model) -> ArenaPlan:
    """Plan the simulated arena, which holds the variable tensors but not the fast scratch."""
    steps = timeline(model)
    lifetimes = _simulated_lifetimes(model, steps)
    tensors = {key: model.subgraphs[key[0]].tensors[key[1]] for key in sorted(lifetimes)}
    offline, repaired = _offline_offsets(tensors, lifetimes, steps.calls)
    # State goes last, so that it takes no low address from the tensors that come and go.
    blocks = [
        Block(tensor.size_bytes, *lifetimes[key], offline.get(key), tensor.is_variable)
        for key, tensor in tensors.items()
    ]
    plans: tuple[dict[int, Placement], ...] = tuple({} for _ in model.subgraphs)
    for (number, index), block, offset in zip(tensors, blocks, place(blocks), strict=True):
        plans[number][index] = Placement(offset, block.size_bytes, block.first, block.last)
    end = max((placement.end for plan in plans for placement in plan.values()), default=0)
    fast_sizes = (
        subgraph.tensors[index].size_bytes
        for subgraph in model.subgraphs
        for index in fast_scratch_tensors(subgraph)
    )
    return ArenaPlan(plans, align(end), max(fast_sizes, default=0), repaired)


def fast_scratch_tensors(subgraph: Subgraph) -> set[int]:
    """Return the fast scratch tensors. Vela plans them in the arena, but they lie elsewhere."""
    return {
        operator.inputs[FAST_SCRATCH]
        for operator in subgraph.operators
        if operator.name == ETHOS_U and operator.inputs[FAST_SCRATCH] != operator.inputs[SCRATCH]
    }


def misplaced_state(model: Model) -> list[str]:
    """Return the variables that Vela initialises at one offset and then uses at another."""
    main = model.subgraphs[0]
    used = {
        tensor.name: tensor.arena_offset
        for operator in main.operators
        if operator.name == ETHOS_U
        for tensor in (main.tensors[index] for index in operator.inputs[FIRST_INPUT:])
    }
    starts = [
        model.subgraphs[n] for op in main.operators if op.name == "CALL_ONCE" for n in callees(op)
    ]
    written = (
        graph.tensors[index]
        for graph in starts
        for operator in graph.operators
        if operator.name == ETHOS_U
        for index in operator.outputs
    )
    return [t.name for t in written if used.get(t.name, t.arena_offset) != t.arena_offset]


def _offline_offsets(
    tensors: dict[Key, Tensor], lifetimes: Lifetimes, calls: list[Call]
) -> tuple[dict[Key, int], bool]:
    """Return the offsets that the compiler planned, and whether a subgraph had to be moved.

    Vela plans each subgraph from address 0, even over tensors that its caller still needs.
    """
    offsets = {key: t.arena_offset for key, t in tensors.items() if t.arena_offset is not None}
    moved: set[int] = set()
    planned = {number for number, _ in offsets}
    for call in (call for call in calls if call.callee in planned - moved):
        ends = {key: offset + tensors[key].size_bytes for key, offset in offsets.items()}
        inside = {key for key in offsets if key[0] == call.callee}
        top = max(ends[key] for key in inside)
        under = (k for k in ends.keys() - inside - call.results if offsets[k] < min(top, ends[k]))
        if any(lifetimes[k][0] <= call.first and call.last < lifetimes[k][1] for k in under):
            base = align(max(ends.values()))
            offsets |= {key: offsets[key] + base for key in inside}
            moved.add(call.callee)
    return offsets, bool(moved)


def _simulated_lifetimes(model: Model, steps: Timeline) -> Lifetimes:
    lifetimes = {key: (max(first, 0), max(last, 0)) for key, (first, last) in steps.uses.items()}
    for number, subgraph in enumerate(model.subgraphs):
        elsewhere = fast_scratch_tensors(subgraph)
        for index, tensor in enumerate(subgraph.tensors):
            if tensor.is_variable:
                lifetimes[number, index] = 0, steps.end
            elif tensor.data is not None or index in elsewhere:
                lifetimes.pop((number, index), None)
    return lifetimes


def _first_gap(starts: Array, ends: Array, size_bytes: int) -> int:
    order = np.argsort(starts, kind="stable")
    candidates = np.concatenate(([0], np.maximum.accumulate(ends[order])))
    fits = np.append(candidates[:-1] + size_bytes <= starts[order], True)
    return int(candidates[fits.argmax()])
