"""Read a `.tflite` file into a `Model`, refusing one that is damaged."""

import struct
from typing import Any

import numpy as np

from firmware_model.errors import BadInput, Unsupported
from firmware_model.tflm.model import Model, Operator, Quantization, Subgraph, Tensor

IDENTIFIER = b"TFL3"

# TensorType in the TFLite schema. A resource (13) is a variable's number.
DTYPES = {
    0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16",
    9: "int8", 10: "float64", 12: "uint64", 13: "int32", 15: "uint32", 16: "uint16",
}  # fmt: skip

_OFFLINE_PLAN = b"OfflineMemoryAllocation"
_OFFLINE_PLAN_HEADER_WORDS = 3


def read_tflite(data: bytes) -> Model:
    from ai_edge_litert import schema_py_generated as schema

    try:
        return _model(schema.ModelT.InitFromPackedBuf(data, 0), data, schema)
    except (struct.error, LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise BadInput("the model is damaged or cut short; copy or convert it again") from None


def _model(source: Any, data: bytes, schema: Any) -> Model:
    buffers = [_buffer(buffer, data) for buffer in source.buffers or []]
    builtins = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    names = [_operator_name(code, builtins) for code in source.operatorCodes or []]
    plan = next((buffers[m.buffer] for m in source.metadata or [] if m.name == _OFFLINE_PLAN), b"")
    # One plan covers the tensors of every subgraph, in order.
    offsets = iter(np.frombuffer(plan, "<i4")[_OFFLINE_PLAN_HEADER_WORDS:].tolist())
    subgraphs = tuple(
        Subgraph(
            tuple(_tensor(tensor, buffers, next(offsets, -1)) for tensor in graph.tensors or []),
            tuple(_operator(operator, names) for operator in graph.operators or []),
            _numbers(graph.inputs),
            _numbers(graph.outputs),
        )
        for graph in source.subgraphs
    )
    if not subgraphs[0].outputs:
        raise BadInput("the model has no outputs")
    for subgraph in subgraphs:
        _check_tensor_numbers(subgraph)
    return Model(subgraphs)


def _buffer(buffer: Any, data: bytes) -> bytes:
    if buffer.offset > 1:  # stored after the flatbuffer
        return data[buffer.offset : buffer.offset + buffer.size]
    return b"" if buffer.data is None else bytes(buffer.data)


def _operator_name(code: Any, builtins: dict[int, str]) -> str:
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    name = builtins.get(number, f"builtin {number}")
    return _text(code.customCode) if name == "CUSTOM" else name


def _tensor(source: Any, buffers: list[bytes], arena_offset: int) -> Tensor:
    name = _text(source.name)
    if source.type not in DTYPES or source.sparsity is not None:
        raise Unsupported(f"tensor '{name}' is sparse, packed or not numeric: not modelled")
    tensor = Tensor(
        name,
        _numbers(source.shape),
        np.dtype(DTYPES[source.type]),
        _quantization(source.quantization),
        (buffers[source.buffer] or None) if source.buffer else None,
        bool(source.isVariable),
        arena_offset if arena_offset >= 0 else None,
    )
    if min(tensor.shape, default=0) < 0:
        raise Unsupported(f"tensor '{name}' has a dynamic shape; convert with fixed shapes")
    if len(tensor.shape) > 32 or (tensor.data and len(tensor.data) < tensor.size_bytes):
        raise ValueError(name)
    return tensor


def _quantization(source: Any) -> Quantization | None:
    if source is None or source.scale is None or not len(source.scale):
        return None
    scales = tuple(source.scale.tolist())
    zero_points = _numbers(source.zeroPoint) or (0,) * len(scales)
    return Quantization(scales, zero_points, source.quantizedDimension)


def _operator(source: Any, names: list[str]) -> Operator:
    return Operator(
        names[source.opcodeIndex],
        _numbers(source.inputs),
        _numbers(source.outputs),
        source.builtinOptions,
        b"" if source.customOptions is None else bytes(source.customOptions),
        _numbers(source.intermediates),
    )


def _check_tensor_numbers(subgraph: Subgraph) -> None:
    required = [*subgraph.inputs, *subgraph.outputs]
    for operator in subgraph.operators:
        required += operator.outputs
        required += (index for index in operator.inputs + operator.intermediates if index != -1)
    if not all(0 <= index < len(subgraph.tensors) for index in required):
        raise IndexError


def _numbers(vector: Any) -> tuple[int, ...]:
    return () if vector is None else tuple(vector.tolist())


def _text(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")
