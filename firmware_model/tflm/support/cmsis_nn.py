"""Where the CMSIS-NN kernels, which boards link, differ from TFLite Micro's reference kernels.

The source is `kernels/cmsis_nn/` in TFLite Micro, as of August 2026.
"""

import numpy as np

from firmware_model.tflm.schema import INT32_TYPE
from firmware_model.tflm.support import one_row
from firmware_model.tflm.support.layer import QUANTISED, Layer, Rule, scale, scale_count, zero_point
from firmware_model.tflm.support.scales import symmetric, symmetric_weights
from firmware_model.tflm.support.shapes import (
    LSTM,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    RESHAPE_AROUND,
    activation,
    at_most,
    constant,
)

_RANGES = {RELU: (0, np.inf), RELU_N1_TO_1: (-1, 1), RELU6: (0, 6)}


def _activation_narrows(layer: Layer) -> bool:
    """Return whether the activation clamps anything.

    It usually does not, because a converter gives the output just the activation's range.
    """
    bounds = np.array(_RANGES.get(activation(layer), (-np.inf, np.inf)))
    low, high = np.round(bounds / scale(layer.output)) + zero_point(layer.output)
    limits = np.iinfo(layer.output.dtype)
    return bool(low > limits.min or high < limits.max)


def _pads_a_fifth_dimension(layer: Layer) -> bool:
    return layer.rank > 4 and layer.output.shape[0] > 1


def _ignores_groups(layer: Layer) -> bool:
    grouped = layer.source.shape[3] != layer.input(1).shape[3]
    return grouped and (layer.type, layer.input_type(1)) != ("int8", "int8")


def _drops_weight_offset(layer: Layer) -> bool:
    """Return whether CMSIS-NN ignores the weights' zero point.

    Only its plain int8 routine uses it. The convolution that may replace that routine does not.
    """
    as_convolution = len(layer.output.shape) > 2 and layer.input(1).shape[-1] % 4 == 0
    return as_convolution or (layer.type, layer.input_type(1)) != ("int8", "int8")


def _rounds_differently(layer: Layer) -> bool:
    """Without a bias, CMSIS-NN sums in 32 bits, and the reference does so only when asked."""
    return not layer.has(2) and layer.option("quantizedBiasType") != INT32_TYPE


FAILURES = (
    Rule(
        "FULLY_CONNECTED", "int16", lambda x: scale_count(x.input(1)) > 1,
        "with per-channel weights", "quantise the weights of dense layers per tensor",
    ),
    Rule(
        "FULLY_CONNECTED", "int16", lambda x: x.input_type(2) == "int32",
        "with an int32 bias, which it reads as int64", "convert the model with int64 biases",
        silent=True,
    ),
    symmetric_weights("FULLY_CONNECTED", _drops_weight_offset),
    Rule(
        "TRANSPOSE_CONV", QUANTISED, _activation_narrows,
        "with a fused activation, which it ignores", "make the activation a layer of its own",
        silent=True,
    ),
    Rule(
        "TRANSPOSE_CONV", "int16", lambda x: not x.has(3),
        "without a bias, which it reads through a null pointer", "give it a bias of zeros",
    ),
    Rule(
        "SVDF", "int8", lambda x: x.input_type(4) == "int8" and zero_point(x.input(4)),
        "whose int8 state has a zero point other than 0",
        "quantise the state to int16, or symmetrically", silent=True,
    ),
    Rule(
        "PAD PADV2", "int8", _pads_a_fifth_dimension,
        "with 5 dimensions, of which it leaves out the first", RESHAPE_AROUND, silent=True,
    ),
    Rule(
        "CONV_2D", QUANTISED, _ignores_groups,
        "in groups, which it takes only with int8 data and weights",
        "use int8, or one convolution for each group", silent=True,
    ),
    at_most(4, "BATCH_MATMUL MAXIMUM MINIMUM"),
    at_most(4, "TRANSPOSE", "int8", silent=True),
    symmetric("ADD FULLY_CONNECTED"),
    constant(LSTM, "weights or biases", *range(1, 9), *range(12, 16)),
)  # fmt: skip

# These run on a board, though not quite as they do in npusim.
DIFFERENCES = (
    Rule(
        LSTM, QUANTISED, lambda _: True,
        "from zero state in every inference, where npusim and the reference kernel keep the state",
        "reset the state before each inference to compare with a board, or link the reference "
        "kernel if the model relies on its state",
    ),
    Rule(
        "CONV_2D", "int16", _rounds_differently,
        "without a bias so that some values are one step from npusim's",
        "give it an int64 bias of zeros, or allow one step when comparing with a board",
    ),
    Rule(
        "FULLY_CONNECTED", "", lambda x: not 2 <= len(x.output.shape) <= 4,
        "with fewer than 2 or more than 4 dimensions only if it is built without assertions",
        RESHAPE_AROUND,
    ),
)  # fmt: skip

ONE_ROW_ON_HELIUM = Rule(
    "CONV_2D DEPTHWISE_CONV_2D", "int8", one_row.is_wrong,
    "of one row with this stride and padding, on a core with Helium",
    "use VALID padding, and pad or crop its input to a length that the filter's steps fill exactly",
    silent=True,
)  # fmt: skip
