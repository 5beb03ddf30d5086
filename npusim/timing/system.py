"""A platform in the timing engine's terms: the NPU's rules, and beats and cycles for each port."""

from dataclasses import replace
from math import ceil, inf
from typing import NamedTuple

from npusim.arch.areas import Area
from npusim.arch.spec import NpuSpec
from npusim.arch.timing import TimingRules, timing_rules
from npusim.config.parts import Memory
from npusim.config.platform import Platform
from npusim.errors import BadInput
from npusim.timing.port import Flow, PortTiming

_DECODER_RATES = "delivered_weights_per_cycle", "fast_weights_per_cycle"


class Link(NamedTuple):
    """The way from one of an NPU's ports to a memory."""

    memory: str
    port: int
    settings: Memory  # only its latencies, its limits and its timing adapter are used


def usual_link(platform: Platform, area: Area) -> Link:
    """Return the link that the platform's firmware chooses for an area."""
    name = platform.memory_of(area)
    return Link(name, platform.port_of(area), platform.memories[name])


def rules_of(platform: Platform, spec: NpuSpec) -> TimingRules:
    rules, changes = timing_rules(spec), platform.npu_timing.model_dump(exclude_none=True)
    for key in changes.keys() & {"max_reads", "max_writes"}:
        changes[key] = changes[key], changes[key]  # on both ports
    if size_bytes := changes.get("weight_buffer_bytes"):
        changes["fast_weight_buffer_bytes"] = size_bytes
    if speedup := changes.get("weights_per_cycle", 0) / rules.weights_per_cycle:
        changes |= {key: speedup * getattr(rules, key) for key in _DECODER_RATES}
    return replace(rules, **changes)


def port_timing(link: Link, spec: NpuSpec, rules: TimingRules, npu_mhz: float) -> PortTiming:
    name, port, memory = link
    lanes, slowdown = spec.ports[port], npu_mhz / (memory.clock_mhz or npu_mhz)
    read_latency, write_latency = (
        max(cycles * slowdown + rules.added_latency_cycles, rules.least_latency_cycles)
        for cycles in (memory.read_latency_cycles, memory.write_latency_cycles)
    )
    supply = lanes * (memory.bytes_per_cycle or spec.beat_bytes) / spec.beat_bytes / slowdown
    total = (memory.total_bytes_per_cycle or inf) / spec.beat_bytes / slowdown
    timing = PortTiming(
        memory=name,
        axi_port=port,
        beats_per_cycle=min(supply, total),
        read_latency=read_latency,
        write_latency=write_latency,
        max_reads=lanes * min(memory.max_reads or inf, rules.max_reads[port]),
        max_writes=lanes * min(memory.max_writes or inf, rules.max_writes[port]),
        max_transfers=lanes * (memory.max_transfers or inf),
        lanes=lanes,
        total_beats_per_cycle=total,
    )
    if memory.pulse_off_cycles or memory.bandwidth_cap_beats:
        timing = _with_adapter(timing, memory, rules.burst_bytes / spec.beat_bytes)
    if memory.other_traffic_mb_s:
        timing = _shared(timing, memory.other_traffic_mb_s, npu_mhz * spec.beat_bytes)
    return replace(timing, beats_per_cycle=min(timing.beats_per_cycle, lanes))


def reach_mb_s(platform: Platform, memory: str) -> float:
    """Return the highest rate at which a platform's NPU can read a memory for long."""
    settings, spec = platform.memories[memory], platform.spec
    if spec is None or not settings.reachable:
        return 0
    rules = rules_of(platform, spec)
    timing = port_timing(Link(memory, settings.port, settings), spec, rules, platform.npu_mhz)
    flow = Flow(timing, False, rules.burst_bytes / spec.beat_bytes, inf, inf)
    return timing.sustained(flow.port_limit) * spec.beat_bytes * platform.npu_mhz


def _with_adapter(timing: PortTiming, memory: Memory, burst_beats: float) -> PortTiming:
    period = memory.pulse_on_cycles + memory.pulse_off_cycles
    # Requests go out in waves a round trip apart, and a wave that starts in time finishes.
    wave = timing.read_latency + burst_beats
    open_cycles = min(period, ceil(memory.pulse_on_cycles / wave) * wave)
    # The cap is checked for each burst, so the last one overshoots.
    bursts = ceil(memory.bandwidth_cap_beats / burst_beats) or inf
    budget = timing.lanes * bursts * burst_beats
    return replace(timing, period=period, open_cycles=open_cycles, budget_beats=budget)


def _shared(timing: PortTiming, other_mb_s: float, mb_s_of_a_beat: float) -> PortTiming:
    """Take the bandwidth that another bus master uses out of a port's timing."""
    taken, is_capped = other_mb_s / mb_s_of_a_beat, timing.budget_beats < inf
    total = min(timing.beats_per_cycle, timing.budget_beats / timing.period if is_capped else inf)
    if taken > 0.99 * total:
        key, total_mb_s = f"memories.{timing.memory}.other_traffic_mb_s", total * mb_s_of_a_beat
        raise BadInput(f"{key} leaves the NPU nothing of {total_mb_s:.0f} MB/s")
    budget = timing.budget_beats - taken * timing.period if is_capped else inf
    return replace(
        timing,
        beats_per_cycle=timing.beats_per_cycle - taken,
        total_beats_per_cycle=timing.total_beats_per_cycle - taken,
        budget_beats=budget,
    )
