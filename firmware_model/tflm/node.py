"""What a host kernel is given: an operator, and the memory of its tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from firmware_model.hal import Array
from firmware_model.tflm.model import Operator, Subgraph, Tensor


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


Kernel: TypeAlias = Callable[[], None]  # fills the node's outputs in place
Resolver: TypeAlias = Callable[[Node], Kernel]
