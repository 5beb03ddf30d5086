"""Read a `.tflite` file into a `Model`, refusing one that is damaged or incomplete."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from firmware_model.runtime.model import ETHOS_U, SCRATCH, Model, Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from firmware_model.runtime.validation import FAULTS, check_model
from firmware_model.tflm.kernels.detection import with_static_outputs
from firmware_model.tflm.schema import DTYPES, INT4_TYPE, RESOURCE_TYPE, SCHEMA_VERSION, STORED_AS
from npusim.errors import BadInput, Unsupported

_OFFLINE_PLAN = b"OfflineMemoryAllocation"
_OFFLINE_PLAN_HEADER_WORDS = 3
_COMPRESSION = b"COMPRESSION_METADATA"
_SMALLEST_TABLE_BYTES = 4
_MAX_TABLES = 500_000


@dataclass(frozen=True)
class _Buffer:
    data: bytes
    appended: bool  # it lies after the flatbuffer


def read_tflite(data: bytes) -> Model:
    from ai_edge_litert import schema_py_generated as schema

    try:
        root = schema.Model.GetRootAs(data, 0)
        _check_size(root, len(data))
        source = schema.ModelT.InitFromObj(root)
        model = _model(source, data, schema)
    except (struct.error, *FAULTS):
        raise BadInput("the model is damaged or cut short; copy or convert it again") from None
    check_model(model)
    is_compiled = any(entry.name == _OFFLINE_PLAN for entry in source.metadata or [])
    for subgraph in model.subgraphs:
        _check_provided(subgraph, is_compiled)
    return model


def _check_provided(subgraph: Subgraph, is_compiled: bool) -> None:
    """Refuse a tensor that is read and never written: firmware would read stale memory."""
    written = {-1, *subgraph.inputs}

    def check(indices: tuple[int, ...]) -> None:
        for tensor in (subgraph.tensors[index] for index in indices if index not in written):
            if tensor.size_bytes and not (tensor.data or tensor.is_variable):
                raise BadInput(
                    f"tensor {tensor.name[:60]!r} is read, but it has no data, is no input and "
                    "is written by no earlier operator; convert the model again"
                )

    for operator in subgraph.operators:
        if operator.name == ETHOS_U:
            # A stream keeps its own state, and an output that Vela leaves out is a miscompile.
            written.update(operator.inputs[SCRATCH:], subgraph.outputs)
        check(operator.inputs)
        written.update(operator.outputs)
    if not is_compiled:
        check(subgraph.outputs)


def _check_size(root: Any, size_bytes: int) -> None:
    """Limit the unpacked model. Lists can share entries, so a small file can be a huge model."""
    tables = root.BuffersLength()
    for graph in map(root.Subgraphs, range(root.SubgraphsLength())):
        tables += 1 + graph.TensorsLength() + graph.OperatorsLength()
        if tables * _SMALLEST_TABLE_BYTES > size_bytes:
            raise ValueError
        if tables > _MAX_TABLES:
            raise BadInput(f"the model has over {_MAX_TABLES:,} tensors, buffers and operators")


def _model(source: Any, data: bytes, schema: Any) -> Model:
    if source.version != SCHEMA_VERSION:
        raise BadInput(
            f"the model has schema version {source.version}, and firmware takes only "
            f"{SCHEMA_VERSION}; convert it again"
        )
    metadata = {entry.name: entry.buffer for entry in source.metadata or []}
    if _COMPRESSION in metadata:
        raise Unsupported(
            f"compressed weights ({_COMPRESSION.decode()}) are not modelled; "
            "give the model as it was before compression"
        )
    buffers = [_buffer(each.data, each.offset, each.size, data) for each in source.buffers or []]
    builtins = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    names = [_operator_name(code, builtins) for code in source.operatorCodes or []]
    plan = buffers[metadata[_OFFLINE_PLAN]].data if _OFFLINE_PLAN in metadata else b""
    # One plan covers the tensors of every subgraph, in order.
    offsets = iter(np.frombuffer(plan, "<i4")[_OFFLINE_PLAN_HEADER_WORDS:].tolist())
    subgraphs = tuple(
        Subgraph(
            tuple(_tensor(tensor, buffers, next(offsets, -1)) for tensor in graph.tensors or []),
            tuple(_operator(operator, names, data) for operator in graph.operators or []),
            _numbers(graph.inputs),
            _numbers(graph.outputs),
        )
        for graph in source.subgraphs
    )
    return Model(tuple(map(with_static_outputs, subgraphs)))


def _buffer(inline: Any, offset: int, size_bytes: int, file: bytes) -> _Buffer:
    """An offset of 0 or 1 means that the bytes are in the flatbuffer."""
    if offset <= 1:
        return _Buffer(b"" if inline is None else bytes(inline), appended=False)
    if offset + size_bytes > len(file):
        raise BadInput(
            f"the model is cut short: it has {len(file):,} bytes, and names data that ends at "
            f"{offset + size_bytes:,}; copy or convert it again"
        )
    return _Buffer(file[offset : offset + size_bytes], appended=True)


def _operator_name(code: Any, builtins: dict[int, str]) -> str:
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    name = builtins.get(number, f"builtin {number}")
    return _text(code.customCode) if name == "CUSTOM" else name


def _tensor(source: Any, buffers: list[_Buffer], arena_offset: int) -> Tensor:
    name, shape = _text(source.name), _numbers(source.shape)
    data = (buffers[source.buffer].data or None) if source.buffer else None
    # Older releases of LiteRT's schema lack this field.
    if getattr(source, "externalBuffer", 0):
        raise Unsupported(
            f"tensor {name[:60]!r} has its data in another file (external_buffer); "
            "convert the model with its weights inside it"
        )
    if source.quantization and source.quantization.detailsType:
        raise Unsupported(
            f"tensor {name[:60]!r} has blockwise, multi-axis or custom quantisation, which is not "
            "modelled; quantise it per tensor or per channel"
        )
    if source.type not in DTYPES or source.sparsity or (source.type == INT4_TYPE and not data):
        raise Unsupported(f"tensor {name[:60]!r} is sparse, packed or not numeric: not modelled")
    if min(shape, default=0) < 0:
        raise Unsupported(f"tensor {name[:60]!r} has a dynamic shape; convert with fixed shapes")
    return Tensor(
        name,
        shape,
        np.dtype(DTYPES[source.type]),
        _quantization(source.quantization, len(shape)),
        _widen_int4(data) if data and source.type == INT4_TYPE else data,
        bool(source.isVariable),
        # A compiler plans no room for a resource, as TFLite Micro keeps it outside the plan.
        arena_offset if arena_offset >= 0 and source.type != RESOURCE_TYPE else None,
        STORED_AS.get(source.type, ""),
        appended=bool(data) and buffers[source.buffer].appended,
    )


def _widen_int4(data: bytes) -> bytes:
    pairs = np.frombuffer(data, np.int8)
    return bytes(np.stack([pairs << 4 >> 4, pairs >> 4], axis=1))


def _quantization(source: Any, rank: int) -> Quantization | None:
    if source is None or source.scale is None or not len(source.scale):
        return None
    scales = tuple(source.scale.tolist())
    stored = _numbers(source.zeroPoint)
    # To save space, a converter may store one zero point for all channels.
    zero_points = stored if len(stored) == len(scales) else (stored[:1] or (0,)) * len(scales)
    # Old converters gave a bias the axis of its weights.
    axis = source.quantizedDimension if rank > 1 else 0
    return Quantization(scales, zero_points, axis, stores_zero_points=bool(stored))


def _operator(source: Any, names: list[str], file: bytes) -> Operator:
    custom = _buffer(
        source.customOptions, source.largeCustomOptionsOffset, source.largeCustomOptionsSize, file
    )
    return Operator(
        names[source.opcodeIndex],
        _numbers(source.inputs),
        _numbers(source.outputs),
        source.builtinOptions or source.builtinOptions2,
        custom.data,
        _numbers(source.intermediates),
        custom.appended,
    )


def _numbers(vector: Any) -> tuple[int, ...]:
    return () if vector is None else tuple(vector.tolist())


def _text(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")
