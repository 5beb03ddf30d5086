"""The rules that all portable kernels share: types, axes, and how a result reaches its tensor."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from firmware_model.executorch.operators.kernel import Effort, Kernel
from firmware_model.runtime.node import require

Tensor = NDArray[Any]
Scalar = bool | int | float
Ints = Sequence[int]
Positions = tuple[int, ...]
_Result = TypeVar("_Result")

_CATEGORIES = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def kernel(
    compute: Callable[..., None],
    like: str,
    effort: Callable[..., Effort] | None = None,
    *,
    writes: Positions = (-1,),
    same: Positions = (0, -1),
    plain: Positions = (),
    misread: Positions = (),
    axis: int | None = None,
) -> Kernel:
    """Most kernels want their first input and their output in the same dim order."""
    effort = _guarded(effort) if effort else None
    return Kernel(_guarded(compute), like, effort, writes, same, plain, misread, axis)


def _guarded(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Overflow is silent, as in C. A damaged file can give an argument of any type or size."""

    def guarded(*arguments: Any) -> _Result:
        try:
            with np.errstate(all="ignore"):
                return function(*arguments)
        except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
            raise ValueError("its arguments do not fit the kernel's signature") from error

    return guarded


def returning(function: Callable[..., Any]) -> Callable[..., None]:
    """Make the `out` form of a function whose result is a view, or no larger than its inputs."""
    return lambda *arguments: store(arguments[-1], function(*arguments[:-1]))


def elementwise(function: Callable[..., Any]) -> Callable[..., None]:
    """Make the `out` form of a function that broadcasts its tensors against each other."""

    def compute(*arguments: Any) -> None:
        *inputs, out = arguments
        expect(out, np.broadcast_shapes(*(x.shape for x in inputs if isinstance(x, np.ndarray))))
        store(out, function(*inputs))

    return compute


def expect(out: Tensor, shape: Ints) -> None:
    """Call this before any work whose amount the arguments decide."""
    if out.shape != tuple(shape):
        raise ValueError(f"its result has the shape {list(shape)}, not {list(out.shape)}")


def store(out: Tensor, result: Any) -> None:
    result = np.asarray(result)
    expect(out, result.shape)
    if result.dtype.kind == "c" and out.dtype.kind != "c":
        result = result.real
    out[...] = result.copy() if np.may_share_memory(out, result) else result


def store_all(outs: Sequence[Tensor], results: Sequence[Any]) -> None:
    """Copy the results first, since one output may lie over the input that the next one views."""
    require(len(outs) == len(results), f"it has {len(results)} results, not {len(outs)}")
    for out, result in zip(outs, [np.array(result) for result in results], strict=True):
        store(out, result)


def promoted(*operands: Tensor | Scalar) -> list[Tensor]:
    """Convert the operands to the type that ExecuTorch computes in.

    A tensor counts whatever its rank. A number only lifts the type to its own category, of
    booleans, integers and floats. Half precision is computed in single precision.
    """
    dtype = reduce(_common_type, (x.dtype for x in operands if isinstance(x, np.ndarray)))
    for number in (x for x in operands if not isinstance(x, np.ndarray)):
        own = np.dtype({bool: np.bool_, int: np.int64, float: np.float32}[type(number)])
        dtype = max(dtype, own, key=_category)
    dtype = np.dtype(np.float32) if dtype == np.float16 else dtype
    return [np.asarray(x).astype(dtype, copy=False) for x in operands]


def _category(dtype: np.dtype[Any]) -> int:
    return _CATEGORIES[dtype.kind]


def _common_type(a: np.dtype[Any], b: np.dtype[Any]) -> np.dtype[Any]:
    """Unlike in numpy, an integer never widens a float."""
    if is_float(a) == is_float(b):
        return np.promote_types(a, b)
    return a if is_float(a) else b


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fc"


def double(x: Tensor) -> Tensor:
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def wide(x: Tensor) -> Tensor:
    """Convert to the type that sums are kept in."""
    return double(x) if is_float(x.dtype) else x.astype(np.int64)


def axis_of(dim: int, rank: int) -> int:
    """A tensor without axes is taken to have one."""
    rank = max(rank, 1)
    require(-rank <= dim < rank, f"it has no dimension {dim}")
    return dim % rank


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """Make the subscript that applies `index` to one axis, and always gives an array."""
    return (*[slice(None)] * axis, index, ...)


def per_axis(values: Ints, count: int, least: int, name: str) -> list[int]:
    """Spell out a stride or the like, of which one value may stand for all axes."""
    require(
        len(values) in (1, count) and all(least <= value < 2**31 for value in values),
        f"its {name} cannot be {list(values)}",
    )
    return list(values) * (count // len(values))


def reads_input(x: Tensor, *_: Any) -> Effort:
    return Effort(x.size)
