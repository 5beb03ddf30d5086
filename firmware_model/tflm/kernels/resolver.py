"""Choose the kernel for a host operator: our own where we have one, and otherwise LiteRT's."""

from firmware_model.errors import Unsupported
from firmware_model.hal import Work
from firmware_model.tflm.kernels import dense, detection, executorch, lstm, movement, quantize
from firmware_model.tflm.kernels.litert import LiteRt
from firmware_model.tflm.kernels.variables import Variables
from firmware_model.tflm.node import Kernel, Node, Resolver
from firmware_model.tflm.validation import describe

_ANY_TYPE = movement.KERNELS | quantize.KERNELS | executorch.KERNELS
# Where LiteRT's integer arithmetic is not TFLite Micro's: by operator and type of the first input.
_BY_TYPE: dict[tuple[str, str], Resolver] = {
    ("FULLY_CONNECTED", "int8"): dense.fully_connected,
    ("FULLY_CONNECTED", "int16"): dense.fully_connected,
    ("SVDF", "int8"): dense.svdf,
}

# A kernel is taken to hang once it is some fifty times slower than LiteRT is on a laptop.
_PATIENCE_SECONDS, _STEPS_PER_SECOND = 60, 5e6


class HostKernels:
    """The kernels of one interpreter, and what they share."""

    def __init__(self) -> None:
        self.variables = Variables()
        self._litert = LiteRt()
        self._any_type = _ANY_TYPE | self.variables.kernels

    def resolve(self, node: Node, work: Work) -> Kernel:
        name = node.operator.name
        if own := self._any_type.get(name) or _BY_TYPE.get((name, work.dtype)):
            return own(node)
        if (
            name == "UNIDIRECTIONAL_SEQUENCE_LSTM"
            and work.dtype != "float32"
            and lstm.is_plain(node)
        ):
            return lstm.lstm(node)
        if name != detection.POST_PROCESS and not _is_builtin(name):
            raise Unsupported(
                f"{describe(node.operator, node.subgraph)} is a custom operator, which is not "
                "modelled; convert the model with builtin operators only"
            )
        steps = work.macs + work.elements * work.window
        kernel = self._litert.kernel(node, _PATIENCE_SECONDS + steps / _STEPS_PER_SECOND)
        if name == detection.POST_PROCESS:
            return detection.with_unused_rows_zeroed(node, kernel)
        return kernel

    def caveat(self, node: Node) -> str:
        return ""

    def close(self) -> None:
        self._litert.close()


def _is_builtin(name: str) -> bool:
    from ai_edge_litert.schema_py_generated import BuiltinOperator

    return name.isupper() and name in vars(BuiltinOperator)
