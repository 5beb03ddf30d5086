"""The `cortex_m` operators, which call CMSIS-NN."""

from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.executorch.operators.quantized import dequantize_per_tensor, quantize_per_tensor

KERNELS = {
    "cortex_m::quantize_per_tensor.out": Kernel(quantize_per_tensor, "QUANTIZE"),
    "cortex_m::dequantize_per_tensor.out": Kernel(dequantize_per_tensor, "DEQUANTIZE"),
}
