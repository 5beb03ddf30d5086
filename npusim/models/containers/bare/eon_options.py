"""Turn the C structs in which EON keeps an operator's options back into the schema's tables."""

import re
import struct
from typing import Any

from npusim.errors import Unsupported

_ACTIVATION = "fusedActivationFunction"
_STRIDES, _DILATIONS = "padding strideW strideH", "dilationWFactor dilationHFactor"
_POOL = "Pool2D", "6i", f"{_STRIDES} filterWidth filterHeight {_ACTIVATION}"
_REDUCER = "Reducer", "?", "keepDims"
# The table, and the layout and fields of the struct in TFLite's builtin_op_data.h.
_OPTIONS = {
    "CONV_2D": ("Conv2D", "6i", f"{_STRIDES} {_ACTIVATION} {_DILATIONS}"),
    "DEPTHWISE_CONV_2D": (
        "DepthwiseConv2D", "7i", f"{_STRIDES} depthMultiplier {_ACTIVATION} {_DILATIONS}"
    ),
    "TRANSPOSE_CONV": ("TransposeConv", "4i", f"{_STRIDES} {_ACTIVATION}"),
    "FULLY_CONNECTED": ("FullyConnected", "2i?", f"{_ACTIVATION} weightsFormat keepNumDims"),
    "BATCH_MATMUL": ("BatchMatMul", "2?", "adjX adjY"),
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"), _POOL),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), _REDUCER),
    **{name.upper(): (name, "i", _ACTIVATION) for name in ("Add", "Sub", "Mul", "Div")},
    "L2_NORMALIZATION": ("L2Norm", "i", _ACTIVATION),
    "SOFTMAX": ("Softmax", "f", "beta"),
    "LEAKY_RELU": ("LeakyRelu", "f", "alpha"),
    "CONCATENATION": ("Concatenation", "2i", f"axis {_ACTIVATION}"),
    "GATHER": ("Gather", "2i", "axis batchDims"),
    "PACK": ("Pack", "2i", "valuesCount axis"),
    "UNPACK": ("Unpack", "2i", "num axis"),
    "SPLIT": ("Split", "i", "numSplits"),
    "SPLIT_V": ("SplitV", "i", "numSplits"),
    "STRIDED_SLICE": (
        "StridedSlice", "5i", "beginMask endMask ellipsisMask newAxisMask shrinkAxisMask"
    ),
    "ARG_MAX": ("ArgMax", "i", "outputType"),
    "ARG_MIN": ("ArgMin", "i", "outputType"),
    "SHAPE": ("Shape", "i", "outType"),
    "SPACE_TO_DEPTH": ("SpaceToDepth", "i", "blockSize"),
    "DEPTH_TO_SPACE": ("DepthToSpace", "i", "blockSize"),
    "MIRROR_PAD": ("MirrorPad", "i", "mode"),
    "RESIZE_BILINEAR": ("ResizeBilinear", "2?", "alignCorners halfPixelCenters"),
    "RESIZE_NEAREST_NEIGHBOR": ("ResizeNearestNeighbor", "2?", "alignCorners halfPixelCenters"),
}  # fmt: skip
_NEED_NONE = ("CAST", "PAD", "PADV2", "TRANSPOSE", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
_WORDS = {
    "false": 0, "true": 1, "kTfLitePaddingSame": 1, "kTfLitePaddingValid": 2,
    "kTfLiteActNone": 0, "kTfLiteActRelu": 1, "kTfLiteActReluN1To1": 2, "kTfLiteActRelu1": 2,
    "kTfLiteActRelu6": 3, "kTfLiteActTanh": 4, "kTfLiteFullyConnectedWeightsFormatDefault": 0,
    "kTfLiteInt32": 2, "kTfLiteInt64": 4,
    "kTfLiteMirrorPaddingReflect": 1, "kTfLiteMirrorPaddingSymmetric": 2,
}  # fmt: skip
_FROM_ONE = ("padding", "mode")  # C's enums start with "unknown", and the schema's do not.


def options_of(operator: str, stored: str | bytes | None, output_shape: tuple[int, ...]) -> Any:
    """`stored` is a struct's initialiser or its bytes, if the operator has one."""
    from ai_edge_litert import schema_py_generated as schema

    if operator == "RESHAPE":
        return schema.ReshapeOptionsT(newShape=list(output_shape))
    if operator not in _OPTIONS:
        if stored and operator not in _NEED_NONE:
            raise Unsupported(f"the options of its {operator} are not read; give the .tflite")
        return None
    table, layout, names = _OPTIONS[operator]
    values: list[Any]
    if isinstance(stored, bytes):  # An older struct ends sooner.
        values = list(struct.unpack_from(f"<{layout}", stored.ljust(32, b"\0")))
    elif stored:
        words = re.findall(r"[^\s,{}]+", stored)[: len(names.split())]
        values = [_WORDS[word] if word in _WORDS else float(word.rstrip("f")) for word in words]
    else:
        raise ValueError
    fields = {
        name: value if layout == "f" else int(value) - (name in _FROM_ONE)
        for name, value in zip(names.split(), values, strict=False)
    }
    return getattr(schema, f"{table}OptionsT")(**fields)
