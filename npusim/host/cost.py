"""How many cycles a Cortex-M spends on a host operator under TFLite Micro.

An operator costs its instructions, times the cycles that an instruction of such a kernel takes,
and a wait for each weight's one fetch from flash. Activations are taken to be in memory without
wait states. Caches, the compiler and the library's version are left out.

Each constant has one of these origins, and `benchmarks/host_accuracy.py` derives the first three:
  layers  Ambiq's per-layer cycles of keyword spotting on the Apollo510 (Cortex-M55)
  single  Ambiq's single operators on that board, taking the input to be 1x32x32x16
  models  MLPerf Tiny results: keyword spotting, ResNet-8 and anomaly detection
  guess   no measurement
"""

from dataclasses import dataclass
from enum import Enum, auto

from firmware_model.hal import Routine, Work
from firmware_model.tflm.schema import MATRIX_OPERATORS, RESHAPES
from npusim.host.instructions import Kernels, count


@dataclass(frozen=True)
class Cost:
    cycles: int
    rough: bool  # its kernel was not counted, or no measurement gives the pace of such code here


class Code(Enum):
    """Kernels whose instructions take about equally long."""

    PLAIN = auto()  # compiled C
    COPY = auto()  # mostly memcpy
    MATRIX = auto()  # CMSIS-NN's products of matrices
    WINDOW = auto()  # its convolutions that first gather their windows into a matrix
    DEPTHWISE = auto()
    VECTOR = auto()  # its other kernels


# The cycles of one instruction on a Cortex-M55.
_PACE = {
    Code.PLAIN: 1.18,  # single
    Code.COPY: 1.05,  # single
    Code.MATRIX: 1.21,  # layers
    Code.WINDOW: 1.41,  # layers
    Code.DEPTHWISE: 1.33,  # layers
    Code.VECTOR: 1.34,  # layers and single
}
# These kernels differ from their kind (layers and single, in int8).
_OWN_PACE = {
    **{(Kernels.HELIUM, "ADD"): 1.14, (Kernels.HELIUM, "MAX_POOL_2D"): 1.08},
    **{(Kernels.HELIUM, "AVERAGE_POOL_2D"): 1.5, (Kernels.HELIUM, "SOFTMAX"): 1.42},
    **{(Kernels.PORTABLE, name): 1.64 for name in ("EQUAL", "GREATER", "LESS")},
    **{(Kernels.PORTABLE, f"{name}_EQUAL"): 1.64 for name in ("NOT", "GREATER", "LESS")},
}
_COLD_CALL = 290  # layers: what a RESHAPE of 64 bytes takes beyond its instructions


@dataclass(frozen=True)
class Core:
    library: Kernels
    library_pace: float  # its cycles in the library, for each of those that `_PACE` gives
    window_pace: float  # the same, for `Code.WINDOW`
    weight_byte: float  # the wait for flash
    plain_pace: float  # as `library_pace`, in plain C; a guess except on the Cortex-M55
    double_product: int  # guess: the further cycles of one in double precision
    measured: frozenset[Code]


_LIBRARY = frozenset(Code) - {Code.PLAIN}
CORES = {
    "cortex-m4": Core(Kernels.DSP, 1.08, 1.14, 0.92, 1.25, 100, _LIBRARY),  # models
    "cortex-m33": Core(Kernels.DSP, 1.01, 1.32, 0.59, 1.1, 100, _LIBRARY),  # models
    "cortex-m7": Core(Kernels.DSP, 0.5, 0.5, 0.7, 0.75, 5, frozenset()),  # guess: dual issue
    "cortex-m55": Core(Kernels.HELIUM, 1.0, 1.0, 0.6, 1.0, 20, frozenset(Code)),  # guess: the wait
    "cortex-m85": Core(Kernels.HELIUM, 0.75, 0.63, 0.53, 0.7, 5, _LIBRARY),  # models
}

# A float division or root holds the core up. Generated code on the RA8P1's Cortex-M85 takes 23
# cycles to quantise a float, which is this many more than the kernel's 14 instructions explain.
_DIVISION = 11
_DIVISIONS = {"QUANTIZE": 1, "DIV": 1, "FLOOR_DIV": 1, "SQRT": 1, "RSQRT": 2, "L2_NORMALIZATION": 1}
_DIVISIONS |= {"LOGISTIC": 1, "SOFTMAX": 1, "TANH": 1, "HARD_SWISH": 1}
_SCALAR_ELEMENT = 4  # guess: the least instructions, where the counted loop may have used Helium
NOTICEABLE_WAIT = 0.1  # of an operator: no measured board has flash that slow
_COPIES = frozenset({
    Routine.COPY, *RESHAPES, "READ_VARIABLE", "ASSIGN_VARIABLE",
    "CONCATENATION", "GATHER", "GATHER_ND", "EMBEDDING_LOOKUP", "RESIZE_NEAREST_NEIGHBOR",
    "STRIDED_SLICE", "SHAPE",
})  # fmt: skip


def operator_cost(work: Work, cpu: str, memory_byte_cycles: float = 0) -> Cost:
    """Price an operator or `Routine.COPY`. Each weight byte takes `memory_byte_cycles` to read."""
    return cost_on(CORES[cpu], work, memory_byte_cycles)


def cost_on(core: Core, work: Work, memory_byte_cycles: float = 0) -> Cost:
    instructions, kernels, is_counted = count(work, core.library)
    code = code_of(work, kernels)
    if code is Code.PLAIN and core.library is not Kernels.HELIUM:
        instructions = max(instructions, _SCALAR_ELEMENT * work.elements)
    pace = core.plain_pace if kernels is Kernels.PORTABLE else core.library_pace
    pace = core.window_pace if code is Code.WINDOW else pace
    usual = _PACE[Code.PLAIN if kernels is Kernels.DSP else code]  # DSP instructions are scalar
    cycles = instructions * pace * _OWN_PACE.get((kernels, str(work.like or work.kind)), usual)
    cycles += core.plain_pace * _COLD_CALL * (work.kind is not Routine.COPY)
    cycles += _float_stall(work, core) * work.elements + core.weight_byte * work.weight_bytes
    longer_wait = max(0, memory_byte_cycles - core.weight_byte) * work.weight_bytes
    is_known = is_counted and code in core.measured and longer_wait <= NOTICEABLE_WAIT * cycles
    return Cost(round(cycles + longer_wait), rough=not is_known)


def code_of(work: Work, kernels: Kernels) -> Code:
    name = work.like or work.kind
    if kernels is Kernels.PORTABLE:
        return Code.COPY if name in _COPIES else Code.PLAIN
    if name not in MATRIX_OPERATORS:
        return Code.VECTOR
    if name == "DEPTHWISE_CONV_2D":
        return Code.DEPTHWISE
    return Code.WINDOW if work.window > 1 else Code.MATRIX


def _float_stall(work: Work, core: Core) -> int:
    """Return the cycles for each element that a count of instructions does not show."""
    name = work.like or str(work.kind)
    if name == "DEQUANTIZE":  # its scale is a double
        return core.double_product
    return _DIVISION * _DIVISIONS.get(name, 0) * (work.dtype == "float32")
