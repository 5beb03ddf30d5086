"""What TFLite Micro's reference kernels ask of scales and zero points."""

from collections.abc import Callable
from math import log2

from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.kernels.rewrites import FIXED_OUTPUTS
from firmware_model.tflm.support.layer import (
    QUANTISED,
    Layer,
    Rule,
    scale,
    scale_count,
    type_of,
    zero_point,
)
from firmware_model.tflm.support.shapes import COMPARISONS, CONVOLUTIONS, LSTM

_REQUANTISE = "quantise the model again with TensorFlow Lite's converter"
_UNSCALED = "on a tensor that lacks a scale or a zero point"
_POOLS = "AVERAGE_POOL_2D MAX_POOL_2D"


def symmetric(operators: str, *, silent: bool = False) -> Rule:
    def broken(layer: Layer) -> bool:
        return any(zero_point(t) for t in layer.inputs + layer.outputs if type_of(t) == "int16")

    return Rule(operators, "int16", broken, "with a zero point other than 0", _REQUANTISE, silent)


def symmetric_weights(operators: str, ignores_zero_point: Callable[[Layer], bool]) -> Rule:
    return Rule(
        operators,
        QUANTISED,
        lambda x: zero_point(x.input(1)) and ignores_zero_point(x),
        "whose weights have a zero point other than 0",
        "quantise the weights symmetrically",
        silent=True,
    )


def _lacks_a_scale(layer: Layer) -> bool:
    """A converter gives a scale of 0 to an input that is all zeros, and most kernels take that."""
    unscaled = [tensor for tensor in layer.inputs if not scale_count(tensor)]
    unscaled += [tensor for tensor in layer.outputs if not scale(tensor)]
    return any(type_of(tensor) in ("int4", "int8", "int16", "uint8") for tensor in unscaled)


def _differ(*tensors: Tensor) -> bool:
    return len({(scale(tensor), zero_point(tensor)) for tensor in tensors}) > 1


def _pool_rescales(layer: Layer) -> bool:
    source, output = layer.source, layer.output
    return abs(scale(source) - scale(output)) > 1e-6 or zero_point(source) != zero_point(output)


def _sum_overflows(layer: Layer) -> bool:
    """The sum is kept with spare bits, and the multiplier that removes them must be below 1."""
    spare_bits = 15 if layer.type == "int16" else 20
    largest = max(scale(t) for t in layer.inputs if type_of(t) == layer.type)
    return 2 * largest >= scale(layer.output) * (1 << spare_bits)


def _misplaces_scales(layer: Layer) -> bool:
    """A kernel takes weights' scales to be one, or one for each output channel."""
    weights, channels = layer.input(1), layer.output.shape[-1]
    if not weights.quantization or scale_count(weights) == 1:
        return False
    return not scale_count(weights) == channels == weights.shape[weights.quantization.axis]


def _bias_is_off_scale(layer: Layer) -> bool:
    if not layer.has(2) or scale_count(layer.input(1)) > 1:
        return False
    product = scale(layer.source) * scale(layer.input(1))
    return abs(product - scale(layer.input(2))) > 0.02 * scale(layer.output)


def _svdf_bias_is_off_scale(layer: Layer) -> bool:
    return abs(scale(layer.input(3)) - scale(layer.input(4)) * scale(layer.input(2))) >= 1e-5


def _softmax_is_off_scale(layer: Layer) -> bool:
    if type_of(layer.output) == "int8":
        return (scale(layer.output), zero_point(layer.output)) != (1 / 256, -128)
    steps, point = (1 << 15, 0) if layer.type == "int16" else (1 << 16, -(1 << 15))
    return abs(scale(layer.output) * steps - 1) > 1e-3 or zero_point(layer.output) != point


def _input_is_too_coarse(layer: Layer) -> bool:
    """The input's multiplier, in steps of 1 / (3 * 4096), must fit 15 bits."""
    return scale(layer.source) * 3 * 4096 >= 1 << 15


def ignores_output_scale(layer: Layer) -> bool:
    """Return whether the kernel ignores its output's scale. If so, npusim ignores it too."""
    if layer.operator.name == "RELU6" and layer.type in QUANTISED.split():
        return _differ(layer.source, layer.output)
    fixed = FIXED_OUTPUTS.get(layer.operator.name)
    return bool(fixed) and layer.type == "int8" and layer.output.quantization != fixed


