"""Check an array against a tensor, and convert it where only one meaning is sensible."""

from dataclasses import dataclass, replace
from enum import Enum
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.errors import BadInput


class Change(Enum):
    """A kind of thing that is done to an input. Its value can follow "3 samples"."""

    SKIPPED_TEXT = "had headings or row numbers, which were skipped"
    ON_WHITE = "had transparent pixels, which were laid on white"
    CHANNELS = "had to be converted to the tensor's colour channels"
    RESIZED = "had to be resized"
    CUT = "ended with less than a whole step, which was left out"
    PIXELS = "had pixels, which were scaled for the tensor"
    SAMPLES = "had sound, which was taken as samples at the model's own rate"
    MIXED = "had several channels of sound, which were averaged"
    PADDED = "had to be padded with silence"
    CAST = "had another type, and kept the values unscaled"
    QUANTISED = "had real values, which were quantised"
    SATURATED = "had values outside the tensor's range, which saturated"


@dataclass(frozen=True)
class Input:
    array: NDArray[Any]  # in the tensor's shape and type
    note: str  # what was done to get it
    clipped: int = 0  # real values that lay more than a step outside the tensor's range
    changes: tuple[Change, ...] = ()  # the kinds of thing that the note tells of

    def after(self, origin: str, *changes: Change) -> "Input":
        return replace(self, note=origin + self.note, changes=(*changes, *self.changes))


def fit_array(array: ArrayLike, tensor: Tensor) -> NDArray[Any]:
    """`array` in the tensor's shape and type: the same object, if it has them already."""
    if type(array) is np.ndarray and array.shape == tensor.shape and array.dtype == tensor.dtype:
        return array
    return fit(array, tensor).array


def fit(values: ArrayLike, tensor: Tensor, origin: str = "") -> Input:
    """The note starts with `origin`, or else with the array's type and shape."""
    if isinstance(values, bytes | bytearray | memoryview):
        return fit_bytes(bytes(values), tensor)
    try:
        array = np.asarray(values)
    except (ValueError, TypeError):
        raise BadInput(f"got no regular array, but {describe(tensor)}") from None
    given = f"{array.dtype.name} {list(array.shape)}"
    mismatch = f"got {given}, but {describe(tensor)}"
    if array.dtype.kind not in "biuf":
        kind = given if array.ndim else type(values).__name__
        raise BadInput(f"got {kind}, but {describe(tensor)}")
    found, needed = long_axes(array.shape), long_axes(tensor.shape)
    if array.size != prod(tensor.shape) or (found != needed and min(len(found), len(needed)) > 1):
        is_permuted = sorted(found) == sorted(needed)
        raise BadInput(mismatch + ("; transpose it" if is_permuted else ""))
    return _in_type_of(array.reshape(tensor.shape), tensor, origin or given, mismatch)


def _in_type_of(array: NDArray[Any], tensor: Tensor, given: str, mismatch: str) -> Input:
    if array.dtype.name == tensor.dtype.name:
        return Input(array.astype(tensor.dtype, copy=False), given)
    if tensor.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            cast = array.astype(tensor.dtype)
        if (np.isinf(cast) & np.isfinite(array)).any():
            raise BadInput(f"{mismatch}: some values are too large for that type")
        return Input(cast, f"{given}, converted to {tensor.dtype}", changes=(Change.CAST,))
    if array.dtype.kind == "f":
        if not np.isfinite(array).all():
            raise BadInput(f"{mismatch}, which cannot hold NaN or an infinity")
        if quantization := usable_quantization(tensor):
            return quantise(array, quantization, tensor.dtype).after(f"{given}, ", Change.QUANTISED)
        if (array != np.floor(array)).any():
            raise BadInput(f"{mismatch} and has no scale to quantise with; give integers")
    elif array.itemsize == tensor.dtype.itemsize and bool not in (array.dtype, tensor.dtype):
        # Shifting and reinterpreting are both common, and give different results.
        raise BadInput(f"{mismatch}; convert it, or give real values as floats, or raw bytes")
    lowest, highest = integer_range(tensor.dtype)
    if not in_range(array, lowest, highest):
        raise BadInput(
            f"{mismatch}: values from {array.min()} to {array.max()} "
            f"do not fit {lowest} to {highest}"
        )
    note = f"{given}, stored unscaled as {tensor.dtype}"
    return Input(array.astype(tensor.dtype), note, changes=(Change.CAST,))


def fit_bytes(data: bytes, tensor: Tensor) -> Input:
    if len(data) != tensor.size_bytes:
        raise BadInput(
            f"got {len(data):,} raw bytes, but {describe(tensor)} ({tensor.size_bytes:,} bytes)"
        )
    return Input(np.frombuffer(data, tensor.dtype).reshape(tensor.shape), "raw bytes")


def quantise(real: NDArray[Any], quantization: Quantization, dtype: np.dtype[Any]) -> Input:
    """As TFLite's QUANTIZE does: divide in float32, round halves away from zero, saturate."""
    along_axis = [-1 if axis == quantization.axis else 1 for axis in range(real.ndim)]
    is_per_axis = len(quantization.scales) > 1
    scale = np.reshape(quantization.scales, along_axis) if is_per_axis else quantization.scale
    zero_point = (
        np.reshape(quantization.zero_points, along_axis) if is_per_axis else quantization.zero_point
    )
    with np.errstate(over="ignore"):
        steps = (real.astype(np.float32) / np.asarray(scale, np.float32)).astype(np.float64)
    rounded = np.trunc(steps + np.copysign(0.5, steps)) + zero_point
    lowest, highest = integer_range(dtype)
    # The largest int64 is not a float64; the float below it is.
    clipped = np.clip(rounded, lowest, np.floor(np.nextafter(highest + 1.0, 0)))
    note = "quantised with " + ("per-axis scales" if is_per_axis else parameters(quantization))
    if saturated := np.count_nonzero(clipped != rounded):
        note += f" ({saturated:,} of {real.size:,} values saturated)"
    far_outside = int(np.count_nonzero(np.abs(clipped - rounded) > 1))
    changes = (Change.SATURATED,) if saturated else ()
    return Input(np.asarray(clipped).astype(dtype), note, far_outside, changes)


def usable_quantization(tensor: Tensor) -> Quantization | None:
    """The tensor's parameters, unless they are placeholders or do not match its shape."""
    found = tensor.quantization
    if found is None or tensor.dtype.kind not in "iu":
        return None
    count = len(found.scales)
    matches = count == 1 or tensor.shape[found.axis :][:1] == (count,) == (len(found.zero_points),)
    return found if matches and all(1e-37 < scale < 1e37 for scale in found.scales) else None


def real_range(quantization: Quantization, dtype: np.dtype[Any]) -> tuple[float, float]:
    lowest, highest = integer_range(dtype)
    scale, zero_point = quantization.scale, quantization.zero_point
    return scale * (lowest - zero_point), scale * (highest - zero_point)


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def in_range(array: NDArray[Any], lowest: float, highest: float) -> bool:
    return not array.size or bool(lowest <= array.min().item() and array.max().item() <= highest)


def long_axes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def parameters(quantization: Quantization) -> str:
    return f"scale {quantization.scale:.6g}, zero point {quantization.zero_point}"


def describe(tensor: Tensor) -> str:
    return f"tensor '{tensor.name}' is {tensor.dtype} {list(tensor.shape)}"
