"""The kernels of the operators that a `.pte` keeps on the CPU.

Unlike TFLite, ExecuTorch quantises by the inverse scale and rounds halves to even, in float32.
The cortex_m operators' Helium loop fuses that multiplication with the rounding, so on a board
a value within one float32 rounding of a half may land one step away.
"""

from dataclasses import dataclass

import numpy as np

from firmware_model.runtime.node import Kernel, Node, Resolver, require

TRANSPOSE = "TRANSPOSE"  # a change of dim order, in a copy or on the way to or from a delegate


@dataclass(frozen=True)
class QuantizeOptions:
    scale: float
    zero_point: int
    quant_min: int
    quant_max: int


def quantize_per_tensor(node: Node) -> Kernel:
    options: QuantizeOptions = node.operator.options
    (real,), (quantised,) = node.inputs, node.outputs
    require(real.dtype.kind == "f" and quantised.dtype.kind in "iu", "expects floats to integers")
    with np.errstate(all="ignore"):
        inverse_scale = np.float32(1) / np.float32(options.scale)

    def run() -> None:
        with np.errstate(all="ignore"):
            steps = np.rint((real * inverse_scale).astype(np.float32, copy=False))
        # Arm's conversion to an integer turns NaN into 0.
        shifted = np.where(np.isnan(steps), 0, steps).astype(np.float64) + options.zero_point
        quantised[...] = np.clip(shifted, options.quant_min, options.quant_max)

    return run


def dequantize_per_tensor(node: Node) -> Kernel:
    options: QuantizeOptions = node.operator.options
    (quantised,), (real,) = node.inputs, node.outputs
    require(quantised.dtype.kind in "iu" and real.dtype.kind == "f", "expects integers to floats")

    def run() -> None:
        steps = (quantised.astype(np.int64) - options.zero_point).astype(np.float32)
        with np.errstate(all="ignore"):
            real[...] = steps * np.float32(options.scale)

    return run


def transpose(node: Node) -> Kernel:
    (source, axes), (target,) = node.inputs, node.outputs
    permuted = source.transpose(axes.tolist())
    return lambda: np.copyto(target, permuted)


CONVERSIONS: dict[str, Resolver] = {
    f"{library}::{kernel.__name__}": kernel
    for library in ("quantized_decomposed", "cortex_m")
    for kernel in (quantize_per_tensor, dequantize_per_tensor)
}
KERNELS = CONVERSIONS | {TRANSPOSE: transpose}
