"""Time a schedule on some memories, and sum up what happened."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from npusim.program.operations import Dma, Kernel
from npusim.timing.channels import WRITERS, Transfer
from npusim.timing.pipeline import Moved, Pipeline
from npusim.timing.port import Ports, PortTiming
from npusim.timing.schedule import COMMAND_REGION, Demand, Schedule

MACS, WEIGHT_DECODER, OUTPUT_UNIT, WAITING = "macs", "weight decoder", "output unit", "waiting"
_PHASES = 4
_NOTICEABLE_PAUSE = 0.01  # of a run
_FEW_TRANSFERS = 500


class StepTiming(NamedTuple):
    """A kernel or chain with the DMAs before it, or the DMAs after the last kernel."""

    operations: tuple[Kernel | Dma, ...]
    start: int  # where the step before it ended, so that the steps add up to the whole
    end: int
    busy_cycles: Mapping[str, float]  # for each unit and memory, if nothing held it up
    memory_bytes: Mapping[str, float]


class Traffic(NamedTuple):
    beats: int
    bursts: int


class Activity(NamedTuple):
    """A stretch of one unit's or port's work, for a timeline."""

    track: str
    name: str
    start: float
    end: float
    offset: int | None = None  # of the command that it belongs to
    size_bytes: float = 0
    memory: str = ""  # that the bytes came from or went to
    busy_cycles: float = 0  # in which a unit worked, and did not wait


class _Recording(NamedTuple):
    """What a timeline needs from a pipeline. The pipeline's own processes cannot be copied."""

    schedule: Schedule
    mac_started: Sequence[float]
    mac_left: Sequence[float]
    output_started: Sequence[float]
    output_left: Sequence[float]
    moved: Sequence[Moved]


@dataclass(frozen=True)
class StreamTiming:
    active_cycles: int
    steps: tuple[StepTiming, ...]
    traffic: Mapping[tuple[int, bool], Traffic]  # by AXI port, and whether it is written
    unit_cycles: Mapping[str, int]
    stall_cycles: Mapping[str, int]
    memory_busy_cycles: Mapping[str, float]
    recording: _Recording = field(repr=False, compare=False)

    def activities(self) -> Iterator[Activity]:
        run, schedule = self.recording, self.recording.schedule
        kernels = [each[0] for each in schedule.issued if isinstance(each[0], Kernel)]
        for job, start, end in zip(schedule.jobs, run.mac_started, run.mac_left, strict=False):
            kernel = kernels[job.issued_kernels - 1]
            if job.uses_macs:
                yield _at_work("MAC array", kernel, start, end, job.job.work.mac_cycles)
            if decoding := job.job.work.decode_cycles:
                yield _at_work(WEIGHT_DECODER, kernel, start, start + decoding, decoding)
        for block, start, end in zip(
            schedule.blocks, run.output_started, run.output_left, strict=False
        ):
            kernel = kernels[schedule.jobs[block.jobs - 1].issued_kernels - 1]
            yield _at_work(OUTPUT_UNIT, kernel, start, end, block.block.output_cycles)
        for unit, flow, start, end, beats in run.moved:
            memory, size_bytes = flow.timing.memory, beats * schedule.spec.beat_bytes
            yield Activity(f"{memory}: {unit}", unit, start, end, None, size_bytes, memory)


def _at_work(unit: str, kernel: Kernel, start: float, end: float, busy_cycles: float) -> Activity:
    return Activity(unit, kernel.name, start, end, kernel.offset, busy_cycles=busy_cycles)


def time_stream(schedule: Schedule, regions: Mapping[int, PortTiming]) -> StreamTiming:
    pipeline = _typical_run(schedule, regions)
    demands = schedule.demands
    memory_busy: dict[str, float] = {}
    for timing, port in pipeline.ports.items():
        memory_busy[timing.memory] = max(memory_busy.get(timing.memory, 0), port.busy_cycles)
    return StreamTiming(
        round(pipeline.end),
        tuple(_steps(pipeline, regions)),
        _traffic(schedule, regions),
        {
            MACS: round(sum(demand.mac_cycles for demand in demands)),
            WEIGHT_DECODER: round(sum(demand.delivery_cycles for demand in demands)),
            OUTPUT_UNIT: round(sum(demand.output_cycles for demand in demands)),
        },
        {cause: round(cycles) for cause, cycles in pipeline.stalls.items()},
        memory_busy,
        _Recording(
            schedule,
            pipeline.mac_started,
            pipeline.mac_left[1:],
            pipeline.output_started,
            pipeline.output_left[1:],
            pipeline.moved,
        ),
    )


def bound(busy_cycles: Mapping[str, float], cycles: float) -> str:
    """Name the busiest unit or memory, or return WAITING if even that is mostly idle."""
    busiest = max(busy_cycles, key=busy_cycles.__getitem__)
    return busiest if 2 * busy_cycles[busiest] >= cycles else WAITING


