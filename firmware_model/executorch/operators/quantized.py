"""The `quantized_decomposed` operators, which convert between floats and integers.

Unlike TFLite, ExecuTorch quantises by the inverse scale and rounds halves to even, in float32.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from firmware_model.executorch.operators import weight_only
from firmware_model.executorch.operators.kernel import Effort
from firmware_model.executorch.operators.layout import in_memory, read, require_shape, write
from firmware_model.executorch.operators.signature import checked
from firmware_model.runtime.node import require
from npusim.arrays import Array

_RANGES = {
    np.dtype(name): (np.iinfo(name).min, np.iinfo(name).max)
    for name in ("uint8", "int8", "uint16", "int16", "int32")
}
_SMALLEST_SCALE = np.float32(6.1e-5)


def quantize_per_tensor(
    real: Array, scale: float, zero_point: int, low: int, high: int, _dtype: int, out: Array
) -> None:
    _require_quantizable(real, low, high, out)
    target = in_memory(out)
    target[...] = _quantize(read(real, target.shape), scale, zero_point, low, high)


def dequantize_per_tensor(
    steps: Array,
    scale: float,
    zero_point: int,
    low: int,
    high: int,
    _dtype: int,
    _out_dtype: int | None,
    out: Array,
) -> None:
    _require_types(out, steps)
    require_shape(out, steps.shape)
    require(low <= high, "its range is empty")
    target = in_memory(out)
    _dequantize(read(steps, target.shape), scale, zero_point, target)


def quantizer(
    real: Array, scale: float, zero_point: int, low: int, high: int, *rest: Any
) -> Callable[[], None]:
    """Nearly every program converts its inputs and outputs, so this skips the checks."""
    target = in_memory(rest[-1])
    source, steps = read(real, target.shape), np.empty(target.shape, np.float32)
    inverse = 1 / np.float32(scale)
    offset, least, most = (np.float32(each) for each in (zero_point, low, high))
    if target.itemsize > 2 or not target.size:
        return lambda: quantize_per_tensor(real, scale, zero_point, low, high, 0, rest[-1])

    def run() -> None:
        np.rint(np.multiply(source, inverse, steps), steps)
        np.putmask(steps, np.isnan(steps), 0)
        np.minimum(np.maximum(np.add(steps, offset, steps), least, out=steps), most, out=steps)
        target[...] = steps

    return run


def dequantizer(steps: Array, scale: float, zero_point: int, *rest: Any) -> Callable[[], None]:
    target = in_memory(rest[-1])
    source, offset, factor = read(steps, target.shape), np.float32(zero_point), np.float32(scale)
    if steps.itemsize > 2 or target.dtype != np.float32:
        return lambda: _dequantize(source, scale, zero_point, target)

    def run() -> None:
        target[...] = source
        np.multiply(np.subtract(target, offset, target), factor, target)

    return run


def _quantize_by_tensors(
    real: Array, scale: Array, zero_point: Array, low: int, high: int, dtype: int, out: Array
) -> None:
    _require_parameters(scale, zero_point, 1)
    quantize_per_tensor(real, scale.item(), zero_point.item(), low, high, dtype, out)


def _dequantize_by_tensors(
    steps: Array,
    scale: Array,
    zero_point: Array,
    low: int,
    high: int,
    dtype: int,
    out_dtype: int | None,
    out: Array,
) -> None:
    _require_parameters(scale, zero_point, 1)
    dequantize_per_tensor(steps, scale.item(), zero_point.item(), low, high, dtype, out_dtype, out)


def _quantize_per_channel(
    real: Array,
    scales: Array,
    zero_points: Array,
    axis: int,
    low: int,
    high: int,
    _dtype: int,
    out: Array,
) -> None:
    _require_quantizable(real, low, high, out)
    shape = _along(real, axis)
    _require_parameters(scales, zero_points, prod(shape))
    write(out, _quantize(read(real), read(scales, shape), read(zero_points, shape), low, high))


def _dequantize_per_channel(
    steps: Array,
    scales: Array,
    zero_points: Array | None,
    axis: int,
    low: int,
    high: int,
    _dtype: int,
    _out_dtype: int | None,
    out: Array,
) -> None:
    """This kernel alone follows its input's dim order, and takes float32 scales."""
    _require_types(out, steps)
    require_shape(out, steps.shape)
    require(low <= high, "its range is empty")
    shape = _along(steps, axis)
    scales = scales.astype(np.float64) if scales.dtype == np.float32 else scales
    zero_points = np.zeros(shape, np.int64) if zero_points is None else zero_points
    # ExecuTorch lets int32 zero points through, but then reads them as int64.
    _require_parameters(scales, zero_points, prod(shape))
    real = np.empty_like(steps, out.dtype)
    _dequantize(steps, read(scales, shape), read(zero_points, shape), real)
    write(out, in_memory(real))


