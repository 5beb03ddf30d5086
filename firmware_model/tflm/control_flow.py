"""CALL_ONCE, IF and WHILE: the operators that run other subgraphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from firmware_model.driver.ethosu import Failure
from firmware_model.hal import Routine, Task, Work
from firmware_model.runtime.evaluator import Evaluator
from firmware_model.runtime.node import Node, require
from firmware_model.runtime.runner import Step
from npusim.arrays import Array
from npusim.errors import BadInput

GUESSED_PATHS = {
    "IF": "each IF is timed as taking its first branch",
    "WHILE": "each WHILE is timed as running its body once",
}


@dataclass(frozen=True)
class Callee:
    inputs: Sequence[Array]
    outputs: Sequence[Array]
    run: Step


class ControlFlow:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self.iterations = 0  # the sum over every WHILE in this inference
        self.called_once: set[int] = set()

    def step(self, node: Node, work: Work, callees: Sequence[Callee]) -> Step:
        match node.operator.name:
            case "CALL_ONCE":
                return self._call_once(node, work, *callees)
            case "IF":
                return self._if(node, work, *callees)
        return self._while(node, work, *callees)

    def _call_once(self, node: Node, work: Work, initialiser: Callee) -> Step:
        called, subgraph = self.called_once, node.operator.options.initSubgraphIndex

        def run() -> Task[Failure | None]:
            yield work
            if subgraph not in called and (failure := (yield from initialiser.run())):
                return failure
            called.add(subgraph)
            return None

        return run

    def _if(self, node: Node, work: Work, then: Callee, otherwise: Callee) -> Step:
        condition, *arguments = node.inputs
        require(condition.size == 1, "its condition is not one value")
        first, second = (_call(f, arguments, node.outputs, work.name) for f in (then, otherwise))

        def run() -> Task[Failure | None]:
            yield work
            branch = first if self._evaluator.decide(condition, guess=True) else second
            return (yield from branch())

        return run

    def _while(self, node: Node, work: Work, condition: Callee, body: Callee) -> Step:
        (verdict,) = condition.outputs
        # The state has its own memory, as Vela can plan the subgraphs' tensors over the outputs.
        state = [output.copy() for output in node.outputs]
        require(verdict.size == 1, "its condition is not one value")
        start = _copy(node.inputs, state, work.name)
        finish = _copy(state, node.outputs, work.name)
        ask = _copy(state, condition.inputs, work.name)
        iterate = _call(body, state, state, work.name)

        def run() -> Task[Failure | None]:
            yield work
            start()  # firmware pays for one copy into the outputs, which `finish` counts
            iterated = False
            while True:
                yield ask()
                if failure := (yield from condition.run()):
                    return failure
                if not self._evaluator.decide(verdict, guess=not iterated):
                    yield finish()
                    return None
                self._count_iteration()
                iterated = True
                if failure := (yield from iterate()):
                    return failure

        return run

    def _count_iteration(self) -> None:
        self.iterations += 1
        if self.iterations > self._evaluator.loop_limit:
            raise BadInput(
                f"the iterations of WHILE: past the limit of {self._evaluator.loop_limit:,}; "
                "raise limits.loop_iterations"
            )


def _call(callee: Callee, arguments: Sequence[Array], results: Sequence[Array], name: str) -> Step:
    enter, leave = _copy(arguments, callee.inputs, name), _copy(callee.outputs, results, name)

    def run() -> Task[Failure | None]:
        yield enter()
        if failure := (yield from callee.run()):
            return failure
        yield leave()
        return None

    return run


def _copy(sources: Sequence[Array], targets: Sequence[Array], name: str) -> Callable[[], Work]:
    matches = [(a.size, a.dtype) for a in sources] == [(a.size, a.dtype) for a in targets]
    require(matches, "its operands differ from those of its subgraph")
    work = Work(Routine.COPY, name, size_bytes=sum(source.nbytes for source in sources))

    def copy() -> Work:
        # Read all before writing any: a compiler's plan may lay a target over another source.
        for target, value in zip(targets, [source.copy() for source in sources], strict=True):
            target[...] = value.reshape(target.shape)
        return work

    return copy
