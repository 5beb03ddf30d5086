"""An operation as a list of numpy calls on arrays that never move.

All decisions are taken once, while the recipe is written. Running it again costs only the calls.
"""

import operator
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from npusim.arrays import Array
from npusim.functional.tables import Lookup
from npusim.program.operands import Span
from npusim.program.weights import ChannelScales


class Parameters(NamedTuple):
    """What a recipe is written for, besides its operation. All of it was read from memory."""

    channels: ChannelScales | None
    lookup: Lookup | None
    weights: tuple[str, Array] | None  # with their key in the store


class Workspace:
    """The memory that an NPU's recipes work in."""

    def __init__(self, regions: Mapping[int, Array]) -> None:
        self.regions = regions
        self._pools: dict[str, Array] = {}
        self._kept: dict[Hashable, Array] = {}

    def bytes_of(self, span: Span) -> Array:
        if not span.size_bytes:  # its address may be stale
            return np.empty(0, np.uint8)
        return self.regions[span.region][span.offset : span.end]

    def scratch(self, pool: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return a temporary array. Users of a pool share memory, which keeps it in the cache."""
        size_bytes = prod(shape) * np.dtype(dtype).itemsize
        if pool not in self._pools or len(self._pools[pool]) < size_bytes:
            self._pools[pool] = np.zeros(1 << size_bytes.bit_length(), np.uint8)
        return self._pools[pool][:size_bytes].view(dtype).reshape(shape)

    def kept(self, name: Hashable, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return a buffer inside the NPU. Operations that ask by one name and size share it."""
        size_bytes = prod(shape) * np.dtype(dtype).itemsize
        if (name, size_bytes) not in self._kept:
            self._kept[name, size_bytes] = np.zeros(size_bytes, np.uint8)
        return self._kept[name, size_bytes].view(dtype).reshape(shape)


class Recipe:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.scratch = workspace, workspace.scratch
        self.calls: list[Callable[[], object]] = []

    def call(self, function: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
        self.calls.append(partial(function, *arguments, **keywords))

    def copy(self, destination: Array, source: Array) -> None:
        """Copy and convert as C does, so that a narrower integer keeps the low bits."""
        self.call(operator.setitem, destination, ..., source)

    def update(self, values: Array, ufunc: np.ufunc, operand: Array | int) -> None:
        self.call(ufunc, values, np.asarray(operand, values.dtype), values)

    def compute(self, destination: Array, formula: Callable[[], Array]) -> None:
        """Store a function's result. This allocates on every run, so it suits rare operations."""
        self.call(lambda: np.copyto(destination, formula(), "unsafe"))
