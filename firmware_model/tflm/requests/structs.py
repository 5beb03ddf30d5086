"""The sizes of the structs that TFLite Micro keeps for each operator.

They are as GCC lays them out for a Cortex-M, where an enum takes one byte.
"""

from firmware_model.runtime.model import ETHOS_U


def _by_name(sizes: dict[int, str]) -> dict[str, int]:
    return {name: size_bytes for size_bytes, names in sizes.items() for name in names.split()}


# The parsed options, such as TfLiteConvParams, from builtin_op_data.h.
OPTIONS_BYTES = _by_name({
    1: "ARG_MAX ARG_MIN DIV L2_NORMALIZATION MEAN MIRROR_PAD MUL REDUCE_ALL REDUCE_MAX REDUCE_MIN"
       " SHAPE SUM",
    2: "ADD CAST CUMSUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SUB",
    3: "BATCH_MATMUL",
    4: "CALL_ONCE DEPTH_TO_SPACE LEAKY_RELU SOFTMAX SPACE_TO_DEPTH SPLIT SPLIT_V",
    5: "FULLY_CONNECTED",
    8: "CONCATENATION GATHER IF PACK SVDF UNPACK VAR_HANDLE WHILE",
    16: "TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM",
    24: "STRIDED_SLICE",
    28: "CONV_2D DEPTHWISE_CONV_2D",
    36: "RESHAPE SQUEEZE",
    40: "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
})  # fmt: skip

# What the kernel's Init allocates first, which is usually called OpData.
STATE_BYTES = _by_name({
    1: "SELECT_V2",
    4: "L2_NORMALIZATION SPACE_TO_BATCH_ND VAR_HANDLE SignalPCAN",
    8: "CALL_ONCE CIRCULAR_BUFFER IF RELU6 WHILE SignalEnergy SignalFilterBankLog SignalWindow",
    12: ETHOS_U,
    16: "LOGISTIC TANH",
    20: "HARD_SWISH MIRROR_PAD SignalDelay",
    24: "CONCATENATION LEAKY_RELU SignalIrfft SignalOverlapAdd",
    28: "ABS DIV PRELU RELU RSQRT SignalFramer",
    32: "DEQUANTIZE EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL QUANTIZE SignalRfft",
    36: "AVERAGE_POOL_2D BATCH_MATMUL MAX_POOL_2D MUL SignalFilterBank SignalStacker",
    40: "SVDF",
    44: "MEAN REDUCE_ALL REDUCE_MAX REDUCE_MIN SUM SignalFilterBankSpectralSubtraction",
    52: "SUB",
    56: "PAD PADV2",
    60: "ADD CONV_2D DEPTHWISE_CONV_2D",
    64: "SOFTMAX",
    72: "FULLY_CONNECTED",
    76: "TRANSPOSE_CONV",
    84: "STRIDED_SLICE",
    112: "SQUARED_DIFFERENCE TFLite_Detection_PostProcess",
    256: "ELU",
    912: "UNIDIRECTIONAL_SEQUENCE_LSTM",
})  # fmt: skip
