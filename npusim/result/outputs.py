"""What is shown of an output: its real values, its checksums and its best classes."""

import hashlib
import zlib
from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array

if TYPE_CHECKING:
    from npusim.result.records import Inference

_MOST_CLASSES = 1 << 20  # a longer row is a signal, and costly to sort


def dequantise(array: Array, tensor: Tensor) -> Array:
    quantization = tensor.quantization
    if quantization is None or array.dtype.kind not in "iu" or not any(quantization.scales):
        return array
    scales, zero_points = quantization.scales, quantization.zero_points
    along = [size if axis == quantization.axis else 1 for axis, size in enumerate(array.shape)]
    if len(scales) == len(zero_points) == prod(along):
        real = (array - np.reshape(zero_points, along).astype(float)) * np.reshape(scales, along)
    else:
        real = (array.astype(float) - quantization.zero_point) * quantization.scale
    return np.asarray(real, np.float32)


def crc32_of(output: Array) -> str:
    return f"{zlib.crc32(output.tobytes()):08x}"


def sha256_of(arrays: Sequence[Array]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def top_classes(inference: "Inference", output: int, count: int = 5) -> list[tuple[int, float]]:
    """The highest scores, if the output is a row of class scores that was computed."""
    if not inference.outputs or not inference.are_scores[output]:
        return []
    array, tensor = inference.outputs[output], inference.output_tensors[output]
    if array.size > _MOST_CLASSES or (array.dtype.kind != "f" and tensor.quantization is None):
        return []
    scores = dequantise(array, tensor).ravel().astype(float)
    best = np.argsort(-scores, kind="stable")[:count]
    return [(int(index), float(scores[index])) for index in best if np.isfinite(scores[index])]
