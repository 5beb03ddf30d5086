"""Sum one inference's timeline up by layer and by unit."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from firmware_model.hal import Routine, Work
from npusim.arch.events import event_numbers
from npusim.config.platform import NO_NPU, Platform
from npusim.host.prices import work_cost
from npusim.host.timeline import NpuSpan, Timeline
from npusim.models.workload import SourceLayer, Workload
from npusim.program.operations import Dma, Kernel
from npusim.program.stream import Program
from npusim.progress import tracked
from npusim.result.records import HostTotals, Layer, NpuTotals
from npusim.soc.pmu import events_of
from npusim.timing.stream_timing import MACS, StepTiming, bound


class LayerName(NamedTuple):
    key: object  # the steps that share it are one layer
    name: str
    operator: str
    number: int | None = None


def npu_totals(timeline: Timeline, platform: Platform, total_cycles: int) -> NpuTotals:
    if platform.spec is None:
        return NpuTotals(NO_NPU)
    generation = platform.spec.generation
    events: Counter[str] = Counter(NPU_ACTIVE=0)
    for span in timeline.npu:
        events.update(events_of(span.timing, generation))
    active = events["NPU_ACTIVE"]
    total_cycles = max(total_cycles, active)
    events.update(CYCLE=total_cycles, NPU_IDLE=total_cycles - active)
    unknown = [name for name in event_numbers(generation) if name not in (*events, "NO_EVENT")]
    return NpuTotals(platform.npu, active, total_cycles, dict(events), unknown)


def host_totals(timeline: Timeline, platform: Platform) -> HostTotals:
    works = [span.request for span in timeline.cpu if isinstance(span.request, Work)]
    costs = [work_cost(work, platform) for work in works]
    driver = sum(cost.cycles for work, cost in zip(works, costs, strict=True) if is_driver(work))
    rough = any(cost.rough for cost in costs)
    return HostTotals(platform.cpu, sum(cost.cycles for cost in costs), driver, rough)


def is_driver(work: Work) -> bool:
    return isinstance(work.kind, Routine) and work.kind not in (Routine.COPY, Routine.COPY_IO)


def layers(timeline: Timeline, workload: Workload | None, platform: Platform) -> list[Layer]:
    """In the order they first run. One that runs in stripes or in a loop is summed."""
    return list(keyed_layers(timeline, workload, platform).values())


def keyed_layers(
    timeline: Timeline, workload: Workload | None, platform: Platform
) -> dict[object, Layer]:
    """The key of an NPU's layer is its `LayerName`, and that of a host's is its work's `id`."""
    starts: dict[object, tuple[int, int]] = {}
    found: dict[object, Layer] = {}
    steps: defaultdict[LayerName, list[StepTiming]] = defaultdict(list)
    merged: dict[LayerName, LayerName] = {}  # each layer that is counted with another, and that one
    turns: Counter[Program] = Counter()
    for span in timeline.npu:
        last_sources: list[SourceLayer] = []
        turn = turns[span.execution.program]
        turns[span.execution.program] += 1
        for step, name, sources in _traced_steps(span, workload, turn):
            starts.setdefault(name, (span.start_ps, step.start))
            steps[name].append(step)
            if sources != last_sources:
                last_sources = sources
                for source in sources:
                    merged |= dict.fromkeys(map(_name_of, (source, *source.fused)), name)
    fused: defaultdict[LayerName, list[dict[str, str]]] = defaultdict(list)
    for each in (each for each in merged if each not in steps):
        fused[merged[each]].append({"name": each.name, "operator": each.operator})
    for name, its in tracked("summing layers", list(steps.items())):
        found[name] = _npu_layer(name, its, fused[name], platform)
    runs: Counter[int] = Counter()  # equal operators are told apart by identity
    for _, work, start_ps, *_ in timeline.cpu:
        if isinstance(work, Work) and not is_driver(work):
            starts.setdefault(id(work), (start_ps, 0))
            runs[id(work)] += 1
            found[id(work)] = _host_layer(work, runs[id(work)], platform)
    keys = sorted(found, key=starts.__getitem__)
    in_order = [found[key] for key in keys]
    return dict(zip(keys, _with_reasons(in_order, workload) if workload else in_order, strict=True))


