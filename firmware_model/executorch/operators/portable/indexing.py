"""Operators that read or replace the elements at given positions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from firmware_model.executorch.operators.kernel import Effort
from firmware_model.executorch.operators.portable.tensors import (
    Scalar,
    Tensor,
    along,
    axis_of,
    expect,
    kernel,
    returning,
    store,
)
from firmware_model.runtime.node import require

Indices = Sequence[Tensor | None]


def _inside(index: Tensor, size: int, lowest: int = 0) -> Tensor:
    require(index.dtype.kind == "i", f"its indices cannot be {index.dtype}")
    outside = index[(index < lowest) | (index >= size)]
    if outside.size:
        raise ValueError(f"the index {outside[0]} is outside a dimension of size {size}")
    return index


def _select(x: Tensor, dim: int, index: int) -> Any:
    _inside(np.asarray(index), x.shape[dim], -x.shape[dim])
    return x[along(axis_of(dim, x.ndim), index)]


def _slice(x: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Any:
    require(step > 0, f"its step cannot be {step}")
    return x[along(axis_of(dim, x.ndim), slice(start, end, step))]


def _narrow(x: Tensor, dim: int, start: int, length: int) -> Any:
    require(0 <= start <= start + length <= x.shape[dim], "it reads outside its input")
    return _slice(x, dim, start, start + length, 1)


def _select_scatter(x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
    result = x.copy()
    store(_select(result, dim, index), source)
    return result


def _slice_scatter(x: Tensor, source: Tensor, *where: Any) -> Tensor:
    result = x.copy()
    store(_slice(result, *where), source)
    return result


def _take(x: Tensor, axis: int, index: Tensor, out: Tensor) -> None:
    expect(out, x.shape[:axis] + index.shape + x.shape[axis + 1 :])
    store(out, x.take(_inside(index, x.shape[axis]), axis))


def _index_select(x: Tensor, dim: int, index: Tensor, out: Tensor) -> None:
    positions = np.atleast_1d(index) if x.ndim else index.reshape(())
    _take(np.atleast_1d(x), axis_of(dim, x.ndim), positions, out)


def _embedding(weight: Tensor, index: Tensor, *training_options_and_out: Any) -> None:
    _take(weight, 0, index, training_options_and_out[-1])


def _coordinates(x: Tensor, dim: int, index: Tensor) -> tuple[Tensor, ...]:
    """Each element of `index` stands for its own position, but for its value along `dim`."""
    x, index = np.atleast_1d(x, index)
    require(x.ndim == index.ndim or not index.size, "its indices and its input differ in rank")
    axis = axis_of(dim, x.ndim)
    if not index.size:
        return (index,) * x.ndim
    grid = np.indices(index.shape, sparse=True)
    return (*grid[:axis], _inside(index, x.shape[axis]), *grid[axis + 1 :])


def _gather(x: Tensor, dim: int, index: Tensor, _sparse_grad: bool) -> Any:
    return np.atleast_1d(x)[_coordinates(x, dim, index)].reshape(index.shape)


def _put(x: Tensor, where: Any, values: Any, accumulate: bool) -> Tensor:
    result = np.array(x, ndmin=1)
    if accumulate:
        np.add.at(result, where, values)
    else:
        result[where] = values
    return result.reshape(x.shape)


def _scatter(add: bool, x: Tensor, dim: int, index: Tensor, source: Tensor | Scalar) -> Tensor:
    if not index.size:
        return x
    if isinstance(source, np.ndarray) and source.ndim:
        source = source[tuple(np.indices(np.atleast_1d(index).shape, sparse=True))]
    return _put(x, _coordinates(x, dim, index), source, add)


def _subscript(x: Tensor, indices: Indices) -> tuple[tuple[Any, ...], int]:
    """Return numpy's form of the indices, and how many elements they pick."""
    subscript: list[Any] = []
    for index in indices:
        if index is None:
            subscript.append(slice(None))
        elif index.dtype.kind in "bu":
            covered = x.shape[len(subscript) :][: index.ndim]
            require(index.shape == covered, "its mask does not have the shape of its input")
            subscript += index.nonzero()
        else:
            size = x.shape[len(subscript)]
            subscript.append(_inside(index, size, -size))
    shapes = {axis: s.shape for axis, s in enumerate(subscript) if not isinstance(s, slice)}
    whole = [size for axis, size in enumerate(x.shape) if axis not in shapes]
    return tuple(subscript), math.prod([*np.broadcast_shapes(*shapes.values()), *whole])


