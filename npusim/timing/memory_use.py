"""What a stream asked of each memory, over time."""

from collections import defaultdict
from functools import lru_cache
from math import inf
from typing import NamedTuple

import numpy as np

from npusim.arrays import Array
from npusim.timing.port import Flow
from npusim.timing.stream_timing import StreamTiming

# A stream holds about this share of a memory's slots while another contends for them. It is fitted
# to whole pipelines on one memory, in `benchmarks/contention.py`.
_OWN_SLOTS = 2 / 3


class PathUse(NamedTuple):
    """For each stretch of time."""

    size_bytes: Array
    transfers: Array  # how many were under way, on average
    queued_bytes: Array  # what those had waiting at the memory, on average


def path_use(timing: StreamTiming, edges: Array) -> dict[tuple[str, bool], PathUse]:
    """By memory, and whether it is written. `edges` are the cycles between the stretches."""
    transfers = defaultdict(list)
    for _, flow, start, end, beats in timing.recording.moved:
        if end > start:
            transfers[flow.timing.memory, flow.writes].append((start, end, beats, _queued(flow)))
    beat_bytes, uses = timing.recording.schedule.spec.beat_bytes, {}
    for path, own in transfers.items():
        starts, ends, beats, queued = np.array(own).T
        moved = _summed(starts, ends, beat_bytes * beats / (ends - starts), edges)
        under_way = _summed(starts, ends, np.ones(len(own)), edges) / np.diff(edges)
        waiting = _summed(starts, ends, beat_bytes * queued, edges) / np.diff(edges)
        uses[path] = PathUse(moved, under_way, waiting)
    return uses


@lru_cache(maxsize=2048)
def _queued(flow: Flow) -> float:
    """Return the beats by which a full port is shared out to a flow, as `port.share` does it."""
    timing = flow.timing
    if flow.writes or timing.total_beats_per_cycle < inf:
        return flow.burst_beats
    slots = max(1, _OWN_SLOTS * min(timing.max_reads, timing.max_transfers))
    return min(flow.window_beats, slots * flow.burst_beats)


def _summed(starts: Array, ends: Array, rates: Array, edges: Array) -> Array:
    """Integrate rates that each last from a start to an end, between each two edges."""
    times, changes = np.concatenate([starts, ends]), np.concatenate([rates, -rates])
    order = np.argsort(times)
    so_far = np.cumsum(np.cumsum(changes[order])[:-1] * np.diff(times[order]))
    return np.maximum(np.diff(np.interp(edges, times[order], np.append(0, so_far))), 0)
