"""What has been worked out about command streams. Any number of NPUs and chips can share it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from npusim.arch.timing import TimingRules
from npusim.arrays import Array
from npusim.functional.engine import Engine, Observer
from npusim.functional.fast.payback import Payback
from npusim.program.stream import Programs, Segment
from npusim.program.weights import WeightStore
from npusim.soc.execution import Execution
from npusim.timing.port import PortTiming
from npusim.timing.schedule import Schedule
from npusim.timing.stream_timing import StreamTiming, time_stream

# Gives an NPU the engine that computes on these regions, or None if it only keeps time.
EngineFor: TypeAlias = Callable[[Mapping[int, Array]], Engine | None]
_Path: TypeAlias = tuple[Segment, ...]
_Ports: TypeAlias = tuple[tuple[int, PortTiming], ...]  # by region

# A timing's size follows its block jobs, so these bound the memory of those that are kept.
_MOST_KEPT_JOBS, _LEAST_JOBS = 20_000, 200


def no_engine(regions: Mapping[int, Array]) -> None:
    return None


@dataclass(frozen=True)
class Prepared:
    programs: Programs = field(default_factory=Programs)
    weights: WeightStore = field(default_factory=WeightStore)
    payback: Payback = field(default_factory=Payback)
    schedules: dict[tuple[_Path, TimingRules], Schedule] = field(default_factory=dict)
    timings: dict[tuple[Schedule, _Ports], StreamTiming] = field(default_factory=dict)

    def engines(self, observer: Observer | None = None) -> EngineFor:
        return lambda regions: Engine(regions, self.weights, observer, self.payback)

    def timing(self, execution: Execution, rules: TimingRules, ports: _Ports) -> StreamTiming:
        path, program = execution.path, execution.program
        if (path, rules) not in self.schedules:
            # A sweep of the NPU's own rules would otherwise keep a schedule for each point.
            for other in [key for key in self.schedules if key[0] == path]:
                del self.schedules[other]
            self.schedules[path, rules] = Schedule(path, program.spec, rules, program.limits)
        key = self.schedules[path, rules], ports
        timing = self.timings.pop(key, None) or time_stream(key[0], dict(ports))
        while sum(max(len(kept.jobs), _LEAST_JOBS) for kept, _ in self.timings) > _MOST_KEPT_JOBS:
            del self.timings[next(iter(self.timings))]  # the one that was used longest ago
        self.timings[key] = timing
        return timing
