"""The elementwise modes, on operands whose zero points have been taken off."""

from functools import partial

import numpy as np

from npusim.arrays import Array
from npusim.functional.feature_maps import load
from npusim.functional.output_stage import OutputWriter
from npusim.functional.recipe import Recipe
from npusim.functional.scaling import apply_scale, rounding_offsets
from npusim.program.operands import Operand
from npusim.program.operations import Elementwise, Kernel, Rounding
from npusim.program.operations import ElementwiseMode as Mode

_UFUNCS: dict[Mode, np.ufunc] = {
    Mode.MUL: np.multiply,
    Mode.ADD: np.add,
    Mode.SUB: np.subtract,
    Mode.MIN: np.minimum,
    Mode.MAX: np.maximum,
    Mode.AND: np.bitwise_and,
    Mode.OR: np.bitwise_or,
    Mode.XOR: np.bitwise_xor,
    Mode.ABS: np.absolute,
    Mode.NOT: np.invert,
}
_COMPARISONS: dict[Mode, np.ufunc] = {
    Mode.CMP_EQ: np.equal,
    Mode.CMP_NE: np.not_equal,
    Mode.CMP_GE: np.greater_equal,
    Mode.CMP_GT: np.greater,
}


def combine(recipe: Recipe, kernel: Kernel, elementwise: Elementwise, writer: OutputWriter) -> None:
    assert kernel.ifm
    mode, operands = elementwise.mode, [kernel.ifm, *filter(None, [kernel.ifm2])]
    sources = [load(recipe, operand, f"ifm{n}") for n, operand in enumerate(operands, 1)]
    for rows, values in writer.bands():
        parts = [source[rows] if len(source) > 1 else source for source in sources]
        a = _widen(recipe, kernel.ifm, parts[0], values)
        if mode is Mode.LRELU:
            _leaky_relu(recipe, a, elementwise)
            continue
        apply_scale(recipe, a, elementwise.scales[0])
        arguments = [a]
        if kernel.ifm2:
            b = _widen(recipe, kernel.ifm2, parts[1], recipe.scratch("b", parts[1].shape, np.int64))
            apply_scale(recipe, b, elementwise.scales[1])
            arguments.append(b)
        if mode is Mode.SHR and kernel.output.scale.rounding is Rounding.NATURAL:
            _shift_right_halves_up(recipe, a, arguments[1])
        elif mode in _UFUNCS:
            recipe.call(_UFUNCS[mode], *arguments, out=values)
        else:
            width = 8 * kernel.ifm.dtype.itemsize
            rounding = kernel.output.scale.rounding
            recipe.compute(values, partial(_formula, mode, rounding, width, a, arguments[-1]))


def _widen(recipe: Recipe, operand: Operand, source: Array, values: Array) -> Array:
    recipe.copy(values, source)
    if operand.zero_point:
        recipe.update(values, np.subtract, operand.zero_point)
    return values


def _leaky_relu(recipe: Recipe, values: Array, elementwise: Elementwise) -> None:
    negative = recipe.scratch("b", values.shape, np.int64)
    recipe.call(np.minimum, values, 0, out=negative)
    recipe.update(values, np.subtract, negative)
    for half, scale in zip((values, negative), elementwise.scales, strict=True):
        apply_scale(recipe, half, scale)  # every rounding leaves the other half's zeros at zero
    recipe.update(values, np.add, negative)


def _shift_right_halves_up(recipe: Recipe, values: Array, shifts: Array) -> None:
    """Compute ((2x >> n) + 1) >> 1. Every softmax does this, so it has a fast path."""
    recipe.update(shifts, np.bitwise_and, 63)
    recipe.update(values, np.add, values)
    recipe.update(values, np.right_shift, shifts)
    recipe.update(values, np.add, 1)
    recipe.update(values, np.right_shift, 1)


def _formula(mode: Mode, rounding: Rounding, width: int, a: Array, b: Array) -> Array:
    result: Array
    match mode:
        case Mode.CLZ:
            result = 32 - np.frexp(a & 0xFFFFFFFF)[1]
        case Mode.SHR:
            offset, negative_offset = rounding_offsets(rounding, b & 63)
            result = (a + np.where(a < 0, negative_offset, offset)) >> (b & 63)
        case Mode.SHL:
            result = a << (b & 31)
        case Mode.LSR:
            result = (a & (1 << width) - 1) >> (b & 31)
        case Mode.DIV:  # toward zero
            result = np.sign(a) * np.sign(b) * (np.abs(a) // np.maximum(np.abs(b), 1))
        case Mode.AND_NOT:
            result = a & ~b
        case _:
            result = -_COMPARISONS[mode](a, b).astype(np.int64)
    return result
