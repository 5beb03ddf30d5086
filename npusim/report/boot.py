"""The tables and tracks of `npusim boot`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from rich.console import Console

from firmware_model.hal import Busy
from npusim.counts import counted
from npusim.host.timeline import CpuSpan
from npusim.report.console import checks_table, show, table
from npusim.report.layers import layers_table
from npusim.report.trace.timeline import timeline_tracks
from npusim.report.trace.tracks import HOST, Track, Tracks
from npusim.report.wording import milliseconds
from npusim.studies.boot.records import Booted

_MOST_STREAMS = 8


def print_booted(console: Console, booted: Booted) -> None:
    console.print()
    firsts = repeats(booted)
    for number, count in list(firsts.items())[:_MOST_STREAMS]:
        stream = booted.streams[number]
        whose = f" of stream {number}" + f", which ran {count:,} times" * (count > 1)
        show(console, layers_table(stream.layers, None, whose, console.width))
    if len(firsts) > _MOST_STREAMS:
        console.print(f"--json has the other {len(firsts) - _MOST_STREAMS:,} streams\n")
    show(console, table("Summary", (), summary(booted)), checks_table(booted.checks))


def repeats(booted: Booted) -> Counter[int]:
    """Count the runs of each different stream, under the number of its first run."""
    # Streams with the same timing share their list of layers.
    firsts: dict[int, int] = {}
    return Counter(firsts.setdefault(id(each.layers), n) for n, each in enumerate(booted.streams))


def boot_tracks(booted: Booted, most_slices: int) -> Tracks:
    """Fill the gaps between the NPU's runs, to say how their length was counted."""
    timeline, doing = booted.timeline, "CPU: instructions, not cycles"
    starts = [0, *(span.end_ps for span in timeline.npu)]
    ends = [*(span.start_ps for span in timeline.npu), timeline.end_ps]
    gaps = [
        CpuSpan(booted.name, Busy(doing, end_ps - start_ps), start_ps, end_ps)
        for start_ps, end_ps in zip(starts, ends, strict=True)
        if start_ps < end_ps
    ]
    tracks = timeline_tracks(replace(timeline, cpu=gaps), booted.platform.npu_mhz, (), most_slices)
    # It is not known when the CPU slept, so it gets no track of its own.
    tracks.slices.pop(Track(HOST, "CPU"), None)
    return tracks


def summary(booted: Booted) -> Iterator[tuple[str, str]]:
    platform, count = booted.platform, len(booted.streams)
    yield "platform", f"{platform.name}: {platform.npu} at {platform.npu_mhz:g} MHz"
    cycles = sum(stream.active_cycles for stream in booted.streams)
    npu_ms = milliseconds(cycles / platform.npu_mhz / 1e3)
    yield "NPU", f"{npu_ms} ms: {cycles:,} active cycles in {counted(count, 'stream')}"
    if booted.instructions is not None:
        yield "CPU", f"{booted.instructions:,} instructions; these are not cycles"
    yield "time", f"{milliseconds(booted.time_ms)} ms, counting an instruction as one NPU cycle"
    yield from (("note", note) for note in booted.notes)
