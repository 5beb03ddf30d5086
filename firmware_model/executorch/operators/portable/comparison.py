"""Comparisons, logic, and choices between elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.executorch.operators.portable.tensors import (
    Positions,
    Scalar,
    Tensor,
    elementwise,
    kernel,
    promoted,
)


def _comparison(relation: Callable[..., Any], same: Positions) -> Kernel:
    return kernel(elementwise(lambda a, b: relation(*promoted(a, b))), "GREATER", same=same)


def _where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    a, b = promoted(a, b)
    return np.where(condition, a, b)


def _masked_fill(x: Tensor, mask: Tensor, value: Scalar) -> Tensor:
    return np.where(mask, np.asarray(value).astype(x.dtype), x)


_RELATIONS = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
_LOGIC = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}

KERNELS = {
    **{f"{name}.Tensor_out": _comparison(f, (0, 1, -1)) for name, f in _RELATIONS.items()},
    **{f"{name}.Scalar_out": _comparison(f, (0, -1)) for name, f in _RELATIONS.items()},
    **{f"logical_{name}.out": _comparison(f, (0, 1, -1)) for name, f in _LOGIC.items()},
    "logical_not.out": kernel(elementwise(np.logical_not), "EQUAL"),
    "isinf.out": kernel(elementwise(np.isinf), "EQUAL"),
    "isnan.out": kernel(elementwise(np.isnan), "EQUAL"),
    "where.self_out": kernel(elementwise(_where), "GREATER", same=(0, 1, 2, -1)),
    "masked_fill.Scalar_out": kernel(elementwise(_masked_fill), "GREATER", same=(0, 1, -1)),
}
