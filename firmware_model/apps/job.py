"""Run one inference. The applications do this alike, and differ only in what they print."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from firmware_model.driver.ethosu import Driver, Failure, Hooks
from firmware_model.driver.pmu import PmuMonitor
from firmware_model.hal import Hal, Print, Routine, Task, Work
from firmware_model.log import ErrorStyle, plain_line
from firmware_model.runtime.model import Model
from firmware_model.runtime.runner import ProfilerEvent, Runner
from firmware_model.runtime.tensor import Slot
from npusim.arch.spec import Generation
from npusim.arrays import Array

if TYPE_CHECKING:
    from firmware_model.apps.program import Program


@dataclass(frozen=True)
class InferenceJob:
    name: str
    inputs: Sequence[Array] = ()
    expected: Sequence[bytes] = ()
    print_bytes: int = 0
    program: "Program | None" = None  # if the model is ExecuTorch's


@dataclass(frozen=True)
class Startup:
    """What an application knows once it has tried to allocate the model's tensors."""

    model: Model
    arena_address: int
    arena_used_bytes: int | None  # None if there was no room


@dataclass(frozen=True)
class Invocation:
    """What an application knows once Invoke has succeeded."""

    job: InferenceJob
    outputs: Sequence[Slot]
    arena_used_bytes: int
    events: Sequence[ProfilerEvent]
    cpu_cycles: int  # of the whole Invoke
    monitor: PmuMonitor | None  # None without an NPU


@dataclass(frozen=True)
class Dialect:
    error_style: ErrorStyle
    pmu_events: Mapping[Generation, Sequence[str]]
    allocation_failed: Callable[[InferenceJob], str]
    invoke_failed: Callable[[InferenceJob], str]
    report: Callable[[Invocation], str]
    # This is printed before the inference starts, so it is no part of the inference's time.
    opening: Callable[[InferenceJob, Startup], str] = lambda job, startup: ""
    runtime_error: Callable[[str], str] = plain_line

    def without_report(self) -> "Dialect":
        return replace(self, report=lambda invocation: "", opening=lambda job, startup: "")


def run_inference(
    job: InferenceJob,
    dialect: Dialect,
    runtime: Runner,
    driver: Driver | None,
    hal: Hal,
    arena_bytes: int,
) -> Task[Invocation | Failure]:
    """Set the inputs, invoke the model, and print the dialect's report or its error."""
    monitor = driver.monitor(dialect.pmu_events.get(driver.generation, ())) if driver else None
    for slot, array in zip(runtime.inputs, job.inputs, strict=False):
        slot.array[...] = array
    yield from _copy_io("inputs", runtime.inputs, hal)
    start = hal.cpu_cycles()
    hooks = Hooks(dialect.error_style, monitor, dialect.runtime_error)
    if failure := (yield from runtime.invoke(hooks)):
        yield Print(dialect.invoke_failed(job))
        return failure
    cpu_cycles = hal.cpu_cycles() - start
    yield from _copy_io("outputs", runtime.outputs, hal)
    invocation = Invocation(job, runtime.outputs, arena_bytes, runtime.events, cpu_cycles, monitor)
    yield Print(dialect.report(invocation))
    return invocation


def _copy_io(name: str, slots: Sequence[Slot], hal: Hal) -> Task[None]:
    """The application copies what lies outside the arena, unless the NPU reaches it there."""
    size_bytes = sum(slot.array.nbytes for slot in slots if not slot.is_apart)
    if hal.has_io_apart and size_bytes:
        yield Work(Routine.COPY_IO, name, size_bytes=size_bytes)
