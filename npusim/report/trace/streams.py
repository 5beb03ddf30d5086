"""What happens inside the NPU, as slices: each stream's layers, units and ports."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import inf

from npusim.host.timeline import NpuSpan, Timeline
from npusim.models.workload import Workload
from npusim.report.trace.tracks import (
    LAYERS,
    NPU,
    PORTS,
    Owner,
    Placed,
    Slice,
    Track,
    by_track,
    joined,
    of_core,
)
from npusim.result.accounting import LayerName, named_steps
from npusim.timing.stream_timing import StepTiming

_FINEST_GAP = 20_000  # gaps shorter than one part in this many of a stream are closed


def best_rates(steps: Iterable[StepTiming]) -> dict[str, float]:
    """The most bytes a cycle that each memory could give any step, with its latency and limits."""
    rates: dict[str, float] = {}
    for step in steps:
        for memory, size_bytes in step.memory_bytes.items():
            if cycles := step.busy_cycles.get(memory):
                rates[memory] = max(rates.get(memory, 0), size_bytes / cycles)
    return rates


def turns_of(spans: Iterable[NpuSpan], workloads: Sequence[Workload]) -> Iterator[int]:
    """Yield which operator each run is, of those that share its stream."""
    sharers = Counter((each.name, program) for each in workloads for program in each.programs)
    runs: Counter[object] = Counter()
    for span in spans:
        key = span.task, span.execution.program
        yield runs[key] % (sharers[key] or 1)
        runs[key] += 1


class StreamSlices:
    """Each stream's slices, from its own start. Periodic jobs repeat them many times."""

    def __init__(
        self, timeline: Timeline, workloads: Sequence[Workload], npu_mhz: float, most_slices: int
    ) -> None:
        self._turns = dict(
            zip(map(id, timeline.npu), turns_of(timeline.npu, workloads), strict=True)
        )
        self._workloads = {workload.name: workload for workload in workloads}
        self._cycle_ns, self._most_slices = 1e3 / npu_mhz, most_slices
        self._layers: dict[object, Placed] = {}
        self._details: dict[object, Placed] = {}

    def layers(self, span: NpuSpan) -> Placed:
        if (key := self._key(span)) not in self._layers:
            slices = (
                Slice(
                    name.name,
                    *self._times_ns(step.start, step.end),
                    owner=Owner(name, id(span.timing)),
                )
                for step, name in self._steps(span)
            )
            self._layers[key] = [(Track(NPU, LAYERS), each) for each in joined(slices, 0)]
        return self._layers[key]

    def detail(self, span: NpuSpan) -> Placed:
        if (key := self._key(span)) not in self._details:
            tracks = by_track(self._activities(span))
            length_ns = span.timing.active_cycles * self._cycle_ns
            gap_ns, count = length_ns / _FINEST_GAP, self._most_slices + 1
            while count > self._most_slices and gap_ns <= length_ns:
                tracks = {track: joined(its, gap_ns) for track, its in tracks.items()}
                gap_ns, count = 2 * gap_ns + 1, sum(map(len, tracks.values()))
            self._details[key] = [(t, each) for t, its in tracks.items() for each in its]
        return self._details[key]

    def at(self, span: NpuSpan, placed: Placed) -> Iterator[tuple[Track, Slice]]:
        """Move a stream's slices to one of its runs, which a shared memory may have stretched."""
        by_ns, own_ns = span.start_ps // 1000, span.timing.active_cycles * self._cycle_ns
        scale = round((span.end_ps - span.start_ps) / 1e3 / (own_ns or 1), 6)
        for track, (name, start_ns, end_ns, *rest) in placed:
            times = by_ns + round(scale * start_ns), by_ns + round(scale * end_ns)
            yield of_core(track, span), Slice._make((name, *times, *rest))

    def _activities(self, span: NpuSpan) -> Iterator[tuple[Track, Slice]]:
        """A port is busy for as long as its bytes would take at the memory's best rate."""
        names = {op.offset: name.name for step, name in self._steps(span) for op in step.operations}
        rates = best_rates(span.timing.steps)
        for each in span.timing.activities():
            times = self._times_ns(each.start, each.end)
            if each.offset is None:
                busy_ns = self._cycle_ns * each.size_bytes / rates.get(each.memory, inf)
                yield (
                    Track(PORTS, each.track, each.memory),
                    Slice(each.name, *times, each.size_bytes, busy_ns),
                )
            else:
                name, busy_ns = names.get(each.offset, each.name), self._cycle_ns * each.busy_cycles
                yield Track(NPU, each.track), Slice(name, *times, busy_ns=busy_ns)

    def _key(self, span: NpuSpan) -> object:
        return span.task, id(span.timing), self._turns[id(span)]

    def _steps(self, span: NpuSpan) -> Iterator[tuple[StepTiming, LayerName]]:
        return named_steps(span, self._workloads.get(span.task), self._turns[id(span)])

    def _times_ns(self, start: float, end: float) -> tuple[int, int]:
        return round(start * self._cycle_ns), round(end * self._cycle_ns)