def _index(x: Tensor, indices: Indices, out: Tensor) -> None:
    subscript, count = _subscript(x, indices)
    require(count == out.size, f"its result has {count} elements, not {out.size}")
    store(out, x[subscript])


def _index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> Tensor:
    subscript, count = _subscript(x, indices)
    # No output's shape limits how far the indices broadcast, so the range of a size must.
    require(count < 2**31, f"it cannot write {count} elements")
    return _put(x, subscript, values, accumulate)


def _index_put_in_place(x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> None:
    """ExecuTorch has this form only to update a cache."""
    ranks = [index.ndim for index in indices if index is not None]
    require(ranks == [1] and not accumulate, "it can only replace along one list of indices")
    [(axis, index)] = ((n, each) for n, each in enumerate(indices) if each is not None)
    require(index.dtype.kind == "i" and values.dtype == x.dtype, "its tensors have the wrong types")
    fits = values.shape == (*x.shape[:axis], len(index), *x.shape[axis + 1 :])
    require(fits, "ExecuTorch's kernel does not broadcast its values")
    require(index.min(initial=0) >= 0, "ExecuTorch's kernel takes no negative index")
    store(x, _index_put(x, indices, values, accumulate))


def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor, out: Tensor) -> None:
    expect(out, np.broadcast_shapes(x.shape, mask.shape))
    x, mask = np.broadcast_arrays(x, mask != 0)
    count = np.count_nonzero(mask)
    require(count <= source.size, f"it needs {count} elements, and its source has {source.size}")
    store(out, _put(x, np.atleast_1d(mask), source.ravel()[:count], accumulate=False))


def _repeat_interleave(repeats: Tensor, _output_size: int | None, out: Tensor) -> None:
    expect(out, [sum(repeats.tolist())])
    store(out, np.arange(repeats.size).repeat(repeats))


KERNELS = {
    "select_copy.int_out": kernel(returning(_select), "GATHER"),
    "slice_copy.Tensor_out": kernel(returning(_slice), "GATHER", misread=(0, -1), axis=1),
    "narrow_copy.out": kernel(returning(_narrow), "GATHER", same=(), misread=(0, -1), axis=1),
    "select_scatter.out": kernel(returning(_select_scatter), "GATHER", same=(0, 1, -1)),
    "slice_scatter.out": kernel(returning(_slice_scatter), "GATHER", misread=(0, 1, -1), axis=2),
    "index_select.out": kernel(_index_select, "GATHER", plain=(0,)),
    "embedding.out": kernel(_embedding, "EMBEDDING_LOOKUP", same=(0, 1, -1), plain=(0,)),
    "gather.out": kernel(returning(_gather), "STRIDED_SLICE", same=(), misread=(0, 2, -1)),
    "scatter.src_out": kernel(
        returning(partial(_scatter, False)), "STRIDED_SLICE", same=(), misread=(0, 2, 3, -1)
    ),
    "scatter.value_out": kernel(
        returning(partial(_scatter, False)), "STRIDED_SLICE", same=(), misread=(0, 2, -1)
    ),
    "scatter_add.out": kernel(
        returning(partial(_scatter, True)), "STRIDED_SLICE", same=(0, 3, -1), plain=(2,)
    ),
    "index.Tensor_out": kernel(_index, "STRIDED_SLICE", plain=(0,)),
    "index_put.out": kernel(returning(_index_put), "STRIDED_SLICE", plain=(0,)),
    "index_put_": kernel(
        _index_put_in_place,
        "GATHER",
        lambda _x, _indices, values, _accumulate: Effort(values.size),
        writes=(0,),
        same=(0, 2),
        plain=(0,),
    ),
    "masked_scatter.out": kernel(
        _masked_scatter, "STRIDED_SLICE", same=(0, 1, -1), misread=(0, 1, 2, -1)
    ),
    "repeat_interleave.Tensor_out": kernel(_repeat_interleave, "GATHER", plain=(0,)),
}