def _quantize_per_token(
    real: Array, scales: Array, zero_points: Array, low: int, high: int, dtype: int, out: Array
) -> None:
    require_shape(out, real.shape)
    rows = _tokens(real)
    result = np.empty_like(rows, out.dtype)
    _quantize_per_channel(rows, scales, zero_points, 0, low, high, dtype, result)
    write(out, result)


def _dequantize_per_token(
    steps: Array,
    scales: Array,
    zero_points: Array,
    low: int,
    high: int,
    dtype: int,
    out_dtype: int,
    out: Array,
) -> None:
    require_shape(out, steps.shape)
    rows = _tokens(steps)
    result = np.empty_like(rows, out.dtype)
    _dequantize_per_channel(rows, scales, zero_points, 0, low, high, dtype, out_dtype, result)
    write(out, result)


def _choose_qparams(
    real: Array, low: int, high: int, _eps: float, _dtype: int, scale: Array, zero_point: Array
) -> None:
    _choose(read(real, (1, real.size)), low, high, scale, zero_point)


def _choose_qparams_per_token(real: Array, _dtype: int, scales: Array, zero_points: Array) -> None:
    for out in (scales, zero_points):
        require_shape(out, (*real.shape[:-1], 1))
    _choose(_tokens(real), -128, 127, scales, zero_points)


def _choose(rows: Array, low: int, high: int, scales: Array, zero_points: Array) -> None:
    """Spread each row's range, widened to hold zero, over the integers from `low` to `high`."""
    require(rows.dtype == np.float32 and low < high, "it needs float32 and a range of integers")
    _require_parameters(scales, zero_points, len(rows))
    least, most = rows.min(axis=1, initial=0), rows.max(axis=1, initial=0)
    scale = (most.astype(np.float64) - least) / (high - low)
    require(np.isfinite(scale).all(), "its input is not finite")
    scale[np.isinf(1 / scale.astype(np.float32))] = 0.1

    # A range that is too narrow is stretched about zero, in float32.
    narrow, span = scale < _SMALLEST_SCALE, _SMALLEST_SCALE * np.float32(high - low)
    gain = _SMALLEST_SCALE / scale.astype(np.float32)
    least, most = (
        np.select([~narrow | (least == 0), most == 0], [least, -span], least * gain),
        np.select([~narrow, least == 0], [most, span], most * gain),
    )
    scale = np.maximum(scale, _SMALLEST_SCALE)

    below, above = least / scale, most / scale
    from_low = abs(low) - abs(below) < abs(high) - abs(above)
    zero_point = np.where(from_low, low - below, high - above).clip(low, high)
    write(scales, scale)
    write(zero_points, np.rint(zero_point.astype(np.float32)))


def _add(
    a: Array,
    a_scale: float,
    a_zero_point: int,
    a_low: int,
    a_high: int,
    b: Array,
    b_scale: float,
    b_zero_point: int,
    b_low: int,
    b_high: int,
    scale: float,
    zero_point: int,
    low: int,
    high: int,
    out: Array,
) -> None:
    require(a.dtype == b.dtype == out.dtype and out.dtype.kind in "iu", "it needs one integer type")
    for operand in (a, b):
        require_shape(out, operand.shape)
    for least, most in ((a_low, a_high), (b_low, b_high), (low, high)):
        require(0 <= least <= most <= 255, "its ranges must lie within 0 to 255")
    left, right = np.empty((2, out.size), np.float32)
    _dequantize(read(a, left.shape), a_scale, a_zero_point, left)
    _dequantize(read(b, right.shape), b_scale, b_zero_point, right)
    write(out, _quantize(left + right, scale, zero_point, low, high).astype(np.uint8))


