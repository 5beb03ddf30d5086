"""What TFLite Micro's reference kernels ask of ranks, constants and options."""

from collections.abc import Callable
from math import prod

import numpy as np

from firmware_model.tflm.kernels.detection import POST_PROCESS
from firmware_model.tflm.support.layer import Layer, Rule, zero_point

COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV"
LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
RESHAPE_AROUND = "reshape the tensors before and after it"
NO_ACTIVATION, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)  # ActivationFunctionType in the schema

_OWN_LAYER = "make the activation a layer of its own"
_MAX_CONCATENATED = 10
_LSTM_INPUTS = 24


def at_most(rank: int, operators: str, types: str = "", *, silent: bool = False) -> Rule:
    cause = f"with more than {rank} dimension{'s' * (rank > 1)}"
    return Rule(operators, types, lambda x: x.rank > rank, cause, RESHAPE_AROUND, silent)


def _at_least(rank: int, operators: str) -> Rule:
    cause = f"with fewer than {rank} dimensions" if rank > 1 else "of a scalar"
    return Rule(operators, "", lambda x: len(x.source.shape) < rank, cause, RESHAPE_AROUND)


def constant(operators: str, operand: str, *positions: int) -> Rule:
    return Rule(
        operators,
        "",
        lambda x: any(not x.input(at).data and prod(x.input(at).shape) for at in positions),
        f"with {operand} computed at run time",
        "convert the model with fixed shapes and weights, so that this operand is a constant",
    )


def _variable(operator: str, *positions: int) -> Rule:
    return Rule(
        operator,
        "",
        lambda x: not all(x.input(at).is_variable for at in positions),
        "whose state is not a variable tensor",
        "convert the model again",
    )


def activation(layer: Layer) -> int:
    return int(layer.option("fusedActivationFunction"))


def _has_gaps_between_axes(layer: Layer) -> bool:
    axes = sorted(axis % len(layer.source.shape) for axis in layer.values(1))
    return bool(axes) and axes != list(range(axes[0], axes[0] + len(axes)))


def _needs_ignored_masks(layer: Layer) -> bool:
    """The kernel takes one begin, end and stride for each dimension, whatever the masks say."""
    if layer.option("newAxisMask") or len(layer.values(1)) < len(layer.source.shape):
        return True
    whole = layer.option("beginMask") & layer.option("endMask")
    return bool(layer.option("ellipsisMask") & ~whole)


def _pads_with_wrong_value(layer: Layer) -> bool:
    """The kernel pads with an offset that it never sets, in an arena that starts as zeros."""
    return zero_point(layer.output) != 0 and prod(layer.output.shape) > prod(layer.source.shape)


def _misstates_multiplier(layer: Layer) -> bool:
    return bool(layer.source.shape[3] * layer.option("depthMultiplier") != layer.output.shape[3])


def _changes_size(layer: Layer) -> bool:
    # Old converters wrote the shape of a scalar that RESHAPE makes as [0].
    before, after = prod(layer.source.shape), prod(layer.output.shape)
    return before != after and (before, layer.output.shape) != (1, (0,))


def _misstates_padding(layer: Layer) -> bool:
    edges = layer.values(1)
    axes = zip(edges[::2], layer.source.shape, edges[1::2], strict=True)
    return tuple(map(sum, axes)) != layer.output.shape


def _misstates_broadcast(layer: Layer) -> bool:
    shape = np.broadcast_shapes(*(tensor.shape for tensor in layer.inputs))
    return prod(shape) != prod(layer.output.shape)


def _output_fits(operators: str, broken: Callable[[Layer], bool], *, silent: bool = False) -> Rule:
    """TFLite Micro never resizes a tensor, where LiteRT works out each output's shape anew."""
    cause = "whose output's shape does not follow from its inputs"
    return Rule(operators, "", broken, cause, "convert the model with fixed shapes", silent)


