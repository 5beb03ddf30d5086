"""QUANTIZE and DEQUANTIZE, which stand at the ends of a model with float inputs or outputs."""

import numpy as np

from firmware_model.runtime.arithmetic import Multiplier, round_half_away, saturate
from firmware_model.runtime.node import Kernel, Node, require


def quantize(node: Node) -> Kernel:
    (source,), (output,) = node.inputs, node.outputs
    require(source.size == output.size, "the input and the output differ in size")
    require(output.dtype.kind in "iu", "the output is not an integer")
    source, to = source.reshape(output.shape), node.output_quantization()

    def from_float() -> None:
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(round_half_away(source / np.float32(to.scale)))
        output[...] = saturate(steps + to.zero_point, output.dtype)

    if source.dtype.kind == "f":
        return from_float
    given = node.input_quantization()
    multiplier = Multiplier.of(given.scale / to.scale)

    def from_integer() -> None:
        steps = multiplier.round_twice(source.astype(np.int64) - given.zero_point)
        output[...] = saturate(steps + to.zero_point, output.dtype)

    return from_integer


def dequantize(node: Node) -> Kernel:
    (source,), (output,) = node.inputs, node.outputs
    require(source.size == output.size, "the input and the output differ in size")
    require(output.dtype.kind == "f", "the output is not a float")
    if source.dtype.kind == "f":  # weights that are stored as float16
        return lambda: np.copyto(output, source.reshape(output.shape))
    given = node.input_quantization()
    along_axis = [-1 if axis == given.axis else 1 for axis in range(source.ndim)]
    scales = np.reshape(given.scales, along_axis if len(given.scales) > 1 else ())
    zero_points = np.reshape(given.zero_points, scales.shape).astype(np.float64)
    return lambda: np.copyto(output, ((source - zero_points) * scales).reshape(output.shape))


KERNELS = {"QUANTIZE": quantize, "DEQUANTIZE": dequantize}
