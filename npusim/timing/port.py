"""An AXI port and the memory behind it, shared by transfers that flow like fluids.

A port has a read bus, a write bus, and slots for the transactions in flight. Whenever a transfer
starts or ends, all are sped up together, burst for burst, until each meets its own limit or a
full resource. A timing adapter adds a budget for each period, after which the port waits.

Left out: the order of single bursts, and priorities between the NPU's channels.
"""

from dataclasses import dataclass
from math import ceil, inf
from operator import attrgetter, truediv

import simpy

_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class PortTiming:
    """In beats and NPU cycles, for all the parallel ports that lead to one memory."""

    memory: str
    axi_port: int
    beats_per_cycle: float
    read_latency: float
    write_latency: float
    max_reads: float
    max_writes: float
    max_transfers: float
    lanes: int = 1  # the parallel ports; a burst uses one
    period: float = inf
    open_cycles: float = inf
    budget_beats: float = inf

    def open_for(self, beats_per_cycle: float) -> float:
        """The cycles of a period for which it serves at some rate."""
        return min(self.open_cycles, self.budget_beats / beats_per_cycle)

    def sustained(self, beats_per_cycle: float) -> float:
        """What is left of a rate over many periods."""
        if self.period == inf:
            return beats_per_cycle
        return beats_per_cycle * self.open_for(beats_per_cycle) / self.period


class Flow:
    """How a channel's transfers behave on a port, whatever their length."""

    def __init__(
        self, timing: PortTiming, writes: bool, burst_beats: float, window_beats: float, pace: float
    ) -> None:
        """The channel has `window_beats` in flight at most, and takes `pace` beats a cycle."""
        self.writes, self.burst_beats = writes, burst_beats
        self.latency = timing.write_latency if writes else timing.read_latency
        # A burst holds a slot until its last beat.
        self.round_trip = self.latency + burst_beats * timing.lanes / timing.beats_per_cycle
        slots = min(timing.max_writes if writes else timing.max_reads, timing.max_transfers)
        self._window_beats = min(window_beats, slots * burst_beats)
        self.unhindered = min(timing.beats_per_cycle, self._window_beats / self.round_trip)
        self.limit = min(self.unhindered, pace)
        self.burst_limit = self.limit / burst_beats
        waiting = 1 / self.unhindered - 1 / timing.beats_per_cycle
        self._waiting_per_beat = waiting if pace >= self.unhindered else 0.0

    def tail_cycles(self, beats: float) -> float:
        """From the last beat being served until it arrives: the latency that is not yet paid."""
        return max(0.0, self.latency - min(beats, self._window_beats) * self._waiting_per_beat)


def share(timing: PortTiming, flows: tuple[Flow, ...]) -> list[float]:
    """The beats a cycle of each flow."""
    levels = [
        _level([flow for flow in flows if flow.writes == writes], timing.beats_per_cycle, slots)
        for writes, slots in ((False, timing.max_reads), (True, timing.max_writes))
    ]
    bursts = [min(flow.burst_limit, levels[flow.writes]) for flow in flows]
    in_flight = sum(rate * flow.round_trip for rate, flow in zip(bursts, flows, strict=True))
    fits = min(1, timing.max_transfers / in_flight)
    return [fits * rate * flow.burst_beats for rate, flow in zip(bursts, flows, strict=True)]


def _level(flows: list[Flow], bus: float, slots: float) -> float:
    """The bursts a cycle at which the flows fill a bus or its slots, if they can."""
    beats = sum(flow.burst_beats for flow in flows)
    held = sum(flow.round_trip for flow in flows)
    for flow in sorted(flows, key=attrgetter("burst_limit")):
        level = min(bus / beats, slots / held)
        if level <= flow.burst_limit:
            return level
        bus, beats = bus - flow.limit, beats - flow.burst_beats
        slots, held = slots - flow.burst_limit * flow.round_trip, held - flow.round_trip
    return inf


class Port:
    def __init__(self, env: simpy.Environment, timing: PortTiming, phase: float = 0) -> None:
        """`phase` is the part of the adapter's period that has passed at time 0."""
        self._env, self.timing = env, timing
        self._flows: list[Flow] = []
        self._beats_left: list[float] = []
        self._served: list[simpy.Event] = []
        self._rates: list[float] = []
        self._total_rate = 0.0
        self._shares: dict[tuple[Flow, ...], tuple[list[float], float]] = {}
        self._timer: simpy.Event | None = None
        self._updated = 0.0
        self._period_start = -phase * timing.period if timing.period < inf else 0.0
        self._budget_left = timing.budget_beats
        self.busy_cycles = 0.0  # with a transfer under way or waiting

    def transfer(self, flow: Flow, beats: float) -> simpy.Event:
        """An event for when the last beat has been served."""
        self._advance()
        served = simpy.Event(self._env)
        self._flows.append(flow)
        self._beats_left.append(beats)
        self._served.append(served)
        self._plan()
        return served

    def _advance(self) -> None:
        """Move the transfers on to the present, over any number of periods."""
        now, timing, rate = self._env.now, self.timing, self._total_rate
        elapsed = now - self._updated
        if not elapsed:
            return
        serving = min(elapsed, self._still_open()) if rate else 0.0
        self._updated = now
        self._budget_left -= serving * rate
        if now - self._period_start >= timing.period:
            periods, into_period = divmod(now - self._period_start, timing.period)
            self._period_start, self._budget_left = now - into_period, timing.budget_beats
            if rate:
                each = timing.open_for(rate)
                serving += (periods - 1) * each + min(into_period, each)
                self._budget_left -= min(into_period, each) * rate
        if rate:
            self.busy_cycles += elapsed
            left = self._beats_left
            for number, its_rate in enumerate(self._rates):
                left[number] -= its_rate * serving

    def _still_open(self) -> float:
        cycles = self._period_start + self.timing.open_cycles - self._updated
        return max(0.0, min(cycles, self._budget_left / self._total_rate))

    def _plan(self) -> None:
        """Set the rates, and a timer for the first transfer that will end."""
        flows = tuple(self._flows)
        known = self._shares.get(flows)
        if known is None:
            rates = share(self.timing, flows)
            known = self._shares[flows] = rates, sum(rates)
        self._rates, self._total_rate = known
        times = list(map(truediv, self._beats_left, self._rates))
        delay = min(times)
        first, still_open = times.index(delay), self._still_open()
        if delay > still_open + _NEGLIGIBLE:
            period, each = self.timing.period, self.timing.open_for(self._total_rate)
            periods = max(1, ceil((delay - still_open - _NEGLIGIBLE) / each))
            in_the_last = delay - still_open - (periods - 1) * each
            delay = self._period_start + periods * period + in_the_last - self._updated
        self._timer = simpy.Timeout(self._env, max(delay, 0.0), first)
        self._timer.callbacks.append(self._on_timer)

    def _on_timer(self, timer: simpy.Event) -> None:
        if timer is not self._timer:
            return
        self._advance()
        first: int = timer.value  # type: ignore[assignment]
        del self._flows[first], self._beats_left[first]
        self._served.pop(first).succeed()
        if self._flows:
            self._plan()
        else:
            self._total_rate = 0.0
