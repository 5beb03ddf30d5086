"""The `cortex_m` operators that only move int8 values."""

import numpy as np

from firmware_model.executorch.operators.cortex_m.integers import require_int8
from firmware_model.executorch.operators.layout import is_channels_last, read, require_shape, write
from firmware_model.runtime.node import require
from npusim.arrays import Array


def transpose(source: Array, axes: list[int], out: Array) -> None:
    _require_movable(source, out)
    require(sorted(axes) == list(range(source.ndim)), "its axes are not a permutation")
    swaps = source.ndim in (2, 4) and list(axes) == sorted(axes) and min(source.shape[-2:]) > 1
    require(not swaps, "CMSIS-NN swaps the last two axes even though their order is to stay")
    permuted = read(source).transpose(axes)
    require_shape(out, permuted.shape)
    write(out, permuted)


def pad(source: Array, before: list[int], after: list[int], value: int, out: Array) -> None:
    """The margins are those of four axes, in the order in which the input is stored."""
    _require_movable(source, out)
    require(len(before) == len(after) == 4 and min(*before, *after) >= 0, "its margins are wrong")
    order = (0, 2, 3, 1) if is_channels_last(source) else (0, 1, 2, 3)
    stored = source[(None,) * (4 - source.ndim)].transpose(order)
    sizes = [sum(parts) for parts in zip(before, stored.shape, after, strict=True)]
    require(all(size == 1 for size in sizes[: -source.ndim]), "it pads an axis that is not there")
    require_shape(out, [sizes[order.index(axis)] for axis in range(4 - source.ndim, 4)])
    margins = list(zip(before, after, strict=True))
    write(out, np.pad(stored, margins, constant_values=np.int32(value).astype(np.int8)))


def _require_movable(source: Array, out: Array) -> None:
    require_int8(source, out)
    require(1 <= source.ndim <= 4, "its input must have one to four axes")
