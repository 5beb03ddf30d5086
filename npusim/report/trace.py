"""A run as tracks of slices, and those as a trace that Perfetto opens (Chrome's JSON format)."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

from firmware_model.hal import Busy, Print, Routine, Work
from npusim.host.timeline import BurstSpan, CpuSpan, NpuSpan, Timeline
from npusim.models.workload import Workload
from npusim.result.accounting import LayerName, named_steps
from npusim.result.records import Result
from npusim.timing.stream_timing import StepTiming

TRACE_SLICES = 200_000  # about 20 MB of JSON
_GROUPS = TASKS, HOST, NPU, PORTS = "Tasks", "Host", "NPU", "Memory ports"
STREAM, LAYERS, ON_NPU = "command stream", "layers", "on the NPU"
_MISSES = 20  # of each job, that a timeline keeps when it is cut
_FINEST_GAP = 20_000  # gaps shorter than one part in this many of a stream are closed


class Track(NamedTuple):
    group: str
    name: str
    memory: str = ""  # that a port leads to


class Owner(NamedTuple):
    """The layer that a slice belongs to."""

    key: object  # as `keyed_layers` has it
    timing: int = 0  # the `id` of its stream's, since real firmware's streams can share keys


class Slice(NamedTuple):
    name: str
    start_ns: int
    end_ns: int
    size_bytes: float = 0  # that a port moved
    busy_ns: float = 0  # for which a unit or a port worked; in the rest it waited
    owner: Owner | None = None

    def joined(self, later: "Slice") -> "Slice":
        return self._replace(
            end_ns=max(self.end_ns, later.end_ns),
            size_bytes=self.size_bytes + later.size_bytes,
            busy_ns=self.busy_ns + later.busy_ns,
        )


Placed = list[tuple[Track, Slice]]


@dataclass(frozen=True)
class Tracks:
    slices: dict[Track, list[Slice]]  # in order of time, and never overlapping
    notes: list[str]  # what was left out
    cut_ps: int | None  # after which only some stretches are there


def tracks_of(
    result: Result, workloads: Sequence[Workload], most_slices: int, *, inside: bool = True
) -> Tracks:
    """`inside` adds what happens within the NPU: its layers, its units and its ports."""
    timeline = result.timeline if result.jobs else without_report(result.timeline)
    worsts = (job.worst_release for job in result.jobs if job.worst_release)
    misses = sorted(
        (m for job in result.jobs for m in job.misses[:_MISSES]), key=attrgetter("end_ms")
    )
    wanted = [(each.release_ms * 1e9, each.end_ms * 1e9) for each in (*worsts, *misses)]
    npu_mhz = result.platform.npu_mhz
    return timeline_tracks(timeline, npu_mhz, workloads, most_slices, wanted, inside=inside)


def without_report(timeline: Timeline) -> Timeline:
    """The report that a single inference prints afterwards would dwarf it."""
    return replace(timeline, end_ps=timeline.work_end_ps or timeline.end_ps)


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


def timeline_tracks(
    timeline: Timeline,
    npu_mhz: float,
    workloads: Sequence[Workload],
    most_slices: int,
    wanted_ps: Sequence[tuple[float, float]] = (),
    *,
    inside: bool = True,
) -> Tracks:
    """Tasks and layers may take half of the slices, and units and ports take what is left.

    The workloads give the layers their names. Real firmware has none. A timeline that must be
    cut still shows the stretches in `wanted_ps`.
    """
    streams = _Streams(timeline, workloads, npu_mhz, most_slices // (2 * len(workloads) or 2))
    placed, spans, cut_ps = _outline(
        timeline, streams if inside else None, most_slices // 2, wanted_ps
    )
    notes, spans = [], spans * inside
    if cut_ps is not None:
        cut = f"the timeline is cut at {cut_ps / 1e9:,.3f} of {timeline.end_ps / 1e9:,.3f} ms"
        notes.append(cut + ", but for misses and the worst responses" * bool(wanted_ps))
    firsts = {id(span.timing): id(span) for span in reversed(spans)}
    detailed = 0
    # Every stream's first run goes before any repeat.
    for span in sorted(spans, key=lambda span: firsts[id(span.timing)] != id(span)):
        if len(placed) + len(streams.detail(span)) <= most_slices:
            placed += streams.at(span, streams.detail(span))
            detailed += 1
    if detailed < len(spans):
        notes.append(f"units and ports are shown for {detailed:,} of {len(spans):,} NPU runs")
    by_track = _by_track(placed)
    order = sorted(by_track, key=lambda t: (_GROUPS.index(t.group), t.group == PORTS and t.name))
    return Tracks({track: _in_a_row(by_track[track]) for track in order}, notes, cut_ps)


def perfetto_trace(tracks: Tracks) -> bytes:
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in _events(tracks))
    head = f'"displayTimeUnit":"ns","metadata":{json.dumps({"notes": tracks.notes})}'
    return f'{{"traceEvents":[\n{lines}\n],{head}}}\n'.encode()


def _events(tracks: Tracks) -> Iterator[dict[str, Any]]:
    """A group is a process and a track is a thread. Numbers keep them in order."""
    for group in dict.fromkeys(track.group for track in tracks.slices):
        pid = _GROUPS.index(group) + 1
        yield {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": group}}
    for tid, (track, slices) in enumerate(tracks.slices.items(), start=10):
        where = {"pid": _GROUPS.index(track.group) + 1, "tid": tid}
        yield {"ph": "M", **where, "name": "thread_name", "args": {"name": track.name}}
        for name, start_ns, end_ns, size_bytes, busy_ns, _ in slices:
            event = {"ph": "X", **where, "name": name}
            event |= {"ts": start_ns / 1e3, "dur": (end_ns - start_ns) / 1e3}
            figures = {"bytes": size_bytes, "busy_ns": busy_ns}
            args = {key: round(value) for key, value in figures.items() if value}
            yield event | ({"args": args} if args else {})


class _Streams:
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
            self._layers[key] = [(Track(NPU, LAYERS), each) for each in _joined(slices, 0)]
        return self._layers[key]

    def detail(self, span: NpuSpan) -> Placed:
        if (key := self._key(span)) not in self._details:
            by_track = _by_track(self._activities(span))
            length_ns = span.timing.active_cycles * self._cycle_ns
            gap_ns, count = length_ns / _FINEST_GAP, self._most_slices + 1
            while count > self._most_slices and gap_ns <= length_ns:
                by_track = {track: _joined(its, gap_ns) for track, its in by_track.items()}
                gap_ns, count = 2 * gap_ns + 1, sum(map(len, by_track.values()))
            self._details[key] = [(t, each) for t, its in by_track.items() for each in its]
        return self._details[key]

    def at(self, span: NpuSpan, placed: Placed) -> Iterator[tuple[Track, Slice]]:
        """Move a stream's slices to one of its runs, which a shared memory may have stretched."""
        by_ns, own_ns = span.start_ps // 1000, span.timing.active_cycles * self._cycle_ns
        scale = round((span.end_ps - span.start_ps) / 1e3 / (own_ns or 1), 6)
        for track, (name, start_ns, end_ns, *rest) in placed:
            times = by_ns + round(scale * start_ns), by_ns + round(scale * end_ns)
            yield _of_core(track, span), Slice._make((name, *times, *rest))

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


