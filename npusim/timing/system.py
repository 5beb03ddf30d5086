"""A platform in the timing engine's terms: the NPU's rules, and beats and cycles for each port."""

from dataclasses import replace
from math import ceil, inf

from firmware_model.errors import BadInput
from firmware_model.hal import Area
from npusim.arch.spec import NpuSpec
from npusim.arch.timing import TimingRules, timing_rules
from npusim.config.platform import Platform
from npusim.timing.port import PortTiming, adapter_window


def rules_of(platform: Platform, spec: NpuSpec) -> TimingRules:
    changes = platform.npu_timing.model_dump(exclude_none=True)
    for_both_ports = {key: (changes[key],) * 2 for key in changes if key.startswith("max_")}
    return replace(timing_rules(spec), **changes | for_both_ports)


def port_timing(platform: Platform, area: Area, spec: NpuSpec, rules: TimingRules) -> PortTiming:
    name, port = platform.memory_of(area), platform.port_of(area)
    memory, lanes = platform.memories[name], spec.ports[port]
    slowdown = platform.npu_mhz / (memory.clock_mhz or platform.npu_mhz)
    read_latency, write_latency = (
        max(cycles * slowdown + rules.added_latency_cycles, rules.least_latency_cycles)
        for cycles in (memory.read_latency_cycles, memory.write_latency_cycles)
    )
    supply = lanes * (memory.bytes_per_cycle or spec.beat_bytes) / spec.beat_bytes / slowdown
    burst_beats = rules.burst_bytes / spec.beat_bytes
    period = open_cycles = budget = inf
    if memory.pulse_off_cycles or memory.bandwidth_cap_beats:
        period = memory.pulse_on_cycles + memory.pulse_off_cycles
        wave = read_latency + burst_beats
        open_cycles = adapter_window(memory.pulse_on_cycles, memory.pulse_off_cycles, wave)
    if memory.bandwidth_cap_beats:  # it is checked for each burst, so the last one overshoots
        budget = lanes * ceil(memory.bandwidth_cap_beats / burst_beats) * burst_beats
    taken = memory.other_traffic_mb_s / platform.npu_mhz / spec.beat_bytes
    if taken:
        available = min(supply, budget / period if budget < inf else inf)
        if taken > 0.99 * available:
            total_mb_s = available * platform.npu_mhz * spec.beat_bytes
            raise BadInput(
                f"memories.{name}.other_traffic_mb_s leaves the NPU nothing of {total_mb_s:.0f} MB/s"
            )
        supply, budget = supply - taken, budget - taken * period if budget < inf else inf
    return PortTiming(
        memory=name,
        axi_port=port,
        beats_per_cycle=min(supply, lanes),
        read_latency=read_latency,
        write_latency=write_latency,
        max_reads=lanes * min(memory.max_reads or inf, rules.max_reads[port]),
        max_writes=lanes * min(memory.max_writes or inf, rules.max_writes[port]),
        max_transfers=lanes * (memory.max_transfers or inf),
        lanes=lanes,
        period=period,
        open_cycles=open_cycles,
        budget_beats=budget,
    )
