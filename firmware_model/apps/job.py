"""One inference as every application runs it. What differs between them is what they print."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from firmware_model.driver.ethosu import Driver
from firmware_model.driver.pmu import PmuMonitor
from firmware_model.hal import Hal, Print, Task
from firmware_model.log import ErrorStyle
from firmware_model.runtime.tensor import Slot
from firmware_model.tflm.interpreter import Interpreter, ProfilerEvent
from npusim.arrays import Array


@dataclass(frozen=True)
class InferenceJob:
    name: str
    inputs: Sequence[Array] = ()
    expected: Sequence[bytes] = ()
    print_bytes: int = 0


@dataclass(frozen=True)
class Inference:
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
    pmu_events: Mapping[int, Sequence[str]]  # by the product field of CONFIG
    allocation_failed: Callable[[InferenceJob], str]
    invoke_failed: Callable[[InferenceJob], str]
    report: Callable[[Inference], str]

    def without_report(self) -> "Dialect":
        return replace(self, report=lambda inference: "")


def run_inference(
    job: InferenceJob,
    dialect: Dialect,
    interpreter: Interpreter,
    driver: Driver | None,
    hal: Hal,
    arena_used_bytes: int,
) -> Task[Inference | None]:
    """Invoke the model and print about it. None means that Invoke failed."""
    monitor = None
    if driver:
        driver.error_style = dialect.error_style
        driver.monitor = monitor = PmuMonitor(hal, dialect.pmu_events.get(driver.product, ()))
    for slot, array in zip(interpreter.inputs, job.inputs, strict=False):
        slot.array[...] = array
    start = hal.cpu_cycles()
    if not (yield from interpreter.invoke()):
        yield Print(dialect.invoke_failed(job))
        return None
    cpu_cycles = hal.cpu_cycles() - start
    inference = Inference(
        job,
        interpreter.outputs,
        arena_used_bytes,
        interpreter.events,
        cpu_cycles,
        monitor,
    )
    yield Print(dialect.report(inference))
    return inference
