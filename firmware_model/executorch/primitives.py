"""The operators that are built into the runtime. They work on numbers, and rename tensors.

Each takes all of its call's arguments, and returns the new value of the last.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from firmware_model.executorch.method import MOVE
from firmware_model.runtime.node import require
from npusim.arrays import Array

COPY_INDEX = "executorch_prim::et_copy_index"  # it writes its first argument
READ_SCALAR = "aten::_local_scalar_dense"
VIEW = "executorch_prim::et_view"


def _view(source: Array, _: list[int], like: Array) -> Array:
    require(source.nbytes == like.nbytes, "the view differs in size from its tensor")
    return np.ndarray(like.shape, like.dtype, source.ravel("K").data, strides=like.strides)


def _copy_index(rows: Array, row: Array, index: int) -> int:
    require(index >= 0 and rows.shape[1:] == row.shape, "the row does not fit")
    rows[index] = row
    return index


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        require(all(isinstance(each, int | float) for each in arguments), "it takes numbers")
        result = function(*arguments[:-1])
        require(isinstance(result, float) or abs(result) < 1 << 63, "the result overflows")
        return result

    return call


_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "truediv")},
    **{name: getattr(operator, name) for name in ("neg", "eq", "gt", "lt", "ge", "le")},
    "mod": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),  # It is C's remainder.
    "ceil": math.ceil,
    "round": round,
    "trunc": math.trunc,
    "sym_max": max,
    "sym_min": min,
    "sym_float": float,
    "sym_int": int,
    "sym_not": operator.not_,
    "sym_ite": lambda condition, a, b: a if condition else b,
}
PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{f"executorch_prim::{name}": _on_numbers(each) for name, each in _ON_NUMBERS.items()},
    "aten::sym_size": lambda tensor, axis, _: tensor.shape[axis],
    "aten::sym_numel": lambda tensor, _: tensor.size,
    READ_SCALAR: lambda tensor, _: tensor.flat[0].item(),
    VIEW: _view,
    COPY_INDEX: _copy_index,
    MOVE: lambda source, _: source,
}
