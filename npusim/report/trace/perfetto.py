"""Write tracks as a trace that Perfetto opens, in Chrome's JSON format."""

import json
from collections.abc import Iterator
from typing import Any

from npusim.report.trace.tracks import GROUPS, Tracks

TRACE_SLICES = 200_000  # about 20 MB of JSON


def perfetto_trace(tracks: Tracks) -> bytes:
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in _events(tracks))
    head = f'"displayTimeUnit":"ns","metadata":{json.dumps({"notes": tracks.notes})}'
    return f'{{"traceEvents":[\n{lines}\n],{head}}}\n'.encode()


def _events(tracks: Tracks) -> Iterator[dict[str, Any]]:
    """A group is a process and a track is a thread. Numbers keep them in order."""
    for group in dict.fromkeys(track.group for track in tracks.slices):
        pid = GROUPS.index(group) + 1
        yield {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": group}}
    for tid, (track, slices) in enumerate(tracks.slices.items(), start=10):
        where = {"pid": GROUPS.index(track.group) + 1, "tid": tid}
        yield {"ph": "M", **where, "name": "thread_name", "args": {"name": track.title}}
        for name, start_ns, end_ns, size_bytes, busy_ns, _ in slices:
            event = {"ph": "X", **where, "name": name}
            event |= {"ts": start_ns / 1e3, "dur": (end_ns - start_ns) / 1e3}
            figures = {"bytes": size_bytes, "busy_ns": busy_ns}
            args = {key: round(value) for key, value in figures.items() if value}
            yield event | ({"args": args} if args else {})
