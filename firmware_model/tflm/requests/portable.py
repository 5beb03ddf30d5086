"""The requests of TFLite Micro's own kernels, which are the same on every Cortex-M."""

from collections.abc import Callable
from functools import partial

from firmware_model.runtime.model import ETHOS_U
from firmware_model.tflm.requests.request import WORD_BYTES, Layer, Request, elements, shape_bytes

_ADDRESS_BYTES = 8  # the driver takes base addresses of 64 bits
_BOX_COORDINATES = 4
# These kernels allocate their state in Prepare, and not in Init.
_ADD_N_BYTES, _CUMSUM_BYTES, _EMBEDDING_BYTES, _LOG_SOFTMAX_BYTES = 40, 36, 8, 28
_LOOK_UP, _HUFFMAN, _PRUNING = range(3)
_DECODER_BYTES = {_LOOK_UP: 36, _HUFFMAN: 28, _PRUNING: 40}


def _ethos_u(layer: Layer) -> Request:
    """The kernel passes the driver a list of addresses and a list of sizes."""
    count = len(layer.operands)
    return Request(scratch=(_ADDRESS_BYTES * count, WORD_BYTES * count), opened=layer.inputs(0))


def _int8_state(size_bytes: int, layer: Layer) -> Request:
    kept = (size_bytes,) if layer.input().dtype == "int8" else ()
    return Request(at_prepare=kept, opened=layer.operands)


def _add_n(layer: Layer) -> Request:
    kept = (_ADD_N_BYTES,) if layer.output.dtype == "int8" else ()
    pointers = (WORD_BYTES * len(layer.operator.inputs),)
    return Request(at_prepare=kept, scratch=pointers, opened=layer.operands)


def _own_shape(layer: Layer, *state_bytes: int) -> Request:
    """The kernel works out the output's shape, in a copy that it can write."""
    return Request(at_prepare=(shape_bytes(layer.output), *state_bytes), opened=layer.operands)


def _mirror_pad(layer: Layer) -> Request:
    return Request(scratch=(WORD_BYTES * len(layer.input().shape),) * 2, opened=layer.operands)


def _reduce(layer: Layer) -> Request:
    """Before January 2026, MEAN and SUM did without the two small buffers for their indices."""
    source, axes = layer.input(), layer.input(1)
    counts = [len(source.shape), elements(axes)]
    if layer.operator.name in ("MEAN", "SUM") and source.dtype in ("int8", "int16"):
        counts.insert(0, elements(layer.output))
    opened = *layer.operands, source, axes
    if source.dtype == "int8":
        opened += (layer.output,)
    return Request(scratch=tuple(WORD_BYTES * count for count in counts), opened=opened)


def _detection(layer: Layer) -> Request:
    boxes, scores = layer.input().shape[1], layer.input(1).shape
    most, classes = layer.setting("max_detections"), layer.setting("num_classes")
    row = WORD_BYTES * boxes
    scratch = (
        *(boxes, _BOX_COORDINATES * row, WORD_BYTES * scores[1] * scores[2]),
        *(count * row for count in (1, 1, most, most, 1, most)),
        *(max(classes, most) * row, min(boxes, most) * row),
    )
    return Request(scratch=scratch, opened=layer.inputs(0, 1, 2))


def _decode(layer: Layer) -> Request:
    """Each output has a pair of inputs, of which the second starts with the method's number."""
    kept = [WORD_BYTES * len(layer.operator.outputs)]
    for pair, index in enumerate(layer.operator.outputs):
        method = (layer.input(2 * pair + 1).data or b"")[0]
        kept.append(_DECODER_BYTES[method])
        quantization = layer.subgraph.tensors[index].quantization
        points = quantization.zero_points if quantization else ()
        if method == _PRUNING and len(points) > 1 and any(points):
            kept.append(len(points))
    return Request(at_prepare=tuple(kept), opened=layer.operands)


def _opens(inputs: tuple[int, ...], output: bool, layer: Layer) -> Request:
    return Request(opened=layer.inputs(*inputs) + ((layer.output,) if output else ()))


# These kernels take nothing in Prepare, and open other tensors than just their operands.
_OPENED: dict[str, tuple[tuple[int, ...], bool]] = {
    "ASSIGN_VARIABLE": ((1,), False),
    "SPLIT_V": ((2,), False),
    "TANH": ((0, 0), True),
    **dict.fromkeys(("IF", "READ_VARIABLE", "RELU6", "SPLIT"), ((0,), False)),
    **dict.fromkeys(("BATCH_TO_SPACE_ND", "RESHAPE", "SPACE_TO_BATCH_ND"), ((0,), True)),
    **dict.fromkeys(
        ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"), ((0, 1), False)
    ),
}


def _concatenation(layer: Layer) -> Request:
    return Request(opened=(layer.input(), *layer.operands))


KERNELS: dict[str, Callable[[Layer], Request]] = {
    ETHOS_U: _ethos_u,
    "ADD_N": _add_n,
    "CONCATENATION": _concatenation,
    "CUMSUM": partial(_int8_state, _CUMSUM_BYTES),
    "LOG_SOFTMAX": partial(_int8_state, _LOG_SOFTMAX_BYTES),
    "EMBEDDING_LOOKUP": lambda layer: _own_shape(layer, _EMBEDDING_BYTES),
    "MIRROR_PAD": _mirror_pad,
    "TFLite_Detection_PostProcess": _detection,
    "TFLM_DECODE": _decode,
    **{name: partial(_opens, *opened) for name, opened in _OPENED.items()},
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_ALL", "REDUCE_MAX", "REDUCE_MIN"), _reduce),
    **dict.fromkeys(
        ("DEPTH_TO_SPACE", "GATHER", "GATHER_ND", "L2_POOL_2D", "SPACE_TO_DEPTH"), _own_shape
    ),
}
