"""Quantised ABS, MUL and SUM, which LiteRT rounds as TFLite Micro does only from 2.4 on."""

import numpy as np

from firmware_model.runtime.arithmetic import Multiplier, saturate
from firmware_model.runtime.node import Kernel, Node, Resolver
from firmware_model.tflm.kernels.dense import activation_range


def resolver(node: Node) -> Resolver | None:
    own = {"ABS": _absolute, "MUL": _multiply, "SUM": _sum}.get(node.operator.name)
    is_narrow = own and node.inputs[0].dtype.name in ("int8", "int16")
    return own if is_narrow and node.output_tensor().quantization else None


def _absolute(node: Node) -> Kernel:
    (source,), (output,) = node.inputs, node.outputs
    given, to = node.input_quantization(), node.output_quantization()
    # TFLite Micro's Python package divides these in double precision.
    multiplier = Multiplier.of(given.scale / to.scale)

    def kernel() -> None:
        steps = multiplier.round_twice(abs(source.astype(np.int64) - given.zero_point))
        output[...] = saturate(steps + to.zero_point, output.dtype).reshape(output.shape)

    return kernel


def _multiply(node: Node) -> Kernel:
    (first, second), (output,) = node.inputs, node.outputs
    left, right = node.input_quantization(0), node.input_quantization(1)
    to = node.output_quantization()
    multiplier = Multiplier.of(left.scale * right.scale / to.scale)
    low, high = activation_range(node)

    def kernel() -> None:
        centred = first.astype(np.int64) - left.zero_point
        products = centred * (second.astype(np.int64) - right.zero_point)
        steps = multiplier.round_twice(products) + to.zero_point
        output[...] = np.clip(steps, low, high).reshape(output.shape)

    return kernel


def _sum(node: Node) -> Kernel:
    (source, axes), (output,) = node.inputs, node.outputs
    given, to = node.input_quantization(), node.output_quantization()
    multiplier, every_axis = Multiplier.of(given.scale / to.scale), range(source.ndim)

    def kernel() -> None:
        summed = tuple({every_axis[axis] for axis in axes.ravel().tolist() if source.ndim})
        sums = (source.astype(np.int64) - given.zero_point).sum(summed)
        steps = multiplier.round_twice(sums) + to.zero_point
        output[...] = saturate(steps, output.dtype).reshape(output.shape)

    return kernel
