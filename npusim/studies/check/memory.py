"""Whether a model's memory is where the NPU can reach it, and fits there."""

from collections.abc import Iterator, Sequence

from firmware_model.findings import Finding, Kind, verdict
from firmware_model.hal import Area
from firmware_model.tflm.arena import plan_arena
from npusim.config.platform import DEDICATED_SRAM, Platform
from npusim.studies.check.finding import recompile
from npusim.studies.check.peak import arena_peak, fast_scratch_peak
from npusim.workload.loader import Workload

_NAMES = {Area.CONSTANTS: Kind.FLASH, Area.ARENA: Kind.ARENA, Area.FAST_SCRATCH: Kind.FAST_SCRATCH}


def check_memory_mode(workload: Workload, platform: Platform, board: Platform) -> Finding:
    """`platform` has followed the model's memory mode; `board` has the firmware's own."""
    name, arena = Kind.MEMORY_MODE, platform.memory_of(Area.ARENA)
    if workload.uses_fast_scratch and platform.memory_mode != DEDICATED_SRAM:
        detail = (
            f"compiled for {DEDICATED_SRAM}, so it needs a fast scratch (region 2) apart from "
            f"the arena, and {board.name} in {board.memory_mode} mode gives it none"
        )
        return recompile(name, detail, workload, board)
    places = f"model in {platform.memory_of(Area.CONSTANTS)}, arena in {arena}"
    if workload.uses_fast_scratch:
        places += f", fast scratch in {platform.memory_of(Area.FAST_SCRATCH)}"
    return verdict(name, True, f"{platform.memory_mode}: {places}")


def needs_of(workload: Workload) -> dict[Area, int]:
    plan = plan_arena(workload.model)
    return {
        Area.CONSTANTS: len(workload.binary),
        Area.ARENA: plan.size_bytes,
        Area.FAST_SCRATCH: plan.fast_scratch_bytes if workload.uses_fast_scratch else 0,
    }


def check_sizes(
    workloads: Sequence[Workload], platform: Platform, board: Platform, *, shared_arena: bool
) -> Iterator[Finding]:
    """Areas that lie in one memory must fit in it together, for all of the models."""
    needs = [needs_of(workload) for workload in workloads]
    shared = {Area.FAST_SCRATCH, *([Area.ARENA] if shared_arena else [])}
    used = {area: (max if area in shared else sum)(need[area] for need in needs) for area in Area}
    for area in (area for area in Area if used[area]):
        memory = platform.memory_of(area)
        size_bytes = 1024 * platform.memories[memory].size_kib
        beside = sum(used[a] for a in Area if a is not area and platform.memory_of(a) == memory)
        detail = f"needs {used[area]:,} of the {size_bytes:,} bytes of {memory}"
        detail += f", where {beside:,} more are taken" if beside else ""
        excess = used[area] + beside - size_bytes
        if excess <= 0:
            yield verdict(_NAMES[area], True, detail)
            continue
        largest = workloads[max(range(len(needs)), key=lambda number: needs[number][area])]
        yield _overflow(area, f"{detail}: {excess:,} too many", largest, platform, board)


def _overflow(
    area: Area, detail: str, workload: Workload, platform: Platform, board: Platform
) -> Finding:
    name = _NAMES[area]
    if area is Area.FAST_SCRATCH:
        return recompile(name, f"{detail}. {fast_scratch_peak(workload)}", workload, board)
    if area is Area.ARENA:
        detail = f"{detail}. {arena_peak(workload)}"
        is_smallest = workload.is_compiled_here and platform.optimise == "Size"
        if workload.programs and not is_smallest:
            return recompile(name, detail, workload, board, "--optimise", "Size")
        return verdict(name, False, detail, "make the tensors at the peak smaller")
    roomy = [
        other
        for other, memory in platform.memories.items()
        if other not in (platform.memory_of(area), platform.memory_of(Area.ARENA))
        and 1024 * memory.size_kib >= len(workload.binary)
    ]
    fix = f"link the model into {roomy[0]} (platform.weights_in), or " if roomy else ""
    return verdict(name, False, detail, f"{fix}use a model with fewer weights")
