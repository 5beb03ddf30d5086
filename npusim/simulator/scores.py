"""Judge from a model which of its outputs are rows of class scores. No file says so outright."""

from collections.abc import Iterator
from enum import IntEnum
from math import prod

from firmware_model.runtime.model import Model, Subgraph
from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.schema import RESHAPES
from npusim.inputs.fit import real_range, usable_quantization
from npusim.models.workload import Workload

_KEEP_THEIR_MEANING = {*RESHAPES, "QUANTIZE", "DEQUANTIZE", "CAST"}
_KEEP_THEIR_MEANING |= {
    f"{library}::{name}_per_tensor"
    for library in ("quantized_decomposed", "cortex_m")
    for name in ("quantize", "dequantize")
}
_GIVE_SCORES = {
    "SOFTMAX",
    "LOG_SOFTMAX",
    "aten::_softmax",
    "aten::_log_softmax",
    "cortex_m::softmax",
}
_SIGMOIDS = {"LOGISTIC", "aten::sigmoid"}
_GIVE_NO_SCORES = {
    "ARG_MAX",
    "ARG_MIN",
    "L2_NORMALIZATION",
    "TFLite_Detection_PostProcess",
    "aten::topk",
    "aten::sort",
}


class Scores(IntEnum):
    """How far an output looks like a row of class scores."""

    NO = 0
    UNLIKELY = 1  # it has the size of an input, as an autoencoder's output or a state has
    POSSIBLE = 2  # logits look just like an embedding
    PROBABILITIES = 3


def sigmoids_of(workload: Workload) -> list[bool]:
    """Whether each output is a single probability."""
    graph = _most_telling(workload).subgraphs[0]
    made = ((graph.tensors[index], *_maker(graph, index)) for index in graph.outputs)
    return [
        prod(tensor.shape) == 1 and (maker in _SIGMOIDS or _spans_0_to_1(first_form))
        for tensor, maker, first_form in made
    ]


def scores_of(workload: Workload) -> list[Scores]:
    """The answer for each output."""
    return list(_judged(_most_telling(workload)))


def _most_telling(workload: Workload) -> Model:
    """The source model shows more than its compiled form."""
    source = workload.file.model or workload.model
    is_alike = len(source.outputs) == len(workload.model.outputs)
    return source if is_alike else workload.model


def _judged(model: Model) -> Iterator[Scores]:
    graph, input_sizes = model.subgraphs[0], {prod(tensor.shape) for tensor in model.inputs}
    for index in graph.outputs:
        tensor, (maker, _) = graph.tensors[index], _maker(graph, index)
        if not _is_row_of_values(tensor) or maker in _GIVE_NO_SCORES:
            yield Scores.NO
        elif maker in _GIVE_SCORES:
            yield Scores.PROBABILITIES
        elif prod(tensor.shape) in input_sizes:
            yield Scores.UNLIKELY
        else:
            yield Scores.PROBABILITIES if _spans_0_to_1(tensor) else Scores.POSSIBLE


def _is_row_of_values(tensor: Tensor) -> bool:
    """Wide integers without a scale are indices or counts."""
    dtype = tensor.dtype
    is_value = dtype.kind == "f" or dtype.itemsize <= 2 or bool(usable_quantization(tensor))
    return is_value and dtype.kind != "b" and 1 < prod(tensor.shape) == max(tensor.shape, default=0)


def _maker(graph: Subgraph, index: int) -> tuple[str, Tensor]:
    """The operator that works out a tensor's values, and the tensor in which it leaves them."""
    for operator in reversed(graph.operators):
        if index in operator.outputs:
            if operator.name not in _KEEP_THEIR_MEANING or not operator.inputs:
                return operator.name, graph.tensors[index]
            index = operator.inputs[0]
    return "", graph.tensors[index]


def _spans_0_to_1(tensor: Tensor) -> bool:
    """This is all that shows of a softmax once it is compiled."""
    if not (quantization := usable_quantization(tensor)):
        return False
    lowest, highest = real_range(quantization, tensor.dtype)
    return lowest == 0 and 0.99 < highest <= 1
