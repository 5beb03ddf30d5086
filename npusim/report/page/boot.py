"""The figures behind the page of one boot."""

from dataclasses import asdict, replace
from typing import Any

from npusim.host.timeline import Timeline
from npusim.report.boot import boot_tracks, repeats, summary
from npusim.report.page import page
from npusim.report.page.log import log_text
from npusim.report.page.timeline import PAGE_SLICES, inference_timeline
from npusim.report.trace.tracks import Owner
from npusim.result.accounting import keyed_layers
from npusim.studies.boot.records import Booted

_MOST_STREAMS, _MOST_WITH_LAYERS = 1000, 20


def boot_page(booted: Booted) -> str:
    streams, counts = booted.streams, repeats(booted)
    longest = sorted(counts, key=lambda number: -counts[number] * streams[number].active_cycles)
    layers: list[dict[str, Any]] = []
    rows: dict[Owner, int] = {}
    for number in sorted(longest[:_MOST_WITH_LAYERS]):
        span = booted.timeline.npu[number]
        for key, layer in keyed_layers(Timeline(npu=[span]), None, booted.platform).items():
            rows[Owner(key, id(span.timing))] = len(layers)
            layers.append(asdict(layer) | {"stream": number})
    figures = {
        "result": replace(booted, streams=()).to_json(),
        "summary": list(summary(booted)),
        "timeline": inference_timeline(boot_tracks(booted, PAGE_SLICES), rows.get),
        "npu_cycles": sum(stream.active_cycles for stream in streams),
        "runs": len(streams),
        "different_streams": len(counts),
        "streams": [
            {
                "number": n,
                "runs": counts[n],
                "start_ms": streams[n].start_ms,
                "active_cycles": streams[n].active_cycles,
            }
            for n in sorted(longest[:_MOST_STREAMS])
        ],
        "layers": layers,
        "uart": log_text(booted.uart),
    }
    return page(figures, "timeline", "layers", "boot")
