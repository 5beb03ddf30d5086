"""Whether a model's memory is where the NPU can reach it, and fits there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from firmware_model.runtime.model import FAST_SCRATCH
from npusim.arch.areas import Area
from npusim.config.platform import DEDICATED_SRAM, SHARED_SRAM, Platform
from npusim.findings import Finding, Kind, Severity, note, unchecked, verdict
from npusim.models.needs import MemoryUse, Need, excess_bytes, memory_use, needs_of
from npusim.models.workload import Workload
from npusim.simulator.findings.peak import arena_peak, fast_scratch_peak
from npusim.simulator.findings.recompiling import recompile
from npusim.simulator.loader import Setup

AREA_KINDS = {
    Area.CONSTANTS: Kind.FLASH,
    Area.ARENA: Kind.ARENA,
    Area.FAST_SCRATCH: Kind.FAST_SCRATCH,
    Area.IO: Kind.IO,
}
_NOUNS = {Area.CONSTANTS: "model", Area.ARENA: "arena"}


def check_memory_mode(workload: Workload, platform: Platform, board: Platform) -> Finding:
    """`platform` has followed the model's memory mode; `board` has the firmware's own."""
    places = {noun: platform.memory_of(area) for area, noun in _NOUNS.items()}
    for noun, name in places.items():
        if workload.programs and not platform.memories[name].reachable:
            detail = f"the {noun} is in {name}, which the NPU cannot reach: it gets a bus error"
            others = " or ".join(
                other
                for other, memory in platform.memories.items()
                if memory.reachable and (noun == "model" or not platform.why_unwritable(other))
            )
            return verdict(Kind.MEMORY_MODE, False, detail, f"link the {noun} into {others}")
    if workload.uses_fast_scratch:
        if platform.memory_mode != DEDICATED_SRAM:
            detail = (
                f"compiled for {DEDICATED_SRAM}, so it needs a fast scratch (region 2) apart from "
                f"the arena, and {board.name} in {board.memory_mode} mode gives it none"
            )
            return recompile(Kind.MEMORY_MODE, detail, workload, board)
        places["fast scratch"] = platform.memory_of(Area.FAST_SCRATCH)
    listed = ", ".join(f"{noun} in {name}" for noun, name in places.items())
    return verdict(Kind.MEMORY_MODE, True, f"{platform.memory_mode}: {listed}")


def check_sizes(
    workloads: Sequence[Workload], setup: Setup, arena_bytes: int | None
) -> Iterator[Finding]:
    """Areas that lie in one memory must fit in it together, for all of the models."""
    platform = setup.platform
    uses = memory_use(workloads, platform, shares_arena=setup.scenario.shares_arena)
    for area in Area:
        largest = max(
            workloads, key=lambda each: needs_of(each, platform.has_helium)[area].needed_bytes
        )
        if area is Area.FAST_SCRATCH and (refusal := _fast_memory_refusal(workloads, setup)):
            yield refusal
        elif area in uses:
            own_bytes = arena_bytes if area is Area.ARENA else None
            yield _check_area(area, uses, largest, setup, own_bytes)
    if not platform.enforce_sizes:
        reason = "no platform is named"
        if setup.names_platform:
            reason = f"{platform.name} has enforce_sizes = false"
        fix = "name the board with --platform, or set platform.memories.NAME.size_kib"
        yield unchecked(Kind.SIZES, f"no memory's size was checked, since {reason}", fix)
    if not all(workload.runtime.arena_use for workload in workloads):
        detail = "the arena has only the tensors and the scratch, and not a runtime's own records"
        yield unchecked(Kind.SIZES, detail)
    yield from _over_budget(workloads, platform)


def _check_area(
    area: Area,
    uses: Mapping[Area, MemoryUse],
    largest: Workload,
    setup: Setup,
    own_bytes: int | None,
) -> Finding:
    """`own_bytes` is what the firmware has set aside for it, if the user has said."""
    platform, use = setup.platform, uses[area]
    needs = f"needs {use.needed_bytes:,}"
    if own_bytes is not None and use.needed_bytes > own_bytes:
        detail = f"{needs} bytes, and the firmware's arena has {own_bytes:,}"
        fix = f"enlarge the arena to {use.needed_bytes} bytes, or "
        found = _overflow(area, detail, use.needed_bytes - own_bytes, largest, setup)
        return replace(found, fix=fix + found.fix)
    excess = excess_bytes(uses, use.memory, platform)
    beside = sum(
        u.needed_bytes for a, u in uses.items() if a is not area and u.memory == use.memory
    )
    if own_bytes is not None and excess <= 0:
        excess += own_bytes - use.needed_bytes
        if excess > 0 and (platform.enforce_sizes or setup.names_platform):
            detail = f"the firmware's arena of {own_bytes:,} bytes overflows {use.memory}"
            fix = f"shrink it, to no less than {use.needed_bytes} bytes"
            return verdict(Kind.ARENA, False, f"{detail}: {excess:,} too many", fix)
    detail = f"{needs} of the {use.size_bytes:,} bytes of {use.memory}"
    detail += f", where {beside:,} more are taken" if beside else ""
    if excess > 0 and (platform.enforce_sizes or setup.names_platform):
        found = _overflow(area, detail, excess, largest, setup)
        return found if platform.enforce_sizes else replace(found, severity=Severity.NOTE)
    if not platform.enforce_sizes and area is not Area.FAST_SCRATCH:
        detail = f"{needs} bytes of {use.memory}"
    if area is not Area.ARENA:
        return verdict(AREA_KINDS[area], True, detail)
    if own_bytes is not None:
        return verdict(Kind.ARENA, True, f"{detail}; the firmware's arena has {own_bytes:,}")
    if len(setup.files) > 1 or not largest.runtime.arena_use:
        return verdict(Kind.ARENA, True, detail)
    fast_bytes = uses[Area.FAST_SCRATCH].needed_bytes if Area.FAST_SCRATCH in uses else 0
    lines = largest.runtime.declarations(largest.model, use.needed_bytes, fast_bytes)
    fix = f"give the firmware at least {'these pools' if use.pools else 'this arena'}"
    return verdict(Kind.ARENA, True, detail + _pools(use), fix * bool(lines), *lines)


def _pools(use: Need | MemoryUse) -> str:
    listed = " and ".join(f"{size:,} {name}" for name, size in use.pools.items())
    return f"; its pools hold {listed}, or {sum(use.pools.values()):,} in all" * bool(listed)


def _fast_memory_refusal(workloads: Sequence[Workload], setup: Setup) -> Finding | None:
    """The driver goes by the size of the operator's fourth input, even if nothing uses it."""
    has_bytes = setup.platform.fast_memory_bytes
    for workload in workloads if has_bytes else ():
        calls = workload.model.npu_operators
        size_bytes = max(
            (g.tensors[op.inputs[FAST_SCRATCH]].size_bytes for g, op in calls), default=0
        )
        if has_bytes and size_bytes > has_bytes:
            detail = (
                f"needs {size_bytes:,} bytes, and the firmware's fast memory has {has_bytes:,} "
                "(platform.sram_budget_kib), so the driver refuses the job. "
            )
            detail += (
                fast_scratch_peak(workload)
                if workload.uses_fast_scratch
                else f"A model compiled for {SHARED_SRAM} names its whole arena as the fast scratch"
            )
            return recompile(Kind.FAST_SCRATCH, detail, workload, setup.board)
    return None


