"""Assemble a subgraph around NPU calls whose operands lie at given offsets in their regions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from firmware_model.runtime.model import COPY, ETHOS_U, Operator, Subgraph
from firmware_model.runtime.tensor import Tensor

SCRATCH_REGION, FAST_SCRATCH_REGION, INPUT_REGION, OUTPUT_REGION = range(1, 5)


@dataclass
class Graph:
    tensors: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)

    def add(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def add_constant(self, name: str, data: bytes) -> int:
        return self.add(Tensor(name, (len(data),), np.dtype("uint8"), data=data))

    def add_memory(self, name: str, size_bytes: int, arena_offset: int | None) -> int:
        return self.add(Tensor(name, (size_bytes,), np.dtype("uint8"), arena_offset=arena_offset))

    def copy(self, source: int, target: int) -> None:
        self.operators.append(Operator(COPY, (source,), (target,)))

    def call_npu(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self.operators.append(Operator(ETHOS_U, tuple(inputs), tuple(outputs)))

    def finish(self, inputs: Sequence[int], outputs: Sequence[int]) -> Subgraph:
        return Subgraph(tuple(self.tensors), tuple(self.operators), tuple(inputs), tuple(outputs))
