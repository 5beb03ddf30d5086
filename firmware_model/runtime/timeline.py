"""Number the steps of an inference, and find those at which each tensor is used.

Each operator is a step, and so are the start and the end of a subgraph. A subgraph's steps come
where it is called.
"""

from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

from firmware_model.runtime.model import Model
from firmware_model.runtime.validation import callees

START = -1  # the application writes the inputs before the first operator, which is step 0

Key: TypeAlias = tuple[int, int]  # the numbers of a subgraph and of a tensor or operator in it
Lifetimes: TypeAlias = dict[Key, tuple[int, int]]  # the first step and the last


@dataclass(frozen=True)
class Call:
    callee: int
    results: frozenset[Key]
    first: int
    last: int


@dataclass(frozen=True)
class Timeline:
    uses: Lifetimes  # of tensors
    written: dict[Key, int]  # the step at which a tensor first gets a value, if it ever does
    runs: Lifetimes  # of operators
    calls: list[Call]
    end: int


def timeline(model: Model) -> Timeline:
    uses: Lifetimes = {}
    runs: Lifetimes = {}
    written: dict[Key, int] = {}
    calls: list[Call] = []
    steps = count()

    def use(number: int, reads: tuple[int, ...], writes: tuple[int, ...], step: int) -> None:
        for key in ((number, index) for index in reads + writes if index >= 0):
            uses[key] = uses.get(key, (step, step))[0], step
        for index in writes:
            written.setdefault((number, index), step)

    def walk(number: int, step: int) -> int:
        subgraph = model.subgraphs[number]
        use(number, (), subgraph.inputs, step)
        for position, operator in enumerate(subgraph.operators):
            first = step = next(steps)
            use(number, operator.inputs, operator.outputs, step)
            for callee in callees(operator):
                step = walk(callee, next(steps))
                use(number, operator.inputs, operator.outputs, step)
            for callee in callees(operator):
                results = frozenset((number, index) for index in operator.outputs)
                calls.append(Call(callee, results, first, step))
            runs[number, position] = runs.get((number, position), (first, step))[0], step
        last, step = step, next(steps)
        use(number, (), subgraph.outputs, last)
        use(number, subgraph.outputs, (), step)
        return step

    end = walk(0, START)
    return Timeline(uses, written, runs, sorted(calls, key=lambda call: call.first), end)