RULES = (
    at_most(4, f"{CONVOLUTIONS} AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D L2_NORMALIZATION"),
    at_most(4, "PRELU", "float32"),
    at_most(4, "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND DEPTH_TO_SPACE SPACE_TO_DEPTH STRIDED_SLICE"),
    at_most(4, "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"),
    at_most(5, "BATCH_MATMUL BROADCAST_TO PAD PADV2 SLICE TRANSPOSE"),
    at_most(6, "CONCATENATION DYNAMIC_UPDATE_SLICE REVERSE_V2"),
    # These write past the end of a RuntimeShape, which holds six dimensions.
    at_most(6, f"""
        {COMPARISONS} ADD ADD_N ARG_MAX ARG_MIN CAST CEIL CUMSUM DEQUANTIZE DIV ELU EXP EXPAND_DIMS
        FILL FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED HARD_SWISH LEAKY_RELU LOGICAL_AND LOGICAL_OR
        LOG_SOFTMAX MAXIMUM MINIMUM MUL NEG PRELU RELU RELU6 ROUND SELECT_V2 SOFTMAX
        SQUARED_DIFFERENCE SUB TANH ZEROS_LIKE
    """, silent=True),
    at_most(6, "LOGISTIC QUANTIZE", "float32", silent=True),
    at_most(8, "SQUEEZE"),
    at_most(1, """
        SignalEnergy SignalFftAutoScale SignalFilterBank SignalFilterBankLog SignalPCAN
        SignalFilterBankSpectralSubtraction SignalFilterBankSquareRoot SignalStacker
    """),
    _at_least(4, f"{CONVOLUTIONS} AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D"),
    _at_least(4, "DEPTH_TO_SPACE SPACE_TO_DEPTH RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"),
    _at_least(3, f"BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND {LSTM}"),
    _at_least(2, "BATCH_MATMUL EMBEDDING_LOOKUP SVDF"),
    _at_least(1, "CUMSUM GATHER GATHER_ND L2_NORMALIZATION LOG_SOFTMAX SOFTMAX"),
    constant("BROADCAST_TO", "a shape", 1),
    constant("FILL", "a shape", 0),
    constant("EXPAND_DIMS", "an axis", 1),
    constant("SPLIT", "an axis", 0),
    constant("SPLIT_V", "an axis", 2),
    constant("PAD PADV2", "paddings", 1),
    constant("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", "a size", 1),
    constant("STRIDED_SLICE", "bounds or strides", 1, 2, 3),
    constant("TRANSPOSE", "a permutation", 1),
    _output_fits("CEIL CUMSUM EXP EXPAND_DIMS LOG_SOFTMAX RESHAPE ROUND SQUEEZE", _changes_size),
    _output_fits("PAD PADV2", _misstates_padding),
    _output_fits(f"""
        {COMPARISONS} ABS ADD CAST COS DEQUANTIZE DIV ELU FLOOR FLOOR_DIV FLOOR_MOD HARD_SWISH
        LEAKY_RELU LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MINIMUM MUL NEG PRELU
        QUANTIZE RELU RELU6 RSQRT SELECT_V2 SIN SOFTMAX SQRT SQUARE SQUARED_DIFFERENCE SUB TANH
    """, _misstates_broadcast, silent=True),
    _variable("SVDF", 4),
    _variable(LSTM, 18, 19),
    Rule(
        LSTM, "", lambda x: len(x.operator.inputs) != _LSTM_INPUTS,
        f"in its old form with fewer than {_LSTM_INPUTS} inputs", "convert the model again",
    ),
    Rule(
        LSTM, "", lambda x: activation(x) != TANH,
        "whose activation is not tanh", "use tanh, or unroll the LSTM", silent=True,
    ),
    Rule(
        LSTM, "", lambda x: any(len(x.input(at).shape) != 2 for at in range(1, 9)),
        "whose weights are not matrices", "use the plain form of the layer",
    ),
    Rule(
        "ADD_N", "", lambda x: len({tensor.shape for tensor in x.inputs}) > 1,
        "of tensors that differ in shape", "use ADD instead",
    ),
    Rule(
        "DEPTHWISE_CONV_2D", "", lambda x: -1 in x.operator.inputs,
        "whose bias is marked as left out", "give it a bias of zeros",
    ),
    Rule(
        POST_PROCESS, "", lambda x: any(tensor.misdeclared for tensor in x.outputs),
        "whose outputs the file does not declare as float32 of their full size",
        "store the outputs' shapes in the model, or decode the boxes in the application",
        silent=True,
    ),
    Rule(
        "CONCATENATION", "", lambda x: len(x.inputs) > _MAX_CONCATENATED,
        f"with more than {_MAX_CONCATENATED} inputs", "concatenate in two steps",
    ),
    Rule("CONCATENATION L2_NORMALIZATION", "", activation, "with a fused activation", _OWN_LAYER),
    Rule(
        "ADD", "int32", lambda x: activation(x) in (RELU, RELU_N1_TO_1, RELU6),
        "with a fused activation, which it ignores", "use MAXIMUM and MINIMUM instead", silent=True,
    ),
    Rule(
        "DEPTHWISE_CONV_2D", "", _misstates_multiplier,
        "whose depth_multiplier disagrees with its shapes", "convert the model again", silent=True,
    ),
    Rule(
        "FULLY_CONNECTED", "", lambda x: x.option("weightsFormat"),
        "with shuffled weights", "convert the model with the default weights format", silent=True,
    ),
    Rule(
        "RESIZE_BILINEAR", "", lambda x: x.option("alignCorners") and x.option("halfPixelCenters"),
        "with both align_corners and half_pixel_centers", "choose one of them",
    ),
    Rule(
        "REVERSE_V2", "", _has_gaps_between_axes,
        "over axes that are not neighbours", "reverse one axis at a time",
    ),
    Rule(
        "TRANSPOSE", "", lambda x: min(x.values(1), default=0) < 0,
        "with a negative axis", "count the axes from 0",
    ),
    Rule(
        "STRIDED_SLICE", "", _needs_ignored_masks,
        "with an ellipsis, a new axis or too few bounds", "give bounds for each dimension",
    ),
    Rule(
        "STRIDED_SLICE", "", lambda x: x.option("offset") and any(x.values(1)),
        "whose ends are offsets", "give the ends themselves",
    ),
    Rule(
        "SLICE", "", lambda x: x.input_type(1) != x.input_type(2),
        "whose begin and size differ in type", "make both int32",
    ),
    Rule(
        "FILL", "", lambda x: x.source.shape,
        "whose value is not a scalar", "give the value no dimensions",
    ),
    Rule(
        "GATHER_ND", "", lambda x: x.input(1).shape[-1] > 5,
        "with more than 5 coordinates in an index", RESHAPE_AROUND,
    ),
    Rule(
        "SPACE_TO_BATCH_ND", "int8", _pads_with_wrong_value,
        "that pads a tensor whose zero point is not 0", "pad with a PAD layer before it",
        silent=True,
    ),
    Rule(
        "SVDF", "int8", lambda x: x.input_type(2) != x.input_type(4),
        "whose state and time weights differ in type", "give both the same type", silent=True,
    ),
    Rule(
        "TFLM_DECODE", "", lambda x: not all(tensor.data for tensor in x.inputs),
        "of a tensor that is computed at run time", "compress only constants",
    ),
    Rule(
        "IF", "", lambda x: x.type != "bool" or prod(x.source.shape) != 1,
        "whose condition is not one bool", "compare the value, to make the condition",
    ),
)  # fmt: skip
