"""The source model's layers, with TFLite Micro's arithmetic, on whatever they are given.

Here and in the rest of this package, an array's first axis counts the runs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from firmware_model.driver.ethosu import Hooks
from firmware_model.runtime.evaluator import Evaluator
from firmware_model.runtime.model import COPY, Model, Operator, Subgraph
from firmware_model.runtime.node import Node, quantization_of
from firmware_model.runtime.tensor import Tensor
from firmware_model.runtime.validation import FAULTS, callees, failed
from firmware_model.tflm.interpreter import Interpreter
from firmware_model.tflm.kernels.litert import LiteRt, may_abort
from firmware_model.tflm.kernels.resolver import HostKernels
from firmware_model.tflm.kernels.work import work_of
from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.errors import BadInput
from npusim.host.host import Host
from npusim.soc.chip import Chip
from npusim.soc.prepared import Prepared, no_engine
from npusim.soc.spec import chip_spec

Values = Mapping[int, Array]  # by tensor number

_PATIENCE_SECONDS = 300


class Reference:
    def __init__(
        self, model: Model, runs: Sequence[Sequence[Array]], platform: Platform, limits: Limits
    ) -> None:
        self.graph, self._others = model.subgraphs[0], model.subgraphs[1:]
        self._platform, self._limits = platform, limits
        self._kernels, self._litert = HostKernels(), LiteRt()
        self._runs = len(runs)
        written = (index for operator in self.graph.operators for index in operator.outputs)
        everything = tuple(dict.fromkeys((*self.graph.inputs, *written)))
        graph = replace(self.graph, outputs=everything)
        self._in_float: set[int] = set()
        try:
            self.alone = self._interpret(graph, runs)
        except BadInput:
            self._in_float = {n for n, op in enumerate(graph.operators) if may_abort(op, graph)}
            if not self._in_float:
                raise
            self._run_around_softmax(graph, runs)

    def close(self) -> None:
        self._kernels.close()
        self._litert.close()

    def evaluate(
        self,
        layer: int,
        values: Values,
        constants: Mapping[int, Tensor] = {},
        *,
        as_litert: bool = False,
    ) -> dict[int, Array]:
        """A layer's outputs. `constants` stand in for the model's own."""
        operator = self.graph.operators[layer]
        fed = {index: values[index] for index in operator.inputs if index in values}
        if layer in self._in_float:
            return {operator.outputs[0]: _softmax(operator, self.graph, fed[operator.inputs[0]])}
        is_as_before = all(_same(array, self.alone[index]) for index, array in fed.items())
        if not operator.outputs or (is_as_before and not constants and not as_litert):
            return {index: self.alone[index] for index in operator.outputs}
        tensors = tuple(constants.get(n, tensor) for n, tensor in enumerate(self.graph.tensors))
        graph = Subgraph(tensors, (operator,), tuple(fed), operator.outputs)
        if callees(operator):
            return self._interpret(graph, list(zip(*fed.values(), strict=True)))
        try:
            return self._compute(graph, fed, as_litert)
        except FAULTS as fault:
            raise failed(operator, graph, fault) from None

    def _run_around_softmax(self, graph: Subgraph, runs: Sequence[Sequence[Array]]) -> None:
        operators = (
            Operator(COPY, op.inputs, op.outputs) if layer in self._in_float else op
            for layer, op in enumerate(graph.operators)
        )
        self.alone = self._interpret(replace(graph, operators=tuple(operators)), runs)
        values = dict(self.alone)
        for layer in range(len(graph.operators)):
            values |= self.evaluate(layer, values)
        self.alone = values

    def _compute(self, graph: Subgraph, fed: Values, as_litert: bool) -> dict[int, Array]:
        """Without an interpreter, each of which would start a process of its own for LiteRT."""
        (operator,) = graph.operators
        arrays = {-1: np.empty(0)} | {
            index: at_start(graph.tensors[index])
            for index in {*operator.inputs, *operator.outputs} - {-1}
        }
        inputs, outputs = (
            tuple(arrays[index] for index in ends) for ends in (operator.inputs, operator.outputs)
        )
        node = Node(operator, graph, inputs, outputs)
        results = {index: np.empty_like(self.alone[index]) for index in operator.outputs}
        with np.errstate(all="ignore"):
            if as_litert:
                kernel = self._litert.kernel(node, _PATIENCE_SECONDS)
            else:
                kernel = self._kernels.resolve(node, work_of(node))
            for run in range(self._runs):
                for index, array in fed.items():
                    arrays[index][...] = array[run]
                kernel()
                for index, result in results.items():
                    result[run] = arrays[index]
        return results

    def _interpret(self, graph: Subgraph, runs: Sequence[Sequence[Array]]) -> dict[int, Array]:
        chip = Chip(chip_spec(self._platform, self._limits), Prepared(), no_engine)
        host = Host(chip, self._platform, self._limits)
        model, evaluator = Model((graph, *self._others)), Evaluator(self._limits.loop_iterations)
        interpreter = Interpreter(model, host, None, evaluator)
        slots = dict(zip(graph.outputs, interpreter.outputs, strict=True))
        results = {
            index: np.empty((len(runs), *slot.array.shape), slot.array.dtype)
            for index, slot in slots.items()
        }
        try:
            for run, inputs in enumerate(runs):
                for slot, array in zip(interpreter.inputs, inputs, strict=True):
                    slot.array[...] = array
                host.run_untimed(interpreter.invoke(Hooks()))
                for index, slot in slots.items():
                    results[index][run] = slot.array
        finally:
            interpreter.close()
        return results


def _softmax(operator: Operator, graph: Subgraph, logits: Array) -> Array:
    source, output = (graph.tensors[ends[0]] for ends in (operator.inputs, operator.outputs))
    below_peak = logits.astype(float) - logits.max(axis=-1, keepdims=True)
    powers = np.exp(below_peak * quantization_of(source).scale * operator.options.beta)
    steps = np.rint(powers / powers.sum(axis=-1, keepdims=True) / quantization_of(output).scale)
    limits = np.iinfo(output.dtype)
    result: Array = (steps + quantization_of(output).zero_point).clip(limits.min, limits.max)
    return result.astype(output.dtype)


def _same(first: Array, second: Array) -> bool:
    return first is second or np.array_equal(first, second, equal_nan=first.dtype.kind == "f")


def at_start(tensor: Tensor) -> Array:
    if tensor.data is not None:
        return tensor.values
    return np.full(tensor.shape, tensor.initial_value if tensor.is_variable else 0, tensor.dtype)
