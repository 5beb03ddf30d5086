"""A kernel's request for memory, and the facts about its operator that decide it."""

from dataclasses import dataclass
from math import prod
from typing import Any

from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.tensor import Tensor

WORD_BYTES = 4  # an int, a float, a size_t or a pointer
EVAL_TENSOR_BYTES = 12  # TfLiteEvalTensor


@dataclass(frozen=True)
class Request:
    # Each number is the size of a buffer in bytes. Init and Prepare never give theirs back.
    at_init: tuple[int, ...] = ()
    at_prepare: tuple[int, ...] = ()
    scratch: tuple[int, ...] = ()  # These are needed only while the kernel runs.
    # Prepare gets a temporary record each time that it opens a tensor, and holds all to its end.
    opened: tuple[Tensor, ...] = ()


@dataclass(frozen=True)
class Layer:
    operator: Operator
    subgraph: Subgraph
    helium: bool

    @property
    def options(self) -> Any:
        return self.operator.options

    @property
    def output(self) -> Tensor:
        return self.subgraph.tensors[self.operator.outputs[0]]

    @property
    def operands(self) -> tuple[Tensor, ...]:
        indices = self.operator.inputs + self.operator.outputs
        return tuple(self.subgraph.tensors[index] for index in indices if index >= 0)

    def inputs(self, *positions: int) -> tuple[Tensor, ...]:
        """Return the inputs at these positions, except any that are left out."""
        indices = [self.operator.inputs[at] for at in positions if at < len(self.operator.inputs)]
        return tuple(self.subgraph.tensors[index] for index in indices if index >= 0)

    def input(self, position: int = 0) -> Tensor:
        return self.inputs(position)[0]

    def setting(self, key: str | int) -> int:
        """Read a custom operator's option, by its name or by its place among the sorted names."""
        from flatbuffers import flexbuffers

        settings = flexbuffers.GetRoot(self.operator.custom_options).AsMap
        return int(settings[key].AsInt)


def elements(tensor: Tensor) -> int:
    return prod(tensor.shape)


def shape_bytes(tensor: Tensor) -> int:
    """Return the size of a TfLiteIntArray that holds a copy of the shape."""
    return WORD_BYTES * (1 + len(tensor.shape))
