"""What a design costs: its MACs, its clocks, its SRAM and its external bandwidth."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from npusim.config.platform import Platform
from npusim.models.needs import MemoryUse
from npusim.result.records import Result

HARDWARE = "macs", "npu_mhz", "cpu_mhz", "fitted_sram_bytes", "bandwidth_mb_s"
ENERGY = "mean_power_mw", "energy_uj"  # of a schedule, or else of one inference


class Core(NamedTuple):
    table: str  # the start of its keys
    platform: Platform
    memory: Sequence[MemoryUse]


def cores_of(result: Result) -> list[Core]:
    return [Core("platform", result.platform, result.memory)]


def hardware_costs(cores: Sequence[Core]) -> dict[str, Any]:
    """Each is summed over the cores."""
    platforms = [core.platform for core in cores]
    return {
        "macs": sum(each.spec.macs for each in platforms if each.spec),
        "npu_mhz": sum(each.npu_mhz for each in platforms if each.spec),
        "cpu_mhz": sum(each.host_mhz for each in platforms),
        "sram_bytes": sum(
            use.used_bytes
            for core in cores
            for use in core.memory
            if core.platform.memories[use.memory].kind == "sram"
        ),
        "bandwidth_mb_s": round(sum(map(_bandwidth_mb_s, cores)), 3),
    }


def memory_needs(cores: Sequence[Core]) -> Iterator[dict[str, Any]]:
    """All that the models need of each memory, whether or not it fits."""
    for core in cores:
        for name in dict.fromkeys(use.memory for use in core.memory):
            uses = [use for use in core.memory if use.memory == name]
            memory = core.platform.memories[name]
            yield {
                "key": f"{core.table}.memories.{name}",
                "memory": name,
                "kind": memory.kind,
                "needed_bytes": sum(use.needed_bytes for use in uses),
                "size_bytes": 1024 * memory.size_kib,
                "fits": all(use.fits for use in uses),
            }


def fitted_sram_bytes(needs: Sequence[Mapping[str, Any]], varied: Container[str]) -> int:
    """What the models need, or more where the size that is fitted is the sweep's own choice."""
    return sum(
        max(need["needed_bytes"], need["size_bytes"] * (f"{need['key']}.size_kib" in varied))
        for need in needs
        if need["kind"] == "sram"
    )


def _bandwidth_mb_s(core: Core) -> float:
    """The peak at which the NPU can read the flash and DRAM that the models use."""
    platform, total = core.platform, 0.0
    if (spec := platform.spec) is None:
        return total
    for name in dict.fromkeys(use.memory for use in core.memory):
        memory, port_mb_s = platform.memories[name], spec.beat_bytes * platform.npu_mhz
        if memory.kind == "sram":
            continue
        own = (memory.bytes_per_cycle or spec.beat_bytes) * (memory.clock_mhz or platform.npu_mhz)
        period = memory.pulse_on_cycles + memory.pulse_off_cycles
        beats = min(memory.bandwidth_cap_beats or period, memory.pulse_on_cycles)
        share = beats / period if period else 1
        total += spec.ports[memory.port] * min(own, share * port_mb_s)
    return total
