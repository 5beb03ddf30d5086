"""Run a model's operators in order: the NPU's through the driver, the rest on the host."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from firmware_model.driver.ethosu import Driver, NpuJob
from firmware_model.driver.registers import REGIONS
from firmware_model.errors import Unsupported
from firmware_model.hal import Hal, Print, Task, Work
from firmware_model.tflm.arena import plan_arena
from firmware_model.tflm.kernels.resolver import resolve, work_of
from firmware_model.tflm.memory import Slot, allocate_tensors
from firmware_model.tflm.model import CONSTANTS, ETHOS_U, PAYLOAD, SCRATCH, Model, Operator
from firmware_model.tflm.node import Kernel, Node

Step: TypeAlias = Callable[[], Task[bool]]


@dataclass(frozen=True)
class ProfilerEvent:
    operator: str
    cpu_cycles: int


class Interpreter:
    """Raises `OutOfMemory` where TFLite Micro's `AllocateTensors` would fail.

    With `computes` false, host operators take their time and leave their outputs alone.
    """

    def __init__(
        self, model: Model, hal: Hal, driver: Driver | None, *, computes: bool, loop_limit: int
    ) -> None:
        self._model, self._hal, self._driver, self._computes = model, hal, driver, computes
        self.plan = plan_arena(model)
        self._slots = allocate_tensors(model, self.plan, hal)
        main, slots = model.subgraphs[0], self._slots[0]
        self.inputs = [slots[index] for index in main.inputs if slots[index].array.size]
        self.outputs = [slots[index] for index in main.outputs]
        self._steps = [(op.name, self._prepare(0, op)) for op in main.operators]
        self.events: list[ProfilerEvent] = []  # of the last invocation
        self.notes: list[str] = []  # what a reader of the timing should know
        self.reset()

    def reset(self) -> None:
        """Put the state that is kept between inferences back to its start."""
        for slots in self._slots:
            for slot in slots.values():
                if slot.tensor.is_variable:
                    quantization = slot.tensor.quantization if slot.array.dtype == np.int8 else None
                    slot.array[...] = quantization.zero_point if quantization else 0

    def invoke(self) -> Task[bool]:
        self.events = []
        for number, (name, step) in enumerate(self._steps):
            start = self._hal.cpu_cycles()
            succeeded = yield from step()
            self.events.append(ProfilerEvent(name, self._hal.cpu_cycles() - start))
            if not succeeded:
                yield Print(f"Node {name} (number {number}) failed to invoke with status 1\r\n")
                return False
        return True

    def _prepare(self, subgraph: int, operator: Operator) -> Step:
        slots = self._slots[subgraph]
        if operator.name == ETHOS_U:
            if self._driver is None:
                raise Unsupported("the model is compiled for an NPU; give its uncompiled source")
            return partial(self._driver.invoke, _npu_job(operator, slots))
        node = Node(
            operator,
            self._model.subgraphs[subgraph],
            tuple(slots[index].array if index >= 0 else np.empty(0) for index in operator.inputs),
            tuple(slots[index].array for index in operator.outputs),
        )
        kernel = resolve(node)
        return partial(_run_on_host, kernel if self._computes else None, work_of(node))


def _npu_job(operator: Operator, slots: dict[int, Slot]) -> NpuJob:
    payload = slots[operator.inputs[PAYLOAD]]
    regions = (operator.inputs[CONSTANTS:] + operator.outputs)[:REGIONS]
    return NpuJob(
        payload.array.tobytes(),
        payload.address,
        [slots[index].address for index in regions],
        cached_bytes=slots[operator.inputs[SCRATCH]].array.nbytes,
    )


def _run_on_host(kernel: Kernel | None, work: Work) -> Task[bool]:
    if kernel:
        kernel()
    yield work
    return True
