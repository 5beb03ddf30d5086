"""The figures behind the page of one boot."""

from dataclasses import asdict, replace

from npusim.report.boot import boot_tracks, repeats, summary
from npusim.report.cells import plain
from npusim.report.page import page
from npusim.report.page.timeline import PAGE_SLICES, timeline_figures
from npusim.studies.boot import Booted

_MOST_STREAMS, _MOST_TABLES = 1000, 20
_LOG_BYTES = 100_000  # that are kept from each end of a long log


def boot_page(booted: Booted) -> str:
    streams, counts = booted.streams, repeats(booted)
    longest = sorted(counts, key=lambda number: -counts[number] * streams[number].active_cycles)
    with_layers = set(longest[:_MOST_TABLES])
    figures = {
        "result": replace(booted, streams=()).to_json(),
        "summary": list(summary(booted)),
        "timeline": timeline_figures(boot_tracks(booted, PAGE_SLICES)),
        "npu_cycles": sum(stream.active_cycles for stream in streams),
        "different_streams": len(counts),
        "streams": [
            {
                "number": n,
                "runs": counts[n],
                "start_ms": streams[n].start_ms,
                "active_cycles": streams[n].active_cycles,
                "latency_ms": streams[n].active_cycles / booted.platform.npu_mhz / 1e3,
                "layers": list(map(asdict, streams[n].layers)) if n in with_layers else None,
            }
            for n in sorted(longest[:_MOST_STREAMS])
        ],
        "uart": _log(booted.console),
    }
    return page(figures, "timeline.js", "layers.js", "boot.js")


def _log(console: bytes) -> str:
    if (left_out := len(console) - 2 * _LOG_BYTES) > 0:
        gap = f"\n[{left_out:,} bytes are left out here; --uart writes them all]\n"
        console = console[:_LOG_BYTES] + gap.encode() + console[-_LOG_BYTES:]
    return plain(console.decode(errors="replace").replace("\r", "").expandtabs())
