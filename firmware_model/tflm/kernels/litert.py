"""Run operators with LiteRT's reference kernels, in a child process, since they can crash."""

import re
from dataclasses import replace
from itertools import count

import numpy as np

from firmware_model.runtime.model import Model, Operator, Subgraph
from firmware_model.runtime.node import Kernel, Node
from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.kernels.litert_worker import Worker
from firmware_model.tflm.kernels.rewrites import as_tflite_micro
from firmware_model.tflm.writer import write_tflite

_RESOLVER = "BUILTIN_REF"  # the default resolver's XNNPACK kernels round differently
OPTIMISED = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"  # the kernels that a board under Linux has
# Before LiteRT 2.4 the reference resolver lacks these. Each has only one kernel.
_RESOLVERS = dict.fromkeys(("CEIL", "ELU", "ROUND"), OPTIMISED)


class LiteRt:
    """The child starts when a kernel first runs, and ends with this object at the latest."""

    def __init__(self, *, as_micro: bool = True, resolver: str = _RESOLVER) -> None:
        """With `as_micro`, an operator is first rewritten to compute what TFLite Micro would."""
        self._as_micro, self._resolver = as_micro, resolver
        self._child: Worker | None = None
        self._loaded: set[str] = set()
        self._keys = count()

    def kernel(self, node: Node, timeout_seconds: float) -> Kernel:
        key, resolver = str(next(self._keys)), self._resolver_for(node)
        arrays = dict(zip(node.operator.inputs, node.inputs, strict=True))
        tensors = {index: node.subgraph.tensors[index] for index in arrays if index >= 0}
        fed = [index for index, tensor in tensors.items() if tensor.data is None]
        # State goes there and back, so that it lives in our arena and `reset` reaches it.
        state = [index for index in fed if tensors[index].is_variable]
        written = [*node.outputs, *(arrays[index] for index in state)]

        def run() -> None:
            child = self._child = self._child or Worker()
            model = b""
            if key not in self._loaded:
                alone = _alone(node, fed, state)
                model = write_tflite(Model((as_tflite_micro(alone) if self._as_micro else alone,)))
            inputs = [arrays[index].tobytes() for index in fed]
            try:
                results = child.run(resolver, key, model, inputs, timeout_seconds)
            except ValueError as error:
                raise ValueError(_first_cause(str(error))) from None
            except ChildProcessError as error:
                self.close()
                raise ValueError(str(error)) from None
            except BaseException:  # such as an interrupt, which leaves a reply half read
                self.close()
                raise
            self._loaded.add(key)
            for output, data in zip(written, results, strict=True):
                output[...] = np.frombuffer(data, output.dtype).reshape(output.shape)

        return run

    def close(self) -> None:
        if self._child:
            self._child.stop()
            self._child = None
            self._loaded.clear()

    def _resolver_for(self, node: Node) -> str:
        """A board under Linux has the optimised kernels, which do not abort."""
        if not self._as_micro and may_abort(node.operator, node.subgraph):
            return OPTIMISED
        return _RESOLVERS.get(node.operator.name, self._resolver)


def may_abort(operator: Operator, graph: Subgraph) -> bool:
    """The 8-bit SOFTMAX of both references aborts once its exponentials add up to 512."""
    if operator.name != "SOFTMAX" or not operator.inputs:
        return False
    ends = [graph.tensors[index] for index in (*operator.inputs, *operator.outputs)]
    is_quantised = all(t.quantization and t.dtype.itemsize == 1 and t.data is None for t in ends)
    return is_quantised and ends[0].shape[-1:] >= (512,)


def is_builtin(name: str) -> bool:
    from ai_edge_litert.schema_py_generated import BuiltinOperator

    return name.isupper() and name in vars(BuiltinOperator)


def _alone(node: Node, fed: list[int], state: list[int]) -> Subgraph:
    """Build a graph of one operator, which takes the tensors `fed` and also returns `state`."""
    operator = node.operator
    used = sorted({*operator.inputs, *operator.outputs, *operator.intermediates} - {-1})
    numbers = {index: number for number, index in enumerate(used)} | {-1: -1}
    inputs, outputs, intermediates, model_inputs, model_state = (
        tuple(numbers[index] for index in indices)
        for indices in (operator.inputs, operator.outputs, operator.intermediates, fed, state)
    )
    tensors = tuple(_plain(node.subgraph.tensors[index]) for index in used)
    operator = replace(operator, inputs=inputs, outputs=outputs, intermediates=intermediates)
    return Subgraph(tensors, (operator,), model_inputs, outputs + model_state)


def _plain(tensor: Tensor) -> Tensor:
    """Return the tensor as the reader completed it, with int4 widened and zero points filled in."""
    stated = tensor.quantization and replace(tensor.quantization, stores_zero_points=True)
    return replace(tensor, quantization=stated, stored_as="")


def _first_cause(error: str) -> str:
    """Return LiteRT's message, without its source location and the number of its only node."""
    return re.sub(r"^\S+:\d+ |\.?Node number.*", "", error.strip().splitlines()[0])[:200]
