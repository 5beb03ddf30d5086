"""The memory that a model needs, area by area, and that several need together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from firmware_model.runtime.arena import plan_arena
from npusim.arch.areas import Area
from npusim.config.platform import Platform
from npusim.models.workload import Workload


@dataclass(frozen=True)
class Need:
    used_bytes: int
    needed_bytes: int  # what to set aside, which for an arena can be more than stays in use
    tensor_bytes: int  # the tensors alone
    parts: Mapping[str, int] = field(default_factory=dict)
    pools: Mapping[str, int] = field(default_factory=dict)  # if the runtime has separate ones


@dataclass(frozen=True)
class MemoryUse:
    area: str
    memory: str
    used_bytes: int
    size_bytes: int  # the size of the whole memory, or of the fast memory that the driver has
    fits: bool  # whether it fits beside whatever else is in that memory
    needed_bytes: int
    tensor_bytes: int
    parts: Mapping[str, int]
    pools: Mapping[str, int]
    core: str = ""  # in a scenario with cores
    jobs: list[str] = field(default_factory=list)  # whose it is, unless it is that of all the jobs


def needs_of(workload: Workload, has_helium: bool) -> Mapping[Area, Need]:
    return workload.once(_needs, has_helium)


def memory_use(
    workloads: Sequence[Workload], platform: Platform, *, shares_arena: bool
) -> dict[Area, MemoryUse]:
    """Add up the jobs' needs. They take turns in the fast scratch, and in a shared arena."""
    shared = {Area.FAST_SCRATCH, *[Area.ARENA] * shares_arena}
    each = [needs_of(workload, platform.has_helium) for workload in workloads]
    areas = [area for area in Area if area is not Area.IO or platform.has_io_apart]
    needs = {area: _together([own[area] for own in each], area in shared) for area in areas}
    uses = {}
    for area, need in needs.items():
        name = platform.memory_of(area)
        size_bytes = platform.memories[name].size_bytes
        taken = sum(n.needed_bytes for a, n in needs.items() if platform.memory_of(a) == name)
        fits = taken <= size_bytes
        if area is Area.FAST_SCRATCH and platform.fast_memory_bytes:
            size_bytes = platform.fast_memory_bytes
        if need.used_bytes:
            fits &= need.needed_bytes <= size_bytes
            uses[area] = MemoryUse(area.value, name, size_bytes=size_bytes, fits=fits, **vars(need))
    return uses


def excess_bytes(uses: Mapping[Area, MemoryUse], memory: str, platform: Platform) -> int:
    """Return by how much a memory's areas overflow it, which is negative if they fit."""
    taken = sum(use.needed_bytes for use in uses.values() if use.memory == memory)
    return taken - platform.memories[memory].size_bytes


def _needs(workload: Workload, helium: bool) -> dict[Area, Need]:
    model, plan = workload.model, plan_arena(workload.model)
    constants = {id(t.data): len(t.data) for g in model.subgraphs for t in g.tensors if t.data}
    file_bytes = len(workload.binary) + len(workload.file.selection.tensors or b"")
    fast_bytes = plan.fast_scratch_bytes if workload.uses_fast_scratch else 0
    io_bytes = sum(tensor.size_bytes for tensor in (*model.inputs, *model.outputs))
    arena = Need(plan.size_bytes, plan.size_bytes, plan.size_bytes, {"tensors": plan.size_bytes})
    if arena_use := workload.runtime.arena_use:
        use = arena_use(model, helium)
        tensor_bytes = use.used_bytes if use.pools else plan.size_bytes
        arena = Need(use.used_bytes, use.needed_bytes, tensor_bytes, use.parts, use.pools)
    return {
        Area.CONSTANTS: Need(file_bytes, file_bytes, sum(constants.values())),
        Area.ARENA: arena,
        Area.FAST_SCRATCH: Need(fast_bytes, fast_bytes, fast_bytes),
        Area.IO: Need(io_bytes, io_bytes, io_bytes),
    }


def _together(needs: Sequence[Need], takes_turns: bool) -> Need:
    if takes_turns:
        tensor_bytes = max(need.tensor_bytes for need in needs)
        largest = max(needs, key=lambda need: need.used_bytes)
        needed_bytes = max(need.needed_bytes for need in needs)
        return Need(largest.used_bytes, needed_bytes, tensor_bytes, largest.parts, largest.pools)
    return Need(
        sum(need.used_bytes for need in needs),
        sum(need.needed_bytes for need in needs),
        sum(need.tensor_bytes for need in needs),
        _summed([need.parts for need in needs]),
        _summed([need.pools for need in needs]),
    )


def _summed(tables: Sequence[Mapping[str, int]]) -> dict[str, int]:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: sum(table.get(name, 0) for table in tables) for name in names}
