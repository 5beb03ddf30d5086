"""Other placements that are worth trying, for a model that overflows a preset's usual one."""

from itertools import product

from npusim.arch.areas import Area
from npusim.config.platform import DEDICATED_SRAM
from npusim.findings import Kind
from npusim.simulator.loader import Setup
from npusim.studies.boards.records import BoardRow

_Settings = dict[str, str]


def other_placements(row: BoardRow, setup: Setup) -> list[_Settings]:
    """Return the settings to try. There are none if anything but a size is at fault."""
    kinds = {fault.kind for fault in row.faults}
    if not kinds or not kinds <= {Kind.FLASH, Kind.ARENA}:
        return []
    weights: list[_Settings] = [{}]
    if Kind.FLASH in kinds:
        homes = _other_memories(Area.CONSTANTS, row, setup)
        weights += ({"platform.weights_in": name} for name in homes)
    arenas: list[_Settings] = [{}, *(_arena_changes(row, setup) if Kind.ARENA in kinds else ())]
    return [first | second for first, second in product(weights, arenas) if first or second]


def _arena_changes(row: BoardRow, setup: Setup) -> list[_Settings]:
    platform = setup.platform
    changes = [
        {"platform.arena_in": name}
        for name in _other_memories(Area.ARENA, row, setup)
        if not platform.why_unwritable(name)
    ]
    if any(file.build for file in setup.files):
        changes.append({"platform.optimise": "Size"})
        if platform.has_external_ram and platform.memory_mode != DEDICATED_SRAM:
            changes.append({"platform.memory_mode": DEDICATED_SRAM})
    return changes


def _other_memories(area: Area, row: BoardRow, setup: Setup) -> list[str]:
    needed_bytes = sum(use.needed_bytes for use in row.memory if use.area == area.value)
    return [
        name
        for name, memory in setup.platform.memories.items()
        if name != setup.platform.memory_of(area)
        and memory.reachable
        and memory.size_bytes >= needed_bytes
    ]
