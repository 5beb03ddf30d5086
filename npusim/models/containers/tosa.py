"""The little that npusim reads of a TOSA graph, which otherwise goes to Vela as it is."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.table import Table
from firmware_model.runtime.tensor import Tensor
from npusim.errors import BadInput, Unsupported

# Field numbers and codes from the schema of TOSA 1.0.
_VERSION = _MAJOR = _NAME = _OP = _TEXT = 0
_REGIONS = _BLOCKS = _OPERATORS = _SHAPE = 1
_TENSORS = _TYPE = 2
_INPUTS, _OUTPUTS, _LOCATION = 3, 4, 5  # a block's inputs and outputs have the same numbers
_DATA, _IS_VARIABLE = 3, 4
_INTEGER_BITS = {3: 8, 4: 16, 5: 32}
_DTYPES: dict[int, np.dtype[Any]] = {1: np.dtype(bool)} | {
    code: np.dtype(f"int{bits}") for code, bits in _INTEGER_BITS.items()
}
_OPERATOR_NAMES = (
    "UNKNOWN", "ARGMAX", "AVG_POOL2D", "CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "FFT2D", "MATMUL",
    "MAX_POOL2D", "RFFT2D", "TRANSPOSE_CONV2D", "CLAMP", "ERF", "SIGMOID", "TANH", "ADD",
    "ARITHMETIC_RIGHT_SHIFT", "BITWISE_AND", "BITWISE_OR", "BITWISE_XOR", "INTDIV", "LOGICAL_AND",
    "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT", "LOGICAL_OR", "LOGICAL_XOR", "MAXIMUM", "MINIMUM",
    "MUL", "POW", "SUB", "TABLE", "ABS", "BITWISE_NOT", "CEIL", "CLZ", "COS", "EXP", "FLOOR", "LOG",
    "LOGICAL_NOT", "NEGATE", "RECIPROCAL", "RSQRT", "SIN", "SELECT", "EQUAL", "GREATER",
    "GREATER_EQUAL", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PRODUCT",
    "REDUCE_SUM", "CONCAT", "PAD", "RESHAPE", "REVERSE", "SLICE", "TILE", "TRANSPOSE", "GATHER",
    "SCATTER", "RESIZE", "CAST", "RESCALE", "CONST", "IDENTITY", "CUSTOM", "COND_IF", "WHILE_LOOP",
    "VARIABLE", "VARIABLE_WRITE", "VARIABLE_READ", "CONST_SHAPE",
)  # fmt: skip
_CAST = _OPERATOR_NAMES.index("CAST")
_DAMAGE = ValueError, LookupError, struct.error
CONSTANT_OPERATORS = frozenset({"CONST", "CONST_SHAPE"})
OPAQUE = "opaque"  # the `stored_as` of a tensor whose type no stream keeps in memory, such as int48


def read_tosa(data: bytes) -> Subgraph:
    """Read the outline of the main block. Operators keep their numbers, as Vela gives them.

    Shapes are left out of the operands, and a constant has only the `data` that the flatbuffer
    itself holds. An operator's `options` is the text of its location.
    """
    try:
        if Table.root(data).table(_VERSION).scalar(_MAJOR, "i") != 1:
            raise Unsupported("it is not a graph of TOSA 1; export it with newer tools")
        return _outline(_main_block(data))
    except _DAMAGE:
        raise BadInput("the TOSA graph is damaged or cut short; copy or export it again") from None


def _main_block(data: bytes) -> Table:
    regions = Table.root(data).tables(_REGIONS)
    main = next((each for each in regions if each.text(_NAME) == "main"), regions[0])
    return main.tables(_BLOCKS)[0]


def _outline(block: Table) -> Subgraph:
    tensors = tuple(map(_tensor, block.tables(_TENSORS)))
    numbers = {tensor.name: number for number, tensor in enumerate(tensors)}
    operators = []
    for table in block.tables(_OPERATORS):
        code = table.scalar(_OP, "I")
        name = _OPERATOR_NAMES[code] if code < len(_OPERATOR_NAMES) else f"operator {code}"
        inputs, outputs = (
            tuple(numbers[each] for each in table.texts(end) if each in numbers)
            for end in (_INPUTS, _OUTPUTS)
        )
        location = table.table(_LOCATION).text(_TEXT) if table.has(_LOCATION) else ""
        operators.append(Operator(name, inputs, outputs, location))
    inputs, outputs = (tuple(numbers[n] for n in block.texts(end)) for end in (_INPUTS, _OUTPUTS))
    return Subgraph(tensors, tuple(operators), inputs, outputs)


def _tensor(table: Table) -> Tensor:
    shape, code = table.scalars(_SHAPE, "i"), table.scalar(_TYPE, "I")
    if min(shape, default=0) < 0:
        raise Unsupported("it has a dynamic shape; export it with fixed sizes")
    return Tensor(
        table.text(_NAME),
        shape,
        _DTYPES.get(code, np.dtype("uint8")),
        data=table.blob(_DATA) or None,
        is_variable=table.scalar(_IS_VARIABLE, "?"),
        stored_as="" if code in _DTYPES else OPAQUE,
    )


def with_outputs(data: bytes, names: Sequence[str]) -> bytes:
    """Return the graph with these tensors as its outputs.

    A flatbuffer's offsets point forward, so the new list can go at the end of the file.
    """
    patched = bytearray(data + bytes(-len(data) % 4))
    field, vector = _main_block(data).position_of(_OUTPUTS), len(patched)
    struct.pack_into("<I", patched, field, vector - field)
    patched += struct.pack("<I", len(names)) + bytes(4 * len(names))
    for number, text in enumerate(name.encode() for name in names):
        slot = vector + 4 + 4 * number
        struct.pack_into("<I", patched, slot, len(patched) - slot)
        patched += struct.pack("<I", len(text)) + text + bytes(4 - len(text) % 4)
    return bytes(patched)


def narrowing_casts(data: bytes) -> dict[int, range]:
    """Return the range of each narrowing cast's result.

    The key is the operator's number in its block, which is how Vela names it.
    """
    found = {}
    with suppress(*_DAMAGE):  # Vela has judged the file already.
        regions = Table.root(data).tables(_REGIONS)
        for block in (block for region in regions for block in region.tables(_BLOCKS)):
            operators = enumerate(block.tables(_OPERATORS))
            casts = {number: each for number, each in operators if each.scalar(_OP, "I") == _CAST}
            tensors = block.tables(_TENSORS) if casts else []
            bits = {t.text(_NAME): _INTEGER_BITS.get(t.scalar(_TYPE, "I"), 0) for t in tensors}
            for number, operator in casts.items():
                before, after = (bits[operator.texts(end)[0]] for end in (_INPUTS, _OUTPUTS))
                if 0 < after < before:
                    found[number] = range(-(1 << (after - 1)), 1 << (after - 1))
    return found