def _with_reasons(layers: list[Layer], workload: Workload) -> Iterator[Layer]:
    """Give each operator that Vela left on the host its source's name, and Vela's reason."""
    waiting = {key: iter(alike) for key, alike in workload.hosted.items()}
    for layer in layers:
        alike = waiting.get((layer.name, layer.operator)) if layer.unit == "cpu" else None
        if not (hosted := next(alike, None) if alike else None):
            yield layer
            continue
        name = _name_of(hosted.layer) if hosted.layer else LayerName(None, layer.name, "")
        yield replace(layer, name=name.name, number=name.number, host_reason=hosted.reason)


def named_steps(
    span: NpuSpan, workload: Workload | None, turn: int = 0
) -> Iterator[tuple[StepTiming, LayerName]]:
    """`turn` is how often this stream has run before, as several operators can share one."""
    return ((step, name) for step, name, _ in _traced_steps(span, workload, turn))


def _traced_steps(
    span: NpuSpan, workload: Workload | None, turn: int
) -> Iterator[tuple[StepTiming, LayerName, list[SourceLayer]]]:
    program, programs = span.execution.program, workload.programs if workload else ()
    stream = f"{programs.index(program)}:" if len(programs) > 1 and program in programs else ""
    last_sources: list[SourceLayer] = []
    for step in tracked("naming steps", span.timing.steps):
        sources = _sources(step, program, workload, turn)
        if not sources:
            name = _name_by_offset(step, stream)
        elif sources != last_sources:
            # The links of a chain run as one, so they are counted with its first.
            name = _name_of(sources[0])
        last_sources = sources
        yield step, name, sources


def _name_by_offset(step: StepTiming, stream: str) -> LayerName:
    kernels = [operation for operation in step.operations if isinstance(operation, Kernel)]
    offset = (kernels or step.operations)[0].offset
    what = "x".join(map(str, kernels[0].shape)) if kernels else "copy"
    operator = "+".join(kernel.name for kernel in kernels) or "DMA"
    return LayerName((stream, offset), f"{what} at {stream}{offset}", operator)


def _sources(
    step: StepTiming, program: Program, workload: Workload | None, turn: int
) -> list[SourceLayer]:
    """The layers of a step's commands, with those of its kernels first."""
    if not (workload and workload.layers):
        return []
    commands, sources = step.operations, []
    for command in sorted(commands, key=_is_dma) if len(commands) > 1 else commands:
        if first := workload.layers.get((program.stream, command.offset)):
            sources.append((first, *first.again)[turn % (1 + len(first.again))])
    return sources


def _is_dma(operation: Kernel | Dma) -> bool:
    return isinstance(operation, Dma)


def _name_of(source: SourceLayer) -> LayerName:
    number = source.number if source.number >= 0 and not source.subgraph else None
    return LayerName((source.subgraph, source.number), source.name, source.operator, number)


def _npu_layer(
    name: LayerName, steps: list[StepTiming], fused: list[dict[str, str]], platform: Platform
) -> Layer:
    assert platform.spec
    cycles = sum(step.end - step.start for step in steps)
    busy: defaultdict[str, float] = defaultdict(float)
    moved: defaultdict[str, int] = defaultdict(int)
    for step in steps:
        for memory, size_bytes in step.memory_bytes.items():
            moved[memory] += round(size_bytes)
        for unit, unit_cycles in step.busy_cycles.items():
            busy[unit] += unit_cycles
    macs = sum(op.macs for step in steps for op in step.operations if isinstance(op, Kernel))
    time_ms = cycles / platform.npu_mhz / 1e3
    basics = name.name, name.operator, "npu", cycles, time_ms, bound(busy, cycles), macs
    layer = Layer(*basics, memory_bytes=dict(moved), number=name.number, fused=fused)
    if not macs or not cycles:
        return layer
    at_peak = macs / platform.spec.macs
    waste = max(0.0, 1 - at_peak / busy[MACS])
    # A layer's first MACs overlap the end of the layer before, whose time they count in.
    use = min(1.0, at_peak / cycles)
    return replace(layer, mac_utilisation=round(use, 4), padding_waste=round(waste, 4))


def _host_layer(work: Work, runs: int, platform: Platform) -> Layer:
    cost = work_cost(work, platform)
    operator = work.kind.name if isinstance(work.kind, Routine) else work.kind
    cycles, name = runs * cost.cycles, work.name or operator.lower()
    time_ms = cycles / platform.host_mhz / 1e3
    layer = Layer(name, operator, "cpu", cycles, time_ms, "cpu", runs * work.macs)
    return replace(layer, rough=cost.rough, note=work.note)
