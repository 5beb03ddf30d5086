"""What a host kernel is given: an operator, and the memory of its tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from firmware_model.hal import Routine, Work
from firmware_model.runtime.model import COPY, Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.arrays import Array


@dataclass(frozen=True)
class Node:
    operator: Operator
    subgraph: Subgraph
    # Each array has its tensor's shape and type, and never moves. A left-out input is empty.
    inputs: tuple[Array, ...]
    outputs: tuple[Array, ...]

    def input_tensor(self, index: int = 0) -> Tensor:
        return self.subgraph.tensors[self.operator.inputs[index]]

    def output_tensor(self, index: int = 0) -> Tensor:
        return self.subgraph.tensors[self.operator.outputs[index]]

    def input_quantization(self, index: int = 0) -> Quantization:
        return quantization_of(self.input_tensor(index))

    def output_quantization(self, index: int = 0) -> Quantization:
        return quantization_of(self.output_tensor(index))


def quantization_of(tensor: Tensor) -> Quantization:
    if tensor.quantization is None:
        raise ValueError(f"tensor '{tensor.name}' has no scale")
    return tensor.quantization


def require(condition: object, fault: str) -> None:
    """Raise a fault that the runtime reports to the user, with the operator's name."""
    if not condition:
        raise ValueError(fault)


Kernel: TypeAlias = Callable[[], None]  # fills the node's outputs in place
Resolver: TypeAlias = Callable[[Node], Kernel]


def copy_bytes(node: Node) -> Kernel:
    source, output = (a.reshape(-1).view(np.uint8) for a in (node.inputs[0], node.outputs[0]))
    require(source.size == output.size, "the input and the output differ in size")
    return lambda: np.copyto(output, source)


def plain_work(node: Node) -> Work:
    """Describe, for the CPU's cost model, an operator whose time follows from its outputs' size."""
    name = node.operator.name
    return Work(
        Routine.COPY if name == COPY else name,
        node.output_tensor().name if node.outputs else name,
        elements=sum(output.size for output in node.outputs),
        size_bytes=sum(output.nbytes for output in node.outputs),
        dtype=node.inputs[0].dtype.name if node.inputs else "int8",
        channels=(node.outputs[0].shape or (1,))[-1] if node.outputs else 1,
    )
