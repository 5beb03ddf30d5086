"""One start of the NPU: the path that it takes through a stream, and how that ends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from npusim.functional.engine import Engine
from npusim.program.accesses import Reach, bus_error
from npusim.program.operations import Branch, Fault, Stop
from npusim.program.stream import Program, Segment


@dataclass(frozen=True)
class Execution:
    program: Program
    path: tuple[Segment, ...]
    end: Stop | Fault
    guessed: bool  # a branch depended on data that was not computed


class Executor:
    """Runs one stream on one set of regions. Without an engine, no condition is ever true."""

    def __init__(
        self, program: Program, regions: Mapping[int, Reach], engine: Engine | None
    ) -> None:
        self._program, self._regions, self._engine = program, regions, engine
        self._checked: dict[Segment, Segment] = {}

    def execute(self) -> Execution:
        program, engine = self._program, self._engine
        path: list[Segment] = []
        steps, guessed = 0, False
        segment: Segment | None = program.entry
        while segment:
            segment = self._within_regions(segment)
            steps += len(segment.operations)
            if steps > program.limits.stream_steps:
                raise program.limits.exceeded("stream_steps", "the steps of the command stream")
            if engine and (fault := engine.run(segment)):
                segment = _cut_short(segment, fault)
            path.append(segment)
            last = segment.operations[-1]
            is_conditional = isinstance(last, Branch) and last.conditional
            guessed |= is_conditional and not engine
            segment = program.after(segment, is_conditional and bool(engine and engine.condition()))
        assert isinstance(last, Stop | Fault)
        return Execution(program, tuple(path), last, guessed)

    def _within_regions(self, segment: Segment) -> Segment:
        if segment not in self._checked:
            fault = _first_bus_error(segment, self._regions)
            self._checked[segment] = _cut_short(segment, fault) if fault else segment
        return self._checked[segment]


def _first_bus_error(segment: Segment, regions: Mapping[int, Reach]) -> Fault | None:
    if segment.stays_inside(regions):
        return None
    return next(filter(None, (bus_error(each, regions) for each in segment.operations)), None)


def _cut_short(segment: Segment, fault: Fault) -> Segment:
    before = (operation for operation in segment.operations if operation.offset < fault.offset)
    return replace(segment, operations=(*before, fault))
