"""Activation functions and softmax."""

import math
from typing import Any

import numpy as np

from firmware_model.executorch.operators.portable.arithmetic import clamp, erf
from firmware_model.executorch.operators.portable.tensors import (
    Scalar,
    Tensor,
    axis_of,
    double,
    kernel,
    promoted,
    returning,
)
from firmware_model.runtime.node import require


def _sigmoid(x: Tensor) -> Any:
    return 1 / (1 + np.exp(-double(x)))


def _hardtanh(x: Tensor, low: Scalar, high: Scalar) -> Any:
    """The bounds take the tensor's type, whereas those of `clamp` can promote it."""
    return clamp(x, np.asarray(x.dtype.type(low)), np.asarray(x.dtype.type(high)))


def _leaky_relu(x: Tensor, slope: Scalar) -> Tensor:
    x, factor = promoted(x, slope)
    return np.where(x >= 0, x, x * factor)


def _elu(x: Tensor, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Any:
    x = double(x)
    return scale * np.where(x > 0, x, alpha * np.expm1(x * input_scale))


def _gelu(x: Tensor, approximate: str) -> Any:
    require(approximate in ("none", "tanh"), f"it has no approximation {approximate!r}")
    x = double(x)
    if approximate == "tanh":
        gate = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    else:
        gate = erf(x / math.sqrt(2))
    return np.where(x == -np.inf, 0, x * (1 + gate) / 2)


def _glu(x: Tensor, dim: int) -> Any:
    value, gate = np.split(x, 2, axis_of(dim, x.ndim))
    return value * _sigmoid(gate)


def _logit(x: Tensor, eps: float | None) -> Any:
    x = double(x if eps is None else clamp(x, eps, 1 - eps))
    return np.log(x / (1 - x))


def _log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Any:
    require(not half_to_float, "it cannot widen half precision")
    axis = axis_of(dim, x.ndim)
    rows = np.atleast_1d(double(x))
    rows -= rows.max(axis, keepdims=True, initial=-np.inf)
    return (rows - np.log(np.exp(rows).sum(axis, keepdims=True))).reshape(x.shape)


KERNELS = {
    "relu.out": kernel(returning(lambda x: np.maximum(x, 0)), "RELU"),
    "hardtanh.out": kernel(returning(_hardtanh), "RELU6"),
    "leaky_relu.out": kernel(returning(_leaky_relu), "LEAKY_RELU"),
    "elu.out": kernel(returning(_elu), "LOGISTIC"),
    "gelu.out": kernel(returning(_gelu), "TANH"),
    "glu.out": kernel(returning(_glu), "LOGISTIC", misread=(0, -1), axis=1),
    "sigmoid.out": kernel(returning(_sigmoid), "LOGISTIC"),
    "logit.out": kernel(returning(_logit), "LOGISTIC"),
    "_log_softmax.out": kernel(returning(_log_softmax), "LOG_SOFTMAX", misread=(0, -1), axis=1),
    "_softmax.out": kernel(
        returning(lambda *inputs: np.exp(_log_softmax(*inputs))), "SOFTMAX", misread=(0, -1), axis=1
    ),
}
