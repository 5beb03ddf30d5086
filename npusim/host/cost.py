"""How many cycles a Cortex-M spends on a host operator, under TFLite Micro with CMSIS-NN.

A kernel pays for its call, for each MAC, for requantising each output, for gathering its input
windows (im2col) and for fetching each weight once from flash. Activations are taken to be in
memory without wait states. Caches, the compiler and the library's version are left out.

Each constant has one of these origins:
  layers  fitted to Ambiq's per-layer counts of keyword spotting on the Apollo510 (Cortex-M55)
  single  Ambiq's single-operator counts on that board, taking the input to be 1x32x32x16
  models  fitted to MLPerf Tiny results: keyword spotting, ResNet-8 and anomaly detection
  guess   from the instructions that such a loop needs
"""

from collections.abc import Mapping
from dataclasses import dataclass

from firmware_model.hal import Routine, Work
from firmware_model.tflm.schema import MATRIX_OPERATORS


@dataclass(frozen=True)
class Cost:
    cycles: int
    rough: bool  # no measurement stands behind this operator, type and CPU


@dataclass(frozen=True)
class _Library:
    """CMSIS-NN's int8 kernels for one instruction set, in cycles."""

    lanes: int  # a dot product is as slow as the next multiple of this length
    window_mac: float  # of a convolution that gathers windows
    matrix_mac: float  # of a 1x1 convolution or a fully connected layer
    output: float  # to start a dot product and requantise it
    tap: float  # to gather the channels of one pixel of a window
    gathered: float  # for each of those channels
    depthwise_mac: float
    depthwise_output: float
    depthwise_tap: float
    pooled: float  # for each element of a pool's window
    per_element: Mapping[str, float]


_HELIUM = _Library(
    lanes=16,
    window_mac=0.17,  # guess: five loads and five vector instructions for 64 MACs
    matrix_mac=0.17,
    output=19,  # layers
    tap=33,  # layers
    gathered=0.1,  # guess
    depthwise_mac=2,  # guess: four 32-bit lanes
    depthwise_output=6.5,  # layers
    depthwise_tap=25,  # layers and single
    pooled=1.6,  # layers
    per_element={
        "SOFTMAX": 190,  # layers
        **{"ADD": 13.3, "MUL": 8, "AVERAGE_POOL_2D": 17.5, "MAX_POOL_2D": 2.9},  # single
        **{"MAXIMUM": 0.6, "MINIMUM": 0.6, "PAD": 0.4, "PADV2": 0.4, "TRANSPOSE": 1.3},  # single
    },
)
_DSP = _Library(
    lanes=4,
    window_mac=2.52,  # models
    matrix_mac=1.9,  # models
    output=45,  # guess: a 64-bit product, a rounding shift and a clamp
    tap=40,  # guess
    gathered=2.5,  # guess: widened to 16 bits
    depthwise_mac=6.5,  # models
    depthwise_output=45,
    depthwise_tap=0,  # the 3x3 kernel reads its input in place
    pooled=6,  # guess
    per_element={  # guess
        **{"SOFTMAX": 450, "ADD": 75, "MUL": 35, "AVERAGE_POOL_2D": 30, "MAX_POOL_2D": 4},
        **{"MAXIMUM": 7, "MINIMUM": 7, "PAD": 1, "PADV2": 1, "TRANSPOSE": 6},
    },
)

# TFLite Micro's portable kernels on a Cortex-M55, in cycles for each element.
_PORTABLE_MEASURED = {  # single
    "SUB": 117, "RELU": 60, "RELU6": 12, "LEAKY_RELU": 59, "HARD_SWISH": 53, "TANH": 485,
    "MEAN": 136, "REDUCE_MAX": 164, "EQUAL": 94, "GREATER": 91, "LESS": 92, "SPLIT": 49,
    "SPLIT_V": 46, "CONCATENATION": 2.9, "PACK": 3, "FILL": 2, "ZEROS_LIKE": 1,
}  # fmt: skip
_PORTABLE = _PORTABLE_MEASURED | {  # guess, mostly by likeness to one above
    "ADD": 117, "MUL": 60, "SQUARED_DIFFERENCE": 117, "DIV": 150, "LOGISTIC": 420, "SOFTMAX": 450,
    "LOG_SOFTMAX": 450, "RSQRT": 400, "SUM": 136, "REDUCE_MIN": 164, "NOT_EQUAL": 94,
    "GREATER_EQUAL": 91, "LESS_EQUAL": 92, "RESIZE_BILINEAR": 150, "DEQUANTIZE": 25, "ARG_MAX": 12,
    "ARG_MIN": 12, "CAST": 4, "UNPACK": 3, "GATHER": 3, "GATHER_ND": 3, "EMBEDDING_LOOKUP": 3,
    "RESIZE_NEAREST_NEIGHBOR": 3, "DEPTH_TO_SPACE": 3, "SPACE_TO_DEPTH": 3, "SPACE_TO_BATCH_ND": 3,
    "BATCH_TO_SPACE_ND": 3, "SLICE": 14, "STRIDED_SLICE": 14, "PAD": 20, "PADV2": 20,
    "TRANSPOSE": 20, "UNIDIRECTIONAL_SEQUENCE_LSTM": 500,
    "SignalWindow": 12, "SignalFftAutoScale": 14, "SignalRfft": 4, "SignalIrfft": 4,
    "SignalEnergy": 8, "SignalFilterBank": 20, "SignalFilterBankSquareRoot": 300, "SignalPCAN": 50,
    "SignalFilterBankSpectralSubtraction": 25, "SignalFilterBankLog": 50, "SignalFramer": 3,
    "SignalStacker": 3, "SignalDelay": 4, "SignalOverlapAdd": 14,
}  # fmt: skip
_PORTABLE_OTHER = 60  # guess: one requantisation, as in RELU
_PORTABLE_MAC, _PORTABLE_WINDOW_MAC = 6, 15  # guess: a window's loop also works out addresses
# Without quantisation these are a load, one instruction and a store (guess).
_PLAIN_ARITHMETIC = frozenset({"ADD", "SUB", "MUL", "RELU", "LEAKY_RELU", "SQUARED_DIFFERENCE"})
_PLAIN_ELEMENT = 12

