"""Reads and writes a tensor as a C kernel does that walks its bytes and ignores its dim order.

Such a kernel shuffles the values of a channels-last tensor that it was not written for, with no
error. Doing the same here keeps the outputs equal to a board's.
"""

from collections.abc import Sequence

from firmware_model.runtime.node import require
from npusim.arrays import Array


def in_memory(tensor: Array) -> Array:
    """Return a view whose axes are in the order in which they are stored."""
    if tensor.flags.c_contiguous:
        return tensor
    strides = tensor.strides
    return tensor.transpose(sorted(range(tensor.ndim), key=lambda axis: -strides[axis]))


def read(tensor: Array, shape: Sequence[int] | None = None) -> Array:
    return in_memory(tensor).reshape(tensor.shape if shape is None else shape)


def write(out: Array, values: Array) -> None:
    target = in_memory(out)
    target[...] = values.reshape(target.shape)


def require_shape(out: Array, shape: Sequence[int]) -> None:
    if out.shape != tuple(shape):
        raise ValueError(f"its output has the shape {list(out.shape)}, not {list(shape)}")


def is_channels_last(tensor: Array) -> bool:
    """A tensor with one channel or one pixel is stored alike in both orders."""
    return tensor.ndim == 4 and tensor.transpose(0, 2, 3, 1).flags.c_contiguous


def nhwc(tensor: Array) -> Array:
    require(is_channels_last(tensor), "its input and output must be 4-D and channels-last")
    return tensor.transpose(0, 2, 3, 1)
