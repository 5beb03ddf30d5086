"""The types that each of TFLite Micro's reference kernels takes for each operand.

Some kernels never look at an operand's type, and read its bytes as the type that they expect. The
table lists the types that give right values, not those that merely raise no error.
"""

from dataclasses import dataclass

from firmware_model.tflm.schema import MATRIX_OPERATORS
from firmware_model.tflm.support.layer import ABSENT, Layer, type_of

_SAME = "same"  # the type of the data
_ANY = "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
_INDEX = "int32 int64"
_USUAL = "float32 int8 int16"
_CASTABLE = f"{_USUAL} int32 uint32 bool"


@dataclass(frozen=True)
class Signature:
    """Each operand's entry names the types that it may have, separated by spaces."""

    types: str  # of the data
    inputs: tuple[str, ...] = (_SAME,)
    outputs: tuple[str, ...] = (_SAME,)
    repeats: bool = False  # the last input and the last output stand for any number


_PAIR = (_SAME, _SAME)
_INDEXED = (_SAME, "int32")
_TRUTH = ("bool",)
_OPTIONAL = f"{ABSENT} "


def _weighted(types: str, weights: str, bias: str) -> Signature:
    return Signature(types, (_SAME, weights, _OPTIONAL + bias))


def _transposed(types: str, weights: str, bias: str) -> Signature:
    """The first input is the output's shape, which the kernel never reads."""
    return Signature(types, (_ANY, weights, _SAME, _OPTIONAL + bias))


def _lstm(types: str, weights: str, bias: str, cell: str) -> Signature:
    """There are no peepholes, projection or layer normalisation, and the gates are not coupled."""
    gates = (*[weights] * 8, *[ABSENT] * 3, *[bias] * 4)
    return Signature(types, (_SAME, *gates, ABSENT, ABSENT, _SAME, cell, *[ABSENT] * 4))


