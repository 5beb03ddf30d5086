"""How the masters that run at one time share the memories.

A stream's work is a list of loads, each as it runs alone. While a memory is asked for more than it
has, it is shared fairly, and a master runs at the smallest share that it is granted of what it
asks. As in the timing of one stream, an NPU's reads and writes each have the memory's whole rate.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from npusim.timing.stream_timing import StreamTiming

# Loads whose rates round to the same multiple of this share of a memory are played as one.
_GRAIN = 1 / 32
_SLOWEST = 0.01  # so that a master which is starved still ends, very late
_MOST_KEPT = 200_000


class Ask(NamedTuple):
    """What a master wants while it runs unhindered."""

    shares: tuple[float, ...]  # of each memory's rate, for reading and then for writing
    has_priority: bool = False


class Loads(NamedTuple):
    """A stream or a burst. Asks go by their numbers in `Sharing.asks`, which is quicker."""

    ends_ps: tuple[int, ...]  # from its start, when it runs alone
    asks: tuple[int, ...]
    peak: int  # the most that it asks of each memory at any time


class Sharing:
    def __init__(self, total_mb_s: Mapping[str, float]) -> None:
        self.total_mb_s = total_mb_s
        self.asks: list[Ask] = []
        self.steady: tuple[int, ...] = ()  # the asks of masters that are always active
        self._numbers: dict[Ask, int] = {}
        self._speeds: dict[tuple[int, ...], tuple[float, ...]] = {}

    def of_master(self, memory: str, mb_s: float, *, has_priority: bool) -> int:
        """What a camera or a display moves is lost to the NPUs' reads and writes alike."""
        shares = (mb_s / total * (name == memory) for name, total in self.total_mb_s.items())
        return self._number(Ask(tuple(each for each in shares for _ in range(2)), has_priority))

    def of_stream(
        self, timing: StreamTiming, duration_ps: int, names: Mapping[str, str]
    ) -> Loads | None:
        """`names` has the chip's name for each memory. A stream that shares none gets None."""
        paths = [(name, writes) for name in self.total_mb_s for writes in (False, True)]
        if not self.total_mb_s.keys() & set(names.values()) or not timing.active_cycles:
            return None
        ps_per_cycle = duration_ps / timing.active_cycles
        asks: dict[int, int] = {}  # by the time at which each ends
        start_ps = 0
        for step, moved in zip(timing.steps, timing.moved_bytes(), strict=True):
            if (end_ps := round(step.end * ps_per_cycle)) > start_ps:
                sizes = {(names[memory], writes): size for (memory, writes), size in moved.items()}
                rates = (1e6 * sizes.get(path, 0) / (end_ps - start_ps) for path in paths)
                shares = (
                    mb_s / self.total_mb_s[p[0]] for mb_s, p in zip(rates, paths, strict=True)
                )
                ask = self._number(Ask(tuple(map(_rounded, shares))))
                if asks.get(start_ps) == ask:
                    del asks[start_ps]
                asks[start_ps := end_ps] = ask
        peak = self.most_of(asks.values())
        return (
            Loads(tuple(asks), tuple(asks.values()), peak) if any(self.asks[peak].shares) else None
        )

    def most_of(self, numbers: Iterable[int]) -> int:
        asks = [self.asks[number] for number in numbers]
        shares = tuple(map(max, zip(*(ask.shares for ask in asks), strict=True)))
        return self._number(Ask(shares, any(ask.has_priority for ask in asks)))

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


def _rounded(share: float) -> float:
    """What a stream got when it ran alone, the memory can evidently give."""
    return min(round(share / _GRAIN) * _GRAIN, 1)


def _speeds(asks: Sequence[Ask]) -> tuple[float, ...]:
    """Those with priority are served first. Then come those who want least."""
    speeds = [1.0] * len(asks)
    for shares in zip(*(ask.shares for ask in asks), strict=True):
        if sum(shares) <= 1:
            continue
        left = 1.0
        for priority in True, False:
            queue = sorted(
                (s, n) for n, s in enumerate(shares) if s and asks[n].has_priority is priority
            )
            for served, (share, number) in enumerate(queue):
                granted = min(share, left / (len(queue) - served))
                left -= granted
                speeds[number] = max(min(speeds[number], granted / share), _SLOWEST)
    return tuple(speeds)
