"""Read a `.tflite` file into a `Model`, refusing one that is damaged."""

import struct
from typing import Any

import numpy as np

from firmware_model.errors import BadInput, Unsupported
from firmware_model.tflm.kernels.detection import with_static_outputs
from firmware_model.tflm.model import Model, Operator, Quantization, Subgraph, Tensor
from firmware_model.tflm.validation import FAULTS, check_model

IDENTIFIER = b"TFL3"

# TensorType in the TFLite schema. A resource is a variable's number; int4 is widened.
DTYPES = {
    0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16",
    9: "int8", 10: "float64", 12: "uint64", 13: "int32", 15: "uint32", 16: "uint16", 17: "int8",
}  # fmt: skip
_RESOURCE, _INT4 = 13, 17

_OFFLINE_PLAN = b"OfflineMemoryAllocation"
_OFFLINE_PLAN_HEADER_WORDS = 3
_SMALLEST_TABLE_BYTES = 4
_MAX_TABLES = 500_000


def read_tflite(data: bytes) -> Model:
    from ai_edge_litert import schema_py_generated as schema

    try:
        root = schema.Model.GetRootAs(data, 0)
        _check_size(root, len(data))
        model = _model(schema.ModelT.InitFromObj(root), data, schema)
    except (struct.error, *FAULTS):
        raise BadInput("the model is damaged or cut short; copy or convert it again") from None
    check_model(model)
    return model


def _check_size(root: Any, size_bytes: int) -> None:
    """Lists can share their entries, so a small file can unpack to a huge model."""
    tables = root.BuffersLength()
    for graph in map(root.Subgraphs, range(root.SubgraphsLength())):
        tables += 1 + graph.TensorsLength() + graph.OperatorsLength()
        if tables * _SMALLEST_TABLE_BYTES > size_bytes:
            raise ValueError
        if tables > _MAX_TABLES:
            raise BadInput(f"the model has over {_MAX_TABLES:,} tensors, buffers and operators")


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
    return Model(tuple(map(with_static_outputs, subgraphs)))


def _buffer(buffer: Any, data: bytes) -> bytes:
    if buffer.offset > 1:  # stored after the flatbuffer
        return data[buffer.offset : buffer.offset + buffer.size]
    return b"" if buffer.data is None else bytes(buffer.data)


def _operator_name(code: Any, builtins: dict[int, str]) -> str:
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    name = builtins.get(number, f"builtin {number}")
    return _text(code.customCode) if name == "CUSTOM" else name


def _tensor(source: Any, buffers: list[bytes], arena_offset: int) -> Tensor:
    name, shape = _text(source.name), _numbers(source.shape)
    data = (buffers[source.buffer] or None) if source.buffer else None
    if source.type not in DTYPES or source.sparsity or (source.type == _INT4 and not data):
        raise Unsupported(f"tensor {name[:60]!r} is sparse, packed or not numeric: not modelled")
    if min(shape, default=0) < 0:
        raise Unsupported(f"tensor {name[:60]!r} has a dynamic shape; convert with fixed shapes")
    return Tensor(
        name,
        shape,
        np.dtype(DTYPES[source.type]),
        _quantization(source.quantization, len(shape)),
        _widen_int4(data) if data and source.type == _INT4 else data,
        bool(source.isVariable),
        # A compiler plans no room for a resource, as TFLite Micro keeps it outside the plan.
        arena_offset if arena_offset >= 0 and source.type != _RESOURCE else None,
        {_RESOURCE: "resource", _INT4: "int4"}.get(source.type, ""),
    )


def _widen_int4(data: bytes) -> bytes:
    pairs = np.frombuffer(data, np.int8)
    return bytes(np.stack([pairs << 4 >> 4, pairs >> 4], axis=1))


def _quantization(source: Any, rank: int) -> Quantization | None:
    if source is None or source.scale is None or not len(source.scale):
        return None
    scales = tuple(source.scale.tolist())
    zero_points = _numbers(source.zeroPoint) or (0,) * len(scales)
    # Old converters gave a bias the axis of its weights.
    return Quantization(scales, zero_points, source.quantizedDimension if rank > 1 else 0)


def _operator(source: Any, names: list[str]) -> Operator:
    return Operator(
        names[source.opcodeIndex],
        _numbers(source.inputs),
        _numbers(source.outputs),
        source.builtinOptions,
        b"" if source.customOptions is None else bytes(source.customOptions),
        _numbers(source.intermediates),
    )


def _numbers(vector: Any) -> tuple[int, ...]:
    return () if vector is None else tuple(vector.tolist())


def _text(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")
