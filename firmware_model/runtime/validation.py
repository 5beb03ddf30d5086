"""Turn a model that contradicts itself into a message for the user.

`check_model` covers what the runtimes and the planner rely on. Kernels index their operands
freely, and `inconsistent` reports whatever they raise.
"""

from math import isfinite

from firmware_model.runtime.model import ETHOS_U, FIRST_INPUT, PAYLOAD, Model, Operator, Subgraph
from firmware_model.runtime.node import require
from firmware_model.runtime.tensor import Tensor
from npusim.errors import BadInput, KernelFailed

FAULTS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, MemoryError)

MAX_RANK = 16
MAX_TENSOR_BYTES = 1 << 40
MAX_NESTING = 16
MAX_OPERATORS = 200_000  # with each subgraph counted at every call of it

_CALLS = {
    "CALL_ONCE": ("initSubgraphIndex",),
    "IF": ("thenSubgraphIndex", "elseSubgraphIndex"),
    "WHILE": ("condSubgraphIndex", "bodySubgraphIndex"),
}
_ADVICE = "copy or convert the model again"


def describe(operator: Operator, subgraph: Subgraph) -> str:
    outputs = [index for index in operator.outputs if 0 <= index < len(subgraph.tensors)]
    layer = f" that writes {subgraph.tensors[outputs[0]].name[:60]!r}" if outputs else ""
    return f"the operator {repr(operator.name[:60])[1:-1]}{layer}"


def inconsistent(operator: Operator, subgraph: Subgraph, fault: Exception) -> BadInput:
    return BadInput(f"{cannot_run(operator, subgraph, fault)}; {_ADVICE}")


def failed(operator: Operator, subgraph: Subgraph, fault: Exception) -> KernelFailed:
    advice = f"give inputs that it accepts, or {_ADVICE}"
    return KernelFailed(f"{cannot_run(operator, subgraph, fault)}; {advice}")


def cannot_run(operator: Operator, subgraph: Subgraph, fault: Exception) -> str:
    cause = "its operands or options are missing or do not fit together"
    if isinstance(fault, ValueError):
        cause = str(fault).partition("\n")[0][:200]
    return f"{describe(operator, subgraph)} cannot run: {cause}"


def callees(operator: Operator) -> list[int]:
    """Return the numbers of the subgraphs that an operator runs."""
    return [getattr(operator.options, field) for field in _CALLS.get(operator.name, ())]


def check_model(model: Model) -> None:
    if not model.subgraphs or not model.subgraphs[0].outputs:
        raise BadInput("the model has no outputs")
    for subgraph in model.subgraphs:
        for tensor in subgraph.tensors:
            if fault := _tensor_fault(tensor):
                raise BadInput(f"tensor {tensor.name[:60]!r} {fault}; {_ADVICE}")
        if not all(0 <= i < len(subgraph.tensors) for i in subgraph.inputs + subgraph.outputs):
            raise BadInput(f"an input or output of the model is missing; {_ADVICE}")
        for operator in subgraph.operators:
            try:
                _check_operator(operator, subgraph, len(model.subgraphs))
            except FAULTS as fault:
                raise inconsistent(operator, subgraph, fault) from None
    _check_calls(model)


def _tensor_fault(tensor: Tensor) -> str:
    if len(tensor.shape) > MAX_RANK:
        return f"has more than {MAX_RANK} dimensions"
    extent = tensor.dtype.itemsize
    for size in tensor.shape:
        extent *= max(size, 1)  # numpy refuses a huge shape even if it is empty
    if extent > MAX_TENSOR_BYTES:
        return f"has the impossible shape {list(tensor.shape)}"
    if tensor.data is not None and len(tensor.data) < tensor.size_bytes:
        return "has less data than its shape needs"
    if (tensor.arena_offset or 0) % tensor.dtype.itemsize:
        return "is misaligned in the arena"
    if quantization := tensor.quantization:
        if not all(isfinite(scale) and scale >= 0 for scale in quantization.scales):
            return "has a scale that is negative or not finite"
        if not all(-(1 << 31) <= point < 1 << 31 for point in quantization.zero_points):
            return "has a zero point out of range"
    return ""


def _check_operator(operator: Operator, subgraph: Subgraph, subgraphs: int) -> None:
    tensors = subgraph.tensors
    given = [index for index in operator.inputs + operator.intermediates if index != -1]
    exist = all(0 <= index < len(tensors) for index in (*given, *operator.outputs))
    require(exist, "it names a tensor that does not exist")
    exist = all(0 <= callee < subgraphs for callee in callees(operator))
    require(exist, "it names a subgraph that does not exist")
    if operator.name == ETHOS_U:
        complete = len(operator.inputs) >= FIRST_INPUT and -1 not in operator.inputs
        require(complete, "it lacks a command stream, weights or scratch tensor")
        require(tensors[operator.inputs[PAYLOAD]].data, "its command stream is not a constant")


def _check_calls(model: Model) -> None:
    """Walk the calls one level at a time, so that a subgraph that calls itself cannot hang us."""
    level, operators = [0], 0
    for _ in range(MAX_NESTING):
        calls = []
        for number in level:
            subgraph = model.subgraphs[number]
            operators += len(subgraph.operators)
            if operators > MAX_OPERATORS:
                raise BadInput(f"the model has more than {MAX_OPERATORS:,} operators")
            calls += [callee for operator in subgraph.operators for callee in callees(operator)]
        level = calls
    if level:
        raise BadInput(f"the model's subgraphs call themselves, or nest over {MAX_NESTING} deep")
