"""Write a subgraph as a `.tflite` file."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from firmware_model.tflm.flatbuffer import IDENTIFIER
from firmware_model.tflm.model import Operator, Subgraph, Tensor

_SCHEMA_VERSION = 3
_BUFFER_ALIGNMENT_BYTES = 16
_LAST_SHORT_CODE = 127  # the older of an operator's two code fields is a byte


def write_tflite(graph: Subgraph) -> bytes:
    names = list(dict.fromkeys(operator.name for operator in graph.operators))
    buffers = [schema.BufferT()]
    main = schema.SubGraphT(
        name="main",
        tensors=[_tensor(tensor, buffers) for tensor in graph.tensors],
        operators=[_operator(operator, names) for operator in graph.operators],
        inputs=list(graph.inputs),
        outputs=list(graph.outputs),
    )
    model = schema.ModelT(
        version=_SCHEMA_VERSION,
        description="npusim",
        operatorCodes=[_code(name) for name in names],
        subgraphs=[main],
        buffers=buffers,
    )
    builder = flatbuffers.Builder(sum(len(tensor.data or b"") for tensor in graph.tensors) + 65536)
    builder.Finish(model.Pack(builder), IDENTIFIER)
    return bytes(builder.Output())


class _AlignedBuffer:
    """Firmware reads constants in place, and the schema's own class does not align them."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def Pack(self, builder: Any) -> Any:
        builder.Prep(_BUFFER_ALIGNMENT_BYTES, len(self.data))
        return schema.BufferT(data=np.frombuffer(self.data, np.uint8)).Pack(builder)


def _tensor(tensor: Tensor, buffers: list[Any]) -> Any:
    table = schema.TensorT(
        name=tensor.name,
        shape=np.array(tensor.shape, np.int32),
        type=getattr(schema.TensorType, tensor.dtype.name.upper()),
    )
    if tensor.data is not None:
        table.buffer = len(buffers)
        buffers.append(_AlignedBuffer(tensor.data))
    if tensor.quantization:
        table.quantization = schema.QuantizationParametersT(
            scale=np.array(tensor.quantization.scales, np.float32),
            zeroPoint=np.array(tensor.quantization.zero_points, np.int64),
            quantizedDimension=tensor.quantization.axis,
        )
    return table


def _operator(operator: Operator, names: list[str]) -> Any:
    table = schema.OperatorT(
        opcodeIndex=names.index(operator.name),
        inputs=list(operator.inputs),
        outputs=list(operator.outputs),
        customOptions=list(operator.custom_options) or None,
    )
    if operator.options is not None:
        kind = type(operator.options).__name__.removesuffix("T")
        table.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        table.builtinOptions = operator.options
    return table


def _code(name: str) -> Any:
    number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    return schema.OperatorCodeT(
        builtinCode=number,
        deprecatedBuiltinCode=min(number, _LAST_SHORT_CODE),
        customCode=name if number == schema.BuiltinOperator.CUSTOM else None,
    )
