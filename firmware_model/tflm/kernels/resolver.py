"""Choose the kernel for a host operator: our own where we have one, and otherwise LiteRT's."""

from firmware_model.errors import Unsupported
from firmware_model.hal import Work
from firmware_model.tflm.kernels import (
    dense,
    detection,
    elementwise,
    executorch,
    fixed_point,
    lstm,
    movement,
    quantize,
    softmax,
)
from firmware_model.tflm.kernels.litert import LiteRt
from firmware_model.tflm.kernels.variables import Variables
from firmware_model.tflm.model import MATRIX_OPERATORS
from firmware_model.tflm.node import Kernel, Node, Resolver
from firmware_model.tflm.validation import describe

_ANY_TYPE = movement.KERNELS | quantize.KERNELS | executorch.KERNELS | fixed_point.KERNELS
# Where LiteRT's arithmetic is not TFLite Micro's.
_BY_TYPE: dict[tuple[str, str], Resolver] = {
    ("ADD_N", "int8"): elementwise.add_n,
    ("CUMSUM", "int8"): elementwise.cumsum,
    ("FULLY_CONNECTED", "int8"): dense.fully_connected,
    ("FULLY_CONNECTED", "int16"): dense.fully_connected,
    ("RELU6", "int8"): elementwise.relu6,
    ("RELU6", "int16"): elementwise.relu6,
    ("RSQRT", "int16"): elementwise.rsqrt,
    ("SOFTMAX", "int16"): softmax.softmax,
    ("SQUARED_DIFFERENCE", "int16"): elementwise.squared_difference,
    ("SVDF", "int8"): dense.svdf,
    ("ZEROS_LIKE", "int8"): elementwise.zeros_like,
}

# The operators that we leave to LiteRT and that TFLite Micro also has, as of October 2026.
_IN_TFLITE_MICRO = frozenset({
    "ABS", "ADD", "ADD_N", "ARG_MAX", "ARG_MIN", "AVERAGE_POOL_2D", "BATCH_MATMUL",
    "BATCH_TO_SPACE_ND", "BROADCAST_ARGS", "BROADCAST_TO", "CAST", "CEIL", "CONCATENATION",
    "CONV_2D", "COS", "CUMSUM", "DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE", "DIV",
    "DYNAMIC_UPDATE_SLICE", "ELU", "EMBEDDING_LOOKUP", "EQUAL", "EXP", "FILL", "FLOOR", "FLOOR_DIV",
    "FLOOR_MOD", "FULLY_CONNECTED", "GATHER", "GATHER_ND", "GREATER", "GREATER_EQUAL", "HARD_SWISH",
    "L2_NORMALIZATION", "L2_POOL_2D", "LEAKY_RELU", "LESS", "LESS_EQUAL", "LOG", "LOGICAL_AND",
    "LOGICAL_NOT", "LOGICAL_OR", "LOGISTIC", "LOG_SOFTMAX", "MAXIMUM", "MAX_POOL_2D", "MEAN",
    "MINIMUM", "MIRROR_PAD", "MUL", "NEG", "NOT_EQUAL", "PACK", "PRELU", "REDUCE_ALL", "REDUCE_MAX",
    "REDUCE_MIN", "RELU", "RELU6", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "REVERSE_V2",
    "ROUND", "RSQRT", "SELECT_V2", "SHAPE", "SIN", "SLICE", "SOFTMAX", "SPACE_TO_BATCH_ND",
    "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V", "SQRT", "SQUARE", "SQUARED_DIFFERENCE", "STRIDED_SLICE",
    "SUB", "SUM", "SVDF", "TANH", "TRANSPOSE", "TRANSPOSE_CONV", "UNPACK", "ZEROS_LIKE",
    detection.POST_PROCESS,
})  # fmt: skip

# A kernel is taken to hang once it is far slower than LiteRT is on any laptop.
_PATIENCE_SECONDS, _STEPS_PER_SECOND = 30, 1e7


class HostKernels:
    """The kernels of one interpreter, and what they share."""

    def __init__(self) -> None:
        self.variables = Variables()
        self._litert = LiteRt()
        self._any_type = _ANY_TYPE | self.variables.kernels

    def resolve(self, node: Node, work: Work) -> tuple[Kernel, str]:
        """The kernel, and a note if firmware could not run this operator."""
        name = node.operator.name
        if own := self._any_type.get(name) or _BY_TYPE.get((name, work.dtype)):
            return own(node), ""
        if lstm.is_plain(node) and work.dtype != "float32":
            return lstm.lstm(node), ""
        if name != detection.POST_PROCESS and not _is_builtin(name):
            raise Unsupported(
                f"{describe(node.operator, node.subgraph)} is not modelled; "
                "convert the model without custom operators"
            )
        steps = work.macs + work.elements * work.window
        kernel = self._litert.kernel(node, _PATIENCE_SECONDS + steps / _STEPS_PER_SECOND)
        if name == detection.POST_PROCESS:
            kernel = detection.with_unused_rows_zeroed(node, kernel)
        return kernel, _missing_from_firmware(node, work)

    def close(self) -> None:
        self._litert.close()


def _is_builtin(name: str) -> bool:
    from ai_edge_litert.schema_py_generated import BuiltinOperator

    return name.isupper() and name in vars(BuiltinOperator)


def _missing_from_firmware(node: Node, work: Work) -> str:
    if work.kind not in _IN_TFLITE_MICRO and not lstm.is_plain(node):
        return f"TFLite Micro has no kernel for this model's {work.kind}; LiteRT's stands in."
    if work.dtype == "uint8" and work.kind != "CAST":
        return "TFLite Micro has no uint8 kernels; on the host, LiteRT's stand in."
    if _is_hybrid(node):
        return (
            "TFLite Micro has no kernels for integer weights on float data; LiteRT's stand in. "
            "Quantise the model fully, with a representative data set."
        )
    return ""


def _is_hybrid(node: Node) -> bool:
    if node.operator.name not in MATRIX_OPERATORS or node.output_tensor().dtype.kind != "f":
        return False
    return any(array.dtype.itemsize == 1 for array in node.inputs)
