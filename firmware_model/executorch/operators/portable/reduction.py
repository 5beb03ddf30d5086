"""Sums, extremes and statistics along axes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.executorch.operators.portable.tensors import (
    Ints,
    Positions,
    Scalar,
    Tensor,
    axis_of,
    double,
    kernel,
    reads_input,
    returning,
    store,
    store_all,
    wide,
)

Dims = Ints | int | None


def _axes(x: Tensor, dims: Dims) -> tuple[int, ...]:
    """An empty list means every axis."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    axes = tuple(axis_of(dim, x.ndim) for dim in listed)
    return axes if x.ndim else ()


def _reduce(function: Callable[..., Any], x: Tensor, dims: Dims = None, keep: bool = False) -> Any:
    return function(x, _axes(x, dims), keepdims=bool(keep))


def _any(x: Tensor, dims: Dims = None, keep: bool = False) -> Any:
    """Only here does an empty list mean no axis."""
    return x != 0 if dims == [] else _reduce(np.any, x, dims, keep)


def _average(x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Any:
    return x.sum(axes, keepdims=keepdims) / math.prod(x.shape[axis] for axis in axes)


def _accumulating(function: Callable[..., Any]) -> Callable[..., None]:
    """The elements take the output's type first, which the `dtype` argument only repeats."""

    def compute(x: Tensor, *arguments: Any) -> None:
        *where, _dtype, out = arguments
        store(out, _reduce(function, wide(x.astype(out.dtype)), *where))

    return compute


def _cumsum(x: Tensor, dim: int, _dtype: int | None, out: Tensor) -> None:
    sums = np.cumsum(wide(x.astype(out.dtype)), axis_of(dim, x.ndim))
    store(out, sums.reshape(x.shape))


def _variance(x: Tensor, dims: Dims, correction: Scalar | None, keep: bool) -> Any:
    x = double(x)
    count = math.prod(x.shape[axis] for axis in _axes(x, dims))
    freedom = count - (1 if correction is None else correction)
    squares = np.square(x - _reduce(_average, x, dims, True))
    return _reduce(np.sum, squares, dims, keep) / (freedom if freedom > 0 else np.nan)


def _variance_and_mean(
    x: Tensor, dims: Dims, correction: Scalar | None, keep: bool, *outs: Tensor
) -> None:
    mean = _reduce(_average, double(x), dims, keep)
    store_all(outs, [_variance(x, dims, correction, keep), mean])


def _position(find: Callable[..., Any], x: Tensor, dim: int | None, keep: bool) -> Any:
    """As in ExecuTorch, the first of equal elements wins, and a NaN beats every number."""
    axes = _axes(x, dim)
    return find(x, axes[0] if len(axes) == 1 else None, keepdims=bool(keep))


def _extreme(value: Callable[..., Any], find: Callable[..., Any]) -> Kernel:
    def compute(x: Tensor, dim: int, keep: bool, *outs: Tensor) -> None:
        store_all(outs, [_reduce(value, x, dim, keep), _position(find, x, dim, keep)])

    return kernel(compute, "REDUCE_MAX", reads_input, writes=(-2, -1), same=(0, -2), plain=(0, -1))


def _reduction(function: Callable[..., Any], like: str, plain: Positions = ()) -> Kernel:
    """ExecuTorch follows the input's strides, but writes the results one after the other."""
    return kernel(returning(function), like, reads_input, plain=plain, misread=(-1,))


KERNELS = {
    "sum.IntList_out": kernel(_accumulating(np.sum), "SUM", reads_input, plain=(0,)),
    "mean.out": kernel(_accumulating(_average), "MEAN", reads_input, plain=(0,)),
    "mean.dtype_out": kernel(_accumulating(_average), "MEAN", reads_input, plain=(0,)),
    "prod.out": kernel(_accumulating(np.prod), "SUM", reads_input, same=()),
    "prod.int_out": kernel(_accumulating(np.prod), "SUM", reads_input, same=(), misread=(-1,)),
    "cumsum.out": kernel(_cumsum, "ADD", misread=(0, -1), axis=1),
    "var.out": _reduction(_variance, "MEAN", plain=(0,)),  # `unbiased` is a correction of 1 or 0.
    "var.correction_out": kernel(returning(_variance), "MEAN", reads_input, same=(), misread=(-1,)),
    "var_mean.correction_out": kernel(
        _variance_and_mean, "MEAN", reads_input, writes=(-2, -1), same=(), misread=(-2, -1)
    ),
    "amax.out": _reduction(partial(_reduce, np.max), "REDUCE_MAX", plain=(0,)),
    "amin.out": _reduction(partial(_reduce, np.min), "REDUCE_MIN", plain=(0,)),
    "max.unary_out": _reduction(np.max, "REDUCE_MAX"),
    "min.unary_out": _reduction(np.min, "REDUCE_MIN"),
    "max.dim_max": _extreme(np.max, np.argmax),
    "min.dim_min": _extreme(np.min, np.argmin),
    "argmax.out": _reduction(partial(_position, np.argmax), "ARG_MAX"),
    "argmin.out": _reduction(partial(_position, np.argmin), "ARG_MIN"),
    **{f"any.{form}": _reduction(_any, "REDUCE_MAX") for form in ("out", "all_out", "dims_out")},
}
