"""Which change would help most. What bounds the layers suggests changes, and each is simulated.

A change to the hardware is one step that a designer could take: one part twice as good, or the next
size up. A change to the model is made in its graph, which is then compiled and timed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from math import inf
from typing import Any, Literal, NamedTuple, TypeAlias

from firmware_model.runtime.model import Model
from npusim.arch.areas import Area
from npusim.arch.spec import NPUS, NpuSpec
from npusim.config.platform import DEDICATED_SRAM, SHARED_SRAM, SRAM_ONLY, Platform
from npusim.config.platform_files import resolve_platform
from npusim.errors import NpusimError
from npusim.findings import Kind
from npusim.host import application_cpu
from npusim.models.workload import Workload
from npusim.program.operations import Kernel
from npusim.result.records import Inference, Layer, Result
from npusim.simulator.findings.wording import quoted
from npusim.simulator.simulator import Simulator
from npusim.timing.jobs import count_jobs
from npusim.timing.stream_timing import MACS, OUTPUT_UNIT, WAITING, WEIGHT_DECODER
from npusim.timing.system import rules_of

WORTHWHILE_PERCENT = 1
_CHEAP_BLOCK_JOBS = 1_000  # re-timed in less time than Python takes to start the command
_NOTABLE_HOST_SHARE = 0.05
MOST_MODEL_COMPILES = 5
_IN_PIECES = ("TRANSPOSE", "BATCH_MATMUL")  # A U55 or U65 takes many steps over these.
_FASTEST_CPU = "cortex-m85"


@dataclass(frozen=True)
class Suggestion:
    change: str
    settings: Mapping[str, Any]  # for --set
    gain_percent: float | None = None  # of the time, as simulated; None if it was not
    time_ms: float | None = None
    note: str = ""
    of: Literal["hardware", "model"] = "hardware"
    layers: Sequence[str] = ()  # that a change to the model is about
    needs_training: bool = False

    @property
    def is_worthwhile(self) -> bool:
        return (self.gain_percent or 0) >= WORTHWHILE_PERCENT


@dataclass(frozen=True)
class Advice:
    measure: str  # the time that the gains are of
    changes: Sequence[Suggestion]  # the largest gain first, but on a given board the model's lead
    is_thorough: bool

    def to_json(self) -> dict[str, Any]:
        return {"measure": self.measure, "changes": [asdict(each) for each in self.changes]}


class _Candidate(NamedTuple):
    change: Suggestion
    promise_ms: float  # a guess at the gain, which only decides what to try first
    recompiles: bool = False


_Trial: TypeAlias = Callable[[Suggestion, Callable[[], Simulator]], Suggestion]


class _Measure(NamedTuple):
    name: str
    time_ms: Callable[[Result], float | None]


def advise(simulator: Simulator, result: Result, *, thorough: bool) -> Advice | None:
    """Unless `thorough`, only the most promising re-timing is tried, and only if that is cheap."""
    if result.failure(Kind.FIRMWARE):
        return None
    layers = [layer for inference in result.inferences for layer in inference.layers]
    least_ms = WORTHWHILE_PERCENT / 100 * sum(layer.time_ms for layer in layers)
    candidates = [
        each for each in _of_the_hardware(simulator, result) if each.promise_ms > least_ms
    ]
    candidates.sort(key=lambda each: -each.promise_ms)
    retimings = [each for each in candidates if not each.recompiles]
    chosen = candidates if thorough else retimings[:1] if _is_cheap(result) else []
    measure = _measure(result)
    trial = partial(_tried, simulator, result, measure)
    changes = [
        trial(each.change, partial(simulator.with_settings, each.change.settings))
        if each in chosen
        else each.change
        for each in candidates
    ]
    has_board = thorough and simulator.names_platform
    edited = list(_of_the_model(simulator, result, trial, least_ms)) if has_board else []
    changes += [*edited, *_not_simulated(simulator, result, edited, has_board)]
    changes.sort(key=lambda each: inf if each.gain_percent is None else -each.gain_percent)
    changes.sort(key=lambda each: not (each.of == "model" and each.is_worthwhile))
    return Advice(measure.name, changes, thorough)


def _of_the_model(
    simulator: Simulator, result: Result, trial: _Trial, least_ms: float
) -> Iterator[Suggestion]:
    """Try the most promising changes, for as long as there are compiles left."""
    from firmware_model.tflm.writer import write_tflite
    from npusim.studies.model_changes import proposals

    found = [
        (proposal, job, source)
        for job, workload in enumerate(simulator.workloads)
        if (source := _source_of(workload))
        for proposal in proposals(
            source.subgraphs[0], result.inferences[job].layers, result.inferences[job].platform
        )
        if proposal.promise_ms > least_ms
    ]
    compiles_left = MOST_MODEL_COMPILES
    for proposal, job, source in sorted(found, key=lambda each: -each[0].promise_ms):
        whose = f"in {simulator.workloads[job].name}, " * (len(simulator.workloads) > 1)
        for edit in islice(proposal.edits, compiles_left):
            compiles_left -= 1
            names = [layer.name for layer in edit.layers]
            change = Suggestion(whose + edit.change, {}, note=edit.note, of="model", layers=names)
            model = write_tflite(Model((edit.graph, *source.subgraphs[1:])))
            change = trial(change, partial(simulator.with_model, job, model))
            if change.gain_percent is not None:
                yield replace(change, needs_training=edit.needs_training)
            if change.is_worthwhile:
                break


def _source_of(workload: Workload) -> Model | None:
    is_source = workload.file.kind == "tflite" and workload.went_through_vela
    return workload.file.model if is_source else None


def _measure(result: Result) -> _Measure:
    """A failed deadline needs a shorter worst case, which this one schedule may not show."""
    if not (jobs := result.jobs):
        return _Measure("latency", lambda each: each.latency_ms or 0)
    n = _most_urgent(result)
    if jobs[n].worst_case_ms and not jobs[n].meets_deadline:
        return _Measure(f"worst case of {jobs[n].name}", lambda each: each.jobs[n].worst_case_ms)
    name = f"worst response of {jobs[n].name}"
    return _Measure(name, lambda each: each.jobs[n].worst_response_ms)


def _most_urgent(result: Result) -> int:
    urgency = [
        (j.worst_case_ms or inf) / j.deadline_ms if j.deadline_ms else 0 for j in result.jobs
    ]
    return urgency.index(max(urgency)) if urgency else 0


def _is_cheap(result: Result) -> bool:
    timings = {id(span.timing): span.timing for span in result.timeline.npu}.values()
    operations = (op for timing in timings for step in timing.steps for op in step.operations)
    block_jobs = sum(count_jobs(each) for each in operations if isinstance(each, Kernel))
    # A stretch of the CPU's time costs about as much to simulate as a block job.
    return block_jobs + len(result.timeline.cpu) <= _CHEAP_BLOCK_JOBS


def _tried(
    simulator: Simulator,
    before: Result,
    measure: _Measure,
    change: Suggestion,
    changed: Callable[[], Simulator],
) -> Suggestion:
    try:
        after = changed().estimate()
    except NpusimError as error:
        return replace(change, note=str(error))
    full = {use.memory for use in after.memory if not use.fits}
    if newly_full := full - {use.memory for use in before.memory if not use.fits}:
        return replace(change, note=f"it does not fit in {min(newly_full)}")
    known = {finding.kind for finding in before.findings if not finding.passed}
    for failed in (each for each in after.findings if not each.passed):
        if failed.kind not in (*known, Kind.THRESHOLD, Kind.DEADLINE, Kind.LOAD):
            return replace(change, note=failed.detail)
    paths = ({f for f in each.findings if f.kind is Kind.TIMING} for each in (before, after))
    if next(paths) != next(paths):  # without data, another path was timed
        before = simulator.estimate()
    before_ms, after_ms = measure.time_ms(before), measure.time_ms(after)
    if before_ms is None or after_ms is None:
        return replace(change, note="the response then has no bound")
    gain_percent = round(100 * (1 - after_ms / before_ms), 2) if before_ms else 0
    return replace(change, gain_percent=gain_percent, time_ms=after_ms)


def _not_simulated(
    simulator: Simulator, result: Result, edited: list[Suggestion], has_board: bool
) -> Iterator[Suggestion]:
    """What is known of changes to a model whose graph was not changed, or not for that layer."""
    if not result.platform.spec:
        return
    layers = [layer for inference in result.inferences for layer in inference.layers]
    least_ms = _NOTABLE_HOST_SHARE * sum(layer.time_ms for layer in layers)
    moved = {name for change in edited for name in change.layers}
    suspects = [each for each in layers if each.unit == "cpu" or each.operator in _IN_PIECES]
    suspects = [each for each in suspects if each.name not in moved]
    slowest = max(suspects, key=lambda layer: layer.time_ms, default=None)
    if slowest and slowest.time_ms > least_ms:
        note = f"not simulated; saves at most {slowest.time_ms:.4g} ms"
        if slowest.number is not None and not has_board:
            note += "; --advise with --platform tries it"
        note += f". Vela's reason: {slowest.host_reason}" * bool(slowest.host_reason)
        which = f"{slowest.operator} {quoted(slowest.name)}"
        change = f"move {which} off the host" if slowest.unit == "cpu" else f"do without {which}"
        yield Suggestion(change, {}, note=note, of="model", layers=[slowest.name])
    if has_board and not any(map(_source_of, simulator.workloads)):
        note = "not simulated; give the uncompiled .tflite to have such changes tried"
        yield Suggestion("change the model's layers", {}, note=note, of="model")


def _of_the_hardware(simulator: Simulator, result: Result) -> Iterator[_Candidate]:
    """On a whole chip, the changes are to the core of the job that is nearest its deadline."""
    urgent = result.inferences[_most_urgent(result)]
    own = [each for each in result.inferences if each.core == urgent.core]
    prefix, where = (
        (f"cores.{urgent.core}", f" on {urgent.core}") if urgent.core else ("platform", "")
    )
    for candidate in _candidates(simulator, urgent, own):
        settings = {f"{prefix}.{key}": value for key, value in candidate.change.settings.items()}
        yield candidate._replace(change=Suggestion(candidate.change.change + where, settings))


def _candidates(
    simulator: Simulator, urgent: Inference, own: list[Inference]
) -> Iterator[_Candidate]:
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
) -> _Candidate:
    return _Candidate(Suggestion(text, keys), promise_ms, recompiles)


def _faster_memory(
    platform: Platform, spec: NpuSpec, name: str, layers: list[Layer], bound_ms: Mapping[str, float]
) -> Iterator[_Candidate]:
    """Of the time that it bounds, the part at its peak rate needs bandwidth, and the rest waits."""
    memory = platform.memories[name]

    def changed(text: str, promise_ms: float, values: Mapping[str, float]) -> Iterator[_Candidate]:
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
) -> Iterator[_Candidate]:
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
    held = {"npu_mhz": now.npu_mhz} if now.npu_mhz != then.npu_mhz else {}
    for name, memory in now.memories.items():
        others = dict(then.memories.get(name, ()))
        held |= {f"memories.{name}.{key}": own for key, own in memory if own != others.get(key)}
    return {"npu": npu, **held}
