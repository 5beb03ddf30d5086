"""What the signal library's kernels ask of ranks, sizes and options, and what they leave unset."""

from collections.abc import Iterator

import numpy as np

from firmware_model.runtime.node import Node
from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.kernels import signal
from firmware_model.tflm.kernels.signal.options import options
from firmware_model.tflm.support.layer import Layer, Rule
from firmware_model.tflm.support.shapes import RESHAPE_AROUND
from npusim.arrays import Array
from npusim.findings import Finding, Kind, Severity


def _adds_dimensions(operators: str, count: int) -> Rule:
    return Rule(
        operators, "", lambda x: len(x.output.shape) != len(x.source.shape) + count,
        "whose output has the wrong number of dimensions", RESHAPE_AROUND,
    )  # fmt: skip


RULES = (
    _adds_dimensions("SignalWindow SignalRfft SignalIrfft", 0),
    _adds_dimensions("SignalFramer", 1),
    _adds_dimensions("SignalOverlapAdd", -1),
    Rule(
        "SignalWindow", "", lambda x: len(x.input(1).shape) != 1,
        "whose weights are not one row", "flatten the weights",
    ),
    Rule(
        "SignalFftAutoScale SignalFramer SignalStacker", "", lambda x: x.outputs[1].shape,
        "whose second output is not a scalar", "convert the model again",
    ),
    Rule(
        "SignalFilterBankSquareRoot", "", lambda x: x.input(1).shape,
        "whose scale is not a scalar", "reshape the scale to no dimensions",
    ),
)  # fmt: skip


def findings(layer: Layer) -> Iterator[Finding]:
    """Prepare the kernel, which knows the options and sizes that it takes, and do not run it."""
    name = layer.operator.name
    if name not in signal.KERNELS:
        return
    operands = (tuple(map(_memory, tensors)) for tensors in (layer.inputs, layer.outputs))
    try:
        signal.KERNELS[name](Node(layer.operator, layer.subgraph, *operands))
    except ValueError as fault:
        detail = f"TFLite Micro cannot run {name}, because {fault}"
        yield Finding(Kind.OPERATORS, Severity.FAIL, detail, "correct that, and convert it again")
        return
    if name == "SignalEnergy" and layer.operator.outputs[0] in layer.subgraph.outputs:
        end, start = options(layer.operator, 2)
        if (end - start,) != layer.output.shape:
            detail = (
                f"{name} writes only [{start}:{end}] of an output, and npusim gives 0 elsewhere"
            )
            fix = "compare only that range with a board's output"
            yield Finding(Kind.OPERATORS, Severity.NOTE, detail, fix)


def _memory(tensor: Tensor) -> Array:
    if tensor.data:
        return np.frombuffer(tensor.data[: tensor.size_bytes], tensor.dtype).reshape(tensor.shape)
    return np.zeros(tensor.shape, tensor.dtype)