_TABLE: dict[str, list[Signature]] = {
    "CEIL COS EXP FLOOR L2_POOL_2D LOG NEG ROUND SIN SQRT SQUARE": [Signature("float32")],
    "DEPTH_TO_SPACE ELU HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX SPACE_TO_DEPTH": [
        Signature("float32 int8")
    ],
    "ABS AVERAGE_POOL_2D LEAKY_RELU LOGISTIC MAX_POOL_2D RELU RELU6 RSQRT TANH": [
        Signature(_USUAL)
    ],
    "SOFTMAX": [Signature("float32 int16"), Signature("int8", outputs=("int8 int16",))],
    "ZEROS_LIKE": [Signature("float32 int8 int32 int64")],
    "CIRCULAR_BUFFER": [Signature("int8")],
    # Two operands.
    "ADD MUL SQUARED_DIFFERENCE SUB": [Signature(f"{_USUAL} int32", _PAIR)],
    "DIV": [Signature("float32 int8 int32", _PAIR)],
    "FLOOR_DIV FLOOR_MOD": [Signature("float32", _PAIR)],
    "MAXIMUM MINIMUM": [Signature(f"{_USUAL} int32 int64", _PAIR)],
    "ADD_N": [Signature("float32 int8", _PAIR, repeats=True)],
    "PRELU": [Signature("float32 int8", _PAIR), Signature("int16", (_SAME, "int8"))],
    "EQUAL NOT_EQUAL": [Signature("float32 int8 int32 int64 bool", _PAIR, _TRUTH)],
    # GREATER has a case for int16, but its Prepare never works out the scales for it.
    "GREATER GREATER_EQUAL LESS LESS_EQUAL": [Signature("float32 int8 int32 int64", _PAIR, _TRUTH)],
    "LOGICAL_NOT": [Signature("bool")],
    "LOGICAL_AND LOGICAL_OR": [Signature("bool", _PAIR)],
    "SELECT_V2": [Signature(_USUAL, ("bool", _SAME, _SAME))],
    # Reductions.
    "MEAN SUM": [Signature(_USUAL, _INDEXED)],
    "CUMSUM REDUCE_MAX REDUCE_MIN": [Signature("float32 int8", _INDEXED)],
    "REDUCE_ALL": [Signature("bool", _INDEXED)],
    "ARG_MAX ARG_MIN": [Signature("float32 int8", _INDEXED, ("int32",))],
    # Weights.
    "CONV_2D FULLY_CONNECTED": [
        _weighted("float32", "float32", "float32"),
        _weighted("int8", "int8 int4", "int32"),
        _weighted("int16", "int8", "int32 int64"),
    ],
    "DEPTHWISE_CONV_2D": [
        _weighted("float32", "float32", "float32"),
        _weighted("int8", "int8 int4", "int32"),
        _weighted("int16", "int8", "int64"),
    ],
    "TRANSPOSE_CONV": [
        _transposed("float32", "float32", "float32"),
        _transposed("int8", "int8", "int32"),
        _transposed("int16", "int8", "int16 int64"),
    ],
    "BATCH_MATMUL": [Signature(_USUAL, _PAIR)],
    "SVDF": [
        Signature("float32", (_SAME, _SAME, _SAME, _OPTIONAL + _SAME, _SAME)),
        Signature("int8", (_SAME, _SAME, "int8 int16", "int32", "int8 int16")),
    ],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [
        _lstm("float32", "float32", "float32", "float32"),
        _lstm("int8", "int8", "int32", "int16"),
        _lstm("int16", "int8", "int64", "int16"),
    ],
    "TFLite_Detection_PostProcess": [Signature("float32", (_SAME,) * 3, (_SAME,) * 4)],
    # Changes of type.
    "CAST": [Signature(_CASTABLE, outputs=(_CASTABLE,))],
    "DEQUANTIZE": [Signature("int8 int16 uint8", outputs=("float32",))],
    "QUANTIZE": [
        Signature("float32 int32", outputs=("int8 int16",)),
        Signature("int8", outputs=("int8 int16 int32 uint8",)),
        Signature("int16", outputs=("int8 int16 int32",)),
        Signature("uint8", outputs=("int8",)),
    ],
    # Shapes, and elements that only move.
    "SHAPE": [Signature(_ANY, outputs=("int32",))],
    "BROADCAST_ARGS": [Signature(_INDEX, _PAIR)],
    "BROADCAST_TO": [Signature(_ANY, (_SAME, _INDEX))],
    "RESHAPE": [Signature(_ANY, (_SAME, _OPTIONAL + _ANY))],
    "SQUEEZE": [Signature(_ANY)],
    "EXPAND_DIMS RESIZE_NEAREST_NEIGHBOR TRANSPOSE": [Signature(_USUAL, _INDEXED)],
    "GATHER GATHER_ND RESIZE_BILINEAR": [Signature("float32 int8", _INDEXED)],
    "EMBEDDING_LOOKUP": [
        Signature("float32", ("int32", _SAME)),
        Signature("int8", ("int32", _SAME), ("int8 float32",)),
    ],
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": [Signature("float32 int8", (*_INDEXED, "int32"))],
    "CONCATENATION": [Signature(f"{_USUAL} int32 int64 bool", repeats=True)],
    "PACK": [Signature(f"{_USUAL} int32 int64", repeats=True)],
    "UNPACK": [Signature(f"{_USUAL} int32", repeats=True)],
    # These read the low word of an axis, which is right for either width.
    "SPLIT": [Signature(f"{_USUAL} int32", (_INDEX, _SAME), repeats=True)],
    "SPLIT_V": [Signature(f"{_USUAL} int32", (_SAME, _ANY, _INDEX), repeats=True)],
    "FILL": [Signature("float32 int8 int32", ("int8 int16 int32 int64", _SAME))],
    "PAD PADV2": [Signature(f"{_USUAL} int32", (*_INDEXED, _OPTIONAL + _SAME))],
    "MIRROR_PAD": [Signature("float32 int8", (_SAME, _INDEX))],
    "REVERSE_V2": [Signature(f"{_USUAL} int32 int64 uint8 bool", _INDEXED)],
    "SLICE": [Signature(f"{_USUAL} int32 bool", (_SAME, _INDEX, _INDEX))],
    "STRIDED_SLICE": [Signature(f"{_USUAL} int32 bool", (*_INDEXED, "int32", "int32"))],
    "DYNAMIC_UPDATE_SLICE": [Signature(f"{_USUAL} int32", (*_PAIR, _INDEX))],
    # State and control flow. The operands of IF and WHILE are those of their subgraphs.
    "ASSIGN_VARIABLE": [Signature(_ANY, ("resource int32", _SAME), ())],
    "READ_VARIABLE": [Signature("resource int32", outputs=(_ANY,))],
    "CALL_ONCE": [Signature(ABSENT, (), ())],
    # The signal library.
    "SignalDelay": [Signature("int16")],
    "SignalEnergy": [Signature("int16", outputs=("uint32",))],
    "SignalFftAutoScale": [Signature("int16", outputs=(_SAME, "int32"))],
    "SignalFilterBank": [Signature("uint32", (_SAME, *["int16"] * 5), ("uint64",))],
    "SignalFilterBankLog": [Signature("uint32", outputs=("int16",))],
    "SignalFilterBankSpectralSubtraction": [Signature("uint32", outputs=_PAIR)],
    "SignalFilterBankSquareRoot": [Signature("uint64", _INDEXED, ("uint32",))],
    "SignalFramer SignalStacker": [Signature("int16", outputs=(_SAME, "bool"))],
    "SignalIrfft SignalRfft": [Signature("float32 int16 int32")],
    "SignalOverlapAdd": [Signature("float32 int16")],
    "SignalPCAN": [Signature("uint32", (*_PAIR, "int16"))],
    "SignalWindow": [Signature("int16", _PAIR)],
}
SIGNATURES = {name: forms for names, forms in _TABLE.items() for name in names.split()}


