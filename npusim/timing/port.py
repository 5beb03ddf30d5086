"""An AXI port and the memory behind it, shared by transfers that flow like fluids.

A port has a read bus, a write bus, and slots for the transactions in flight. Whenever a transfer
starts or ends, all are sped up together, burst for burst, until each meets its own limit or a
full resource. A timing adapter adds a budget for each period, after which the port waits.

Left out: the order of single bursts, and priorities between the NPU's channels.
"""

from dataclasses import dataclass
from math import ceil, inf
from typing import NamedTuple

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


class Flow(NamedTuple):
    """How a transfer behaves, whatever its length."""

    writes: bool
    burst_beats: float
    limit: float  # beats a cycle that its own channel allows
    window_beats: float  # in flight at most
    round_trip: float  # cycles for which a burst holds a slot


def flow(
    timing: PortTiming, writes: bool, burst_beats: float, window_beats: float, unit_rate: float
) -> Flow:
    latency = timing.write_latency if writes else timing.read_latency
    round_trip = latency + burst_beats * timing.lanes / timing.beats_per_cycle
    slots = min(timing.max_writes if writes else timing.max_reads, timing.max_transfers)
    window_beats = min(window_beats, slots * burst_beats)
    limit = min(timing.beats_per_cycle, window_beats / round_trip, unit_rate)
    return Flow(writes, burst_beats, limit, window_beats, round_trip)


def tail_cycles(timing: PortTiming, flow: Flow, beats: float) -> float:
    """From the last beat being served until it arrives: the latency that the rate has not paid."""
    latency = timing.write_latency if flow.writes else timing.read_latency
    unhindered = min(timing.beats_per_cycle, flow.window_beats / flow.round_trip)
    if flow.limit < unhindered:
        return latency
    paid = min(beats, flow.window_beats) * (1 / unhindered - 1 / timing.beats_per_cycle)
    return max(0.0, latency - paid)


def share(timing: PortTiming, flows: tuple[Flow, ...]) -> list[float]:
    """The beats a cycle of each flow."""
    bus = timing.beats_per_cycle
    free = [bus, bus, timing.max_reads, timing.max_writes, timing.max_transfers]
    uses = [
        {f.writes: f.burst_beats, 2 + f.writes: f.round_trip, 4: f.round_trip} for f in flows
    ]  # of each resource, for one burst a cycle
    bursts = [0.0] * len(flows)
    rising = set(range(len(flows)))
    while rising:
        loads = [sum(uses[n].get(resource, 0) for n in rising) for resource in range(len(free))]
        headroom = {n: flows[n].limit / flows[n].burst_beats - bursts[n] for n in rising}
        rise = min(
            *headroom.values(), *(f / load for f, load in zip(free, loads, strict=True) if load)
        )
        free = [f - rise * load for f, load in zip(free, loads, strict=True)]
        for n in headroom:
            bursts[n] += rise
            if headroom[n] <= rise * (1 + 1e-9) or any(free[r] < 1e-9 for r in uses[n]):
                rising.remove(n)
    return [rate * f.burst_beats for rate, f in zip(bursts, flows, strict=True)]


class Port:
    def __init__(self, env: simpy.Environment, timing: PortTiming) -> None:
        self._env, self.timing = env, timing
        self._flows: list[Flow] = []
        self._beats_left: list[float] = []
        self._served: list[simpy.Event] = []
        self._rates: list[float] = []
        self._shares: dict[tuple[Flow, ...], list[float]] = {}
        self._timer: simpy.Event | None = None
        self._updated = 0.0
        self._period_start, self._budget_left = 0.0, timing.budget_beats
        self.busy_cycles = 0.0  # with a transfer under way or waiting

    def transfer(self, flow: Flow, beats: float) -> simpy.Event:
        """An event for when the last beat has been served."""
        self._advance()
        served = self._env.event()
        self._flows.append(flow)
        self._beats_left.append(beats)
        self._served.append(served)
        self._plan()
        return served

    def _advance(self) -> None:
        now = self._env.now
        elapsed, self._updated = now - self._updated, now
        if elapsed and self._flows:
            self.busy_cycles += elapsed
            for n, rate in enumerate(self._rates):
                self._beats_left[n] -= rate * elapsed
                self._budget_left -= rate * elapsed
        period = self.timing.period
        if now + _NEGLIGIBLE >= self._period_start + period:
            self._period_start = (now + _NEGLIGIBLE) // period * period
            self._budget_left = self.timing.budget_beats

    def _plan(self) -> None:
        """Set the rates, and a timer for the next moment at which they change."""
        timing, into_period = self.timing, self._updated - self._period_start
        if self._budget_left < _NEGLIGIBLE or into_period + _NEGLIGIBLE >= timing.open_cycles:
            self._rates, delay = [], timing.period - into_period
        else:
            flows = tuple(self._flows)
            rates = self._shares.get(flows)
            if rates is None:
                rates = self._shares[flows] = share(timing, flows)
            self._rates = rates
            delay = min(timing.open_cycles - into_period, self._budget_left / sum(rates))
            for beats, rate in zip(self._beats_left, rates):  # noqa: B905
                if beats < delay * rate:
                    delay = beats / rate
        self._timer = self._env.timeout(max(delay, _NEGLIGIBLE))
        self._timer.callbacks.append(self._on_timer)

    def _on_timer(self, timer: simpy.Event) -> None:
        if timer is not self._timer:
            return
        self._advance()
        for n in range(len(self._flows) - 1, -1, -1):
            if self._beats_left[n] < _NEGLIGIBLE:
                del self._flows[n], self._beats_left[n]
                self._served.pop(n).succeed()
        if self._flows:
            self._plan()


def adapter_window(on: float, off: float, round_trip: float) -> float:
    """Requests go out in waves a round trip apart, and a wave that starts in time finishes."""
    return min(on + off, ceil(on / round_trip) * round_trip)
