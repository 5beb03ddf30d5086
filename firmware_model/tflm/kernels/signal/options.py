"""Read a signal operator's options, which a kernel finds by their place among the sorted names."""

import struct

import numpy as np

from firmware_model.runtime.model import Operator
from firmware_model.runtime.node import Node, require

_TYPE_CODES = {"float32": 0, "int32": 2, "int16": 7}  # TensorType in the schema


def options(operator: Operator, count: int) -> list[int]:
    """Return the first `count` options, each as a C int."""
    from flatbuffers import flexbuffers

    try:
        table = flexbuffers.GetRoot(operator.custom_options).AsMap
        values = [table[place].AsInt for place in range(count)]
    except (ValueError, LookupError, TypeError, struct.error):
        raise ValueError("its options are missing or damaged") from None
    return [(value + 2**31) % 2**32 - 2**31 for value in values]


def typed_option(node: Node) -> int:
    """Return the option that follows T, by which the kernel chooses its type."""
    code, value = options(node.operator, 2)
    require(code == _TYPE_CODES.get(node.inputs[0].dtype.name), "T is not the input's type")
    return value


def require_shift(name: str, bits: int, dtype: type[np.generic] = np.int32) -> None:
    """C leaves any other shift undefined, and a Cortex-M and a PC do differ on it."""
    width = 8 * np.dtype(dtype).itemsize
    require(0 <= bits < width, f"{name} is {bits}, and must be from 0 to {width - 1}")
