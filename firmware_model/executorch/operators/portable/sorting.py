"""The largest or smallest elements along an axis."""

import numpy as np

from firmware_model.executorch.operators.portable.tensors import (
    Tensor,
    axis_of,
    kernel,
    reads_input,
    require,
    store_all,
)


def _topk(x: Tensor, k: int, dim: int, largest: bool, _ordered: bool, *outs: Tensor) -> None:
    axis = axis_of(dim, x.ndim)
    rows = np.moveaxis(np.atleast_1d(x), axis, -1)
    require(0 <= k <= rows.shape[-1], f"it cannot take {k} of {rows.shape[-1]} elements")
    ranks = np.unique(rows, return_inverse=True)[1].reshape(rows.shape)  # A NaN is the largest.
    chosen = np.argsort(-ranks if largest else ranks, kind="stable")[..., :k]
    results = [np.moveaxis(r, -1, axis) for r in (np.take_along_axis(rows, chosen, -1), chosen)]
    store_all(outs, results if x.ndim else [x, 0])


KERNELS = {"topk.values": kernel(_topk, "REDUCE_MAX", reads_input, writes=(-2, -1), same=())}
