"""The `cortex_m` operators, most of which call CMSIS-NN.

Where ExecuTorch's Python definition of one differs from its C kernel, this follows the C.
"""

import numpy as np

from firmware_model.executorch.operators.cortex_m import elementwise, matrix, movement, pooling
from firmware_model.executorch.operators.cortex_m.softmax import softmax
from firmware_model.executorch.operators.quantized import dequantizer, quantizer
from firmware_model.executorch.operators.signature import checked

_UNUSED = np.empty(0, np.uint8)
_SCRATCH = [{"_scratch": _UNUSED}]

_KERNELS = {
    "quantize_per_tensor": checked(elementwise.quantize, "QUANTIZE", repeater=quantizer),
    "dequantize_per_tensor": checked(elementwise.dequantize, "DEQUANTIZE", repeater=dequantizer),
    "quantized_add": checked(elementwise.add, "ADD", added=[{"low": -128, "high": 127}]),
    "quantized_mul": checked(elementwise.mul, "MUL"),
    "quantized_div": checked(elementwise.div, "DIV"),
    "quantized_activation": checked(elementwise.look_up, "GATHER"),
    "minimum": checked(elementwise.minimum, "MINIMUM"),
    "maximum": checked(elementwise.maximum, "MAXIMUM"),
    "softmax": checked(softmax, "SOFTMAX"),
    "transpose": checked(movement.transpose, "TRANSPOSE"),
    "pad": checked(movement.pad, "PAD"),
    "quantized_linear": checked(matrix.linear, "FULLY_CONNECTED", matrix.linear_effort),
    "quantized_batch_matmul": checked(
        matrix.batch_matmul, "BATCH_MATMUL", matrix.batch_matmul_effort, _SCRATCH
    ),
    "quantized_conv2d": checked(matrix.conv, "CONV_2D", matrix.conv_effort, _SCRATCH),
    "quantized_depthwise_conv2d": checked(
        matrix.depthwise_conv, "DEPTHWISE_CONV_2D", matrix.conv_effort, _SCRATCH
    ),
    "quantized_transpose_conv2d": checked(
        matrix.transpose_conv,
        "TRANSPOSE_CONV",
        matrix.transpose_conv_effort,
        [{"_scratch": _UNUSED, "_output_scratch": _UNUSED}],
    ),
    "quantized_avg_pool2d": checked(
        pooling.average, "AVERAGE_POOL_2D", pooling.effort, [{"ceil_mode": False}, *_SCRATCH]
    ),
    "quantized_max_pool2d": checked(pooling.maximum, "MAX_POOL_2D", pooling.effort),
}
KERNELS = {f"cortex_m::{name}.out": kernel for name, kernel in _KERNELS.items()}
