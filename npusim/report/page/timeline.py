"""Gather a trace's tracks into the lanes of a page's timeline."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from npusim.report.trace.tracks import LAYERS, NPU, PORTS, TASKS, Owner, Slice, Tracks

PAGE_SLICES = 40_000  # about 1.3 MB


def inference_timeline(tracks: Tracks, layer_of: Callable[[Owner], int | None]) -> dict[str, Any]:
    """What the host and the NPU run, then how busy each of the NPU's units and memories is."""
    lanes: defaultdict[tuple[str, str], list[Slice]] = defaultdict(list)
    for track, slices in tracks.slices.items():
        if track.group == TASKS:
            lanes["layers", "host"] += (each for each in slices if each.owner)
        elif track.group == PORTS:
            lanes["memory", track.memory] += slices
        elif track.name == LAYERS:
            lanes["layers", "NPU"] += slices
        elif any(each.busy_ns for each in slices):
            lanes["unit", track.name] += slices
    return _figures(tracks, lanes, layer_of)


def schedule_timeline(tracks: Tracks) -> dict[str, Any]:
    """A lane for each job and master, then one for each CPU and NPU."""
    lanes = {}
    for track, slices in tracks.slices.items():
        lane = track._replace(name="NPU") if track.group == NPU else track
        lanes["job" if track.group == TASKS else "holder", lane.title] = slices
    return _figures(tracks, lanes, lambda _: None)


def _figures(
    tracks: Tracks,
    lanes: Mapping[tuple[str, str], Iterable[Slice]],
    layer_of: Callable[[Owner], int | None],
) -> dict[str, Any]:
    names: dict[str, int] = {}

    def row(each: Slice) -> list[int | None]:
        """Its start, its length and its name's number; then its layer, or its work."""
        start = [
            each.start_ns,
            each.end_ns - each.start_ns,
            names.setdefault(each.name, len(names)),
        ]
        if each.owner:
            return [*start, layer_of(each.owner)]
        return [*start, None, round(each.busy_ns), round(each.size_bytes)]

    listed = [
        {"kind": kind, "name": name, "slices": list(map(row, slices))}
        for (kind, name), slices in lanes.items()
    ]
    cut_ns = tracks.cut_ps and tracks.cut_ps // 1000
    return {"lanes": listed, "names": list(names), "notes": tracks.notes, "cut_ns": cut_ns}
