"""Choose the kernel for a host operator: our own where we have one, and otherwise LiteRT's."""

from firmware_model.hal import Work
from firmware_model.runtime.node import Kernel, Node, Resolver
from firmware_model.runtime.validation import describe
from firmware_model.tflm.kernels import (
    dense,
    detection,
    elementwise,
    fixed_point,
    lstm,
    movement,
    quantize,
    rescaled,
    signal,
    softmax,
)
from firmware_model.tflm.kernels.litert import LiteRt, is_builtin
from firmware_model.tflm.kernels.variables import Variables
from npusim.errors import Unsupported

_ANY_TYPE = movement.KERNELS | quantize.KERNELS | fixed_point.KERNELS | signal.KERNELS
# For these operators and types, LiteRT's arithmetic differs from TFLite Micro's.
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

# A kernel is taken to hang once it is far slower than LiteRT is on any laptop.
_PATIENCE_SECONDS, _STEPS_PER_SECOND = 30, 1e7


class HostKernels:
    """The kernels of one interpreter, and what they share."""

    def __init__(self, *, as_micro: bool = True) -> None:
        """Without `as_micro`, LiteRT's arithmetic is kept where TFLite Micro's differs."""
        self._variables, self._signal_states = Variables(), signal.States()
        self._as_micro, self._litert = as_micro, LiteRt(as_micro=as_micro)
        self._any_type = _ANY_TYPE | self._variables.kernels | self._signal_states.kernels

    def resolve(self, node: Node, work: Work) -> Kernel:
        """Return the node's kernel. LiteRT's stands in even if TFLite Micro would refuse it."""
        name = node.operator.name
        if own := self._any_type.get(name) or rescaled.resolver(node):
            return own(node)
        if self._as_micro and (own := _BY_TYPE.get((name, work.dtype))):
            return own(node)
        if self._as_micro and lstm.is_plain(node) and work.dtype != "float32":
            return lstm.lstm(node)
        if name != detection.POST_PROCESS and not is_builtin(name):
            raise Unsupported(
                f"{describe(node.operator, node.subgraph)} is not modelled; "
                "convert the model without custom operators"
            )
        steps = work.macs + work.elements * work.window
        kernel = self._litert.kernel(node, _PATIENCE_SECONDS + steps / _STEPS_PER_SECOND)
        if name == detection.POST_PROCESS:
            kernel = detection.with_unused_rows_zeroed(node, kernel)
        return kernel

    def reset(self) -> None:
        self._variables.reset()
        self._signal_states.reset()

    def close(self) -> None:
        self._litert.close()
