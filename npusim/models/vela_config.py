"""Describe a platform to Vela: its command line and its configuration file."""

from collections.abc import Iterable
from dataclasses import dataclass

from npusim.arch.areas import Area
from npusim.arch.spec import U55, U85, NpuSpec
from npusim.config.platform import DEDICATED_SRAM, SHARED_SRAM, SRAM_ONLY, Platform
from npusim.config.vela_words import spells

_MANY = 64  # transfers in flight, where a memory sets no limit
_AREAS = {  # of constants, arena and cache
    SRAM_ONLY: ("Axi0", "Axi0", "Axi0"),
    SHARED_SRAM: ("Axi1", "Axi0", "Axi0"),
    DEDICATED_SRAM: ("Axi1", "Axi1", "Axi0"),
}


@dataclass(frozen=True)
class Room:
    """The memory that the arena must fit."""

    size_bytes: int
    holds_model: bool
    has_helium: bool


@dataclass(frozen=True)
class VelaOptions:
    arguments: tuple[str, ...]
    ini: str
    room: Room | None = None  # None if the user set a budget, or if no size is enforced


def vela_options(platform: Platform, spec: NpuSpec, as_designed: Platform) -> VelaOptions:
    """Return Vela's options for a platform.

    Clocks and memory speeds come from `as_designed`, so that changing them times the same build
    again and does not compile another.
    """
    # Vela 5 takes the width of the bus from how this name starts.
    system = f"{spec.generation.name.title().replace('-', '_')}_npusim"
    mode = platform.memory_mode
    external_area = Area.ARENA if mode == DEDICATED_SRAM else Area.CONSTANTS
    external = platform.memory_of(external_area)
    is_dram = platform.memories[external].kind == "dram" and spec.generation != U55
    external_name = "Dram" if is_dram or mode == DEDICATED_SRAM else "OffChipFlash"
    memories = {"Sram": platform.memory_of(Area.FAST_SCRATCH), external_name: external}
    constants, arena, cache = _AREAS[mode]
    lines = [
        f"[System_Config.{system}]",
        f"core_clock={as_designed.npu_mhz * 1e6:g}",
        "axi0_port=Sram",
        f"axi1_port={external_name}",
        *(
            f"{area}_{key}={value}"
            for area, name in memories.items()
            for key, value in told_to_vela(name, platform, spec, as_designed).items()
        ),
        f"[Memory_Mode.{mode}]",
        f"const_mem_area={constants}",
        f"arena_mem_area={arena}",
        f"cache_mem_area={cache}",
    ]
    if budget_kib := sram_budget_kib(platform):
        lines.append(f"arena_cache_size={budget_kib * 1024}")
    arguments = (
        *("--accelerator-config", spec.name, "--optimise", platform.optimise),
        *("--system-config", system, "--memory-mode", mode),
        *platform.vela_options,
    )
    has_budget = any(spells(word, "--arena-cache-size") for word in platform.vela_options)
    room = None if has_budget else room_of(platform)
    return VelaOptions(arguments, "\n".join(lines) + "\n", room)


def unused_compiler_keys(keys: Iterable[str], platform: Platform | None = None) -> list[str]:
    """Return a note for each of `keys` that has no effect, because nothing is compiled."""
    sizes_fast_memory = platform and platform.memory_mode == DEDICATED_SRAM
    steering = *["sram_budget_kib"] * (not sizes_fast_memory), "optimise", "vela_options"
    return [
        f"{key} steers Vela, and nothing is compiled here; give the source model"
        for key in keys
        if key.rpartition(".")[2] in steering
    ]


def sram_budget_kib(platform: Platform) -> int | None:
    """Return the budget that Vela gets. A mode from an ini keeps its own, even if that is none."""
    if platform.sram_budget_kib or platform.named_mode:
        return platform.stated_budget_kib
    if platform.fast_memory_bytes:
        return platform.fast_memory_bytes // 1024
    room = room_of(platform)
    return room.size_bytes // 1024 if room else None


def room_of(platform: Platform) -> Room | None:
    if platform.stated_budget_kib or platform.fast_memory_bytes or not platform.enforce_sizes:
        return None
    name = platform.memory_of(Area.ARENA)
    holds_model = platform.memory_of(Area.CONSTANTS) == name
    return Room(platform.memories[name].size_bytes, holds_model, platform.has_helium)


def told_to_vela(
    name: str, platform: Platform, spec: NpuSpec, as_designed: Platform
) -> dict[str, float]:
    """Return the keys and values that describe a memory in Vela's ini."""
    placed, npu_mhz = platform.memories[name], as_designed.npu_mhz
    memory = as_designed.memories.get(name, placed)
    slowdown = npu_mhz / (memory.clock_mhz or npu_mhz)
    beats_per_cycle = min(
        1, (memory.bytes_per_cycle or spec.beat_bytes) / spec.beat_bytes / slowdown
    )
    if memory.bandwidth_cap_beats:
        period = memory.pulse_on_cycles + memory.pulse_off_cycles
        beats_per_cycle = min(beats_per_cycle, memory.bandwidth_cap_beats / period)
    sram_burst_bytes = 64 if spec.generation == U85 else 32  # as in Arm's own configurations
    return {
        "clock_scale": beats_per_cycle,
        "burst_length": sram_burst_bytes if placed.kind == "sram" else 128,
        "read_latency": round(memory.read_latency_cycles * slowdown),
        "write_latency": round(memory.write_latency_cycles * slowdown),
        "ports_used": spec.ports[placed.port],
        # Arm's evaluation kit gives these for U85 only, and Vela then plans with one.
        "max_reads": (memory.max_reads or _MANY) if spec.generation == U85 else 1,
        "max_writes": (memory.max_writes or _MANY) if spec.generation == U85 else 1,
    } | placed.vela.model_dump(exclude_none=True)
