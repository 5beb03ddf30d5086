"""An AXI port and the memory behind it, shared by transfers that flow like fluids.

A port has a read bus, a write bus, and slots for the transactions in flight. Whenever a transfer
starts or ends, they are shared anew. The flows take turns, burst for burst. But a memory answers
in order, so a full read bus is shared by the beats that each flow has waiting there.

A timing adapter adds a budget for each period, after which the port waits.

Left out: the order of single bursts, and priorities between the NPU's channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, inf
from operator import mul

import simpy

_NEGLIGIBLE, _ENDLESS = 1e-6, 1e6


@dataclass(frozen=True)
class PortTiming:
    """The speed of all the parallel ports that lead to one memory, in beats and NPU cycles."""

    memory: str
    axi_port: int
    beats_per_cycle: float
    read_latency: float
    write_latency: float
    max_reads: float
    max_writes: float
    max_transfers: float
    lanes: int = 1  # the parallel ports; a burst uses one
    total_beats_per_cycle: float = inf  # if reads and writes take turns
    period: float = inf
    open_cycles: float = inf
    budget_beats: float = inf

    def open_for(self, beats_per_cycle: float) -> float:
        """Return for how many cycles of each period the port can serve at this rate."""
        return min(self.open_cycles, self.budget_beats / beats_per_cycle)

    def sustained(self, beats_per_cycle: float) -> float:
        """Return the mean of a rate over many periods, with the adapter's pauses included."""
        if self.period == inf:
            return beats_per_cycle
        return beats_per_cycle * self.open_for(beats_per_cycle) / self.period


class Flow:
    """How a channel's transfers behave on a port, whatever their length."""

    def __init__(
        self, timing: PortTiming, writes: bool, burst_beats: float, window_beats: float, pace: float
    ) -> None:
        """The channel has `window_beats` in flight at most, and takes `pace` beats a cycle."""
        self.timing, self.writes, self.burst_beats = timing, writes, burst_beats
        self.latency = timing.write_latency if writes else timing.read_latency
        # A burst holds a slot until its last beat.
        self.round_trip = self.latency + burst_beats * timing.lanes / timing.beats_per_cycle
        slots = min(timing.max_writes if writes else timing.max_reads, timing.max_transfers)
        self.window_beats = min(window_beats, slots * burst_beats)
        self.port_limit = min(timing.beats_per_cycle, slots * burst_beats / self.round_trip)
        self.unhindered = min(self.port_limit, window_beats / self.round_trip)
        self.limit = min(self.unhindered, pace)
        self.slots_per_rate = self.round_trip / burst_beats
        # The limits on requests in flight add this many cycles to each beat.
        self._waiting_per_beat = max(
            0.0, 1 / self.unhindered - 1 / min(timing.beats_per_cycle, pace)
        )

    def tail_cycles(self, beats: float) -> float:
        """Return the cycles from serving the last beat until it arrives.

        Requests go out in waves of one window, and the last wave takes a whole round trip however
        small it is. So this is the latency, less what that wave has already spent waiting.
        """
        last_wave = (beats - _NEGLIGIBLE) % self.window_beats
        return max(0.0, self.latency - last_wave * self._waiting_per_beat)


def share(timing: PortTiming, flows: tuple[Flow, ...]) -> list[float]:
    """Share a port between flows, and return each one's beats per cycle."""
    rates, bursts = [flow.limit for flow in flows], [flow.burst_beats for flow in flows]
    holding = [flow.slots_per_rate for flow in flows]
    reads, writes = ([n for n, flow in enumerate(flows) if flow.writes == w] for w in (False, True))
    if len(reads) > 1:
        queued, slots = [flow.window_beats for flow in flows], min(timing.max_reads, _ENDLESS)
        cut_to(slots, queued, reads, bursts, [1 / beats for beats in bursts])
        cut_to(slots, rates, reads, bursts, holding)
        cut_to(timing.beats_per_cycle, rates, reads, queued)
    if len(writes) > 1:
        cut_to(timing.max_writes, rates, writes, bursts, holding)
        cut_to(timing.beats_per_cycle, rates, writes, bursts)
    if timing.total_beats_per_cycle < inf:
        cut_to(timing.total_beats_per_cycle, rates, reads + writes, bursts)
    fits = min(1, timing.max_transfers / sum(map(mul, rates, holding)))
    return [fits * rate for rate in rates]


def cut_to(
    supply: float,
    demands: list[float],
    numbers: Sequence[int],
    weights: Sequence[float],
    costs: Sequence[float] = (),
) -> None:
    """Cut some demands until their cost fits a supply. Those that are cut go by their weights."""
    costs = costs or [1] * len(demands)
    if sum(demands[number] * costs[number] for number in numbers) <= supply:
        return
    claims = sum(weights[number] * costs[number] for number in numbers)
    for number in sorted(numbers, key=lambda number: demands[number] / weights[number]):
        demands[number] = min(demands[number], weights[number] * supply / claims)
        supply -= demands[number] * costs[number]
        claims -= weights[number] * costs[number]


