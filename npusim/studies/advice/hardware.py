"""Changes to the hardware, each one step that a designer could take.

A step makes one part twice as good, or takes the next size up.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import inf
from typing import Any, NamedTuple

from npusim.arch.areas import Area
from npusim.arch.spec import NPUS, NpuSpec
from npusim.config.platform import DEDICATED_SRAM, SHARED_SRAM, SRAM_ONLY, Platform
from npusim.config.platform_files import resolve_platform
from npusim.config.tables import flattened
from npusim.host import application_cpu
from npusim.result.records import Inference, Layer, Result
from npusim.simulator.simulator import Simulator
from npusim.studies.advice.records import Suggestion
from npusim.studies.advice.trial import most_urgent
from npusim.timing.stream_timing import MACS, OUTPUT_UNIT, WAITING, WEIGHT_DECODER
from npusim.timing.system import rules_of

_FASTEST_CPU = "cortex-m85"


class Candidate(NamedTuple):
    change: Suggestion
    promise_ms: float  # a guess at the gain, which only decides what to try first
    recompiles: bool = False


def hardware_changes(simulator: Simulator, result: Result) -> Iterator[Candidate]:
    """On a whole chip, the changes are to the core of the job that is nearest its deadline."""
    urgent = result.inferences[most_urgent(result)]
    own = [each for each in result.inferences if each.core == urgent.core]
    prefix, where = (
        (f"cores.{urgent.core}", f" on {urgent.core}") if urgent.core else ("platform", "")
    )
    for candidate in _candidates(simulator, urgent, own):
        settings = {f"{prefix}.{key}": value for key, value in candidate.change.settings.items()}
        yield candidate._replace(change=Suggestion(candidate.change.change + where, settings))
    yield from _wider_totals(simulator, result)


def _wider_totals(simulator: Simulator, result: Result) -> Iterator[Candidate]:
    """Where a shared memory has a stated total, a faster path from one core may gain nothing."""
    layers = result.inferences[most_urgent(result)].layers
    delays = [d for job in result.jobs if job.worst_release for d in job.worst_release.delays]
    for name, shared in simulator.scenario.shared_memories.items():
        if shared.total_mb_s:
            bound_ms = sum(layer.time_ms for layer in layers if layer.bound == name)
            waited_ms = sum(delay.time_ms for delay in delays if delay.waited_for == name)
            keys = {f"shared_memories.{name}.total_mb_s": 2 * shared.total_mb_s}
            yield _candidate(f"twice the total rate of {name}", waited_ms + bound_ms / 2, keys)


def _candidates(
    simulator: Simulator, urgent: Inference, own: list[Inference]
) -> Iterator[Candidate]:
    platform, spec = urgent.platform, urgent.platform.spec
    layers = [layer for inference in own for layer in inference.layers]
    bound_ms: defaultdict[str, float] = defaultdict(float)
    for layer in layers:
        bound_ms[layer.bound] += layer.time_ms
    host_ms = sum(each.host.cycles for each in own) / platform.host_mhz / 1e3
    if platform.cpu not in (_FASTEST_CPU, application_cpu.NAME):
        yield _candidate(f"a {_FASTEST_CPU} as the host", host_ms / 4, {"cpu": _FASTEST_CPU})
    is_source = all(
        not (each.file.model and each.file.model.npu_operators) for each in simulator.workloads
    )
    if spec is None:
        if platform.npus:
            yield _candidate(
                f"an {platform.npus[0]}", host_ms, {"npu": platform.npus[0]}, recompiles=True
            )
        return
    yield _candidate("twice the host's clock", host_ms / 2, {"cpu_mhz": 2 * platform.host_mhz})
    for name in (name for name, memory in platform.memories.items() if memory.reachable):
        yield from _faster_memory(platform, spec, name, layers, bound_ms)
    rate = {"npu_timing.weights_per_cycle": 2 * rules_of(platform, spec).weights_per_cycle}
    text = "a weight decoder twice as fast (hypothetical hardware)"
    yield _candidate(text, bound_ms[WEIGHT_DECODER] / 2, rate)
    yield from _into_sram(platform, bound_ms, is_source)
    if is_source and (larger := f"{spec.generation.name}-{2 * spec.macs}") in NPUS:
        computing_ms = bound_ms[MACS] + bound_ms[OUTPUT_UNIT]
        keys = _with_npu(platform, simulator.scenario.core_tables[urgent.core], larger)
        yield _candidate(f"the next NPU size ({larger})", computing_ms / 2, keys, recompiles=True)


def _candidate(
    text: str, promise_ms: float, keys: Mapping[str, Any], *, recompiles: bool = False
) -> Candidate:
    return Candidate(Suggestion(text, keys), promise_ms, recompiles)


def _faster_memory(
    platform: Platform, spec: NpuSpec, name: str, layers: list[Layer], bound_ms: Mapping[str, float]
) -> Iterator[Candidate]:
    """Of the time that it bounds, the part at its peak rate needs bandwidth, and the rest waits."""
    memory = platform.memories[name]

    def changed(text: str, promise_ms: float, values: Mapping[str, float]) -> Iterator[Candidate]:
        if keys := {f"memories.{name}.{key}": value for key, value in values.items() if value}:
            yield _candidate(text, promise_ms, keys)

    width_bytes = memory.bytes_per_cycle or spec.beat_bytes
    port_mb_s = spec.beat_bytes * platform.npu_mhz
    own_mb_s = width_bytes * (memory.clock_mhz or platform.npu_mhz)
    period = memory.pulse_on_cycles + memory.pulse_off_cycles
    cap_mb_s = (
        port_mb_s * memory.bandwidth_cap_beats / period if memory.bandwidth_cap_beats else inf
    )
    peak_mb_s = spec.ports[memory.port] * min(port_mb_s, own_mb_s, cap_mb_s)
    bank_bytes = memory.total_bytes_per_cycle or 0
    peak_mb_s = min(peak_mb_s, bank_bytes * own_mb_s / width_bytes or inf)
    moved_bytes = sum(layer.memory_bytes.get(name, 0) for layer in layers if layer.bound == name)
    left_mb_s = max(peak_mb_s - memory.other_traffic_mb_s, 0.01 * peak_mb_s)
    moving_ms = min(bound_ms[name], moved_bytes / left_mb_s / 1e3)
    wider = {
        "bytes_per_cycle": 2 * width_bytes * (own_mb_s < port_mb_s),
        "total_bytes_per_cycle": 2 * bank_bytes,
        "bandwidth_cap_beats": 2 * memory.bandwidth_cap_beats * (cap_mb_s < port_mb_s),
    }
    yield from changed(f"twice the bandwidth of {name}", moving_ms / 2, wider)
    if memory.other_traffic_mb_s:
        freed_ms = moving_ms * (1 - left_mb_s / peak_mb_s)
        quiet = {f"memories.{name}.other_traffic_mb_s": 0}
        yield _candidate(f"no other traffic on {name}", freed_ms, quiet)
    sooner = {
        "read_latency_cycles": memory.read_latency_cycles / 2,
        "write_latency_cycles": memory.write_latency_cycles / 2,
    }
    waiting_ms = bound_ms[WAITING] * (name == platform.memory_of(Area.ARENA))
    yield from changed(
        f"half the latency of {name}", (bound_ms[name] - moving_ms + waiting_ms) / 2, sooner
    )


def _into_sram(
    platform: Platform, bound_ms: Mapping[str, float], is_source: bool
) -> Iterator[Candidate]:
    """A model that is not compiled yet is compiled for its new place."""
    sram = platform.memory_of(Area.FAST_SCRATCH)
    weights, arena = platform.memory_of(Area.CONSTANTS), platform.memory_of(Area.ARENA)
    if arena != sram:
        recompiled = is_source and platform.memory_mode == DEDICATED_SRAM and not platform.arena_in
        keys = {"memory_mode": SHARED_SRAM} if recompiled else {"arena_in": sram}
        yield _candidate(f"the arena in {sram}", bound_ms[arena] / 2, keys, recompiles=is_source)
    if weights != sram:
        recompiled = is_source and arena == sram and not platform.weights_in
        keys = {"memory_mode": SRAM_ONLY} if recompiled else {"weights_in": sram}
        # No more promising than a faster memory, as it often does not fit.
        yield _candidate(
            f"the weights in {sram}", bound_ms[weights] / 3, keys, recompiles=is_source
        )


def _with_npu(now: Platform, stated: Mapping[str, Any], npu: str) -> dict[str, Any]:
    """A preset may give a larger NPU a faster clock and other memories; those are held."""
    then = resolve_platform({**stated, "npu": npu})
    own, others = (
        flattened(p.model_dump(include={"npu_mhz", "memories"}), "") for p in (now, then)
    )
    # A setting cannot take a key away, so one that has no value now is left to the preset.
    held = {key: value for key, value in own.items() if value not in (None, others.get(key))}
    return {"npu": npu, **held}
