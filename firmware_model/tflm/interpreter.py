"""Run a model's operators in order: the NPU's through the driver, the rest on the host."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from firmware_model.driver.ethosu import Driver, Failure, Hooks, NpuJob
from firmware_model.hal import Hal, Print, Task, Work
from firmware_model.runtime.arena import plan_arena
from firmware_model.runtime.memory import allocate_tensors
from firmware_model.runtime.model import (
    CONSTANTS,
    ETHOS_U,
    FAST_SCRATCH,
    PAYLOAD,
    SCRATCH,
    Model,
    Operator,
)
from firmware_model.runtime.node import Kernel, Node
from firmware_model.runtime.protocol import ProfilerEvent
from firmware_model.runtime.tensor import Slot
from firmware_model.runtime.validation import FAULTS, callees, check_model, failed, inconsistent
from firmware_model.tflm.control_flow import GUESSED_PATHS, Callee, ControlFlow, Step
from firmware_model.tflm.kernels.resolver import HostKernels
from firmware_model.tflm.kernels.work import work_of
from npusim.arch.registers import REGIONS
from npusim.errors import Unsupported


class Interpreter:
    """With `computes` false, host operators take their time and leave their outputs alone."""

    def __init__(
        self, model: Model, hal: Hal, driver: Driver | None, *, computes: bool, loop_limit: int
    ) -> None:
        check_model(model)
        self._model, self._hal, self._driver, self._computes = model, hal, driver, computes
        self.plan = plan_arena(model)
        self._slots = allocate_tensors(model, self.plan, hal)
        main, slots = model.subgraphs[0], self._slots[0]
        self.inputs = [slots[index] for index in main.inputs if slots[index].array.size]
        self.outputs = [slots[index] for index in main.outputs]
        self.events: list[ProfilerEvent] = []  # of the main subgraph, in the last invocation
        self.notes: list[str] = []  # what a reader of the timing should know
        self._hooks, self._kernels = Hooks(), HostKernels()
        self._control_flow = ControlFlow(computes, loop_limit)
        self._callees: dict[int, Callee] = {}
        self._steps = self._prepare_subgraph(0)
        self._state = [s for slots in self._slots for s in slots.values() if s.tensor.is_variable]
        self.reset()

    def reset(self) -> None:
        """Put the state that is kept between inferences back to its start."""
        for slot in self._state:
            quantization = slot.tensor.quantization if slot.array.dtype == np.int8 else None
            slot.array[...] = np.array(quantization.zero_point if quantization else 0)
        self._kernels.variables.reset()
        self._control_flow.called_once.clear()

    def close(self) -> None:
        """End LiteRT's process now, if it was started, and not when this object is collected."""
        self._kernels.close()

    def invoke(self, hooks: Hooks) -> Task[Failure | None]:
        self.events, self._hooks = [], hooks
        self._control_flow.iterations = 0
        return _run_steps(self._steps, self._hal, self.events)

    def _prepare_subgraph(self, number: int) -> list[tuple[str, Step]]:
        subgraph, steps = self._model.subgraphs[number], []
        for operator in subgraph.operators:
            try:
                steps.append((operator.name, self._prepare(number, operator)))
            except FAULTS as fault:
                raise inconsistent(operator, subgraph, fault) from None
        return steps

    def _prepare(self, subgraph: int, operator: Operator) -> Step:
        slots = self._slots[subgraph]
        if operator.name == ETHOS_U:
            if self._driver is None:
                raise Unsupported("the model is compiled for an NPU; give its uncompiled source")
            driver, job = self._driver, _npu_job(operator, slots)
            return lambda: driver.invoke(job, self._hooks)
        node = Node(
            operator,
            self._model.subgraphs[subgraph],
            tuple(slots[index].array if index >= 0 else np.empty(0) for index in operator.inputs),
            tuple(slots[index].array for index in operator.outputs),
        )
        work = work_of(node)
        if called := callees(operator):
            self._note("" if self._computes else GUESSED_PATHS.get(operator.name, ""))
            return self._control_flow.step(node, work, [self._callee(n) for n in called])
        with np.errstate(all="ignore"):
            kernel = self._kernels.resolve(node, work)
        return partial(_run_on_host, node, kernel if self._computes else None, work)

    def _callee(self, number: int) -> Callee:
        if number not in self._callees:
            subgraph, slots = self._model.subgraphs[number], self._slots[number]
            steps, hal = self._prepare_subgraph(number), self._hal
            self._callees[number] = Callee(
                [slots[index].array for index in subgraph.inputs],
                [slots[index].array for index in subgraph.outputs],
                lambda: _run_steps(steps, hal, []),
            )
        return self._callees[number]

    def _note(self, note: str) -> None:
        if note and note not in self.notes:
            self.notes.append(note)


def _run_steps(
    steps: Sequence[tuple[str, Step]], hal: Hal, events: list[ProfilerEvent]
) -> Task[Failure | None]:
    for number, (name, step) in enumerate(steps):
        start = hal.cpu_cycles()
        failure = yield from step()
        events.append(ProfilerEvent(name, hal.cpu_cycles() - start))
        if failure:
            yield Print(f"Node {name} (number {number}) failed to invoke with status 1\r\n")
            return failure
    return None


def _npu_job(operator: Operator, slots: dict[int, Slot]) -> NpuJob:
    payload = slots[operator.inputs[PAYLOAD]]
    regions = (operator.inputs[CONSTANTS:] + operator.outputs)[:REGIONS]
    return NpuJob(
        payload.array.tobytes(),
        payload.address,
        [slots[index].address for index in regions],
        cached_bytes=slots[operator.inputs[SCRATCH]].array.nbytes,
        fast_scratch_bytes=slots[operator.inputs[FAST_SCRATCH]].array.nbytes,
    )


def _run_on_host(node: Node, kernel: Kernel | None, work: Work) -> Task[Failure | None]:
    if kernel:
        try:
            with np.errstate(all="ignore"):  # the C kernels overflow silently too
                kernel()
        except FAULTS as fault:
            raise failed(node.operator, node.subgraph, fault) from None
    yield work
    return None
