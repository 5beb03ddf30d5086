"""Restate one operator so that LiteRT accepts it and computes what TFLite Micro does."""

from copy import copy
from dataclasses import replace

import numpy as np

from firmware_model.runtime.model import Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from firmware_model.tflm.schema import INT32_TYPE

# TFLite Micro moves the bytes of these without a look at their scales.
_IGNORE_SCALES = frozenset({"BATCH_TO_SPACE_ND", "FILL", "MIRROR_PAD", "PACK", "UNPACK"})
# TFLite Micro writes the int8 outputs of these on a fixed scale, whatever the file says.
FIXED_OUTPUTS = {
    "L2_NORMALIZATION": Quantization((1 / 128,), (0,)),
    "LOGISTIC": Quantization((1 / 256,), (-128,)),
    "TANH": Quantization((1 / 128,), (0,)),
}


def as_tflite_micro(alone: Subgraph) -> Subgraph:
    (operator,) = alone.operators
    dtype = alone.tensors[operator.outputs[0]].dtype
    if operator.name in _IGNORE_SCALES and dtype in (np.int8, np.int16):
        unit = Quantization((1.0,), (0,))
        return replace(alone, tensors=tuple(replace(t, quantization=unit) for t in alone.tensors))
    if operator.name in FIXED_OUTPUTS and dtype == np.int8:
        tensors, (output,) = list(alone.tensors), operator.outputs
        tensors[output] = replace(tensors[output], quantization=FIXED_OUTPUTS[operator.name])
        return replace(alone, tensors=tuple(tensors))
    if operator.name in ("ADD", "SUB") and operator.options:
        options = copy(operator.options)
        options.potScaleInt16 = False  # a shortcut for powers of two, which rounds differently
        return replace(alone, operators=(replace(operator, options=options),))
    if operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        return _with_bias(alone)
    return alone


def _with_bias(alone: Subgraph) -> Subgraph:
    """Add the bias that LiteRT needs. For a depthwise convolution of int16, it has 64 bits."""
    (operator,) = alone.operators
    source, weights, bias = (*operator.inputs, -1)[:3]
    output, depthwise = alone.tensors[operator.outputs[0]], operator.name != "CONV_2D"
    if bias < 0:
        narrow = not depthwise and operator.options.quantizedBiasType == INT32_TYPE
        wide = output.dtype == np.int16 and not narrow
        dtype = "float32" if output.dtype.kind == "f" else "int64" if wide else "int32"
        values, quantization = np.zeros(output.shape[-1], dtype), None
        given, stored = alone.tensors[source].quantization, alone.tensors[weights].quantization
        if given and stored:
            quantization = Quantization((given.scale * stored.scale,), (0,))
    elif (stated := alone.tensors[bias]).data:
        values, quantization = stated.values.ravel(), stated.quantization
    else:
        return alone
    if depthwise and output.dtype == np.int16:
        values = values.astype(np.int64)
    elif output.dtype == np.int16 and values.dtype == np.int32:
        options = copy(operator.options)
        options.quantizedBiasType = INT32_TYPE  # before 2.4, LiteRT goes by this and not the bias
        operator = replace(operator, options=options)
    tensor = Tensor("bias", values.shape, values.dtype, quantization, values.tobytes())
    operator = replace(operator, inputs=(source, weights, len(alone.tensors)))
    return replace(alone, tensors=(*alone.tensors, tensor), operators=(operator,))
