"""Operators that rearrange, join, split, repeat or pad a tensor's elements."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.executorch.operators.portable.tensors import (
    Ints,
    Scalar,
    Tensor,
    along,
    axis_of,
    expect,
    kernel,
    returning,
    store,
    store_all,
)
from firmware_model.runtime.node import require


def _squeeze(x: Tensor, dims: Ints | int) -> Tensor:
    axes = {axis_of(dim, x.ndim) for dim in ([dims] if isinstance(dims, int) else dims)}
    return x.reshape([size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes])


def _transpose(x: Tensor, first: int, second: int) -> Tensor:
    return np.atleast_1d(x).swapaxes(first, second) if x.ndim else x


def _expand(x: Tensor, size: Ints, _implicit: bool) -> Tensor:
    own = (1,) * (len(size) - x.ndim) + x.shape
    return np.broadcast_to(
        x, [old if new == -1 else new for old, new in zip(own, size, strict=True)]
    )


def _repeat(x: Tensor, repeats: Ints, out: Tensor) -> None:
    own = (1,) * (len(repeats) - x.ndim) + x.shape
    expect(out, [size * times for size, times in zip(own, repeats, strict=True)])
    if out.size:
        store(out, np.tile(x, repeats))


def _as_strided(x: Tensor, size: Ints, strides: Ints, offset: int | None) -> Tensor:
    offset = offset or 0
    last = offset + sum((n - 1) * stride for n, stride in zip(size, strides, strict=True))
    inside = min([offset, *size, *strides]) >= 0 and (last < x.size or 0 in size)
    require(inside, "it reads outside its input")
    return as_strided(x.ravel()[offset:], size, [stride * x.itemsize for stride in strides])


def _unfold(x: Tensor, dim: int, size: int, step: int) -> Any:
    require(step > 0, f"its step cannot be {step}")
    axis = axis_of(dim, x.ndim)
    return sliding_window_view(x, size, axis)[along(axis, slice(None, None, step))]


def _roll(x: Tensor, shifts: Ints, dims: Ints) -> Tensor:
    require(len(shifts) == max(len(dims), 1), "it needs one shift for each dimension")
    return np.roll(x, tuple(shifts), tuple(dims) or None)


def _tril(x: Tensor, diagonal: int) -> Tensor:
    rows, columns = x.shape[-2:]
    return np.tril(x, min(max(diagonal, -rows), columns)) if x.size else x


def _pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    require(factor > 0, f"its factor cannot be {factor}")
    *batch, channels, height, width = x.shape
    cells = x.reshape(*batch, channels // factor**2, factor, factor, height, width)
    return np.moveaxis(cells, (-4, -3), (-3, -1)).reshape(
        *batch, -1, height * factor, width * factor
    )


def _pixel_unshuffle(x: Tensor, factor: int) -> Tensor:
    require(factor > 0, f"its factor cannot be {factor}")
    *batch, channels, height, width = x.shape
    height, width = height // factor, width // factor
    cells = x.reshape(*batch, channels, height, factor, width, factor)
    return np.moveaxis(cells, (-3, -1), (-4, -3)).reshape(*batch, -1, height, width)


def _join(join: Callable[..., Tensor], tensors: Sequence[Tensor], dim: int, out: Tensor) -> None:
    """An empty tensor may have any shape."""
    count = sum(x.size for x in tensors)
    require(count == out.size, f"its result has {count} elements, not {out.size}")
    if count:
        store(out, join([x.astype(out.dtype, copy=False) for x in tensors if x.size], dim))


def _split_with_sizes(x: Tensor, sizes: Ints, dim: int, outs: Sequence[Tensor]) -> None:
    axis = axis_of(dim, x.ndim)
    fits = sum(sizes) == x.shape[axis] and min(sizes) >= 0
    require(fits, f"it cannot split {x.shape[axis]} elements into {list(sizes)}")
    store_all(outs, np.split(x, list(accumulate(sizes[:-1])), axis))


def _split(x: Tensor, size: int, dim: int, outs: Sequence[Tensor]) -> None:
    others = len(outs) - 1
    last = x.shape[dim] - size * others
    require(last <= size, f"it has more than {len(outs)} results")
    _split_with_sizes(x, [size] * others + [last], dim, outs)


def _unbind(x: Tensor, dim: int, outs: Sequence[Tensor]) -> None:
    require(x.shape[dim] == len(outs), f"it has {x.shape[dim]} results, not {len(outs)}")
    store_all(outs, list(np.moveaxis(x, dim, 0)))


def _margins(x: Tensor, padding: Ints, out: Tensor) -> list[tuple[int, int]]:
    """Give each axis its padding before and after. PyTorch lists the last axis first."""
    pairs = list(zip(padding[::2], padding[1::2], strict=True))
    margins = [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]
    expect(out, [size + sum(pair) for size, pair in zip(x.shape, margins, strict=True)])
    return margins


def _constant_pad(x: Tensor, padding: Ints, value: Scalar, out: Tensor) -> None:
    require(min(padding, default=0) >= 0, "its padding is negative")
    store(out, np.pad(x, _margins(x, padding, out), constant_values=out.dtype.type(value)))


def _edge_pad(reflect: bool, x: Tensor, padding: Ints, out: Tensor) -> None:
    sources = []
    for axis, (before, after) in enumerate(_margins(x, padding, out)):
        last = x.shape[axis] - 1
        source = np.arange(out.shape[axis]) - before
        if reflect:
            require(max(before, after) <= max(last, 0), "its padding is as large as its input")
            source = last - abs(last - abs(source))
        sources.append(source.clip(0, last))
    store(out, x[np.ix_(*sources)])


def _moving(function: Callable[..., Any], like: str) -> Kernel:
    return kernel(returning(function), like, plain=(0,))


KERNELS = {
    "view_copy.out": _moving(lambda x, size: x.reshape(size), "RESHAPE"),
    "squeeze_copy.dim_out": _moving(_squeeze, "RESHAPE"),
    "squeeze_copy.dims_out": _moving(_squeeze, "RESHAPE"),
    "unsqueeze_copy.out": kernel(returning(np.expand_dims), "RESHAPE", same=()),
    "view_as_real_copy.out": kernel(returning(lambda x: np.stack([x.real, x.imag], -1)), "RESHAPE"),
    "permute_copy.out": kernel(returning(np.transpose), "TRANSPOSE", misread=(0, -1)),
    "transpose_copy.int_out": kernel(returning(_transpose), "TRANSPOSE", misread=(0, -1)),
    "t_copy.out": _moving(lambda x: _transpose(x, 0, -1), "TRANSPOSE"),
    "flip.out": kernel(returning(np.flip), "TRANSPOSE", misread=(0, -1)),
    "roll.out": kernel(returning(_roll), "TRANSPOSE", misread=(0, -1)),
    "expand_copy.out": _moving(_expand, "GATHER"),
    "repeat.out": kernel(_repeat, "GATHER", plain=(0,)),
    "as_strided_copy.out": _moving(_as_strided, "STRIDED_SLICE"),
    "diagonal_copy.out": _moving(np.diagonal, "STRIDED_SLICE"),
    "unfold_copy.out": kernel(returning(_unfold), "STRIDED_SLICE", same=(), misread=(0, -1)),
    "tril.out": _moving(_tril, "STRIDED_SLICE"),
    "pixel_shuffle.out": _moving(_pixel_shuffle, "DEPTH_TO_SPACE"),
    "pixel_unshuffle.out": kernel(
        returning(_pixel_unshuffle), "SPACE_TO_DEPTH", same=(), misread=(0, -1)
    ),
    "cat.out": kernel(partial(_join, np.concatenate), "CONCATENATION", misread=(0, -1), axis=1),
    "stack.out": kernel(partial(_join, np.stack), "PACK", plain=(-1,)),
    "split_copy.Tensor_out": kernel(_split, "UNPACK", misread=(0, -1), axis=2),
    "split_with_sizes_copy.out": kernel(_split_with_sizes, "UNPACK", misread=(0, -1), axis=2),
    "unbind_copy.int_out": kernel(_unbind, "UNPACK", plain=(0,)),
    "constant_pad_nd.out": kernel(_constant_pad, "PAD", misread=(0, -1)),
}
for _rank in (1, 2, 3):
    KERNELS[f"reflection_pad{_rank}d.out"] = kernel(partial(_edge_pad, True), "PAD", plain=(0,))
    KERNELS[f"replication_pad{_rank}d.out"] = kernel(
        partial(_edge_pad, False), "PAD", same=(), misread=(0, -1)
    )
