"""ExecuTorch's executor, which runs a method's instructions on its table of values."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from firmware_model.driver.ethosu import Driver, Failure, Hooks
from firmware_model.executorch.method import JUMP, TRANSPOSE, Call, Items, Jump, Method, TensorValue
from firmware_model.executorch.operators import kernel_for
from firmware_model.executorch.operators.kernel import Effort, Kernel
from firmware_model.executorch.primitives import PRIMITIVES, READ_SCALAR
from firmware_model.hal import Hal, Task, Work
from firmware_model.runtime.evaluator import Evaluator
from firmware_model.runtime.model import COPY, ETHOS_U, Model, Operator
from firmware_model.runtime.node import Node, plain_work
from firmware_model.runtime.runner import ProfilerEvent, Runner, Step
from firmware_model.runtime.validation import FAULTS, failed
from npusim.arrays import Array
from npusim.errors import BadInput, Unsupported

BUILT_IN = frozenset({COPY, ETHOS_U, JUMP, TRANSPOSE, *PRIMITIVES})
_GUESS = "each condition was taken to hold the first time, and not after that"


def _copier(source: Array, target: Array) -> Callable[[], None]:
    return partial(np.copyto, target.ravel("K").view(np.uint8), source.ravel("K").view(np.uint8))


def _copy_memory(source: Array, target: Array) -> None:
    _copier(source, target)()


_TRANSFERS = {
    COPY: Kernel(_copy_memory, COPY, repeater=_copier),
    TRANSPOSE: Kernel(lambda source, target: np.copyto(target, source), TRANSPOSE),
}


def unmodelled(method: Method) -> list[str]:
    names = set()
    for operator in (each for each in method.subgraphs[0].operators if each.name not in BUILT_IN):
        name, opaque = operator.options.kernel, _opaque_type(method, operator)
        if opaque or kernel_for(name) is None:
            names.add(ascii(name[:80])[1:-1] + f" in {opaque}" * bool(opaque))
    return sorted(names)


def kernels_of(method: Method) -> Iterator[tuple[Operator, Kernel]]:
    """Yield each CPU operator that is modelled, with its kernel."""
    for operator in method.subgraphs[0].operators:
        is_skipped = operator.name in BUILT_IN or _opaque_type(method, operator)
        if not is_skipped and (kernel := kernel_for(operator.options.kernel)):
            yield operator, kernel


def _opaque_type(method: Method, operator: Operator) -> str:
    tensors = (method.subgraphs[0].tensors[n] for n in operator.inputs + operator.outputs)
    return next((tensor.stored_as for tensor in tensors if tensor.stored_as), "")


def changing_values(method: Method) -> set[int]:
    """Return the values that a primitive replaces while the method runs."""
    calls = (each.options for each in method.subgraphs[0].operators if each.name in PRIMITIVES)
    return {call.arguments[-1] for call in calls if call.arguments}


class Executor(Runner):
    def __init__(self, model: Model, hal: Hal, driver: Driver | None, evaluator: Evaluator) -> None:
        assert isinstance(model, Method)
        if names := unmodelled(model):
            raise Unsupported(
                f"ExecuTorch CPU operators are not modelled: {', '.join(names[:20])}; export the "
                "model so that they are delegated or replaced. `npusim check` works without them"
            )
        self._method, self._graph = model, model.subgraphs[0]
        super().__init__(model, hal, driver, evaluator)

    def invoke(self, hooks: Hooks) -> Task[Failure | None]:
        self.events, self._caller.hooks, self.notes = [], hooks, []
        for key in self._changing:
            self._values[key] = self._loaded[key]
        decided: set[int] = set()
        position = loops = 0
        while position < len(self._steps):
            (name, step), start = self._steps[position], self._hal.cpu_cycles()
            failure = yield from step()
            self.events.append(ProfilerEvent(name, self._hal.cpu_cycles() - start))
            if failure:
                return failure
            following = position + 1
            if name == JUMP:
                following = self._after_jump(position, decided)
                loops += following <= position
                if loops > self._evaluator.loop_limit:
                    raise BadInput(
                        f"the iterations of its loops: past the limit of {loops - 1:,}; "
                        "raise limits.loop_iterations"
                    )
            position = following
        if self._changing_outputs:
            self._gather_outputs()
        return None

    def reset(self) -> None:
        for slot in self._slots[0].values():
            if slot.tensor.data is None:
                slot.array[...] = 0
        for index, data in self._method.first_values.items():
            _copy_memory(np.frombuffer(data, np.uint8), self._slots[0][index].array)

    def _prepare_subgraph(self, number: int) -> list[tuple[str, Step]]:
        slots = self._slots[number]
        self._loaded: dict[int, Any] = {
            key: slots[value.number].array.transpose(np.argsort(value.dim_order))
            if isinstance(value, TensorValue)
            else value
            for key, value in self._method.values.items()
            if not isinstance(value, TensorValue) or value.number in slots
        }
        self._values = self._loaded | {-1: None}
        self._changing = changing_values(self._method)
        self._changing_outputs = [
            key
            for key in self._changing
            if isinstance(value := self._method.values[key], TensorValue)
            and value.number in self._graph.outputs
        ]
        return super()._prepare_subgraph(number)

    def _prepare(self, subgraph: int, operator: Operator) -> Step:
        if operator.name == ETHOS_U:
            return super()._prepare(subgraph, operator)
        node = self._node(subgraph, operator)
        if operator.name == JUMP or operator.name in PRIMITIVES:
            return self._primitive_step(node, PRIMITIVES.get(operator.name))
        call: Call = operator.options
        kernel = _TRANSFERS.get(operator.name) or kernel_for(call.kernel)
        assert kernel
        repeater = None if self._changing.intersection(call.arguments) else kernel.repeater
        repeat: Callable[[], None] | None = None

        def compute() -> None:
            nonlocal repeat
            if repeat:
                return repeat()
            kernel.compute(*(arguments := self._arguments(call)))
            repeat = repeater(*arguments) if repeater else None
            return None

        return self._kernel_step(node, compute, self._work(node, kernel))

    def _primitive_step(self, node: Node, primitive: Callable[..., Any] | None) -> Step:
        """A primitive runs even if no tensor is computed, because it counts the loops."""
        operator = node.operator
        work = Work(operator.name, operator.name, like="SHAPE")

        def step() -> Task[None]:
            if operator.name == READ_SCALAR:
                self._doubt("each number that is read from a tensor was taken to be 0")
            if primitive:
                try:
                    result = primitive(*self._arguments(operator.options))
                except FAULTS as fault:
                    raise failed(operator, node.subgraph, fault) from None
                self._values[operator.options.arguments[-1]] = result
            yield work

        return step

    def _work(self, node: Node, kernel: Kernel) -> Work:
        plain, name = plain_work(node), node.operator.name
        if name in _TRANSFERS:
            return plain
        arguments = self._arguments(node.operator.options)
        effort = kernel.effort(*arguments) if kernel.effort else Effort(plain.elements)
        amounts: dict[str, Any] = {
            key: max(0, int(value)) for key, value in effort._asdict().items()
        }
        is_portable = not name.startswith("cortex_m::")
        return replace(plain, like=kernel.like, is_portable=is_portable, **amounts)

    def _arguments(self, call: Call) -> list[Any]:
        values = self._values
        return [
            [values[item] for item in value.values] if type(value) is Items else value
            for value in map(values.__getitem__, call.arguments)
        ]

    def _after_jump(self, position: int, decided: set[int]) -> int:
        jump: Jump = self._graph.operators[position].options
        condition = self._values[jump.condition]
        if isinstance(condition, np.ndarray):
            condition = self._evaluator.decide(np.array(condition.all()), position not in decided)
            decided.add(position)
            self._doubt(_GUESS)
        return position + 1 if condition else jump.destination

    def _gather_outputs(self) -> None:
        """A move or a view may have made an output another name for some other memory."""
        for key, result in [(key, np.array(self._values[key])) for key in self._changing_outputs]:
            if (result.shape, result.dtype) != (self._loaded[key].shape, self._loaded[key].dtype):
                raise BadInput("an output changes its shape or type; export it with fixed shapes")
            self._loaded[key][...] = result
