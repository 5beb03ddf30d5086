"""What a host kernel is given: an operator, and the memory of its tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.arrays import Array


@dataclass(frozen=True)
class Node:
    operator: Operator
    subgraph: Subgraph
    # In each tensor's shape and type, at addresses that never change. A left-out input is empty.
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
    """The interpreter reports the fault to the user, with the operator's name."""
    if not condition:
        raise ValueError(fault)


Kernel: TypeAlias = Callable[[], None]  # fills the node's outputs in place
Resolver: TypeAlias = Callable[[Node], Kernel]
