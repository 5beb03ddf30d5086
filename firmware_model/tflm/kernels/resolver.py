"""Choose the kernel for a host operator."""

from firmware_model.errors import Unsupported
from firmware_model.hal import Work
from firmware_model.tflm.node import Kernel, Node


def resolve(node: Node) -> Kernel:
    raise Unsupported(f"the operator {node.operator.name} is not modelled on the host")


def work_of(node: Node) -> Work:
    output = node.output_tensor()
    return Work(node.operator.name, output.name, elements=node.outputs[0].size)
