"""TFLite Micro's interpreter: its host kernels, its resource variables and its control flow."""

from typing import TYPE_CHECKING

from firmware_model.driver.ethosu import Driver, Failure, Hooks
from firmware_model.hal import Hal, Task
from firmware_model.runtime.evaluator import Evaluator
from firmware_model.runtime.model import Model
from firmware_model.runtime.node import Node
from firmware_model.runtime.runner import Runner, Step, run_steps
from firmware_model.runtime.validation import callees
from firmware_model.tflm.control_flow import GUESSED_PATHS, Callee, ControlFlow

if TYPE_CHECKING:
    from firmware_model.tflm.kernels.resolver import HostKernels


class Interpreter(Runner):
    _as_micro = True

    def __init__(self, model: Model, hal: Hal, driver: Driver | None, evaluator: Evaluator) -> None:
        self._kernels: HostKernels | None = None
        self._control_flow = ControlFlow(evaluator)
        self._callees: dict[int, Callee] = {}
        super().__init__(model, hal, driver, evaluator)

    def invoke(self, hooks: Hooks) -> Task[Failure | None]:
        self._control_flow.iterations = 0
        return super().invoke(hooks)

    def reset(self) -> None:
        super().reset()
        if self._kernels:
            self._kernels.reset()
        self._control_flow.called_once.clear()

    def close(self) -> None:
        """End LiteRT's process now, if it was started, and not when this object is collected."""
        if self._kernels:
            self._kernels.close()

    def _host_step(self, node: Node) -> Step:
        # The imports are late, since many models have no host operator.
        from firmware_model.tflm.kernels.resolver import HostKernels
        from firmware_model.tflm.kernels.work import work_of

        self._kernels = self._kernels or HostKernels(as_micro=self._as_micro)
        work = work_of(node)
        if not (called := callees(node.operator)):
            return self._kernel_step(node, self._kernels.resolve(node, work), work)
        if guess := GUESSED_PATHS.get(node.operator.name):
            self._doubt(guess)
        return self._control_flow.step(node, work, [self._callee(n) for n in called])

    def _callee(self, number: int) -> Callee:
        if number not in self._callees:
            subgraph, slots = self._model.subgraphs[number], self._slots[number]
            steps, hal, caller = self._prepare_subgraph(number), self._hal, self._caller
            self._callees[number] = Callee(
                [slots[index].array for index in subgraph.inputs],
                [slots[index].array for index in subgraph.outputs],
                lambda: run_steps(steps, hal, caller.hooks, []),
            )
        return self._callees[number]


class LiteRtInterpreter(Interpreter):
    _as_micro = False
