"""Matrix products, and distances between the rows of matrices."""

from functools import partial
from typing import Any

import numpy as np

from firmware_model.executorch.operators.kernel import Effort
from firmware_model.executorch.operators.portable.tensors import (
    Scalar,
    Tensor,
    double,
    expect,
    kernel,
    store,
    wide,
)
from firmware_model.runtime.node import require


def _product(rank: int, a: Tensor, b: Tensor, out: Tensor) -> Any:
    fits = a.ndim == b.ndim == rank and (*a.shape[:-2], a.shape[-1]) == b.shape[:-1]
    require(fits, f"it cannot multiply {list(a.shape)} by {list(b.shape)}")
    expect(out, (*a.shape[:-1], b.shape[-1]))
    return wide(a) @ wide(b)


def _multiply(rank: int, a: Tensor, b: Tensor, out: Tensor) -> None:
    store(out, _product(rank, a, b, out))


def _addmm(bias: Tensor, a: Tensor, b: Tensor, beta: Scalar, alpha: Scalar, out: Tensor) -> None:
    scale = out.dtype.type
    product = scale(alpha) * _product(2, a, b, out)
    store(out, product + scale(beta) * wide(np.broadcast_to(bias, out.shape)))


def _norm(differences: Tensor, p: float) -> Any:
    require(p >= 0, f"it has no norm of order {p}")
    return np.linalg.norm(differences, p, axis=-1)


def _cdist(a: Tensor, b: Tensor, p: float, _mode: int | None, out: Tensor) -> None:
    require(a.shape[-1] == b.shape[-1], "its rows differ in length")
    expect(out, (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-2]))
    a, distances = double(a), np.zeros(out.shape)
    for row in range(a.shape[-2] if out.size else 0):
        distances[..., row, :] = _norm(a[..., row, None, :] - b, p)
    store(out, distances)


def _pdist(x: Tensor, p: float, out: Tensor) -> None:
    count, _ = x.shape
    expect(out, [count * (count - 1) // 2])
    x = double(x)
    if out.size:
        store(out, np.concatenate([_norm(x[row] - x[row + 1 :], p) for row in range(count - 1)]))


def _effort(a: Tensor, *others: Any) -> Effort:
    return Effort(others[-1].size, macs=others[-1].size * a.shape[-1])


def _layer_effort(a: Tensor, weight: Tensor, *others: Any) -> Effort:
    """The right operand of a product of two matrices is nearly always a layer's weights."""
    return _effort(a, *others)._replace(weight_bytes=weight.nbytes)


_LIKE = "FULLY_CONNECTED"
KERNELS = {
    "mm.out": kernel(partial(_multiply, 2), _LIKE, _layer_effort, same=()),
    "bmm.out": kernel(partial(_multiply, 3), _LIKE, _effort, same=()),
    "addmm.out": kernel(_addmm, _LIKE, lambda _bias, *rest: _layer_effort(*rest), same=()),
    "_cdist_forward.out": kernel(_cdist, _LIKE, _effort, same=(0, 1, -1), plain=(0,)),
    "_pdist_forward.out": kernel(_pdist, _LIKE, _effort, same=()),
}
