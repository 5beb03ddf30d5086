"""The faults that Vela is known to have, and the layers of a .tflite that may meet them.

A pattern only picks suspects, whatever the release. The compiled stream says if one is wrong.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import prod

import numpy as np

from firmware_model.runtime.model import Model, Operator, Subgraph
from firmware_model.runtime.tensor import Tensor
from firmware_model.runtime.validation import FAULTS, callees
from firmware_model.tflm.resources import resource_of
from firmware_model.tflm.schema import INT32_TYPE, RESHAPES
from npusim.models.workload import Workload

_BIAS_OPERANDS = {"CONV_2D": 2, "DEPTHWISE_CONV_2D": 2, "FULLY_CONNECTED": 2, "TRANSPOSE_CONV": 3}


@dataclass(frozen=True)
class VelaFault:
    cause: str
    way_round: str


UNLISTED = VelaFault(
    "the stream's result is not the source model's",
    "replace that layer, or use another release of Vela",
)
NARROW_BIAS = VelaFault(
    "Vela keeps only the low 15 bits of the multiplier when int16 data has an int32 bias",
    "give the layer an int64 bias",
)
DROPPED_AXIS = VelaFault(
    "Vela pools the wrong elements when the reduced axis is dropped or reshaped away",
    "reduce with keepdims=True, and put a 1x1 average pool before any reshape of the result",
)
UNSCALED_DIV = VelaFault(
    "Vela divides the stored integers, without their scales",
    "multiply by the reciprocal of a constant divisor, or leave the DIV in float32 for the host",
)
SEVERAL_AXES = VelaFault(
    "Vela sums over only the first of several axes",
    "sum over one axis at a time, or reshape so that the axes become one",
)
FORCED_CENTRES = VelaFault(
    "Vela resizes with half-pixel centres, though the layer has none",
    "train and convert with half_pixel_centers=True, or enlarge by a whole factor",
)
FOLDED_PAD = VelaFault(
    "Vela folds a PAD into the convolution that reads it, and never writes it as an output",
    "take the padded tensor out of the model's outputs",
)
UNWRITTEN_OUTPUT = VelaFault(
    "Vela never writes an output that is a constant, or a PAD that it folds into a convolution",
    "take that tensor out of the model's outputs",
)
CLAMPED_UINT8 = VelaFault(
    "Vela merges the conversion to uint8 into another layer, and keeps the range of int8",
    "convert the model with int8 outputs",
)
EARLY_ASSIGN = VelaFault(
    "Vela assigns the variable before its old value is used",
    "pass the state in and out as an input and an output of the model",
)
LATE_START = VelaFault(
    "Vela puts CALL_ONCE, which gives the variable its first value, after a use of it",
    EARLY_ASSIGN.way_round,
)
NARROW_MASK = VelaFault(
    "Vela stores a boolean output as 1, and SELECT then uses it as a mask, which needs all ones",
    "take the boolean out of the model's outputs, or cast it to an integer and give that out",
)
SATURATING_CAST = VelaFault(
    "the stream saturates a cast to a narrower type, where TOSA wraps",
    "bring the values into the narrower type's range before the cast, or use a U85",
)
MISLAID_ROWS = VelaFault(
    "Vela lays a linear layer's input rows out in another shape than its output's, "
    "and reads padding in place of most of them",
    "export or compile it with Vela 5.2 or later",
)
POOLED_PADDING = VelaFault(
    "Vela gives a pooling more outputs than its input has, and fills the rest from padding",
    "export or compile it with Vela 5.2 or later; if you did, replace that layer",
)
COARSE_RSQRT = VelaFault(
    "Vela interpolates int16 RSQRT in a table that is too coarse for small inputs",
    "leave the RSQRT in float32 for the host, or quantise it to int8",
)
# Here the NPU is right, and its outputs only differ from TFLite Micro's.
RESCALED_RELU6 = VelaFault(
    "TFLite Micro's RELU6 ignores the change of scale, which the NPU rightly makes",
    "take a board's expected outputs from `npusim run` or LiteRT",
)


def suspects(source: Model, compiled: Workload) -> dict[int, VelaFault]:
    """Return the fault that each suspect layer of the main subgraph may meet.

    An IF or a WHILE is a suspect if a layer inside it is one.
    """
    is_u85 = compiled.is_for_u85

    def faults_in(operator: Operator, graph: Subgraph) -> Iterator[VelaFault]:
        with suppress(*FAULTS):  # Vela leaves a malformed operator to the host, which reports it.
            if (fault := _fault_of(operator, graph, is_u85)) and not is_untouched(operator, graph):
                yield fault
        for callee in (source.subgraphs[number] for number in callees(operator)):
            for inner in callee.operators:
                yield from faults_in(inner, callee)

    def is_untouched(operator: Operator, graph: Subgraph) -> bool:
        label = _label(operator, graph)
        is_kept = _labels(compiled.model)[label] >= _labels(source)[label]
        return is_kept and operator.name != "READ_VARIABLE"  # Vela reorders the host's too.

    main = source.subgraphs[0]
    found = ((n, next(faults_in(op, main), None)) for n, op in enumerate(main.operators))
    return {number: fault for number, fault in found if fault}


def _fault_of(operator: Operator, graph: Subgraph, is_u85: bool) -> VelaFault | None:
    def operand(position: int) -> Tensor:
        return graph.tensors[operator.inputs[position]]

    result, options = graph.tensors[operator.outputs[0]], operator.options
    match operator.name:
        case name if name in _BIAS_OPERANDS and is_u85 and result.dtype == np.int16:
            given = [i for i in operator.inputs[_BIAS_OPERANDS[name] :] if i >= 0]
            declared = getattr(options, "quantizedBiasType", None) == INT32_TYPE
            if graph.tensors[given[0]].dtype == np.int32 if given else declared:
                return NARROW_BIAS
        case "REDUCE_MAX" | "REDUCE_MIN" | "REDUCE_ANY" | "REDUCE_ALL":
            if not options.keepDims or len(_reshaped(operator.outputs[0], graph)) > 1:
                return DROPPED_AXIS
        case "DIV" if result.quantization:
            return UNSCALED_DIV
        case "SUM" if prod(operand(1).shape) > 1:
            return SEVERAL_AXES
        case "RESIZE_NEAREST_NEIGHBOR" if not (options.halfPixelCenters or options.alignCorners):
            sizes = zip(result.shape, operand(0).shape, strict=True)
            if any(after % before for after, before in sizes):
                return FORCED_CENTRES
        case "PAD" | "PADV2" if _reshaped(operator.outputs[0], graph) & {*graph.outputs}:
            return FOLDED_PAD
        case "QUANTIZE" if result.dtype == np.uint8 and (given_as := operand(0).quantization):
            if operand(0).dtype == np.int8 and given_as.zero_point == 0:
                return CLAMPED_UINT8
        case "READ_VARIABLE":
            is_shown = _reshaped(operator.outputs[0], graph) & {*graph.outputs}
            if is_shown or _is_free_to_assign_first(operator, graph):
                return EARLY_ASSIGN
        case "SELECT" | "SELECT_V2" if any(graph.tensors[i].dtype == bool for i in graph.outputs):
            return NARROW_MASK
        case "RSQRT" if result.dtype == np.int16:
            return COARSE_RSQRT
        case "RELU6" if result.quantization != operand(0).quantization:
            return RESCALED_RELU6
    return None


def variable_names(graph: Subgraph) -> dict[int, object]:
    """Return each variable's container and name, by the tensor that is its handle."""
    handles = (each for each in graph.operators if each.name == "VAR_HANDLE" and each.options)
    return {handle.outputs[0]: resource_of(handle) for handle in handles}


def _is_free_to_assign_first(read: Operator, graph: Subgraph) -> bool:
    """Vela orders operators by their data alone, so only data keeps an assignment after a read."""
    names, derived = variable_names(graph), set(read.outputs)
    for operator in graph.operators[graph.operators.index(read) :]:
        if derived.intersection(operator.inputs):
            derived.update(operator.outputs)
        elif (
            operator.name == "ASSIGN_VARIABLE"
            and names[operator.inputs[0]] == names[read.inputs[0]]
        ):
            return True
    return False


def _reshaped(index: int, graph: Subgraph) -> set[int]:
    """Return a tensor and its reshaped forms, which Vela merges into one."""
    same = {index}
    for operator in graph.operators:
        if operator.name in RESHAPES and operator.inputs[0] in same:
            same.update(operator.outputs)
    return same


def _label(operator: Operator, graph: Subgraph) -> tuple[str, ...]:
    """Return what Vela keeps of an operator that it leaves to the host."""
    return operator.name, *(graph.tensors[index].name for index in operator.outputs)


def _labels(model: Model) -> Counter[tuple[str, ...]]:
    return Counter(_label(op, graph) for graph in model.subgraphs for op in graph.operators)