@dataclass(frozen=True)
class Mismatch:
    cause: str  # follows the operator's name in a sentence
    fix: str


def type_mismatch(layer: Layer) -> Mismatch | None:
    """Find the first operand whose type the kernel does not take."""
    if not (forms := SIGNATURES.get(layer.operator.name)):
        return None
    form = next((form for form in forms if layer.type in form.types.split()), None)
    if form is None:
        taken = _either([name for form in forms for name in form.types.split()])
        return Mismatch("", _CONVERSIONS.get(layer.type, "") + f"the kernel takes {taken}")
    inputs = [layer.input_type(position) for position in range(len(layer.operator.inputs))]
    outputs = [type_of(tensor) for tensor in layer.outputs]
    for role, given, wanted in (("input", inputs, form.inputs), ("output", outputs, form.outputs)):
        if len(given) > len(wanted) and not form.repeats:
            return Mismatch(f"with {len(given)} {role}s", f"give it at most {len(wanted)}")
        for position in range(max(len(given), len(wanted))):
            entry = wanted[min(position, len(wanted) - 1)].replace(_SAME, layer.type).split()
            found = given[position] if position < len(given) else ABSENT
            if found not in entry:
                return _wrong_operand(layer, f"{role} {position}", found, entry)
    return None


_REQUANTISE = "quantise the model fully to int8, with a representative data set; "
_CONVERSIONS = {"uint8": _REQUANTISE, "float16": _REQUANTISE}


def _wrong_operand(layer: Layer, operand: str, found: str, taken: list[str]) -> Mismatch:
    if found == ABSENT:
        return Mismatch(f"without {operand}", f"give it that operand, as {_either(taken)}")
    if taken == [ABSENT]:
        return Mismatch(f"with the optional {operand}", "use the plain form of the layer")
    multiplies = layer.operator.name in MATRIX_OPERATORS and operand.startswith("input")
    if multiplies and layer.type == "float32" and found in ("int4", "int8", "uint8"):
        return Mismatch("with integer weights", _REQUANTISE + "or leave it all in float32")
    return Mismatch(f"whose {operand} is {found}", f"make that operand {_either(taken)}")


def _either(types: list[str]) -> str:
    *others, last = [name for name in types if name != ABSENT] or ["no input"]
    return f"{', '.join(others)} or {last}" if others else last