# The same flows meet again and again, also from one point of a sweep to the next.
flow_of = lru_cache(maxsize=2048)(Flow)


@lru_cache(maxsize=16384)
def _rates_and_total(*flows: Flow) -> tuple[list[float], float]:
    rates = share(flows[0].timing, flows)
    return rates, sum(rates)


class Port:
    """Serves transfers on one clock. This is the hottest code, so it avoids calls to `min`."""

    def __init__(self, env: simpy.Environment, timing: PortTiming, phase: float = 0) -> None:
        """`phase` is the part of the adapter's period that has passed at time 0."""
        self._env, self.timing = env, timing
        self._flows: list[Flow] = []
        self._beats_left: list[float] = []
        self._served: list[simpy.Event] = []
        self._spare: list[simpy.Event] = []  # such an event never fires, so it serves again
        self._rates: list[float] = []
        self._total_rate = 0.0
        self._timer: simpy.Event | None = None
        self._timer_ends, self._first_to_end = 0.0, 0
        self._updated = 0.0
        self._period_end = (1 - phase) * timing.period
        self._pause = timing.period - timing.open_cycles if timing.period < inf else 0.0
        self._budget_left = timing.budget_beats
        self._still_open = 0.0  # in this period, at the present rates
        self.busy_cycles = 0.0  # with a transfer under way or waiting

    def transfer(self, flow: Flow, beats: float) -> simpy.Event:
        """Start a transfer, and return an event that gives the time at which it has been served."""
        now = self._env.now
        if not self._flows and now < self._period_end:
            self._updated = now
        elif now > self._updated:
            self._advance(now)
        served = self._spare.pop() if self._spare else simpy.Event(self._env)
        self._flows.append(flow)
        self._beats_left.append(beats)
        self._served.append(served)
        self._plan()
        return served

    def _advance(self, now: float) -> None:
        """Move the transfers on to the present."""
        elapsed, self._updated = now - self._updated, now
        serving = 0.0
        if self._flows:
            self.busy_cycles += elapsed
            serving = elapsed if elapsed < self._still_open else self._still_open
            self._budget_left -= serving * self._total_rate
        if now >= self._period_end:
            serving += self._pass_periods(now)
        left = self._beats_left
        if len(left) == 1:
            left[0] -= self._rates[0] * serving
        elif serving:
            for number, rate in enumerate(self._rates):
                left[number] -= rate * serving

    def _pass_periods(self, now: float) -> float:
        """Skip to the adapter's present period, and return the cycles served on the way."""
        timing = self.timing
        whole_periods, into_period = divmod(now - self._period_end, timing.period)
        self._period_end = now - into_period + timing.period
        self._budget_left = timing.budget_beats
        if not self._flows:
            return 0.0
        each = timing.open_for(self._total_rate)
        self._budget_left -= min(into_period, each) * self._total_rate
        return whole_periods * each + min(into_period, each)

    def _plan(self) -> None:
        """Set the rates, and a timer for the first transfer that will end."""
        self._rates, self._total_rate = rates, total_rate = _rates_and_total(*self._flows)
        delay, self._first_to_end = self._beats_left[0] / rates[0], 0
        if len(rates) > 1:
            for number, beats in enumerate(self._beats_left):
                if beats / rates[number] < delay:
                    delay, self._first_to_end = beats / rates[number], number
        until_pause = self._period_end - self._pause - self._updated
        until_spent = self._budget_left / total_rate
        still_open = until_pause if until_pause < until_spent else until_spent
        self._still_open = still_open = still_open if still_open > 0 else 0.0
        if delay > still_open + _NEGLIGIBLE:
            delay = self._in_later_periods(delay - still_open)
        delay = delay if delay > 0 else 0.0
        self._timer_ends = self._updated + delay
        self._timer = timer = simpy.Timeout(self._env, delay, self._timer_ends)
        timer.callbacks.append(self._on_timer)

    def _in_later_periods(self, cycles: float) -> float:
        """Return how long it is until the periods after this one have served for `cycles`."""
        each = self.timing.open_for(self._total_rate)
        whole_periods = max(0, ceil((cycles - _NEGLIGIBLE) / each) - 1)
        skipped = whole_periods * (self.timing.period - each)
        return self._period_end - self._updated + cycles + skipped

    def _on_timer(self, timer: simpy.Event) -> None:
        if timer is not self._timer:
            return
        self._advance(self._timer_ends)
        del self._flows[self._first_to_end], self._beats_left[self._first_to_end]
        # The waiting unit resumes within this event, and often starts its next transfer at once.
        served = self._served.pop(self._first_to_end)
        waiting, served.callbacks = served.callbacks, []
        self._spare.append(served)
        for resume in waiting:
            resume(timer)
        if self._flows and timer is self._timer:
            self._plan()


class Ports(dict[PortTiming, Port]):
    """The ports on one clock, each made when it is first used."""

    def __init__(self, phase: float = 0) -> None:
        self.env, self._phase = simpy.Environment(), phase

    def __missing__(self, timing: PortTiming) -> Port:
        port = self[timing] = Port(self.env, timing, self._phase)
        return port
