"""Where each tensor lives in the arena: the compiler's offline plan, then first fit."""

from dataclasses import dataclass

from firmware_model.tflm.model import ETHOS_U, FAST_SCRATCH, SCRATCH, Model, Subgraph

ALIGNMENT_BYTES = 16


@dataclass(frozen=True)
class Placement:
    offset: int
    size_bytes: int
    first: int  # the operators between which the tensor is alive, both included
    last: int

    @property
    def end(self) -> int:
        return self.offset + self.size_bytes


@dataclass(frozen=True)
class ArenaPlan:
    subgraphs: tuple[dict[int, Placement], ...]  # by tensor number
    size_bytes: int
    fast_scratch_bytes: int


def align(size_bytes: int) -> int:
    return -(-size_bytes // ALIGNMENT_BYTES) * ALIGNMENT_BYTES


def plan_arena(model: Model) -> ArenaPlan:
    offline_end = max(
        (
            tensor.arena_offset + tensor.size_bytes
            for subgraph in model.subgraphs
            for index, tensor in enumerate(subgraph.tensors)
            if tensor.arena_offset is not None and index not in fast_scratch_tensors(subgraph)
        ),
        default=0,
    )
    plans = []
    end = align(offline_end)
    for subgraph in model.subgraphs:
        # A subgraph runs inside an operator of another, so it gets memory of its own.
        plans.append(_plan_subgraph(subgraph, floor=end))
        end = align(max([end, *(placement.end for placement in plans[-1].values())]))
    fast_sizes = (
        subgraph.tensors[index].size_bytes
        for subgraph in model.subgraphs
        for index in fast_scratch_tensors(subgraph)
    )
    return ArenaPlan(tuple(plans), end, max(fast_sizes, default=0))


def fast_scratch_tensors(subgraph: Subgraph) -> set[int]:
    """The plan puts these at the arena's start too, but they need memory of their own."""
    return {
        operator.inputs[FAST_SCRATCH]
        for operator in subgraph.operators
        if operator.name == ETHOS_U and operator.inputs[FAST_SCRATCH] != operator.inputs[SCRATCH]
    }


def _plan_subgraph(subgraph: Subgraph, floor: int) -> dict[int, Placement]:
    lifetimes = _lifetimes(subgraph)
    plan: dict[int, Placement] = {}
    fitted: list[Placement] = []
    for index in sorted(lifetimes, key=lambda index: -subgraph.tensors[index].size_bytes):
        tensor, (first, last) = subgraph.tensors[index], lifetimes[index]
        offset = tensor.arena_offset
        if offset is None:
            alive = [other for other in fitted if other.first <= last and first <= other.last]
            offset = _first_gap(alive, tensor.size_bytes, floor)
            fitted.append(Placement(offset, tensor.size_bytes, first, last))
        plan[index] = Placement(offset, tensor.size_bytes, first, last)
    return plan


def _lifetimes(subgraph: Subgraph) -> dict[int, tuple[int, int]]:
    end = len(subgraph.operators)
    uses = [(index, 0) for index in subgraph.inputs]
    for step, operator in enumerate(subgraph.operators):
        uses += [(index, step) for index in operator.inputs + operator.outputs if index >= 0]
    uses += [(index, end) for index in subgraph.outputs]
    lifetimes: dict[int, tuple[int, int]] = {}
    for index, step in uses:
        lifetimes[index] = lifetimes.get(index, (step, step))[0], step
    for index, tensor in enumerate(subgraph.tensors):
        if tensor.is_variable:
            lifetimes[index] = 0, end
    elsewhere = fast_scratch_tensors(subgraph)
    return {
        index: lifetime
        for index, lifetime in lifetimes.items()
        if index not in elsewhere
        and (subgraph.tensors[index].data is None or subgraph.tensors[index].is_variable)
    }


def _first_gap(alive: list[Placement], size_bytes: int, offset: int) -> int:
    for other in sorted(alive, key=lambda placement: placement.offset):
        if offset + size_bytes <= other.offset:
            break
        offset = max(offset, align(other.end))
    return offset