RULES = (
    Rule(
        f"""
        {COMPARISONS} {CONVOLUTIONS} {LSTM} ADD ADD_N BATCH_MATMUL CUMSUM DIV ELU FULLY_CONNECTED
        HARD_SWISH LEAKY_RELU LOGISTIC LOG_SOFTMAX MEAN MUL PRELU RELU RSQRT SOFTMAX
        SQUARED_DIFFERENCE SUB SUM SVDF TANH
        """,
        QUANTISED, _lacks_a_scale, _UNSCALED, _REQUANTISE,
    ),
    Rule("ABS", "int8", _lacks_a_scale, _UNSCALED, _REQUANTISE),
    Rule("ABS", "int16", lambda x: scale(x.source) and not scale(x.output), _UNSCALED, _REQUANTISE),
    Rule("DEQUANTIZE QUANTIZE", "", _lacks_a_scale, _UNSCALED, _REQUANTISE),
    Rule(
        f"{COMPARISONS} ADD ADD_N SQUARED_DIFFERENCE SUB", QUANTISED,
        lambda x: not all(map(scale, x.inputs)), "on a tensor whose scale is 0", _REQUANTISE,
    ),
    Rule(
        "QUANTIZE", "", lambda x: scale_count(x.output) != 1,
        "whose output has not exactly one scale", _REQUANTISE,
    ),
    Rule(
        "DEQUANTIZE EMBEDDING_LOOKUP", "",
        lambda x: scale_count(x.source) > 1 and type_of(x.output) == "float32",
        "with a scale for each channel, of which it uses the first", "quantise it per tensor",
        silent=True,
    ),
    Rule(
        "EMBEDDING_LOOKUP", "int8",
        lambda x: type_of(x.output) == "float32" and zero_point(x.source),
        "to float32 from a table whose zero point is not 0", "quantise the table symmetrically",
    ),
    Rule(
        "ADD DIV SUB", "int32", lambda x: any(map(scale_count, x.inputs)),
        "on a tensor that has a scale", "use int8 or int16, or plain int32",
    ),
    Rule(
        "SUB", "int32", lambda x: scale_count(x.output),
        "on a tensor that has a scale", "use int8 or int16, or plain int32",
    ),
    symmetric("ABS BATCH_MATMUL CONCATENATION LOGISTIC MUL RELU RSQRT SOFTMAX"),
    symmetric("SQUARED_DIFFERENCE TANH"),
    symmetric(CONVOLUTIONS, silent=True),
    Rule(
        "CONCATENATION", "int8", lambda x: _differ(*x.inputs, x.output),
        "of tensors that differ in scale or zero point", "put a QUANTIZE before each that differs",
    ),
    Rule(
        "ADD_N", "int8", lambda x: _differ(*x.inputs),
        "of tensors that differ in scale or zero point", "use ADD instead",
    ),
    Rule(
        "REDUCE_MAX REDUCE_MIN", "int8", lambda x: _differ(x.source, x.output),
        "that changes the scale or zero point", "keep the input's, and put a QUANTIZE after it",
    ),
    Rule(
        _POOLS, QUANTISED, _pool_rescales,
        "that changes the scale or zero point", "keep the input's, and put a QUANTIZE after it",
    ),
    Rule(
        "PAD PADV2", "int8", lambda x: x.has(2) and _differ(x.input(2), x.output),
        "whose value differs from its output in scale or zero point", _REQUANTISE,
    ),
    Rule(
        "ADD ADD_N CUMSUM SUB", QUANTISED, _sum_overflows,
        "whose output's scale is far finer than its input's", _REQUANTISE,
    ),
    Rule(
        "HARD_SWISH", "int8", lambda x: scale(x.source) >= 128 * scale(x.output),
        "whose output's scale is far finer than its input's", _REQUANTISE,
    ),
    Rule(
        COMPARISONS, "int8", lambda x: max(map(scale, x.inputs)) >= 1,
        "with a scale of 1 or more", "compare in float32 or int32",
    ),
    Rule(
        f"{CONVOLUTIONS} FULLY_CONNECTED", QUANTISED, _misplaces_scales,
        "whose weights have neither one scale nor one for each output channel", _REQUANTISE,
    ),
    symmetric_weights(CONVOLUTIONS, lambda _: True),
    symmetric_weights("FULLY_CONNECTED", lambda x: scale_count(x.input(1)) > 1),
    Rule(
        "FULLY_CONNECTED", "int8",
        lambda x: x.input_type(1) == "int4" and scale_count(x.input(1)) > 1,
        "with per-channel int4 weights", "quantise the weights per tensor, or to int8",
    ),
    Rule(
        "FULLY_CONNECTED", QUANTISED, _bias_is_off_scale,
        "whose bias does not have the scale of the products", _REQUANTISE,
    ),
    Rule(
        "SVDF", "int8", _svdf_bias_is_off_scale,
        "whose bias does not have the scale of the products", _REQUANTISE,
    ),
    Rule(
        "SOFTMAX", QUANTISED, _softmax_is_off_scale,
        "whose output does not span exactly 0 to 1", _REQUANTISE,
    ),
    Rule(
        "LOG_SOFTMAX", "int8", lambda x: (scale(x.output), zero_point(x.output)) != (1 / 16, 127),
        "whose output does not have scale 1/16 and zero point 127", _REQUANTISE,
    ),
    Rule(
        "LOGISTIC", "int8", lambda x: zero_point(x.output) != -128,
        "whose output's zero point is not -128", _REQUANTISE,
    ),
    Rule(
        "LOGISTIC TANH", "int16", lambda x: abs(log2(scale(x.output)) + 15) >= 1e-3,
        "whose output's scale is not 1/32768", _REQUANTISE,
    ),
    Rule(
        "LOGISTIC TANH", "int16", _input_is_too_coarse,
        "whose input's scale is 8/3 or more", _REQUANTISE,
    ),
    Rule(
        "SOFTMAX", "int8", lambda x: x.option("beta") * scale(x.source) <= 2**-26,
        "whose beta or input scale is next to 0", "convert the model again",
    ),
)  # fmt: skip
