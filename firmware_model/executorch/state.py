"""Find a method's mutable buffers, which no field of the file marks."""

from collections.abc import Iterator, Set

from firmware_model.runtime.model import Subgraph
from npusim.findings import Finding, Kind, note, unchecked

STORE = "aten::copy_"  # Export ends a method with one for each buffer that it changes.


def buffers(graph: Subgraph) -> set[int]:
    """Return the tensors that are read first and then changed in place, and so hold state.

    A view is another tensor at the same offset, so tensors are told apart by their memory.
    """
    written = {graph.tensors[index].arena_offset for index in graph.inputs}
    early: set[int] = set()
    for operator in graph.operators:
        early |= {i for i in operator.inputs if graph.tensors[i].arena_offset not in written}
        written |= {graph.tensors[index].arena_offset for index in operator.outputs}
    in_place = (each for each in graph.operators if each.name.endswith("_"))
    changed = {_memory(graph, index) for each in in_place for index in each.outputs}
    return {index for index in early if _memory(graph, index) in changed}


def state_findings(graph: Subgraph, initialised: Set[int]) -> Iterator[Finding]:
    state = {index for index, tensor in enumerate(graph.tensors) if tensor.is_variable}
    uses = (*graph.outputs, *(index for each in graph.operators for index in each.inputs))
    read = {_memory(graph, index) for index in uses}
    stored = {index for each in graph.operators if each.name == STORE for index in each.outputs}
    if unread := {index for index in stored if _memory(graph, index) not in read}:
        detail = (
            f"{_named(graph, unread)} is written and never read, so this method forgets it. "
            "Arm's quantiser can cut a model's state in this way"
        )
        yield note(
            Kind.STATE, detail, "make the read and the write use one buffer, and export again"
        )
    if unset := state - initialised - unread:
        detail = (
            f"{_named(graph, unset)} has no first value in the file. It starts at zero here, "
            "and on a board with whatever the method's pool holds"
        )
        fix = "export with InitializedMutableBufferPass, or clear the pool in the firmware"
        yield unchecked(Kind.STATE, detail, fix)


def _memory(graph: Subgraph, index: int) -> tuple[int | None, int]:
    return graph.tensors[index].arena_offset, graph.tensors[index].size_bytes


def _named(graph: Subgraph, indices: Set[int]) -> str:
    first, others = graph.tensors[min(indices)], len(indices) - 1
    more = f" (and {others} more)" if others else ""
    return f"the buffer {first.name}, {first.dtype} {list(first.shape)}{more},"
