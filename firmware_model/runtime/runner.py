"""Place a model's tensors, and run its operators in order with a profiler event for each.

A `Runner` knows the ethos-u operator and the copy, which is all that Vela's raw output needs.
A runtime adds its own operators by overriding `_host_step`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from firmware_model.driver.ethosu import Driver, Failure, Hooks, NpuJob
from firmware_model.hal import Hal, Print, Task, Work
from firmware_model.runtime.arena import plan_arena
from firmware_model.runtime.evaluator import Evaluator
from firmware_model.runtime.memory import allocate_tensors
from firmware_model.runtime.model import (
    CONSTANTS,
    COPY,
    ETHOS_U,
    FIRST_INPUT,
    PAYLOAD,
    Model,
    Operator,
)
from firmware_model.runtime.node import Kernel, Node, copy_bytes, plain_work
from firmware_model.runtime.tensor import Slot
from firmware_model.runtime.validation import FAULTS, check_model, describe, inconsistent
from npusim.arch.registers import REGIONS
from npusim.errors import Unsupported

Step: TypeAlias = Callable[[], Task[Failure | None]]


class ProfilerEvent(NamedTuple):
    operator: str
    cpu_cycles: int


@dataclass
class Caller:
    """Steps refer to this and not to their runtime, so that a dropped runtime is freed at once."""

    hooks: Hooks


class Runner:
    def __init__(self, model: Model, hal: Hal, driver: Driver | None, evaluator: Evaluator) -> None:
        check_model(model)
        self._model, self._hal, self._driver, self._evaluator = model, hal, driver, evaluator
        self.plan = plan_arena(model)
        self._slots = allocate_tensors(model, self.plan, hal)
        main, slots = model.subgraphs[0], self._slots[0]
        self.inputs = [slots[index] for index in main.inputs if slots[index].array.size]
        self.outputs = [slots[index] for index in main.outputs]
        self.events: list[ProfilerEvent] = []  # of the main subgraph, in the last invocation
        self.notes: list[str] = []  # the caveats that a reader of the timing should know
        self._caller = Caller(Hooks())
        self._steps = self._prepare_subgraph(0)
        self._state = [s for slots in self._slots for s in slots.values() if s.tensor.is_variable]
        self.reset()

    def invoke(self, hooks: Hooks) -> Task[Failure | None]:
        self.events, self._caller.hooks = [], hooks
        return run_steps(self._steps, self._hal, hooks, self.events)

    def reset(self) -> None:
        """Put the state that is kept between inferences back to its start."""
        for slot in self._state:
            slot.array[...] = np.array(slot.tensor.initial_value)

    def close(self) -> None:
        pass

    def _host_step(self, node: Node) -> Step:
        raise Unsupported(f"{describe(node.operator, node.subgraph)} is not modelled")

    def _doubt(self, guess: str) -> None:
        self.notes += [each for each in self._evaluator.caveats(guess) if each not in self.notes]

    def _kernel_step(self, node: Node, kernel: Kernel, work: Work) -> Step:
        return partial(_run_on_host, self._evaluator, node, kernel, work)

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
            driver, job, caller = self._driver, _npu_job(operator, slots), self._caller
            return lambda: driver.invoke(job, caller.hooks)
        node = self._node(subgraph, operator)
        if operator.name == COPY:
            return self._kernel_step(node, copy_bytes(node), plain_work(node))
        with np.errstate(all="ignore"):
            return self._host_step(node)

    def _node(self, subgraph: int, operator: Operator) -> Node:
        slots = self._slots[subgraph]
        return Node(
            operator,
            self._model.subgraphs[subgraph],
            tuple(slots[index].array if index >= 0 else np.empty(0) for index in operator.inputs),
            tuple(slots[index].array for index in operator.outputs),
        )


def run_steps(
    steps: Sequence[tuple[str, Step]], hal: Hal, hooks: Hooks, events: list[ProfilerEvent]
) -> Task[Failure | None]:
    for number, (name, step) in enumerate(steps):
        start = hal.cpu_cycles()
        failure = yield from step()
        events.append(ProfilerEvent(name, hal.cpu_cycles() - start))
        if failure:
            text = f"Node {name} (number {number}) failed to invoke with status 1"
            yield Print(hooks.runtime_error(text))
            return failure
    return None


def _npu_job(operator: Operator, slots: dict[int, Slot]) -> NpuJob:
    payload = slots[operator.inputs[PAYLOAD]]
    regions = (operator.inputs[CONSTANTS:] + operator.outputs)[:REGIONS]
    return NpuJob(
        payload.array.tobytes(),
        payload.address,
        [slots[index].address for index in regions],
        [slots[index].array.nbytes for index in regions],
        sum(slots[index].array.nbytes for index in operator.inputs[FIRST_INPUT:]),
        sum(slots[index].array.nbytes for index in operator.outputs),
    )


def _run_on_host(evaluator: Evaluator, node: Node, kernel: Kernel, work: Work) -> Task[None]:
    evaluator.run(node, kernel)
    yield work
