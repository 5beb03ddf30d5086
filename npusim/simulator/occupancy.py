"""What a whole chip's jobs and masters keep in each of its memories."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from npusim.arch.areas import Area
from npusim.findings import Finding, Kind, verdict
from npusim.models.needs import MemoryUse, memory_use
from npusim.models.workload import Workload
from npusim.simulator.loader import Setup


class Occupied(NamedTuple):
    name: str  # as the chip knows it, such as "mram" or "hp.sram"
    size_bytes: int
    users: dict[str, int]  # the bytes of each
    is_mixed: bool  # it has users that no one check of an area has seen together
    is_enforced: bool

    @property
    def fits(self) -> bool:
        return sum(self.users.values()) <= self.size_bytes


def chip_memory(workloads: Sequence[Workload], setup: Setup) -> list[MemoryUse]:
    """Every area of every core. One fits only if all that shares its memory does."""
    full = {each.name for each in occupied(workloads, setup) if not each.fits}
    return [
        replace(use, fits=use.fits and setup.memory_name(use.core, use.memory) not in full)
        for _, use in _uses(workloads, setup)
    ]


def check_occupancy(workloads: Sequence[Workload], setup: Setup) -> Iterator[Finding]:
    for each in occupied(workloads, setup):
        if each.is_mixed and each.is_enforced:
            needed = sum(each.users.values())
            parts = ", ".join(f"{user} {size:,}" for user, size in each.users.items())
            detail = f"needs {needed:,} of the {each.size_bytes:,} bytes of {each.name}"
            detail += f", which is {needed - each.size_bytes:,} too many" * (not each.fits)
            fix = "move a job's weights_in or arena_in, or give it a smaller sram_budget_kib"
            item = f"memory {each.name}"
            yield verdict(
                Kind.SIZES, each.fits, f"{detail}: {parts}", fix * (not each.fits), item=item
            )


def _uses(workloads: Sequence[Workload], setup: Setup) -> Iterator[tuple[int, MemoryUse]]:
    """Yield each use with the number of its group of jobs."""
    for group, jobs in enumerate(setup.alike):
        seat, own = setup.seats[jobs[0]], [workloads[job] for job in jobs]
        names = [each.name for each in own] * (len(workloads) > len(own))
        for use in memory_use(
            own, seat.platform, shares_arena=setup.scenario.shares_arena
        ).values():
            yield group, replace(use, core=seat.core, jobs=names)


def occupied(workloads: Sequence[Workload], setup: Setup) -> list[Occupied]:
    scenario = setup.scenario
    in_turns = {Area.FAST_SCRATCH.value, *[Area.ARENA.value] * scenario.shares_arena}
    users: defaultdict[str, dict[str, int]] = defaultdict(dict)
    groups: defaultdict[str, set[int]] = defaultdict(set)
    for group, use in _uses(workloads, setup):
        name = setup.memory_name(use.core, use.memory)
        owners = [use.core] if use.area in in_turns else use.jobs or [use.core]
        user = " of ".join(filter(None, [use.area, " and ".join(owners)]))
        users[name][user] = max(users[name].get(user, 0), use.needed_bytes)
        groups[name].add(group)
    mixed = {name for name, its in groups.items() if len(its) > 1}
    for master, label in zip(scenario.masters, scenario.master_names, strict=True):
        if master.size_kib:
            name = setup.chip_memory_name(master.memory)
            users[name][label] = 1024 * master.size_kib
            mixed.add(name)
    return [_sized(name, own, name in mixed, setup) for name, own in users.items()]


def _sized(name: str, users: dict[str, int], is_mixed: bool, setup: Setup) -> Occupied:
    views = [
        (memory.size_kib, platform.enforce_sizes)
        for core, platform in setup.cores.items()
        for own, memory in platform.memories.items()
        if setup.memory_name(core, own) == name
    ]
    shared = setup.scenario.shared_memories.get(name)
    if shared and shared.size_kib:
        return Occupied(name, 1024 * shared.size_kib, users, True, True)
    size_kib, is_enforced = map(max, zip(*views, strict=True))
    return Occupied(name, 1024 * size_kib, users, is_mixed, bool(is_enforced))
