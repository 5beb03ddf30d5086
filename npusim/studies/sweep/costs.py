"""What a design costs: its MACs, its clocks, its SRAM and its external bandwidth."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from npusim.config.platform import Platform
from npusim.models.workload import Workload
from npusim.result.records import Result
from npusim.simulator.loader import Setup
from npusim.simulator.occupancy import occupied
from npusim.simulator.schedule.steps import PS_PER_MS

HARDWARE = "macs", "npu_mhz", "cpu_mhz", "fitted_sram_bytes", "bandwidth_mb_s"
ENERGY = "mean_power_mw", "energy_uj"  # of work that repeats, or else of work that is done once


def hardware_costs(result: Result, setup: Setup) -> dict[str, Any]:
    """Return the costs of the hardware, each summed over the cores."""
    platforms = setup.cores.values()
    return {
        "macs": sum(each.spec.macs for each in platforms if each.spec),
        "npu_mhz": sum(each.npu_mhz for each in platforms if each.spec),
        "cpu_mhz": sum(each.host_mhz for each in platforms),
        "sram_bytes": sum(
            use.used_bytes
            for use in result.memory
            if setup.cores[use.core].memories[use.memory].kind == "sram"
        ),
        "bandwidth_mb_s": round(_bandwidth_mb_s(result, setup), 3),
    }


def energy_costs(result: Result, setup: Setup) -> dict[str, Any]:
    """Jobs that run only once cost their energy. Their mean power would favour a slow design."""
    scenario, power_mw = setup.scenario, result.mean_power_mw
    if power_mw is None or scenario.duration_ms or any(job.period_ms for job in scenario.jobs):
        return {"energy_uj": result.energy_uj, "mean_power_mw": power_mw}
    return {"energy_uj": power_mw * result.timeline.end_ps / PS_PER_MS}


def memory_needs(workloads: Sequence[Workload], setup: Setup) -> Iterator[dict[str, Any]]:
    """All that the jobs and masters need of each memory, whether or not it fits."""
    for each in occupied(workloads, setup):
        views = [
            (f"cores.{core}" if core else "platform", name, memory.kind)
            for core, platform in setup.cores.items()
            for name, memory in platform.memories.items()
            if setup.memory_name(core, name) == each.name
        ]
        size_keys = [f"{table}.memories.{name}.size_kib" for table, name, _ in views]
        if each.name in setup.scenario.shared_memories:
            size_keys.append(f"shared_memories.{each.name}.size_kib")
        yield {
            "memory": each.name,
            "kind": views[0][2],
            "needed_bytes": sum(each.users.values()),
            "size_bytes": each.size_bytes,
            "fits": each.fits,
            "size_keys": size_keys,
        }


def fitted_sram_bytes(needs: Sequence[Mapping[str, Any]], varied: Container[str]) -> int:
    """What is needed, or more where the size that is fitted is the sweep's own choice."""
    return sum(
        max(need["needed_bytes"], need["size_bytes"] * any(k in varied for k in need["size_keys"]))
        for need in needs
        if need["kind"] == "sram"
    )


def _bandwidth_mb_s(result: Result, setup: Setup) -> float:
    """A shared memory counts once: by its stated total, or else by its fastest reader."""
    rates: defaultdict[str, float] = defaultdict(float)
    for use in result.memory:
        name = setup.memory_name(use.core, use.memory)
        rates[name] = max(rates[name], _peak_mb_s(setup.cores[use.core], use.memory))
    shared = setup.scenario.shared_memories.items()
    return sum(
        (rates | {name: each.total_mb_s for name, each in shared if each.total_mb_s}).values()
    )


def _peak_mb_s(platform: Platform, name: str) -> float:
    """The peak at which the NPU can read a flash or a DRAM."""
    memory, spec = platform.memories[name], platform.spec
    if spec is None or memory.kind == "sram":
        return 0
    own = (memory.bytes_per_cycle or spec.beat_bytes) * (memory.clock_mhz or platform.npu_mhz)
    period = memory.pulse_on_cycles + memory.pulse_off_cycles
    beats = min(memory.bandwidth_cap_beats or period, memory.pulse_on_cycles)
    share = beats / period if period else 1
    return spec.ports[memory.port] * min(own, share * spec.beat_bytes * platform.npu_mhz)
