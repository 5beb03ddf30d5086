"""The few values of a platform that measurements can fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import exp, log
from typing import Literal

from npusim.arch.spec import NpuSpec
from npusim.config.platform import Platform

# A fit moves the logarithm of a value plus this much, so that it can leave zero.
_OFFSETS = {"bandwidth": 0, "latency": 32, "overhead": 1000}
_LEAST_BYTES_PER_CYCLE = 0.002
_MOST_LATENCY_CYCLES, _MOST_OVERHEAD_CYCLES = 20_000, 10_000_000
_OUTSIDE_THE_PMU = ("setup_cycles", "cache_cycles", "cache_cycles_per_kib")


@dataclass(frozen=True)
class Parameter:
    kind: Literal["bandwidth", "latency", "overhead"]
    memory: str  # empty for the driver's overhead
    start: float
    least: float
    most: float

    @property
    def name(self) -> str:
        return f"{self.memory or 'driver'} {self.kind}"

    @property
    def unit(self) -> str:
        return {"bandwidth": "bytes a cycle", "latency": "cycles"}.get(self.kind, "CPU cycles")

    def position(self, value: float) -> float:
        """Where a value lies for the fit: 0 at the start, and 0.1 at about 10% more."""
        return log((value + _OFFSETS[self.kind]) / (self.start + _OFFSETS[self.kind]))

    def value(self, position: float) -> float:
        offset = _OFFSETS[self.kind]
        value = min(max((self.start + offset) * exp(position) - offset, self.least), self.most)
        return float(f"{value:.4g}") if self.kind == "bandwidth" else round(value, 1)

    def changes(self, value: float, platform: Platform) -> dict[tuple[str, ...], float]:
        """The keys of `platform` that give it this value."""
        if self.kind == "overhead":
            if not self.start:
                return {("driver", "setup_cycles"): round(value)}
            costs = {key: getattr(platform.driver, key) for key in _OUTSIDE_THE_PMU}
            return {("driver", k): round(c * value / self.start, 1) for k, c in costs.items() if c}
        memory = platform.memories[self.memory]
        if self.kind == "bandwidth":
            keys = {"bytes_per_cycle": value}
            if memory.total_bytes_per_cycle:
                keys["total_bytes_per_cycle"] = memory.total_bytes_per_cycle * value / self.start
            if memory.bandwidth_cap_beats or memory.pulse_off_cycles:  # a board has no adapter
                keys |= {"bandwidth_cap_beats": 0, "pulse_on_cycles": 0, "pulse_off_cycles": 0}
        else:
            keys = {"read_latency_cycles": value}
            if memory.kind != "flash":
                share = memory.write_latency_cycles / self.start if self.start else 1
                keys["write_latency_cycles"] = round(value * share, 1)
        return {("memories", self.memory, key): each for key, each in keys.items()}


def parameters_of(platform: Platform, spec: NpuSpec) -> Iterator[Parameter]:
    for name, memory in platform.memories.items():
        slowdown = platform.npu_mhz / (memory.clock_mhz or platform.npu_mhz)
        most = spec.beat_bytes * slowdown
        bandwidth = min(memory.bytes_per_cycle or spec.beat_bytes, most)
        if memory.bandwidth_cap_beats:
            period = memory.pulse_on_cycles + memory.pulse_off_cycles
            bandwidth = min(bandwidth, most * memory.bandwidth_cap_beats / period)
        yield Parameter("bandwidth", name, bandwidth, _LEAST_BYTES_PER_CYCLE, most)
        yield Parameter("latency", name, memory.read_latency_cycles, 0, _MOST_LATENCY_CYCLES)
    overhead = platform.driver.setup_cycles + 2 * platform.driver.cache_cycles
    yield Parameter("overhead", "", overhead, 0, _MOST_OVERHEAD_CYCLES)