_CALL = 480  # layers: RESHAPE of 64 bytes
_COPY_CALL = 40  # guess
_COPIED_BYTE = 0.56  # single: RESHAPE
_INT16_SLOWDOWN = 2  # guess: half the lanes, and 64-bit sums
_NOTICEABLE_WAIT = 0.1  # of an operator: no measured board has flash that slow

_COPIES = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "READ_VARIABLE", "ASSIGN_VARIABLE"})
_CALLS_ONLY = frozenset({"CALL_ONCE", "IF", "WHILE", "VAR_HANDLE", "SHAPE"})
_IN_MODELS = frozenset({
    "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "AVERAGE_POOL_2D", "SOFTMAX",
    "RESHAPE",
})  # fmt: skip
_ON_APOLLO = _IN_MODELS | {"MUL", "MAX_POOL_2D", *_PORTABLE_MEASURED}


@dataclass(frozen=True)
class _Core:
    library: _Library
    library_pace: float  # its cycles for each of the library's
    portable_pace: float  # its cycles for each of a Cortex-M55's in plain C; all guesses
    weight_byte: float  # models: the wait for flash
    measured: frozenset[str]


_CORES = {
    "cortex-m4": _Core(_DSP, 1.02, 1.25, 1.5, _IN_MODELS),  # models
    "cortex-m33": _Core(_DSP, 1.0, 1.1, 1.0, _IN_MODELS),
    "cortex-m7": _Core(_DSP, 0.5, 0.75, 0.7, frozenset()),  # guess: two instructions a cycle
    "cortex-m55": _Core(_HELIUM, 1.0, 1.0, 0.6, _ON_APOLLO),
    "cortex-m85": _Core(_HELIUM, 0.73, 0.7, 0.72, _IN_MODELS),  # models
}


def operator_cost(work: Work, cpu: str, memory_byte_cycles: float = 0) -> Cost:
    """For a model's operator or `Routine.COPY`, whose weights' memory takes that long a byte."""
    core = _CORES[cpu]
    if work.kind is Routine.COPY:
        cycles = core.portable_pace * (_COPY_CALL + _COPIED_BYTE * work.size_bytes)
        return Cost(round(cycles), rough=core.measured is not _ON_APOLLO)
    name = work.like or str(work.kind)
    # TFLite Micro has no uint8 kernels, so such a model is priced as its int8 conversion.
    in_library = name in MATRIX_OPERATORS or name in core.library.per_element
    in_library &= not work.is_portable
    if in_library and work.dtype in ("int8", "uint8", "int16") and not work.broadcasts:
        cycles = core.library_pace * _library_cycles(name, work, core.library)
        cycles *= _INT16_SLOWDOWN if work.dtype == "int16" else 1
    else:
        cycles = core.portable_pace * _portable_cycles(name, work)
    cycles += core.portable_pace * _CALL + core.weight_byte * work.weight_bytes
    measured = name in core.measured and work.dtype == "int8" and not work.broadcasts
    longer_wait = max(0, memory_byte_cycles - core.weight_byte) * work.weight_bytes
    rough = not measured or bool(work.like) or longer_wait > _NOTICEABLE_WAIT * cycles
    return Cost(round(cycles + longer_wait), rough)


def _library_cycles(name: str, work: Work, library: _Library) -> float:
    if name in library.per_element:
        window = library.pooled * work.window if name.endswith("POOL_2D") else 0
        return work.elements * (library.per_element[name] + window)
    taps = work.window * work.elements / max(work.channels, 1)
    if name == "DEPTHWISE_CONV_2D":
        arithmetic = work.macs * library.depthwise_mac + work.elements * library.depthwise_output
        return arithmetic + taps * library.depthwise_tap
    depth = work.macs / max(work.elements, 1)
    macs = work.elements * library.lanes * -(-depth // library.lanes)
    outputs = work.elements * _PORTABLE.get(name, library.output)  # an LSTM's gates are scalar
    if work.window == 1:
        return macs * library.matrix_mac + outputs
    gathering = taps * (library.tap + library.gathered * depth / work.window)
    return macs * library.window_mac + outputs + gathering


def _portable_cycles(name: str, work: Work) -> float:
    if name in _CALLS_ONLY:
        return 0
    if name in _COPIES:
        return _COPIED_BYTE * work.size_bytes
    per_element = _PORTABLE.get(name, _PORTABLE_OTHER)
    if name in _PLAIN_ARITHMETIC and work.dtype in ("float32", "int32"):
        per_element = _PLAIN_ELEMENT
    steps = work.elements * work.window if name.endswith("POOL_2D") else work.macs
    per_step = _PORTABLE_WINDOW_MAC if work.window > 1 else _PORTABLE_MAC
    return steps * per_step + work.elements * per_element
