"""The figures behind the page of one run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from npusim.models.workload import Workload
from npusim.report.page import page
from npusim.report.page.live_bytes import live_bytes
from npusim.report.page.timeline import PAGE_SLICES, timeline_figures
from npusim.report.trace import tracks_of
from npusim.result.records import Inference, Result

_TRAFFIC_BINS = 240


def run_page(
    result: Result,
    workloads: Sequence[Workload],
    document: dict[str, Any],
    summary: Iterable[tuple[str, str]],
) -> str:
    """`document` is the result's JSON, and `summary` has the terminal's lines."""
    tracks, mhz = tracks_of(result, workloads, PAGE_SLICES), result.platform.npu_mhz
    figures = {
        "result": document,
        "summary": list(summary),
        "peak_macs": result.platform.spec and result.platform.spec.macs,
        "timeline": timeline_figures(tracks),
        "alone": [
            {
                "best_rates": _best_rates(inference),
                "traffic": _traffic(inference, mhz),
                "live": live_bytes(inference.timeline.npu, mhz),
            }
            for inference in result.inferences
        ],
    }
    return page(figures, "timeline.js", "layers.js", "run.js")


def _best_rates(inference: Inference) -> dict[str, float]:
    """The most bytes a cycle that each memory could give any layer, with its latency and limits."""
    rates: defaultdict[str, float] = defaultdict(float)
    for step in (step for span in inference.timeline.npu for step in span.timing.steps):
        for memory, size_bytes in step.memory_bytes.items():
            if cycles := step.busy_cycles.get(memory):
                rates[memory] = max(rates[memory], size_bytes / cycles)
    return rates


def _traffic(inference: Inference, npu_mhz: float) -> dict[str, list[tuple[float, float]]]:
    """For each memory: milliseconds, and the MB/s from then on."""
    transfers = defaultdict(list)
    for span in inference.timeline.npu:
        start_ms, cycle_ms = span.start_ps / 1e9, 1e-3 / npu_mhz
        for each in span.timing.activities():
            if each.size_bytes:
                times = start_ms + each.start * cycle_ms, start_ms + each.end * cycle_ms
                transfers[each.memory].append((*times, each.size_bytes))
    edges_ms = np.linspace(0, inference.timeline.work_end_ps / 1e9, _TRAFFIC_BINS + 1)
    traffic = {}
    for memory, rows in transfers.items():
        starts, ends, sizes = np.array(rows).T
        lengths = np.maximum(ends - starts, 1e-9)
        moved = [sizes @ np.clip((edge - starts) / lengths, 0, 1) for edge in edges_ms]
        mb_s = [*np.diff(moved) / np.diff(edges_ms) / 1e3, 0]
        traffic[memory] = [(t, round(rate, 2)) for t, rate in zip(edges_ms, mb_s, strict=True)]
    return traffic