def _typical_run(schedule: Schedule, regions: Mapping[int, PortTiming]) -> Pipeline:
    """Run the pipeline, allowing for the unknown phase of a timing adapter at the start.

    The phase matters only in a short run, which is cheap to repeat. Such a run is timed at several
    phases, and the one nearest the mean is returned.
    """
    runs = [Pipeline(schedule, regions, Ports()).run()]
    pauses = [port.period - port.open_cycles for port in regions.values() if port.period < inf]
    is_short = max(pauses, default=0) > _NOTICEABLE_PAUSE * runs[0].end
    if is_short and len(runs[0].moved) <= _FEW_TRANSFERS:
        runs += [
            Pipeline(schedule, regions, Ports(step / _PHASES)).run() for step in range(1, _PHASES)
        ]
    mean = sum(run.end for run in runs) / len(runs)
    return min(runs, key=lambda run: abs(run.end - mean))


def _steps(pipeline: Pipeline, regions: Mapping[int, PortTiming]) -> Iterator[StepTiming]:
    schedule, ends = pipeline.schedule, iter(pipeline.kernel_finished[1:])
    operations: list[Kernel | Dma] = []
    first = start = 0
    loads: dict[tuple[int, ...], tuple[dict[str, float], dict[str, float]]] = {}
    for count, issued in enumerate(schedule.issued, 1):
        operations += issued
        is_last = count == len(schedule.issued)
        if is_last or isinstance(issued[0], Kernel):
            end = round(pipeline.end if is_last else next(ends))
            group = schedule.demands[first:count]
            key = tuple(map(id, group))
            if key not in loads:
                loads[key] = _load(pipeline, regions, group)
            yield StepTiming(tuple(operations), start, end, *loads[key])
            operations, first, start = [], count, end


def _load(
    pipeline: Pipeline, regions: Mapping[int, PortTiming], group: list[Demand]
) -> tuple[dict[str, float], dict[str, float]]:
    """Return how long a step keeps each unit and memory busy, and the bytes that it moves."""
    # A memory is busy for the longest of these: any one channel, all reads, all writes, or both.
    needs: defaultdict[tuple[str, str | bool], float] = defaultdict(float)
    memory_bytes: defaultdict[str, float] = defaultdict(float)
    for channel, transfer, count in _transfers(group, regions):
        port, flow, _ = pipeline.channels[channel][transfer]
        timing, beats = port.timing, count * transfer.beats
        needs[timing.memory, channel] += beats / timing.sustained(flow.unhindered)
        needs[timing.memory, flow.writes] += beats / timing.sustained(flow.port_limit)
        needs[timing.memory, "both"] += beats / timing.total_beats_per_cycle
        memory_bytes[timing.memory] += beats * pipeline.schedule.spec.beat_bytes
    last = group[-1]
    busy = {
        MACS: last.mac_cycles,
        WEIGHT_DECODER: last.decode_cycles,
        OUTPUT_UNIT: last.output_cycles,
    }
    for (memory, _), cycles in needs.items():
        busy[memory] = max(busy.get(memory, 0), cycles)
    return busy, dict(memory_bytes)


def _transfers(
    demands: list[Demand], regions: Mapping[int, PortTiming]
) -> Iterator[tuple[str, Transfer, int]]:
    """Yield each transfer that goes through a port, with its channel and how often it occurs."""
    for demand in demands:
        for channel, transfers in demand.transfers.items():
            for transfer, count in transfers.items():
                if transfer.beats and transfer.region in regions:
                    yield channel, transfer, count


def _traffic(
    schedule: Schedule, regions: Mapping[int, PortTiming]
) -> dict[tuple[int, bool], Traffic]:
    beats: dict[tuple[int, bool], float] = defaultdict(float)
    bursts: dict[tuple[int, bool], float] = defaultdict(float)
    commands = regions[COMMAND_REGION].axi_port, False
    beats[commands] += schedule.command_beats
    bursts[commands] += (
        schedule.command_beats * schedule.spec.beat_bytes / schedule.rules.short_burst_bytes
    )
    moves: dict[int, list[tuple[tuple[int, bool], float, float]]] = {}  # by the demand's identity
    for demand in schedule.demands:
        if id(demand) not in moves:
            moves[id(demand)] = [
                ((regions[one.region].axi_port, channel in WRITERS), n * one.beats, n * one.bursts)
                for channel, one, n in _transfers([demand], regions)
            ]
        for key, its_beats, its_bursts in moves[id(demand)]:
            beats[key] += its_beats
            bursts[key] += its_bursts
    keys = [(port, writes) for port in (0, 1) for writes in (False, True)]
    return {key: Traffic(round(beats[key]), round(bursts[key])) for key in keys}
