"""The `quantized_decomposed` operators, which convert between floats and integers."""

import numpy as np

from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.runtime.node import require
from npusim.arrays import Array


@np.errstate(all="ignore")
def quantize_per_tensor(
    real: Array, scale: float, zero_point: int, low: int, high: int, _dtype: int, out: Array
) -> None:
    """Unlike TFLite, this multiplies by the inverse scale and rounds halves to even."""
    require(real.dtype.kind == "f" and out.dtype.kind in "iu", "expects floats to integers")
    require(real.shape == out.shape, "the output has the wrong shape")
    steps = np.empty_like(real, np.float32)
    np.multiply(real, np.float32(1) / np.float32(scale), out=steps)
    np.rint(steps, out=steps)
    if np.isnan(steps.min(initial=0)):
        steps[np.isnan(steps)] = 0  # Arm's conversion to an integer turns NaN into 0.
    steps += np.float32(zero_point)
    if out.itemsize > 2:
        steps = steps.astype(np.float64)  # A float32 cannot hold the largest int32.
    out[...] = steps.clip(low, high, out=steps)


@np.errstate(all="ignore")
def dequantize_per_tensor(quantised: Array, scale: float, zero_point: int, *rest: Array) -> None:
    require(len(rest) in (4, 5), "has an unknown list of arguments")
    out = rest[-1]
    require(quantised.dtype.kind in "iu" and out.dtype.kind == "f", "expects integers to floats")
    require(quantised.shape == out.shape, "the output has the wrong shape")
    steps = (quantised.astype(np.int64) - zero_point).astype(np.float32)
    np.multiply(steps, np.float32(scale), out=out)


KERNELS = {
    "quantized_decomposed::quantize_per_tensor.out": Kernel(quantize_per_tensor, "QUANTIZE"),
    "quantized_decomposed::dequantize_per_tensor.out": Kernel(dequantize_per_tensor, "DEQUANTIZE"),
}
