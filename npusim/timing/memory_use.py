"""What a stream asked of each memory, over time."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from npusim.arrays import Array
from npusim.timing.channels import WRITERS
from npusim.timing.stream_timing import StreamTiming


class PathUse(NamedTuple):
    """For each stretch of time."""

    size_bytes: Array
    transfers: Array  # how many were under way, on average


def path_use(timing: StreamTiming, edges: Array) -> dict[tuple[str, bool], PathUse]:
    """By memory, and whether it is written. `edges` are the cycles between the stretches."""
    transfers = defaultdict(list)
    for channel, memory, start, end, beats in timing.recording.moved:
        if end > start:
            transfers[memory, channel in WRITERS].append((start, end, beats))
    beat_bytes, uses = timing.recording.schedule.spec.beat_bytes, {}
    for path, own in transfers.items():
        starts, ends, beats = np.array(own).T
        moved = _summed(starts, ends, beat_bytes * beats / (ends - starts), edges)
        under_way = _summed(starts, ends, np.ones(len(own)), edges) / np.diff(edges)
        uses[path] = PathUse(moved, under_way)
    return uses


def _summed(starts: Array, ends: Array, rates: Array, edges: Array) -> Array:
    """Integrate rates that each last from a start to an end, between each two edges."""
    times, changes = np.concatenate([starts, ends]), np.concatenate([rates, -rates])
    order = np.argsort(times)
    so_far = np.cumsum(np.cumsum(changes[order])[:-1] * np.diff(times[order]))
    return np.maximum(np.diff(np.interp(edges, times[order], np.append(0, so_far))), 0)
