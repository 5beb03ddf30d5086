"""The faults that Vela is known to have, and the layers of a .tflite that may meet them.

A pattern only picks suspects, for any release. The compiled stream says whether one is wrong.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from firmware_model.tflm.model import Model, Operator, Subgraph, Tensor
from firmware_model.tflm.validation import FAULTS, callees
from npusim.arch.spec import U85, NpuSpec

_BIAS_OPERANDS = {"CONV_2D": 2, "DEPTHWISE_CONV_2D": 2, "FULLY_CONNECTED": 2, "TRANSPOSE_CONV": 3}


@dataclass(frozen=True)
class VelaFault:
    cause: str
    way_round: str


@dataclass(frozen=True)
class _Layer:
    operator: Operator
    graph: Subgraph
    is_u85: bool

    def operand(self, position: int) -> Tensor:
        return self.graph.tensors[self.operator.inputs[position]]

    @property
    def result(self) -> Tensor:
        return self.graph.tensors[self.operator.outputs[0]]


NARROW_BIAS = VelaFault(
    "Vela keeps only the low 15 bits of the multiplier when int16 data has an int32 bias",
    "give the layer an int64 bias, which is the converter's default for int16",
)
DROPPED_AXIS = VelaFault(
    "Vela pools the wrong elements when the reduced axis is not kept",
    "reduce with keepdims=True, and reshape the result",
)
UNSCALED_DIV = VelaFault(
    "the stream divides the stored integers, without their scales",
    "multiply by the reciprocal of a constant divisor, or leave the DIV in float32 for the host",
)
SEVERAL_AXES = VelaFault(
    "Vela sums over only the first of several axes",
    "sum over one axis at a time, or reshape so that the axes become one",
)
FORCED_CENTRES = VelaFault(
    "Vela resizes with half-pixel centres, though the layer has none",
    "train and convert with half_pixel_centers=True, or resize by a power of two",
)
FOLDED_PAD = VelaFault(
    "Vela folds the PAD into the layer that reads it, and never writes the output",
    "take the padded tensor out of the model's outputs",
)
CLAMPED_UINT8 = VelaFault(
    "Vela merges the conversions from and to uint8, and keeps the clamp of int8",
    "convert the model with int8 inputs and outputs",
)
EARLY_ASSIGN = VelaFault(
    "the stream assigns the variable before it reads the old value",
    "pass the state in and out as an input and an output of the model",
)
RESCALED_RELU6 = VelaFault(
    "TFLite Micro's RELU6 ignores the output's scale, which the NPU and LiteRT apply", ""
)
WIDE_RSQRT = VelaFault("TFLite Micro's int16 RSQRT is less exact than the NPU's and LiteRT's", "")


def suspects(model: Model, spec: NpuSpec | None) -> dict[int, VelaFault]:
    """By layer of the main subgraph. An IF or WHILE answers for the layers inside it."""

    def faults_in(operator: Operator, graph: Subgraph) -> Iterator[VelaFault]:
        layer = _Layer(operator, graph, spec is not None and spec.family == U85)
        try:
            if fault := _fault_of(layer):
                yield fault
        except FAULTS:  # Vela leaves a malformed operator to the host, which reports it.
            return
        for callee in (model.subgraphs[number] for number in callees(operator)):
            for inner in callee.operators:
                yield from faults_in(inner, callee)

    main = model.subgraphs[0]
    found = ((n, next(faults_in(op, main), None)) for n, op in enumerate(main.operators))
    return {number: fault for number, fault in found if fault}


def _fault_of(layer: _Layer) -> VelaFault | None:
    operator, graph = layer.operator, layer.graph
    match operator.name:
        case name if name in _BIAS_OPERANDS and layer.is_u85 and layer.result.dtype == np.int16:
            bias = operator.inputs[_BIAS_OPERANDS[name] :][:1]
            if any(index >= 0 and graph.tensors[index].dtype == np.int32 for index in bias):
                return NARROW_BIAS
        case "REDUCE_MAX" | "REDUCE_MIN" if len(layer.result.shape) < len(layer.operand(0).shape):
            return DROPPED_AXIS
        case "DIV" if layer.result.quantization:
            return UNSCALED_DIV
        case "SUM" if prod(layer.operand(1).shape) > 1:
            return SEVERAL_AXES
        case "RESIZE_NEAREST_NEIGHBOR" if layer.is_u85 and not operator.options.halfPixelCenters:
            sizes = zip(layer.result.shape, layer.operand(0).shape, strict=True)
            if any(after % before for after, before in sizes):
                return FORCED_CENTRES
        case "PAD" | "PADV2" if operator.outputs[0] in graph.outputs:
            return FOLDED_PAD
        case "QUANTIZE" if layer.result.dtype == np.uint8:
            if any(
                graph.tensors[i].quantization == layer.result.quantization for i in graph.inputs
            ):
                return CLAMPED_UINT8
        case "READ_VARIABLE" if operator.outputs[0] in graph.outputs:
            return EARLY_ASSIGN
        case "RELU6" if layer.result.quantization != layer.operand(0).quantization:
            return RESCALED_RELU6
        case "RSQRT" if layer.result.dtype == np.int16:
            return WIDE_RSQRT
    return None
