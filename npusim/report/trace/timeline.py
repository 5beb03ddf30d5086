"""Turn a run's timeline into tracks, with no more slices than a viewer can take."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from firmware_model.hal import Busy, Print, Routine, Work
from npusim.host.timeline import BurstSpan, CpuSpan, NpuSpan, Timeline
from npusim.models.workload import Workload
from npusim.report.trace.streams import StreamSlices
from npusim.report.trace.tracks import (
    GROUPS,
    HOST,
    NPU,
    ON_NPU,
    PORTS,
    STREAM,
    TASKS,
    Owner,
    Placed,
    Slice,
    Track,
    Tracks,
    by_track,
    in_a_row,
    of_core,
)
from npusim.result.records import Result

_MISSES = 20  # of each job, that a timeline keeps when it is cut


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
    streams = StreamSlices(timeline, workloads, npu_mhz, most_slices // (2 * len(workloads) or 2))
    placed, spans, cut_ps = _outline(
        timeline, streams if inside else None, most_slices // 2, wanted_ps
    )
    notes, spans = [], spans if inside else []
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
    tracks = by_track(placed)
    order = sorted(tracks, key=lambda t: (GROUPS.index(t.group), t.group == PORTS and t.title))
    return Tracks({track: in_a_row(tracks[track]) for track in order}, notes, cut_ps)


def _outline(
    timeline: Timeline,
    streams: StreamSlices | None,
    most_slices: int,
    wanted_ps: Sequence[tuple[float, float]],
) -> tuple[Placed, list[NpuSpan], int | None]:
    """Return the slices of tasks, CPUs and layers, the NPU's runs among them, and any cut."""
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


def _slices(span: CpuSpan | NpuSpan | BurstSpan, streams: StreamSlices | None) -> Placed:
    times = span.start_ps // 1000, span.end_ps // 1000
    if isinstance(span, BurstSpan):
        return [(Track(TASKS, span.master), Slice("a burst", *times))]
    if isinstance(span, CpuSpan):
        return [
            (
                Track(TASKS, span.task),
                Slice(_doing(span.request), *times, owner=Owner(id(span.request))),
            ),
            (of_core(Track(HOST, "CPU"), span), Slice(span.task, *times)),
        ]
    return [
        (Track(TASKS, span.task), Slice(ON_NPU, *times)),
        (of_core(Track(NPU, STREAM), span), Slice(span.task, *times)),
        *(streams.at(span, streams.layers(span)) if streams else ()),
    ]


def _doing(request: Work | Busy | Print) -> str:
    match request:
        case Print():
            return "printing"
        case Busy(name=name):
            return name
        case Work(name=name, kind=kind):
            return name or (kind.value if isinstance(kind, Routine) else kind)