def _overflow(area: Area, detail: str, excess: int, workload: Workload, setup: Setup) -> Finding:
    kind, platform, detail = AREA_KINDS[area], setup.platform, f"{detail}: {excess:,} too many"
    if area is Area.FAST_SCRATCH:
        return recompile(kind, f"{detail}. {fast_scratch_peak(workload)}", workload, setup.board)
    if area is Area.IO:
        return verdict(kind, False, detail, "put them in a larger memory (platform.io_in)")
    if area is Area.ARENA:
        pools = _pools(needs_of(workload, platform.has_helium)[area])
        detail = f"{detail}{pools}. {arena_peak(workload)}"
        is_smallest = workload.is_compiled_here and platform.optimise == "Size"
        memory = platform.memory_of(area)
        size_bytes = platform.memories[memory].size_bytes
        if platform.memory_of(Area.CONSTANTS) == memory and len(workload.binary) >= size_bytes:
            return verdict(kind, False, detail, f"move the model, which alone fills {memory}")
        if workload.programs and not is_smallest:
            return recompile(kind, detail, workload, setup.board, "--optimise", "Size")
        return verdict(kind, False, detail, "make the tensors at the peak smaller")
    roomy = [
        other
        for other, memory in platform.memories.items()
        if other not in (platform.memory_of(area), platform.memory_of(Area.ARENA))
        and memory.reachable
        and memory.size_bytes >= len(workload.binary)
    ]
    fix = f"link the model into {roomy[0]} (platform.weights_in), or " if roomy else ""
    return verdict(kind, False, detail, f"{fix}use a model with fewer weights")


def _over_budget(workloads: Sequence[Workload], platform: Platform) -> Iterator[Finding]:
    """Vela takes its budget as a wish: it gives its smallest plan, and no error, if none fits."""
    if platform.stated_budget_kib and platform.memory_mode != DEDICATED_SRAM:
        budget_bytes = 1024 * platform.stated_budget_kib
        needed = max(
            needs_of(each, platform.has_helium)[Area.ARENA].tensor_bytes for each in workloads
        )
        if needed > budget_bytes:
            detail = f"{needed:,} bytes of SRAM do not fit the budget of {budget_bytes:,}"
            yield note(Kind.BUDGET, detail)
