"""The few values of a platform that measurements can fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import exp, log
from typing import Literal, NamedTuple

from npusim.arch.spec import NpuSpec
from npusim.config.platform import LITERT, Platform
from npusim.host.prices import cache_cycles

Term = Literal["bandwidth", "latency", "overhead", "start", "round trip", "cache", "operators"]


class _Scale(NamedTuple):
    unit: str
    offset: float  # a fit moves the logarithm of a value plus this much, so that it can leave zero


_SCALES: dict[Term, _Scale] = {
    "bandwidth": _Scale("bytes a cycle", 0),
    "latency": _Scale("cycles", 32),
    "overhead": _Scale("CPU cycles", 1000),
    "start": _Scale("CPU cycles", 1000),
    "round trip": _Scale("us", 10),
    "cache": _Scale("cycles a KiB", 32),
    "operators": _Scale("times", 0),
}
_LEAST_BYTES_PER_CYCLE = 0.002
_MOST_LATENCY_CYCLES, _MOST_DRIVER_CYCLES, _MOST_CYCLES_A_KIB = 20_000, 10_000_000, 20_000
_MOST_ROUND_TRIP_US = 100_000
_OPERATOR_SCALES = 0.02, 50
_NEARLY_FREE = 0.1  # cycles of the cache, where 0 would bring its default back


@dataclass(frozen=True)
class Parameter:
    kind: Term
    memory: str  # empty for a term of the host
    start: float
    least: float
    most: float

    @property
    def name(self) -> str:
        return f"{self.memory or ('host' if self.kind == 'operators' else 'driver')} {self.kind}"

    @property
    def unit(self) -> str:
        return _SCALES[self.kind].unit

    def position(self, value: float) -> float:
        """Where a value lies for the fit: 0 at the start, and 0.1 at about 10% more."""
        offset = _SCALES[self.kind].offset
        return log((value + offset) / (self.start + offset))

    def value(self, position: float) -> float:
        offset = _SCALES[self.kind].offset
        value = min(max((self.start + offset) * exp(position) - offset, self.least), self.most)
        return round(value, 1) if offset else float(f"{value:.4g}")

    def changes(self, value: float, platform: Platform) -> dict[tuple[str, ...], float]:
        """The keys of `platform` that give it this value."""
        if self.kind == "operators":
            return {("host_operator_scale",): value}
        if self.memory:
            keys = self._memory_keys(value, platform)
            return {("memories", self.memory, key): each for key, each in keys.items()}
        return {("driver", key): each for key, each in self._driver_keys(value, platform).items()}

    def _driver_keys(self, value: float, platform: Platform) -> dict[str, float]:
        match self.kind:
            case "start":
                return {"start_cycles": value}
            case "round trip":
                return {"round_trip_us": value}
            case "cache":
                return {"cache_cycles_per_kib": value}
        if not (fixed := cache_cycles(platform.driver)[0]):
            return {"setup_cycles": value}
        share = value / self.start
        return {
            "setup_cycles": round(share * platform.driver.setup_cycles, 1),
            "cache_cycles": max(round(share * fixed, 1), _NEARLY_FREE),
        }

    def _memory_keys(self, value: float, platform: Platform) -> dict[str, float]:
        memory = platform.memories[self.memory]
        if self.kind == "bandwidth":
            keys = {"bytes_per_cycle": value}
            if memory.total_bytes_per_cycle:
                keys["total_bytes_per_cycle"] = memory.total_bytes_per_cycle * value / self.start
            if memory.bandwidth_cap_beats or memory.pulse_off_cycles:  # a board has no adapter
                keys |= {"bandwidth_cap_beats": 0, "pulse_on_cycles": 0, "pulse_off_cycles": 0}
            return keys
        keys = {"read_latency_cycles": value}
        if memory.kind != "flash":
            share = memory.write_latency_cycles / self.start if self.start else 1
            keys["write_latency_cycles"] = round(value * share, 1)
        return keys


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
    yield from _host_parameters(platform)


def _host_parameters(platform: Platform) -> Iterator[Parameter]:
    driver = platform.driver
    fixed, per_kib = cache_cycles(driver)
    if driver.round_trip_us or platform.runtime == LITERT:
        yield Parameter("round trip", "", driver.round_trip_us, 0, _MOST_ROUND_TRIP_US)
    else:
        overhead = driver.setup_cycles + fixed * (1 if driver.write_through else 2)
        yield Parameter("overhead", "", overhead, 0, _MOST_DRIVER_CYCLES)
    yield Parameter("start", "", driver.start_cycles, 0, _MOST_DRIVER_CYCLES)
    if per_kib:
        yield Parameter("cache", "", per_kib, _NEARLY_FREE, _MOST_CYCLES_A_KIB)
    elif driver.cache is None:  # the platform does not say whether it goes by address
        yield Parameter("cache", "", 0, 0, _MOST_CYCLES_A_KIB)
    yield Parameter("operators", "", platform.host_operator_scale, *_OPERATOR_SCALES)
