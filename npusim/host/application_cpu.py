"""How many cycles one Cortex-A55 spends on a host operator, under LiteRT with NEON.

Each constant has one of these origins:
  boards  fitted to the i.MX 93's latencies, of models whose inputs and outputs are floats
  kws     NXP's 0.44 ms for keyword spotting on the i.MX 93's CPU alone, which is 2.7 million MACs
  guess   from the instructions that such a loop needs
"""

from firmware_model.hal import Routine, Work
from firmware_model.tflm.schema import RESHAPES
from npusim.host import cost
from npusim.host.cost import Cost

NAME = "cortex-a55"

_CALL = 1500  # guess
_COPIED_BYTE = 0.6  # guess: DRAM at about 3 GB/s
_INTEGER_MAC, _FLOAT_MAC = 0.28, 0.8  # kws; guess
_DEPTHWISE_SLOWDOWN = 3  # guess: it cannot use the dot product instructions
# These are cycles for each element. Both conversions wait for the floats in DRAM.
_MEASURED = {("QUANTIZE", "float32"): 6.5, ("DEQUANTIZE", "int8"): 2.8}  # boards
_VECTORISED = {  # guess: for each element, and for each of a pool's window
    "QUANTIZE": 1.5, "DEQUANTIZE": 2.8, "ADD": 3, "SUB": 3, "MUL": 2.5, "MAXIMUM": 1, "MINIMUM": 1,
    "RELU": 1.5, "RELU6": 1.5, "LOGISTIC": 3, "TANH": 3, "HARD_SWISH": 4, "PRELU": 8,
    "LEAKY_RELU": 8, "SOFTMAX": 20, "MEAN": 2, "ARG_MAX": 3, "ARG_MIN": 3, "CAST": 1.5,
    "AVERAGE_POOL_2D": 0.6, "MAX_POOL_2D": 0.3, "RESIZE_BILINEAR": 12, "TRANSPOSE": 4,
    "STRIDED_SLICE": 3,
}  # fmt: skip
_COPIES = frozenset({
    *RESHAPES, "CONCATENATION", "SPLIT", "SPLIT_V", "SLICE", "PAD",
    "PADV2", "PACK", "UNPACK", "GATHER", "RESIZE_NEAREST_NEIGHBOR", "READ_VARIABLE",
    "ASSIGN_VARIABLE",
})  # fmt: skip
# Guess: the other kernels are the plain C of TFLite Micro's, with two instructions a cycle.
_PLAIN_PACE = 0.5


def operator_cost(work: Work) -> Cost:
    name = work.like or work.kind
    if not work.like and (each := _MEASURED.get((str(name), work.dtype))):
        return Cost(round(_CALL + each * work.elements), rough=False)
    if work.is_portable:
        cycles = _plain_cycles(work)
    elif name is Routine.COPY or name in _COPIES:
        cycles = _COPIED_BYTE * work.size_bytes
    elif name in _VECTORISED:
        cycles = _VECTORISED[name] * work.elements * work.window
    elif work.macs:
        cycles = work.macs * (_FLOAT_MAC if work.dtype == "float32" else _INTEGER_MAC)
        cycles *= _DEPTHWISE_SLOWDOWN if name == "DEPTHWISE_CONV_2D" else 1
    else:
        cycles = _plain_cycles(work)
    return Cost(round(_CALL + cycles), rough=True)


def _plain_cycles(work: Work) -> float:
    return _PLAIN_PACE * cost.operator_cost(work, "cortex-m55").cycles