def _quantize(real: Array, scale: Any, zero_point: Any, low: int, high: int) -> Array:
    """Return whole numbers, still as floats."""
    steps = np.empty(real.shape, np.float32)
    np.multiply(real, 1 / np.float32(scale), out=steps)
    np.rint(steps, out=steps)
    if np.isnan(steps.min(initial=0)):
        steps[np.isnan(steps)] = 0  # Arm's conversion to an integer turns NaN into 0.
    steps += np.float32(zero_point)
    if max(-low, high) > 2**24:
        steps = steps.astype(np.float64)  # A float32 cannot hold these limits.
    return steps.clip(low, high, out=steps)


def _dequantize(steps: Array, scale: Any, zero_point: Any, out: Array) -> None:
    exact = np.float32 if steps.itemsize <= 2 else np.float64
    centred = out if out.dtype == exact else np.empty_like(out, exact)
    np.subtract(steps, exact(zero_point), out=centred, dtype=exact)
    np.multiply(centred, np.float32(scale), out=out, dtype=np.float32)


def _along(tensor: Array, axis: int) -> tuple[int, ...]:
    """Return the shape with which one value for each channel broadcasts against the tensor."""
    require(-tensor.ndim <= axis < tensor.ndim, f"its input has no axis {axis}")
    return (tensor.shape[axis],) + (1,) * (-1 - axis if axis < 0 else tensor.ndim - 1 - axis)


def _tokens(tensor: Array) -> Array:
    require(tensor.ndim, "its input has no axes")
    return read(tensor, (prod(tensor.shape[:-1]), tensor.shape[-1]))


def _require_types(real: Array, steps: Array) -> None:
    require(real.dtype.kind == "f" and steps.dtype in _RANGES, "its tensors have the wrong types")


def _require_quantizable(real: Array, low: int, high: int, out: Array) -> None:
    _require_types(real, out)
    require_shape(out, real.shape)
    least, most = _RANGES[out.dtype]
    require(least <= low and high <= most, "its range does not fit its output's type")


def _require_parameters(scales: Array, zero_points: Array, count: int) -> None:
    typed = scales.dtype == np.float64 and zero_points.dtype == np.int64
    require(typed, "its scales must be float64 and its zero points int64")
    require(scales.size == zero_points.size == count, f"it needs {count} scales and zero points")


def _scan_effort(real: Array, *_: Any) -> Effort:
    return Effort(2 * real.size)  # One pass finds the least value, and another the greatest.


_OUT_DTYPE = [{"_out_dtype": None}]
_KERNELS = {
    "quantize_per_tensor.out": checked(quantize_per_tensor, "QUANTIZE", repeater=quantizer),
    "quantize_per_tensor.Tensor_out": checked(_quantize_by_tensors, "QUANTIZE"),
    "quantize_per_channel.out": checked(_quantize_per_channel, "QUANTIZE"),
    "quantize_per_token.out": checked(_quantize_per_token, "QUANTIZE"),
    "dequantize_per_tensor.out": checked(
        dequantize_per_tensor, "DEQUANTIZE", added=_OUT_DTYPE, repeater=dequantizer
    ),
    "dequantize_per_tensor.Tensor_out": checked(
        _dequantize_by_tensors, "DEQUANTIZE", added=[{"out_dtype": None}]
    ),
    "dequantize_per_channel.out": checked(_dequantize_per_channel, "DEQUANTIZE", added=_OUT_DTYPE),
    "dequantize_per_token.out": checked(_dequantize_per_token, "DEQUANTIZE"),
    "choose_qparams.Tensor_out": checked(_choose_qparams, "ARG_MAX", _scan_effort, writes=(-2, -1)),
    "choose_qparams_per_token_asymmetric.out": checked(
        _choose_qparams_per_token, "ARG_MAX", _scan_effort, writes=(-2, -1)
    ),
    "add.out": checked(_add, "SUB"),  # It is a plain loop, whereas ADD is priced as CMSIS-NN's.
    "mixed_mm.out": checked(weight_only.mixed_mm, "FULLY_CONNECTED", weight_only.mixed_effort),
    "mixed_linear.out": checked(
        weight_only.mixed_linear, "FULLY_CONNECTED", weight_only.mixed_effort
    ),
    **{
        f"embedding_{name}.{overload}": checked(
            weight_only.embedding(bits), "DEQUANTIZE", added=added
        )
        for name, bits in (("byte", 8), ("4bit", 4), ("2bit", 2))
        for overload, added in (("out", [{"dtype": None}]), ("dtype_out", []))
    },
}
KERNELS = {f"quantized_decomposed::{name}": kernel for name, kernel in _KERNELS.items()}
