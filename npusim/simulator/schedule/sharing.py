"""How the masters that run at one time share the memories.

A stream's work is a list of loads, each as it runs alone. While a memory is asked for more than it
has, it is shared out, and a master runs at the smallest share that it is granted of what it asks.
As in the timing of one stream, an NPU's reads and writes each have a memory's whole rate,
unless it is a single bank.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from npusim.timing.memory_use import path_use
from npusim.timing.port import cut_to
from npusim.timing.stream_timing import StreamTiming

# Loads whose rates round to the same multiple of this share of a memory are played as one.
_GRAIN = 1 / 32
_WEIGHTS_AN_OCTAVE = 4
_PIECES = 2  # of a layer, whose weights and feature maps often move at different times
_MOST_LOADS = 2000  # of one stream
_SLOWEST = 0.01  # so that a master which is starved still ends, very late
_MOST_KEPT = 200_000


class Ask(NamedTuple):
    """What a master wants while it runs unhindered."""

    shares: tuple[float, ...]  # of each memory's rate, for reading and then for writing
    # A memory answers in order, so a stream that has more bytes waiting there gets more of it.
    weights: tuple[float, ...] = ()  # those bytes; nothing tells them for another master
    has_priority: bool = False


class Loads(NamedTuple):
    """A stream or a burst. Asks go by their numbers in `Sharing.asks`, which is quicker."""

    ends_ps: tuple[int, ...]  # from its start, when it runs alone
    asks: tuple[int, ...]
    peak: int  # the most that it asks of each memory at any time


class Sharing:
    def __init__(self, total_mb_s: Mapping[str, float], banks: Container[str] = ()) -> None:
        """In the memories that are single `banks`, reads and writes take turns."""
        self.total_mb_s, self.banks = total_mb_s, banks
        self._order = list(total_mb_s)
        self.asks: list[Ask] = []
        self.steady: tuple[int, ...] = ()  # the asks of masters that are always active
        self._numbers: dict[Ask, int] = {}
        self._speeds: dict[tuple[int, ...], tuple[float, ...]] = {}

    def of_master(self, memory: str, mb_s: float, *, has_priority: bool) -> int:
        """What a camera or a display moves is lost to the NPUs' reads and writes alike."""
        shares = (mb_s / total * (name == memory) for name, total in self.total_mb_s.items())
        both = tuple(each for each in shares for _ in range(2))
        return self._number(Ask(both, has_priority=has_priority))

    def of_stream(
        self, timing: StreamTiming, duration_ps: int, names: Mapping[str, str]
    ) -> Loads | None:
        """`names` has the chip's name for each memory. A stream that shares none gets None."""
        if not self.total_mb_s.keys() & set(names.values()) or not timing.active_cycles:
            return None
        layers = np.unique([0, *(step.end for step in timing.steps)])
        pieces = np.linspace(0, len(layers) - 1, min(_PIECES * (len(layers) - 1), _MOST_LOADS) + 1)
        edges = np.interp(pieces, np.arange(len(layers)), layers)
        times_ps = np.round(edges * duration_ps / timing.active_cycles)
        shares, transfers, queued = np.zeros((3, len(edges) - 1, 2 * len(self.total_mb_s)))
        for (memory, writes), use in path_use(timing, edges).items():
            if (name := names[memory]) in self.total_mb_s:
                mb_s, first = 1e6 * use.size_bytes / np.diff(times_ps), 2 * self._order.index(name)
                for path in (first, first + 1) if name in self.banks else (first + writes,):
                    shares[:, path] += mb_s / self.total_mb_s[name]
                    transfers[:, path] += use.transfers
                    queued[:, path] += use.queued_bytes
        # What a stream got when it ran alone, the memory can evidently give.
        shares = np.minimum(np.round(shares / _GRAIN) * _GRAIN, 1)
        # A stream that is held back leaves no gaps between its transfers.
        octaves = np.log2(np.maximum(queued / np.clip(transfers, 1e-9, 1), 1))
        weights = 2 ** (np.round(octaves * _WEIGHTS_AN_OCTAVE) / _WEIGHTS_AN_OCTAVE) * (shares > 0)
        rows = zip(map(tuple, shares.tolist()), map(tuple, weights.tolist()), strict=True)
        asks = np.array([self._number(Ask(*row)) for row in rows])
        ends = np.append(np.flatnonzero(np.diff(asks)), len(asks) - 1)
        ends_ps, kept = tuple(times_ps[ends + 1].astype(int).tolist()), tuple(asks[ends].tolist())
        return Loads(ends_ps, kept, self.most_of(kept)) if shares.any() else None

    def most_of(self, numbers: Iterable[int]) -> int:
        shares, weights, priorities = zip(*(self.asks[number] for number in numbers), strict=True)
        most = (tuple(map(max, zip(*rows, strict=True))) for rows in (shares, weights))
        return self._number(Ask(next(most), next(most), any(priorities)))

    def speeds(self, numbers: tuple[int, ...]) -> tuple[float, ...]:
        """The speed of each of these masters, and then of each steady one."""
        if (speeds := self._speeds.get(numbers)) is None:
            if len(self._speeds) > _MOST_KEPT:
                self._speeds.clear()
            speeds = self._speeds[numbers] = _speeds([self.asks[n] for n in numbers + self.steady])
        return speeds

    def contested(self, one: int, other: int) -> list[str]:
        """The memories of which both ask something."""
        names = [name for name in self.total_mb_s for _ in range(2)]
        rows = zip(names, self.asks[one].shares, self.asks[other].shares, strict=True)
        return list(dict.fromkeys(name for name, ours, theirs in rows if ours and theirs))

    def _number(self, ask: Ask) -> int:
        if ask not in self._numbers:
            self._numbers[ask] = len(self.asks)
            self.asks.append(ask)
        return self._numbers[ask]


def _speeds(asks: Sequence[Ask]) -> tuple[float, ...]:
    """Masters with priority are served first. The others are equals, with all the NPUs as one."""
    speeds = [1.0] * len(asks)
    for path, shares in enumerate(zip(*[ask.shares for ask in asks], strict=True)):
        if sum(shares) <= 1:
            continue
        askers = [number for number, share in enumerate(shares) if share]
        streams = [n for n in askers if asks[n].weights]
        first = [n for n in askers if asks[n].has_priority]
        others = [n for n in askers if n not in streams and n not in first]
        # One more entry, after those of the asks, stands for all the NPUs.
        granted = [*shares, sum(shares[n] for n in streams)]
        weights = [*(ask.weights[path] if ask.weights else 1 for ask in asks), 1]
        cut_to(1, granted, first, weights)
        cut_to(1 - sum(granted[n] for n in first), granted, [*others, len(asks)], weights)
        cut_to(granted[-1], granted, streams, weights)
        for n in askers:
            speeds[n] = max(min(speeds[n], granted[n] / shares[n]), _SLOWEST)
    return tuple(speeds)
