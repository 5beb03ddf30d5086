"""Where each tensor lives in the arena: the compiler's offline plan, then first fit.

As in TFLite Micro's greedy planner, the largest tensor goes first, into the lowest gap that is
free for as long as it lives.
"""

from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

import numpy as np

from firmware_model.hal import Array
from firmware_model.tflm.model import (
    ETHOS_U,
    FAST_SCRATCH,
    FIRST_INPUT,
    SCRATCH,
    Model,
    Subgraph,
    Tensor,
)
from firmware_model.tflm.validation import callees

ALIGNMENT_BYTES = 16

_Key: TypeAlias = tuple[int, int]  # the numbers of a subgraph and of a tensor in it
_Lifetimes: TypeAlias = dict[_Key, tuple[int, int]]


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


@dataclass(frozen=True)
class _Call:
    callee: int
    results: frozenset[_Key]
    first: int
    last: int


def align(size_bytes: int) -> int:
    return -(-size_bytes // ALIGNMENT_BYTES) * ALIGNMENT_BYTES


def plan_arena(model: Model) -> ArenaPlan:
    lifetimes, calls = _lifetimes(model)
    tensors = {key: model.subgraphs[key[0]].tensors[key[1]] for key in lifetimes}
    offsets, repaired = _offline_offsets(tensors, lifetimes, calls)

    def turn(key: _Key) -> tuple[bool, bool, int, _Key]:
        # State goes last, so that it takes no low address from the tensors that come and go.
        tensor = tensors[key]
        return key in offsets, not tensor.is_variable, align(tensor.size_bytes), key

    plans: tuple[dict[int, Placement], ...] = tuple({} for _ in model.subgraphs)
    starts, ends, firsts, lasts = taken = np.zeros((4, len(tensors)), np.int64)
    for placed, key in enumerate(sorted(tensors, key=turn, reverse=True)):
        tensor, (first, last) = tensors[key], lifetimes[key]
        offset = offsets.get(key)
        if offset is None:
            alive = np.flatnonzero((firsts[:placed] <= last) & (first <= lasts[:placed]))
            offset = _first_gap(starts[alive], ends[alive], tensor.size_bytes)
        taken[:, placed] = offset, align(offset + tensor.size_bytes), first, last
        plans[key[0]][key[1]] = Placement(offset, tensor.size_bytes, first, last)
    fast_sizes = (
        subgraph.tensors[index].size_bytes
        for subgraph in model.subgraphs
        for index in fast_scratch_tensors(subgraph)
    )
    return ArenaPlan(plans, int(ends.max(initial=0)), max(fast_sizes, default=0), repaired)


def fast_scratch_tensors(subgraph: Subgraph) -> set[int]:
    """The plan puts these at the arena's start too, but they need memory of their own."""
    return {
        operator.inputs[FAST_SCRATCH]
        for operator in subgraph.operators
        if operator.name == ETHOS_U and operator.inputs[FAST_SCRATCH] != operator.inputs[SCRATCH]
    }


def misplaced_state(model: Model) -> list[str]:
    """Variables that the compiler initialises at one offset and then uses at another."""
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
    tensors: dict[_Key, Tensor], lifetimes: _Lifetimes, calls: list[_Call]
) -> tuple[dict[_Key, int], bool]:
    """Vela plans each subgraph from address 0, even over what its caller still needs."""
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


def _lifetimes(model: Model) -> tuple[_Lifetimes, list[_Call]]:
    lifetimes: _Lifetimes = {}
    calls: list[_Call] = []
    steps = count()

    def use(number: int, indices: tuple[int, ...], step: int) -> None:
        for key in ((number, index) for index in indices if index >= 0):
            lifetimes[key] = lifetimes.get(key, (step, step))[0], step

    def walk(number: int, step: int) -> int:
        subgraph = model.subgraphs[number]
        use(number, subgraph.inputs, step)
        for operator in subgraph.operators:
            first = step = next(steps)
            use(number, operator.inputs + operator.outputs, step)
            for callee in callees(operator):
                step = walk(callee, next(steps))
                use(number, operator.inputs + operator.outputs, step)
            for callee in callees(operator):
                results = frozenset((number, index) for index in operator.outputs)
                calls.append(_Call(callee, results, first, step))
        step = next(steps)
        use(number, subgraph.outputs, step)
        return step

    end = walk(0, 0)
    for number, subgraph in enumerate(model.subgraphs):
        elsewhere = fast_scratch_tensors(subgraph)
        for index, tensor in enumerate(subgraph.tensors):
            if tensor.is_variable:
                lifetimes[number, index] = 0, end
            elif tensor.data is not None or index in elsewhere:
                lifetimes.pop((number, index), None)
    return lifetimes, sorted(calls, key=lambda call: call.first)


def _first_gap(starts: Array, ends: Array, size_bytes: int) -> int:
    order = np.argsort(starts, kind="stable")
    candidates = np.concatenate(([0], np.maximum.accumulate(ends[order])))
    fits = np.append(candidates[:-1] + size_bytes <= starts[order], True)
    return int(candidates[fits.argmax()])
