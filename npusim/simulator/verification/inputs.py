"""Seeded inputs of several kinds. White noise alone drives a trained network into saturation."""

from collections.abc import Sequence

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.inputs.generators import generate

# The length of the patches that share a value, and the share of the type's range that is used.
_KINDS = ((1, 1.0), (8, 1.0), (1, 0.25), (3, 0.5), (16, 0.5), (1, 0.05), (2, 1.0), (5, 0.1))


def seeded_inputs(tensors: Sequence[Tensor], seed: int) -> list[Array]:
    patch, amplitude = _KINDS[seed % len(_KINDS)]
    noise = generate(f"random:{seed}", tensors)
    return [
        _quietened(_in_patches(array, patch), tensor, amplitude)
        for array, tensor in zip(noise, tensors, strict=True)
    ]


def positive(array: Array, tensor: Tensor) -> Array:
    """The nearest values above zero, which a divisor or a root needs. Indices stay as they are."""
    if array.dtype.kind == "f":
        return np.asarray(np.abs(array) + 0.125, array.dtype)
    if tensor.quantization is None:
        return array
    zero = tensor.quantization.zero_point
    above = zero + 1 + np.abs(array.astype(np.int64) - zero)
    return np.asarray(above.clip(max=np.iinfo(array.dtype).max), array.dtype)


def _in_patches(array: Array, patch: int) -> Array:
    """Short axes, such as an image's colours, stay as they are."""
    for axis, size in enumerate(array.shape):
        if size >= 4 * patch:
            array = array.take(np.arange(size) // patch * patch, axis)
    return array


def _quietened(array: Array, tensor: Tensor, amplitude: float) -> Array:
    if tensor.quantization is None and array.dtype.kind != "f":
        return array
    zero = tensor.quantization.zero_point if tensor.quantization and array.dtype.kind != "f" else 0
    values = zero + (array.astype(np.float64) - zero) * amplitude
    return np.asarray(values if array.dtype.kind == "f" else np.rint(values)).astype(array.dtype)
