"""The tables of `npusim boot`."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Console

from npusim.report.console import checks_table, milliseconds, show, table
from npusim.report.run import layers_table
from npusim.studies.boot import Booted

_MOST_STREAMS = 8


def print_booted(console: Console, booted: Booted) -> None:
    console.print()
    # Streams with the same timing share their list of layers.
    times = Counter(id(stream.layers) for stream in booted.streams)
    firsts = {id(stream.layers): n for n, stream in reversed(list(enumerate(booted.streams)))}
    for number in sorted(firsts.values())[:_MOST_STREAMS]:
        stream = booted.streams[number]
        count = times[id(stream.layers)]
        whose = f" of stream {number}" + f", which ran {count:,} times" * (count > 1)
        show(console, layers_table(stream.layers, None, whose, console.width))
    if len(firsts) > _MOST_STREAMS:
        console.print(f"--json has the other {len(firsts) - _MOST_STREAMS:,} streams\n")
    show(console, table("Summary", (), summary(booted)), checks_table(booted.checks))


def summary(booted: Booted) -> Iterator[tuple[str, str]]:
    platform, count = booted.platform, len(booted.streams)
    yield "platform", f"{platform.name}: {platform.npu} at {platform.npu_mhz:g} MHz"
    cycles = sum(stream.active_cycles for stream in booted.streams)
    npu_ms = milliseconds(cycles / platform.npu_mhz / 1e3)
    yield "NPU", f"{npu_ms} ms: {cycles:,} active cycles in {count:,} stream{'s' * (count != 1)}"
    if booted.instructions is not None:
        yield "CPU", f"{booted.instructions:,} instructions; these are not cycles"
    yield "time", f"{milliseconds(booted.time_ms)} ms, counting an instruction as one NPU cycle"
    yield from (("note", note) for note in booted.notes)
