"""A vector of 16 integers as a numba type, so that no kernel depends on a loop being vectorised.

Arithmetic wraps as numpy's does. LLVM chooses the instructions, for any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from npusim.functional.fast.plan import LANES


class Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _vector(lanes.element.bitwidth))


def _vector(bits: int, count: int = LANES) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_vector(32, len(order)), order))


def _repeated(builder: Any, value: Any) -> Any:
    empty = ir.Constant(_vector(value.type.width), None)
    return _shuffled(builder, builder.insert_element(empty, value, ir.IntType(32)(0)), [0] * LANES)


def _at(builder: Any, pointer: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer())


def _emitting(signature: Any, emit: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    return signature, lambda _context, builder, _signature, values: emit(builder, *values)


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    kind = ir.IntType(dtype.dtype.bitwidth).as_pointer()
    return _emitting(
        types.CPointer(dtype.dtype)(types.int64, dtype),
        lambda builder, address, _: builder.inttoptr(address, kind),
    )


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    kind = _vector(array.dtype.bitwidth)
    return _emitting(
        Lanes(array.dtype)(array, types.int64),
        lambda builder, array, index: builder.load(_at(builder, array, index, kind), align=1),
    )


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Convert to the array's type, and store."""

    def emit(builder: Any, start: Any, index: Any, values: Any) -> None:
        values = _converted(builder, values, lanes.element, array.dtype)
        builder.store(values, _at(builder, start, index, values.type), align=1)

    return _emitting(types.void(array, types.int64, lanes), emit)


@intrinsic
def splat(_: Any, value: Any, dtype: Any) -> Any:
    return _emitting(
        Lanes(dtype.dtype)(dtype.dtype, dtype), lambda builder, value, _: _repeated(builder, value)
    )


@intrinsic
def convert(_: Any, lanes: Any, dtype: Any) -> Any:
    return _emitting(
        Lanes(dtype.dtype)(lanes, dtype),
        lambda builder, values, _: _converted(builder, values, lanes.element, dtype.dtype),
    )


def _converted(builder: Any, values: Any, old: Any, new: Any) -> Any:
    extend = builder.sext if old.signed else builder.zext
    return (builder.trunc if new.bitwidth < old.bitwidth else extend)(values, _vector(new.bitwidth))


@intrinsic
def take(_: Any, array: Any, indices: Any) -> Any:
    def emit(builder: Any, start: Any, indices: Any) -> Any:
        values = ir.Constant(_vector(array.dtype.bitwidth), None)
        for lane in map(ir.IntType(32), range(LANES)):
            value = builder.load(builder.gep(start, [builder.extract_element(indices, lane)]))
            values = builder.insert_element(values, value, lane)
        return values

    return _emitting(Lanes(array.dtype)(array, indices), emit)


@intrinsic
def dot_pair(_: Any, values: Any, index: Any, weights: Any, first: Any) -> Any:
    """Multiply two 16-bit values by a pair of weights for each lane. It is x86's `pmaddwd`."""

    def emit(builder: Any, values: Any, index: Any, weights: Any, first: Any) -> Any:
        narrow, wide = _vector(16, 2 * LANES), _vector(32, 2 * LANES)
        pair = builder.load(_at(builder, values, index, ir.IntType(32)), align=1)
        left = builder.bitcast(_repeated(builder, pair), narrow)
        right = builder.load(_at(builder, weights, first, narrow), align=1)
        products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
        even, odd = (_shuffled(builder, products, [*range(n, 2 * LANES, 2)]) for n in (0, 1))
        return builder.add(even, odd)

    return _emitting(Lanes(types.int32)(values, types.int64, weights, types.int64), emit)


@intrinsic
def shift_unsigned(_: Any, lanes: Any, shifts: Any) -> Any:
    return _emitting(lanes(lanes, lanes), ir.IRBuilder.lshr)


@intrinsic
def leading_zeros(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, values: Any) -> Any:
        kind, name = values.type, f"llvm.ctlz.v{LANES}{values.type.element}"
        count = builder.module.declare_intrinsic(
            name, fnty=ir.FunctionType(kind, [kind, ir.IntType(1)])
        )
        return builder.call(count, [values, ir.IntType(1)(0)])

    return _emitting(lanes(lanes), emit)


def _choosing(comparison: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.icmp_signed(comparison, a, b), a, b)

    return intrinsic(lambda _, a, b: _emitting(a(a, a), emit))


def _overload(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Define a function of two signed vectors of one type."""
    type_callable(function)(lambda _: lambda a, b: a if isinstance(a, Lanes) and a == b else None)
    lower_builtin(function, Lanes, Lanes)(lambda _c, builder, _s, values: emit(builder, *values))


_overload(operator.add, ir.IRBuilder.add)
_overload(operator.sub, ir.IRBuilder.sub)
_overload(operator.mul, ir.IRBuilder.mul)
_overload(operator.and_, ir.IRBuilder.and_)
_overload(operator.lshift, ir.IRBuilder.shl)
_overload(operator.rshift, ir.IRBuilder.ashr)
_overload(operator.truediv, ir.IRBuilder.sdiv)  # toward zero, as in C
minimum, maximum = _choosing("<"), _choosing(">")
