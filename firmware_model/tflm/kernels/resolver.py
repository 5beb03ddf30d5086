"""Choose the kernel for a host operator."""

from firmware_model.errors import Unsupported
from firmware_model.hal import Routine, Work
from firmware_model.tflm.kernels import movement, quantize
from firmware_model.tflm.node import Kernel, Node

KERNELS = movement.KERNELS | quantize.KERNELS


def resolve(node: Node) -> Kernel:
    if node.operator.name in KERNELS:
        return KERNELS[node.operator.name](node)
    raise Unsupported(f"the operator {node.operator.name} is not modelled on the host")


def work_of(node: Node) -> Work:
    name, output = node.operator.name, node.output_tensor()
    kind = Routine.COPY if name == movement.COPY else name
    return Work(kind, output.name, elements=node.outputs[0].size, size_bytes=output.size_bytes)
