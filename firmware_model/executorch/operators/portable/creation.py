"""Tensors that are made from numbers alone."""

import math

import numpy as np

from firmware_model.executorch.operators.portable.tensors import (
    Ints,
    Scalar,
    Tensor,
    expect,
    kernel,
    store,
)
from firmware_model.runtime.node import require


def _full(size: Ints, value: Scalar | Tensor, out: Tensor) -> None:
    expect(out, size)
    require(np.ndim(value) == 0, "its value is not a single number")
    out[...] = value  # This refuses a number that an integer type cannot hold.


def _fill(x: Tensor, value: Scalar | Tensor, out: Tensor) -> None:
    _full(x.shape, value, out)


def _empty(size: Ints, _layout: object, out: Tensor) -> None:
    """The output keeps whatever its memory holds."""
    expect(out, size)


def _arange(start: Scalar, end: Scalar, step: Scalar, out: Tensor) -> None:
    expect(out, [math.ceil((end - start) / step)])
    store(out, start + step * np.arange(out.size, dtype=np.float64))


KERNELS = {
    "full.out": kernel(_full, "FILL", same=()),
    "full_like.out": kernel(lambda x, value, _, out: _fill(x, value, out), "FILL", plain=(0,)),
    "fill.Scalar_out": kernel(_fill, "FILL"),
    "fill.Tensor_out": kernel(_fill, "FILL"),
    "zeros.out": kernel(lambda size, out: _full(size, 0, out), "ZEROS_LIKE", same=()),
    "ones.out": kernel(lambda size, out: _full(size, 1, out), "FILL", same=()),
    "scalar_tensor.out": kernel(lambda value, out: _full((), value, out), "FILL", same=()),
    "empty.out": kernel(_empty, "SHAPE", same=()),
    "dim_order_ops::_empty_dim_order.out": kernel(_empty, "SHAPE", same=()),
    "arange.out": kernel(lambda end, out: _arange(0, end, 1, out), "CAST", same=()),
    "arange.start_out": kernel(_arange, "CAST", same=()),
}
