"""Where each job runs: its core, and that core's platform with the job's own placement."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

from npusim.config.base import suggest
from npusim.config.platform import NO_NPU, SRAM_ONLY, Platform
from npusim.config.platform_files import resolve_platform, with_changes
from npusim.config.scenario import Scenario
from npusim.config.tables import Table, merged
from npusim.errors import BadInput
from npusim.models.workload import Workload
from npusim.simulator.cache import Cache
from npusim.timing.system import reach_mb_s


class Seat(NamedTuple):
    core: str  # empty in a scenario without cores
    platform: Platform
    designed: Platform  # the preset or file, without the scenario's changes
    board: Platform  # in the firmware's own memory mode, where `platform` has followed the model's


def seats_of(
    scenario: Scenario, files: Sequence[Workload], source: str, cache: Cache
) -> tuple[dict[str, Platform], tuple[Seat, ...]]:
    """Return each core's platform, and each job's seat. `source` is blamed for a wrong key."""

    def seat(core: str, changes: Table, blamed: str = "") -> Seat:
        if not changes and core in plain:
            return plain[core]
        own = [file for file, name in zip(files, scenario.job_cores, strict=True) if name == core]
        where = source + (blamed or (f"cores.{core}" if core else "platform"))
        return _seat(core, merged(dict(scenario.core_tables[core]), changes), own, where, cache)

    plain: dict[str, Seat] = {}
    plain |= {core: seat(core, {}) for core in scenario.core_tables}
    cores = {core: each.platform for core, each in plain.items()}
    _check_memories(scenario, cores)
    slowed = {core: _within_totals(scenario, platform) for core, platform in cores.items()}
    seats = [
        seat(core, slowed[core] | job.placement, f"jobs.{number}" * bool(job.placement))
        for number, (job, core) in enumerate(zip(scenario.jobs, scenario.job_cores, strict=True))
    ]
    return cores, tuple(seats)


def _seat(core: str, table: Table, files: Sequence[Workload], source: str, cache: Cache) -> Seat:
    if compiled := [file for file in files if file.compiled_for]:
        # The other two modes show in the stream.
        mode = {"memory_mode": SRAM_ONLY} if compiled[0].file.memory_mode == SRAM_ONLY else {}
        model = compiled[0].compiled_for, any(file.uses_fast_scratch for file in compiled)
        platform = _platform({**mode, **table}, source, cache, *model)
        board = _platform({**table, "npu": platform.npu}, source, cache)
    else:
        # A program with no delegate was exported for the CPU, and Vela cannot change that.
        is_for_cpu = files and all(file.file.kind == "pte" for file in files)
        npu = {"npu": NO_NPU} if is_for_cpu and "preset" not in table else {}
        platform = board = _platform({**npu, **table}, source, cache)
    designed, _ = _preset({**table, "npu": platform.npu}, source, cache)
    return Seat(core, platform, designed, board)


def _platform(settings: Mapping[str, Any], source: str, cache: Cache, *model: Any) -> Platform:
    designed, table = _preset(settings, source, cache, *model)
    changes = {key: value for key, value in settings.items() if key != "preset"}
    return with_changes(designed, table, changes, source)


def _preset(
    settings: Mapping[str, Any], source: str, cache: Cache, *model: Any
) -> tuple[Platform, Table]:
    """The platform that `settings` start from. Reading it costs more than some estimates."""
    start = {key: settings[key] for key in ("preset", "npu") if key in settings}

    def read() -> tuple[Platform, Table]:
        platform = resolve_platform(start, source, *model)
        return platform, platform.model_dump(exclude_unset=True)

    return cache.once(repr((start, model)), read)


def _check_memories(scenario: Scenario, cores: Mapping[str, Platform]) -> None:
    known = list(dict.fromkeys(name for platform in cores.values() for name in platform.memories))
    named = [(f"shared_memories.{name}", name) for name in scenario.shared_memories]
    named += [(f"masters.{n}.memory", each.memory) for n, each in enumerate(scenario.masters)]
    for key, name in named:
        owners = [core for core, platform in cores.items() if name in platform.memories]
        if not owners:
            raise BadInput(f"{key}: there is no memory '{name}'; {suggest(name, known)}")
        if len(owners) > 1 and name not in scenario.shared_memories:
            raise BadInput(
                f"{key}: {' and '.join(owners)} each have their own '{name}'; "
                f"add [shared_memories.{name}] to make them one"
            )


def _within_totals(scenario: Scenario, platform: Platform) -> Table:
    """Return the changes by which no core reaches a memory faster than the memory's own total."""
    slowed = {}
    for name, shared in scenario.shared_memories.items():
        if name in platform.memories:
            memory, total_mb_s = platform.memories[name], shared.total_mb_s or inf
            mhz, spec = memory.clock_mhz or platform.npu_mhz, platform.spec
            own_mb_s = reach_mb_s(platform, name) if spec else (memory.bytes_per_cycle or inf) * mhz
            if own_mb_s > total_mb_s:
                ports = spec.ports[memory.port] if spec else 1
                slowed[name] = {"bytes_per_cycle": max(total_mb_s / mhz / ports, 0.001)}
    return {"memories": slowed} if slowed else {}