def _outline(
    timeline: Timeline,
    streams: _Streams | None,
    most_slices: int,
    wanted_ps: Sequence[tuple[float, float]],
) -> tuple[Placed, list[NpuSpan], int | None]:
    """Tasks, the CPU and layers; the NPU's runs among them; and where they were cut."""
    spans: list[CpuSpan | NpuSpan | BurstSpan] = [*timeline.cpu, *timeline.npu, *timeline.bursts]
    spans = sorted((s for s in spans if s.start_ps < timeline.end_ps), key=attrgetter("start_ps"))
    shown: dict[int, Placed] = {}
    count, cut_ps = 0, timeline.whole_until_ps
    wanted = (
        number
        for start_ps, end_ps in wanted_ps
        for number, span in enumerate(spans)
        if span.start_ps < end_ps and start_ps < span.end_ps
    )
    for numbers, most in (wanted, most_slices // 2), (iter(range(len(spans))), most_slices):
        for number in (each for each in numbers if each not in shown):
            if count >= most:
                break
            shown[number] = _slices(spans[number], streams)
            count += len(shown[number])
    if left_out := [span.start_ps for number, span in enumerate(spans) if number not in shown]:
        cut_ps = min(left_out[0], cut_ps or left_out[0])
    placed = [each for number in sorted(shown) for each in shown[number]]
    return placed, [span for n in shown if isinstance(span := spans[n], NpuSpan)], cut_ps


def _slices(span: CpuSpan | NpuSpan | BurstSpan, streams: _Streams | None) -> Placed:
    times = span.start_ps // 1000, span.end_ps // 1000
    if isinstance(span, BurstSpan):
        return [(Track(TASKS, span.master), Slice("a burst", *times))]
    if isinstance(span, CpuSpan):
        return [
            (
                Track(TASKS, span.task),
                Slice(_doing(span.request), *times, owner=Owner(id(span.request))),
            ),
            (_of_core(Track(HOST, "CPU"), span), Slice(span.task, *times)),
        ]
    return [
        (Track(TASKS, span.task), Slice(ON_NPU, *times)),
        (_of_core(Track(NPU, STREAM), span), Slice(span.task, *times)),
        *(streams.at(span, streams.layers(span)) if streams else ()),
    ]


def _of_core(track: Track, span: CpuSpan | NpuSpan) -> Track:
    core = span.unit.rpartition(".")[0]
    return track._replace(name=f"{core}: {track.name}") if core else track


def _doing(request: Work | Busy | Print) -> str:
    match request:
        case Print():
            return "printing"
        case Busy(name=name):
            return name
        case Work(name=name, kind=kind):
            return name or (kind.value if isinstance(kind, Routine) else kind)


def _by_track(placed: Iterable[tuple[Track, Slice]]) -> dict[Track, list[Slice]]:
    by_track = defaultdict(list)
    for track, each in placed:
        by_track[track].append(each)
    return {track: sorted(its, key=lambda each: each.start_ns) for track, its in by_track.items()}


def _joined(slices: Iterable[Slice], gap_ns: float) -> list[Slice]:
    """Neighbours of one name and owner become one slice, unless a longer gap parts them."""
    joined: list[Slice] = []
    for each in slices:
        last = joined[-1] if joined else None
        if (
            last
            and (each.name, each.owner) == (last.name, last.owner)
            and each.start_ns <= last.end_ns + gap_ns
        ):
            joined[-1] = last.joined(each)
        else:
            joined.append(each)
    return joined


def _in_a_row(slices: list[Slice]) -> list[Slice]:
    """A pipelined unit starts on one thing before it has finished the last; that is hidden."""
    row: list[Slice] = []
    for each in slices:
        start_ns = max(each.start_ns, row[-1].end_ns if row else 0)
        if each.end_ns > start_ns:
            row.append(each._replace(start_ns=start_ns))
        elif row:
            row[-1] = row[-1].joined(each)
    return row
