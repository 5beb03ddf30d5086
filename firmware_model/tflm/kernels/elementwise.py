"""Integer operators that LiteRT lacks for a type, or works out differently from TFLite Micro."""

from collections.abc import Callable
from math import sqrt

import numpy as np

from firmware_model.runtime.arithmetic import (
    Multiplier,
    doubling_high_mul,
    round_half_away,
    saturate,
    wrap_int32,
)
from firmware_model.runtime.node import Kernel, Node, require
from npusim.arrays import Array

_SUM_FRACTION_BITS = 20


def relu6(node: Node) -> Kernel:
    """TFLite Micro clamps at the input's scale, whatever the output's scale is."""
    (source,), (output,), given = node.inputs, node.outputs, node.input_quantization()
    six = round_half_away(np.float32(6) / np.float32(given.scale)) + given.zero_point
    high = int(saturate(six, source.dtype))
    return lambda: np.copyto(output, np.clip(source, given.zero_point, high))


def zeros_like(node: Node) -> Kernel:
    return lambda: node.outputs[0].fill(0)


def squared_difference(node: Node) -> Kernel:
    """Compute the int16 form, whose zero points are 0."""
    (first, second), (output,) = node.inputs, node.outputs
    scales = [node.input_quantization(index).scale for index in range(2)]
    common = 2 * max(scales)
    from_first, from_second = (Multiplier.of(scale / common) for scale in scales)
    to_output = Multiplier.of(common**2 / node.output_quantization().scale)

    def kernel() -> None:
        difference = from_first.round_twice(first) - from_second.round_twice(second)
        output[...] = saturate(to_output.round_twice(difference**2), output.dtype)

    return kernel


def rsqrt(node: Node) -> Kernel:
    """Compute the int16 form, whose zero points are 0."""
    (source,), (output,) = node.inputs, node.outputs
    root = sqrt(node.input_quantization().scale)
    scale = Multiplier.of(1 / (root * node.output_quantization().scale))
    to_output = Multiplier(scale.mantissa, scale.shift - 20)

    def kernel() -> None:
        require(source.min(initial=0) >= 0, "it was given a negative value")
        steps = to_output.round_twice(_inverse_root(np.maximum(source, 1).astype(np.int64)))
        output[...] = np.where(source == 0, 32767, saturate(steps, output.dtype))

    return kernel


def _inverse_root(values: Array) -> Array:
    """2 ** 20 / sqrt(values), by five Newton steps in Q3.28."""
    pairs = (31 - np.frexp(values)[1].astype(np.int64)) // 2 - 1
    half, root = values << 2 * pairs >> 2, np.full_like(values, 1 << 28)
    for _ in range(5):
        cube = saturate(doubling_high_mul(doubling_high_mul(root, root), root) << 6, np.int32)
        root = (doubling_high_mul(3 << 27, root) - doubling_high_mul(half, cube)) << 3
    mantissa = doubling_high_mul(root, round(2**30.5)) << np.maximum(pairs - 11, 0)
    inverse = Multiplier(wrap_int32(mantissa), 20 + np.minimum(pairs - 11, 0))
    return np.where(values == 1, 1 << 20, inverse.round_twice(np.ones_like(values)))


def add_n(node: Node) -> Kernel:
    return _sum(node, lambda zero: sum(term.astype(np.int64) - zero for term in node.inputs))


def cumsum(node: Node) -> Kernel:
    (source, axis), options = node.inputs, node.operator.options

    def totals(zero: int) -> Array:
        terms, along = source.astype(np.int64) - zero, axis.item()
        running = terms.cumsum(along)
        if options.reverse:
            running = terms.sum(along, keepdims=True) - running + terms
        return np.asarray(running - terms if options.exclusive else running)

    return _sum(node, totals)


def _sum(node: Node, totals: Callable[[int], Array | int]) -> Kernel:
    """TFLite Micro starts these sums from minus the zero point, not from 0."""
    (output,), given, to = node.outputs, node.input_quantization(), node.output_quantization()
    to_output = Multiplier.of(2 * given.scale / (2**_SUM_FRACTION_BITS * to.scale))

    def kernel() -> None:
        total = np.asarray(totals(given.zero_point) - given.zero_point) << _SUM_FRACTION_BITS - 1
        output[...] = saturate(to_output.round_twice(total) + to.zero_point, output.dtype)

    return kernel
