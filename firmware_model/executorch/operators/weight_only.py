"""The `quantized_decomposed` operators whose weights are integers and whose results are floats."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from firmware_model.executorch.operators.kernel import Effort
from firmware_model.executorch.operators.layout import read, require_shape, write
from firmware_model.runtime.node import require
from npusim.arrays import Array


def embedding(bits: int) -> Callable[..., None]:
    def look_up(
        table: Array,
        scales: Array,
        zero_points: Array | None,
        low: int,
        high: int,
        indices: Array,
        dtype: int | None,
        out: Array,
    ) -> None:
        packed = bits < 8
        require(
            table.dtype in (("uint8",) if packed else ("uint8", "int8"))
            and indices.dtype in (("int64", "int32") if packed else ("int64",))
            and {scales.dtype.name, out.dtype.name} <= {"float16", "float32"}
            and (dtype is not None or scales.dtype == out.dtype)
            and (zero_points is None or zero_points.dtype == scales.dtype == out.dtype),
            "its tensors have the wrong types",
        )
        require(low <= high, "its range is empty")
        require(table.ndim == 2 and scales.ndim in (1, 2), "its table or scales have a wrong rank")
        width, groups = table.shape[1] * 8 // bits, prod(scales.shape[1:])
        require(
            len(scales) == len(table)
            and groups > 0
            and width % groups == 0
            and (zero_points is None or zero_points.shape == scales.shape),
            "its scales or zero points do not fit its table",
        )
        require_shape(out, (*indices.shape, width))
        rows = read(indices, (indices.size,))
        require(((rows >= 0) & (rows < len(table))).all(), "an index is outside its table")
        real = _unpack(table[rows], bits).reshape(len(rows), groups, width // groups)
        if zero_points is not None:
            real -= zero_points[rows].reshape(len(rows), groups, 1)
        write(out, real * scales[rows].reshape(len(rows), groups, 1))

    return look_up


def _unpack(packed: Array, bits: int) -> Array:
    """Four-bit values start in a byte's high bits, but two-bit values in its low bits."""
    if bits == 8:
        return packed.astype(np.float32)
    shifts = np.array((4, 0) if bits == 4 else (0, 2, 4, 6), np.uint8)
    fields = (packed[..., None] >> shifts) & (2**bits - 1)
    return np.asarray(fields.astype(np.float32) - 2 ** (bits - 1))


def mixed_mm(
    real: Array, weights: Array, scales: Array, zero_points: Array | None, out: Array
) -> None:
    _require_mixed(real, weights, scales, zero_points, out)
    require(scales.shape == real.shape[1:] == weights.shape[:1], "its operands' shapes differ")
    require(out.dtype == real.dtype, "its output must have its input's type")
    require_shape(out, (len(real), weights.shape[1]))
    out[...] = real @ (weights * scales[:, None].astype(np.float32))


def mixed_linear(
    real: Array,
    weights: Array,
    scales: Array,
    zero_points: Array | None,
    _dtype: int | None,
    out: Array,
) -> None:
    _require_mixed(real, weights, scales, zero_points, out)
    channels, depth = weights.shape
    fits = real.shape[1] == depth and scales.ndim in (1, 2) and len(scales) == channels
    require(fits and scales.size and depth, "its operands' shapes differ")
    require_shape(out, (len(real), channels))
    group = np.arange(depth) // -(-depth // prod(scales.shape[1:]))
    # The kernel works the number of groups out again from their size, and may get fewer.
    used = scales.ravel()[: channels * (group[-1] + 1)].reshape(channels, -1)
    out[...] = real @ (weights * used.astype(np.float32)[:, group]).T


def _require_mixed(
    real: Array, weights: Array, scales: Array, zero_points: Array | None, out: Array
) -> None:
    require(zero_points is None, "ExecuTorch's kernel takes no zero points")
    floats = real.dtype == scales.dtype and real.dtype in ("float16", "float32")
    require(floats and out.dtype.kind == "f" and weights.dtype == np.int8, "wrong tensor types")
    require(real.ndim == weights.ndim == 2, "its operands must be matrices")


def mixed_effort(real: Array, weights: Array, scales: Array, *rest: Any) -> Effort:
    macs = prod(real.shape[:-1]) * weights.size
    return Effort(rest[-1].size, macs, weight_bytes=weights.nbytes + scales.nbytes)
