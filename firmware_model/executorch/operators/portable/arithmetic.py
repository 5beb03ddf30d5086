"""Arithmetic, mathematical functions and bit operations on each element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.executorch.operators.portable.tensors import (
    Scalar,
    Tensor,
    double,
    elementwise,
    is_float,
    kernel,
    promoted,
)
from firmware_model.runtime.node import require

Operand = Tensor | Scalar


def erf(x: Tensor) -> Tensor:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _add(a: Tensor, b: Operand, alpha: Scalar) -> Any:
    a, b = promoted(a, b)
    return a + np.asarray(alpha).astype(a.dtype) * b


def _subtract(a: Operand, b: Operand, alpha: Scalar) -> Any:
    a, b = promoted(a, b)
    return a - np.asarray(alpha).astype(a.dtype) * b


def _dividing(a: Tensor, b: Operand) -> list[Tensor]:
    a, b = promoted(a, b)
    require(is_float(b.dtype) or b.all(), "it divides an integer by zero")
    return [a, b]


def _divide(a: Tensor, b: Operand, rounding: str | None = None) -> Any:
    if rounding is None:
        a, b, _ = promoted(a, b, 1.0)
        return a / b
    require(rounding in ("floor", "trunc"), f"it has no rounding mode {rounding!r}")
    a, b = _dividing(a, b)
    if not is_float(a.dtype):
        return a // b if rounding == "floor" else (a - np.fmod(a, b)) // b
    if rounding == "trunc":
        return np.trunc(a / b)
    # Unlike PyTorch, ExecuTorch does not round this quotient, and ignores the sign of a zero.
    rest = np.fmod(a, b)
    quotient = (a - rest) / b - ((rest != 0) & (np.signbit(rest) != np.signbit(b)))
    return np.where(b == 0, np.copysign(np.inf, a), quotient)


def _remainder(a: Tensor, b: Operand) -> Any:
    """For integers ExecuTorch uses C's `%`, which has the dividend's sign, unlike PyTorch's."""
    a, b = _dividing(a, b)
    return np.remainder(a, b) if is_float(a.dtype) else np.fmod(a, b)


def _fmod(a: Tensor, b: Operand) -> Any:
    return np.fmod(*_dividing(a, b))


def _power(a: Operand, b: Operand) -> Any:
    """ExecuTorch raises integers as floats too."""
    return np.power(*map(double, promoted(a, b)))


def clamp(x: Tensor, low: Operand | None, high: Operand | None) -> Any:
    require(low is not None or high is not None, "it has neither a lower nor an upper bound")
    for limit, bound in ((np.maximum, low), (np.minimum, high)):
        if bound is not None:
            if isinstance(bound, int) and x.dtype.kind in "iu":
                x.dtype.type(bound)  # This refuses a bound that the type cannot hold.
            x = np.asarray(limit(*promoted(x, bound)))
    return x


def _keeping_integers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(x) if is_float(x.dtype) else x


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *inputs: function(*map(double, inputs))


def _in_common_type(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: function(*promoted(a, b))


def _unary(function: Callable[..., Any], like: str) -> Kernel:
    return kernel(elementwise(function), like)


def _binary(function: Callable[..., Any], like: str) -> Kernel:
    return kernel(elementwise(function), like, same=(0, 1, -1))


_TRANSCENDENTAL: dict[str, Callable[..., Any]] = {
    "acos": np.arccos, "acosh": np.arccosh, "asin": np.arcsin, "asinh": np.arcsinh,
    "atan": np.arctan, "atanh": np.arctanh, "cos": np.cos, "cosh": np.cosh, "erf": erf,
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log10": np.log10, "log1p": np.log1p,
    "log2": np.log2, "sin": np.sin, "sinh": np.sinh, "tan": np.tan, "tanh": np.tanh,
}  # fmt: skip
_ROUNDING = {"ceil": np.ceil, "floor": np.floor, "round": np.rint, "trunc": np.trunc}
_BITWISE = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_SHIFTS = {"left": np.left_shift, "right": np.right_shift}

KERNELS = {
    "add.out": _binary(_add, "ADD"),
    "add.Scalar_out": _unary(_add, "ADD"),
    "sub.out": _binary(_subtract, "SUB"),
    "sub.Scalar_out": _unary(_subtract, "SUB"),
    "rsub.Scalar_out": _unary(lambda a, b, alpha: _subtract(b, a, alpha), "SUB"),
    "mul.out": _binary(_in_common_type(np.multiply), "MUL"),
    "mul.Scalar_out": _unary(_in_common_type(np.multiply), "MUL"),
    "div.out": _binary(_divide, "DIV"),
    "div.out_mode": _binary(_divide, "DIV"),
    "div.Scalar_out": _unary(_divide, "DIV"),
    "div.Scalar_mode_out": _unary(_divide, "DIV"),
    "floor_divide.out": _binary(lambda a, b: _divide(a, b, "floor"), "DIV"),
    "remainder.Tensor_out": _binary(_remainder, "DIV"),
    "remainder.Scalar_out": _unary(_remainder, "DIV"),
    "fmod.Tensor_out": _binary(_fmod, "DIV"),
    "fmod.Scalar_out": _unary(_fmod, "DIV"),
    "pow.Tensor_Tensor_out": _binary(_power, "TANH"),
    "pow.Tensor_Scalar_out": _unary(_power, "TANH"),
    "pow.Scalar_out": kernel(elementwise(_power), "TANH", same=(1, -1)),
    "atan2.out": _binary(_in_double(np.arctan2), "TANH"),
    "maximum.out": _binary(_in_common_type(np.maximum), "MAXIMUM"),
    "minimum.out": _binary(_in_common_type(np.minimum), "MINIMUM"),
    "clamp.out": _unary(clamp, "RELU6"),
    "clamp.Tensor_out": kernel(elementwise(clamp), "RELU6", same=(0, 1, 2, -1)),
    "abs.out": _unary(np.abs, "RELU"),
    "neg.out": _unary(np.negative, "RELU"),
    "sign.out": _unary(lambda x: x if x.dtype == bool else np.sign(x), "RELU"),
    "_conj_physical.out": _unary(np.conjugate, "RELU"),
    "reciprocal.out": _unary(_in_double(np.reciprocal), "DIV"),
    "sqrt.out": _unary(_in_double(np.sqrt), "RSQRT"),
    "rsqrt.out": _unary(lambda x: 1 / np.sqrt(double(x)), "RSQRT"),
    "bitwise_not.out": _unary(np.invert, "ADD"),
    **{f"{name}.out": _unary(_in_double(f), "TANH") for name, f in _TRANSCENDENTAL.items()},
    **{f"{name}.out": _unary(_keeping_integers(f), "RELU") for name, f in _ROUNDING.items()},
}
for _name, _function in _BITWISE.items():
    KERNELS[f"bitwise_{_name}.Tensor_out"] = _binary(_in_common_type(_function), "ADD")
    KERNELS[f"bitwise_{_name}.Scalar_out"] = _unary(_in_common_type(_function), "ADD")
for _name, _shift in _SHIFTS.items():
    KERNELS[f"bitwise_{_name}_shift.Tensor_out"] = _binary(_in_common_type(_shift), "ADD")
    KERNELS[f"bitwise_{_name}_shift.Tensor_Scalar_out"] = _unary(_in_common_type(_shift), "ADD")
