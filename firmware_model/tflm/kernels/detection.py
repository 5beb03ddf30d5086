"""The box decoding and non-maximum suppression at the end of an SSD detector."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.node import Kernel, Node, require

POST_PROCESS = "TFLite_Detection_PostProcess"
_INTEGER_OPTIONS = (
    "max_detections", "max_classes_per_detection", "use_regular_nms", "detections_per_class"
)  # fmt: skip
_DETECTIONS_PER_CLASS = 100  # unless the options give it


def with_static_outputs(subgraph: Subgraph) -> Subgraph:
    """Give the outputs the shapes that the options determine, since converters leave them out."""
    tensors = list(subgraph.tensors)
    reshaped = set()

    def reshape(index: int, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> None:
        stored = tensors[index]
        if (stored.shape, stored.dtype) != (shape, dtype):
            # If the tensor grows, a compiler's offline plan has left too little room for it.
            needed = replace(stored, shape=shape, dtype=dtype, arena_offset=None)
            fits = stored.dtype == dtype and stored.size_bytes >= needed.size_bytes
            tensors[index] = replace(needed, misdeclared=not fits)
            reshaped.add(index)

    for operator in subgraph.operators:
        if operator.name == POST_PROCESS:
            detections, rows_each = _capacity(operator)
            rows = detections * rows_each
            shapes = (1, rows, 4), (1, rows), (1, rows), (1,)  # boxes, classes, scores, count
            for index, shape in zip(operator.outputs, shapes, strict=True):
                reshape(index, shape, np.dtype(np.float32))
        elif operator.name in ("QUANTIZE", "DEQUANTIZE") and operator.inputs[0] in reshaped:
            (source,), (output,) = operator.inputs, operator.outputs
            reshape(output, tensors[source].shape, tensors[output].dtype)
    return replace(subgraph, tensors=tuple(tensors))


def with_unused_rows_zeroed(node: Node, kernel: Kernel) -> Kernel:
    """Zero the rows after the last detection, which the kernel leaves as it found them."""
    *tables, count = node.outputs
    rows_each = 1 if _options(node.operator).get("use_regular_nms") else _capacity(node.operator)[1]

    def run() -> None:
        kernel()
        for table in tables:
            table[:, int(count.item()) * rows_each :] = 0

    return run


def search(operator: Operator) -> tuple[bool, bool, int]:
    """Return whether it searches class by class, whether every box passes the score's threshold,
    and how many detections one search looks for.
    """
    options = _options(operator)
    by_class, wanted = bool(options.get("use_regular_nms")), options["max_detections"]
    wanted = options.get("detections_per_class", _DETECTIONS_PER_CLASS) if by_class else wanted
    return by_class, not options.get("has_threshold"), wanted


def _capacity(operator: Operator) -> tuple[int, int]:
    options = _options(operator)
    detections, classes = options["max_detections"], options["max_classes_per_detection"]
    require(detections >= 0 and classes > 0, "it has no room for detections")
    return detections, classes


def _options(operator: Operator) -> dict[str, int]:
    from flatbuffers import flexbuffers

    root = flexbuffers.GetRoot(operator.custom_options).AsMap
    options = {}
    for key in _INTEGER_OPTIONS:
        with suppress(KeyError):
            options[key] = root[key].AsInt
    with suppress(KeyError):
        options["has_threshold"] = root["nms_score_threshold"].AsFloat > 0
    return options
