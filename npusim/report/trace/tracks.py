"""The records of a trace: tracks, and the slices of time that lie on them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from npusim.host.timeline import CpuSpan, NpuSpan

GROUPS = TASKS, HOST, NPU, PORTS = "Tasks", "Host", "NPU", "Memory ports"
STREAM, LAYERS, ON_NPU = "command stream", "layers", "on the NPU"


class Track(NamedTuple):
    group: str
    name: str
    memory: str = ""  # that a port leads to
    core: str = ""  # on a chip that has several

    @property
    def title(self) -> str:
        return f"{self.core}: {self.name}" if self.core else self.name


class Owner(NamedTuple):
    """The layer that a slice belongs to."""

    key: object  # as `keyed_layers` has it
    timing: int = 0  # the `id` of its stream's, since real firmware's streams can share keys


class Slice(NamedTuple):
    name: str
    start_ns: int
    end_ns: int
    size_bytes: float = 0  # that a port moved
    busy_ns: float = 0  # for which a unit or a port worked; in the rest it waited
    owner: Owner | None = None

    def joined(self, later: "Slice") -> "Slice":
        return self._replace(
            end_ns=max(self.end_ns, later.end_ns),
            size_bytes=self.size_bytes + later.size_bytes,
            busy_ns=self.busy_ns + later.busy_ns,
        )


Placed = list[tuple[Track, Slice]]


@dataclass(frozen=True)
class Tracks:
    slices: dict[Track, list[Slice]]  # in order of time, and never overlapping
    notes: list[str]  # what was left out
    cut_ps: int | None  # after which only some stretches are there


def of_core(track: Track, span: CpuSpan | NpuSpan) -> Track:
    return track._replace(core=span.unit.rpartition(".")[0])


def by_track(placed: Iterable[tuple[Track, Slice]]) -> dict[Track, list[Slice]]:
    tracks = defaultdict(list)
    for track, each in placed:
        tracks[track].append(each)
    return {track: sorted(its, key=lambda each: each.start_ns) for track, its in tracks.items()}


def joined(slices: Iterable[Slice], gap_ns: float) -> list[Slice]:
    """Neighbours of one name and owner become one slice, unless a longer gap parts them."""
    row: list[Slice] = []
    for each in slices:
        last = row[-1] if row else None
        if (
            last
            and (each.name, each.owner) == (last.name, last.owner)
            and each.start_ns <= last.end_ns + gap_ns
        ):
            row[-1] = last.joined(each)
        else:
            row.append(each)
    return row


def in_a_row(slices: list[Slice]) -> list[Slice]:
    """A pipelined unit starts on one thing before it has finished the last; that is hidden."""
    row: list[Slice] = []
    for each in slices:
        start_ns = max(each.start_ns, row[-1].end_ns if row else 0)
        if each.end_ns > start_ns:
            row.append(each._replace(start_ns=start_ns))
        elif row:
            row[-1] = row[-1].joined(each)
    return row
