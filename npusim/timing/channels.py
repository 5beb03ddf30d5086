"""The NPU's channels to memory, which turn each transfer into a flow on a port."""

from collections.abc import Mapping
from math import ceil, inf
from typing import NamedTuple

from npusim.arch.spec import NpuSpec
from npusim.arch.timing import TimingRules
from npusim.timing.port import Flow, Port, flow_of

COMMANDS, INPUT, OUTPUT, SCALES = "commands", "input", "output", "scales"
WEIGHTS, FAST_WEIGHTS = "weights", "fast weights"
DMA_READ, DMA_WRITE = "dma read", "dma write"
WRITERS = (OUTPUT, DMA_WRITE)


class Transfer(NamedTuple):
    region: int
    beats: float
    bursts: float
    least_cycles: float = 0  # the unit at the NPU's end is no faster than this


class Route(NamedTuple):
    port: Port
    flow: Flow
    tail_cycles: float


def operand_channel(number: int) -> str:
    return f"operand {number}"


def window_beats(channel: str, spec: NpuSpec, rules: TimingRules) -> float:
    """Return how many beats a channel can have in flight or waiting to be used."""
    window_bytes = {
        COMMANDS: rules.command_buffer_bytes,
        WEIGHTS: rules.weight_buffer_bytes,
        FAST_WEIGHTS: rules.fast_weight_buffer_bytes,
        SCALES: rules.scale_buffer_bytes,
        INPUT: rules.input_window_bytes,
        DMA_READ: rules.dma_buffer_bytes,
        DMA_WRITE: inf,
        OUTPUT: inf,
    }.get(channel, rules.operand_buffer_bytes)
    return window_bytes / spec.beat_bytes


class ChannelRoutes(dict[Transfer, Route]):
    """The route of each transfer, worked out when it first occurs."""

    def __init__(
        self, name: str, ports: Mapping[int, Port], spec: NpuSpec, rules: TimingRules
    ) -> None:
        self.name, self._ports = name, ports
        self.window_beats = window_beats(name, spec, rules)
        in_flight = {INPUT: rules.input_bursts_in_flight, OUTPUT: rules.output_bursts_in_flight}
        self._bursts_in_flight = in_flight.get(name, inf)
        self._flows: dict[tuple[int, float, float], Flow] = {}

    def __missing__(self, transfer: Transfer) -> Route:
        region, beats, bursts, least_cycles = transfer
        port = self._ports[region]
        # Rounding lets transfers that are nearly alike use the same cached shares. Rounding down
        # would leave a sliver over, and so add a round trip.
        burst_beats = min(max(ceil(10 * beats / bursts - 1e-6) / 10, 1.0), self.window_beats)
        pace = beats / least_cycles if least_cycles else inf
        key = region, burst_beats, min(pace, port.timing.beats_per_cycle)
        if key not in self._flows:
            window = min(self.window_beats, self._bursts_in_flight * burst_beats)
            self._flows[key] = flow_of(port.timing, self.name in WRITERS, burst_beats, window, pace)
        flow = self._flows[key]
        route = self[transfer] = Route(port, flow, flow.tail_cycles(beats))
        return route
