"""Batch, group and layer normalisation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.executorch.operators.portable.tensors import (
    Ints,
    Tensor,
    double,
    kernel,
    reads_input,
    store,
    store_all,
)
from firmware_model.runtime.node import require


def _standardised(x: Tensor, axes: tuple[int, ...], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the standardised elements, their mean, and the inverse of their deviation."""
    x = double(x)
    count = np.prod([x.shape[axis] for axis in axes])
    mean = x.sum(axes, keepdims=True) / count
    inverse = 1 / np.sqrt(np.square(x - mean).sum(axes, keepdims=True) / count + eps)
    return (x - mean) * inverse, mean, inverse


def _scaled(x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Ints) -> Tensor:
    x = x if weight is None else x * weight.reshape(shape)
    return x if bias is None else x + bias.reshape(shape)


def _per_channel(x: Tensor) -> Ints:
    return [x.shape[1]] + [1] * (x.ndim - 2)


def _batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    _momentum: float,
    eps: float,
    out: Tensor,
    _empty_mean: Tensor,
    _empty_inverse: Tensor,
) -> None:
    shape = _per_channel(x)
    standard = (double(x) - mean.reshape(shape)) / np.sqrt(double(variance).reshape(shape) + eps)
    store(out, _scaled(standard, weight, bias, shape))


def _trainable_batch_norm(*arguments: Any) -> None:
    require(not arguments[5], "it cannot train")
    _batch_norm(*arguments[:5], *arguments[6:])


def _batch_norm_without_statistics(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    _training: bool,
    _momentum: float,
    eps: float,
    *outs: Tensor,
) -> None:
    standard, mean, inverse = _standardised(x, (0, *range(2, x.ndim)), eps)
    store_all(
        outs, [_scaled(standard, weight, bias, _per_channel(x)), mean.ravel(), inverse.ravel()]
    )


def _group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: int,
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
    *outs: Tensor,
) -> None:
    require((batch, channels) == x.shape[:2], "its sizes are not those of its input")
    require(groups > 0, f"it cannot have {groups} groups")
    grouped = x.reshape(batch, groups, channels // groups * pixels)
    standard, mean, inverse = _standardised(grouped, (2,), eps)
    result = _scaled(standard.reshape(x.shape), weight, bias, _per_channel(x))
    store_all(outs, [result, mean[..., 0], inverse[..., 0]])


def _layer_norm(
    x: Tensor, shape: Ints, weight: Tensor | None, bias: Tensor | None, eps: float, *outs: Tensor
) -> None:
    require(x.shape[-len(shape) :] == tuple(shape), f"its input's shape does not end in {shape}")
    standard, mean, inverse = _standardised(x, tuple(range(-len(shape), 0)), eps)
    store_all(outs, [_scaled(standard, weight, bias, shape), mean, inverse])


def _normalisation(compute: Callable[..., None], like: str) -> Kernel:
    return kernel(compute, like, reads_input, writes=(-3, -2, -1), same=(0, -3), plain=(0,))


KERNELS = {
    "_native_batch_norm_legit_no_training.out": _normalisation(_batch_norm, "MUL"),
    "_native_batch_norm_legit.out": _normalisation(_trainable_batch_norm, "MUL"),
    "_native_batch_norm_legit.no_stats_out": _normalisation(_batch_norm_without_statistics, "MEAN"),
    "native_group_norm.out": _normalisation(_group_norm, "MEAN"),
    "native_layer_norm.out": _normalisation(_layer_norm, "MEAN"),
}
