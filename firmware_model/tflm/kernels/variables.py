"""Resource variables: the state of a streaming model, which every subgraph finds by name."""

import numpy as np

from firmware_model.runtime.node import Kernel, Node, Resolver, require
from npusim.arrays import Array


class Variables:
    def __init__(self) -> None:
        self._numbers: dict[tuple[bytes, bytes], int] = {}
        self._values: dict[int, Array] = {}

    @property
    def kernels(self) -> dict[str, Resolver]:
        return {
            "VAR_HANDLE": self._handle,
            "ASSIGN_VARIABLE": self._assign,
            "READ_VARIABLE": self._read,
        }

    def reset(self) -> None:
        self._values.clear()

    def _handle(self, node: Node) -> Kernel:
        options, (handle,) = node.operator.options, node.outputs
        name = options.container or b"", options.sharedName or b""
        number = self._numbers.setdefault(name, len(self._numbers))
        return lambda: handle.fill(number)

    def _assign(self, node: Node) -> Kernel:
        handle, value = node.inputs

        def kernel() -> None:
            self._values[handle.item()] = value.copy()

        return kernel

    def _read(self, node: Node) -> Kernel:
        (handle,), (output,) = node.inputs, node.outputs
        unassigned = np.full_like(output, node.output_tensor().initial_value)

        def kernel() -> None:
            value = self._values.get(handle.item(), unassigned)
            fits = (value.size, value.dtype) == (output.size, output.dtype)
            require(fits, "the variable was assigned another size or type")
            output[...] = value.reshape(output.shape)

        return kernel
