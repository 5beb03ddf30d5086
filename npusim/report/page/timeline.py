"""The figures that timeline.js draws."""

from typing import Any

from npusim.report.trace import Tracks

PAGE_SLICES = 60_000  # about 1.5 MB


def timeline_figures(tracks: Tracks) -> dict[str, Any]:
    names = dict.fromkeys(each.name for slices in tracks.slices.values() for each in slices)
    numbers = {name: number for number, name in enumerate(names)}
    return {
        "names": list(names),
        "notes": tracks.notes,
        "tracks": [
            [*track, [[numbers[s.name], s.start_ns, s.end_ns - s.start_ns] for s in slices]]
            for track, slices in tracks.slices.items()
        ],
    }
