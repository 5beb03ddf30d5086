"""Find the host operators that LiteRT refuses, by asking LiteRT itself."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from firmware_model.runtime.model import COPY, ETHOS_U, Model, Operator, Subgraph
from firmware_model.runtime.node import Node
from firmware_model.runtime.validation import callees, describe
from firmware_model.tflm.kernels import detection, fixed_point
from firmware_model.tflm.kernels.litert import OPTIMISED, LiteRt, is_builtin
from firmware_model.tflm.kernels.variables import Variables
from npusim.arrays import Array
from npusim.findings import Finding, Kind, verdict

_PATIENCE_SECONDS = 120


def missing_kernels(model: Model) -> list[Finding]:
    names = dict.fromkeys(op.name for op, _ in _on_host(model) if not _has_kernel(op.name))
    fix = "convert the model without it, or register your own kernel with the interpreter"
    return [
        verdict(Kind.OPERATORS, False, f"LiteRT has no kernel for {name[:60]!r}", fix)
        for name in names
    ]


def refusals(model: Model) -> list[Finding]:
    """Run each operator alone, on ones. Control flow and variables mean nothing alone."""
    findings, stateful = [], Variables().kernels
    # The reference kernels stop where a board's do not, as on a SOFTMAX of 512 equal values.
    with closing(LiteRt(as_micro=False, resolver=OPTIMISED)) as litert:
        for operator, subgraph in _on_host(model):
            if not _has_kernel(operator.name) or callees(operator) or operator.name in stateful:
                continue
            try:
                litert.kernel(_stand_in(operator, subgraph), _PATIENCE_SECONDS)()
            except ValueError as error:
                detail = f"LiteRT refuses {describe(operator, subgraph)}: {error}"
                findings.append(verdict(Kind.OPERATORS, False, detail, "convert the model again"))
    return findings


def _stand_in(operator: Operator, subgraph: Subgraph) -> Node:
    """An integer that is not quantised may be an index, for which 0 is always in range."""

    def array(index: int) -> Array:
        tensor = subgraph.tensors[index]
        is_index = tensor.dtype.kind == "i" and not tensor.quantization
        return np.full(tensor.shape, not is_index or "DIV" in operator.name, tensor.dtype)

    inputs = (array(index) if index >= 0 else np.empty(0) for index in operator.inputs)
    return Node(operator, subgraph, tuple(inputs), tuple(map(array, operator.outputs)))


def _on_host(model: Model) -> Iterator[tuple[Operator, Subgraph]]:
    for subgraph in model.subgraphs:
        yield from ((op, subgraph) for op in subgraph.operators if op.name not in (COPY, ETHOS_U))


def _has_kernel(name: str) -> bool:
    return name == detection.POST_PROCESS or (name not in fixed_point.KERNELS and is_builtin(name))
