"""An operator with its tensors, as a kernel's Prepare sees it, and the form of a rule about it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from firmware_model.tflm.kernels.work import DATA_INPUT

ABSENT = "none"  # the type of an optional input that is left out
QUANTISED = "int8 int16"


@dataclass(frozen=True)
class Layer:
    operator: Operator
    subgraph: Subgraph

    def has(self, position: int) -> bool:
        return position < len(self.operator.inputs) and self.operator.inputs[position] >= 0

    def input(self, position: int) -> Tensor:
        if not self.has(position):
            raise IndexError(position)
        return self.subgraph.tensors[self.operator.inputs[position]]

    @property
    def inputs(self) -> list[Tensor]:
        """The inputs that are not left out."""
        return [self.subgraph.tensors[index] for index in self.operator.inputs if index >= 0]

    @property
    def outputs(self) -> list[Tensor]:
        return [self.subgraph.tensors[index] for index in self.operator.outputs]

    @property
    def source(self) -> Tensor:
        return self.input(DATA_INPUT.get(self.operator.name, 0))

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def type(self) -> str:
        """The type of the data, by which a kernel chooses its code."""
        return self.input_type(DATA_INPUT.get(self.operator.name, 0))

    @property
    def rank(self) -> int:
        """The most dimensions that any operand has."""
        return max((len(tensor.shape) for tensor in self.inputs + self.outputs), default=0)

    def input_type(self, position: int) -> str:
        return type_of(self.input(position)) if self.has(position) else ABSENT

    def option(self, name: str) -> Any:
        """TFLite Micro's parsers leave every option at zero if the file has no table."""
        return getattr(self.operator.options, name, 0)

    def values(self, position: int) -> list[Any]:
        """Return a constant input's elements, or none if the input is computed at run time."""
        tensor = self.input(position)
        if not tensor.data:
            return []
        return list(np.frombuffer(tensor.data, tensor.dtype, prod(tensor.shape)).tolist())


@dataclass(frozen=True)
class Rule:
    """A condition under which some kernels do not do what the model asks."""

    operators: str  # names, separated by spaces
    types: str  # the data's types, separated by spaces; empty means every type
    broken: Callable[[Layer], object]
    cause: str  # follows the operator's name in a sentence
    fix: str
    silent: bool = False  # the kernel may report no error, and give wrong values

    def covers(self, layer: Layer) -> bool:
        named = layer.operator.name in self._names
        return named and (not self.types or layer.type in self.types.split())

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.operators.split())


def type_of(tensor: Tensor) -> str:
    return tensor.stored_as or tensor.dtype.name


def _seen(tensor: Tensor) -> Quantization | None:
    stated = tensor.quantization
    return stated if stated and stated.stores_zero_points else None


def scale(tensor: Tensor) -> float:
    """A kernel sees 0 for a tensor that is not quantised."""
    return seen.scale if (seen := _seen(tensor)) else 0.0


def zero_point(tensor: Tensor) -> int:
    return seen.zero_point if (seen := _seen(tensor)) else 0


def scale_count(tensor: Tensor) -> int:
    return len(seen.scales) if (seen := _seen(tensor)) else 0
