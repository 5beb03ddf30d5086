"""Convolution, which may be grouped, dilated or transposed."""

import math
from typing import Any

import numpy as np

from firmware_model.executorch.operators.kernel import Effort
from firmware_model.executorch.operators.portable.tensors import (
    Ints,
    Tensor,
    expect,
    kernel,
    per_axis,
    store,
    wide,
)
from firmware_model.runtime.node import require


def _overlap(count: int, size: int, stride: int, offset: int) -> tuple[slice, slice]:
    """Find each i below `count` for which j = i * stride + offset lies in `range(size)`.

    Return the slice of those i, and the slice of their j.
    """
    first = max(0, -(offset // stride))
    stop = min(count, (size - 1 - offset) // stride + 1)
    if stop <= first:
        return slice(0), slice(0)
    return slice(first, stop), slice(
        first * stride + offset, (stop - 1) * stride + offset + 1, stride
    )


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    out: Tensor,
) -> None:
    """Add one matrix product for each tap of the kernel, so that no padding is ever stored."""
    require(x.ndim in (3, 4), "it convolves over one or two axes only")
    require(x.ndim == weight.ndim and weight.size, "its weights do not fit its input")
    require(groups > 0 and len(weight) % groups == 0, f"it cannot have {groups} groups")
    batch, channels, *sizes = x.shape
    rank, window = len(sizes), weight.shape[2:]
    stride = per_axis(stride, rank, 1, "stride")
    padding = per_axis(padding or [0], rank, 0, "padding")
    dilation = per_axis(dilation or [1], rank, 1, "dilation")
    # The axes of the filters are the group, the output channel, the input channel and the taps.
    filters = wide(weight).reshape(groups, -1, *weight.shape[1:])
    reach = [d * (k - 1) + 1 - 2 * p for k, d, p in zip(window, dilation, padding, strict=True)]
    if transposed:
        filters = filters.swapaxes(1, 2)
        extra = per_axis(output_padding or [0], rank, 0, "output padding")
        extent = [(sizes[i] - 1) * stride[i] + reach[i] + extra[i] for i in range(rank)]
    else:
        extent = [(sizes[i] - reach[i]) // stride[i] + 1 for i in range(rank)]
    outputs, inputs = filters.shape[1:3]
    require(channels == groups * inputs, "its weights do not fit its input's channels")
    expect(out, (batch, groups * outputs, *extent))

    grouped = wide(x).reshape(batch, groups, inputs, *sizes)
    total = np.zeros((batch, groups, outputs, *extent), grouped.dtype)
    # Neighbouring positions on the coarse side are a stride apart on the fine side.
    coarse, fine = (sizes, extent) if transposed else (extent, sizes)
    for tap in np.ndindex(window):
        spans = [
            _overlap(coarse[i], fine[i], stride[i], tap[i] * dilation[i] - padding[i])
            for i in range(rank)
        ]
        on_coarse, on_fine = zip(*spans, strict=True)
        read, written = (on_coarse, on_fine) if transposed else (on_fine, on_coarse)
        source, target = grouped[..., *read], total[..., *written]
        if source.size:
            columns = source.reshape(batch, groups, inputs, -1)
            target += (filters[..., *tap] @ columns).reshape(target.shape)
    if bias is not None:
        total = total + bias.reshape(groups, outputs, *[1] * rank)
    store(out, total.reshape(out.shape))


def _effort(x: Tensor, weight: Tensor, *others: Any) -> Effort:
    *_, transposed, _output_padding, _groups, out = others
    macs = (x if transposed else out).size * math.prod(weight.shape[1:])
    return Effort(out.size, macs, math.prod(weight.shape[2:]), weight.nbytes)


KERNELS = {"convolution.out": kernel(_convolution, "CONV_2D", _effort)}
