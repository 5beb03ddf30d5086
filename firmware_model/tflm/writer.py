"""Write a `Model` as a `.tflite` file, without an offline plan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firmware_model.runtime.model import Model, Operator
from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.schema import DTYPES, IDENTIFIER, SCHEMA_VERSION, STORED_AS
from npusim.arch.areas import ALIGNMENT_BYTES

_LAST_SHORT_CODE = 127  # builtins from here on do not fit the schema's original 8-bit field
_FIRST_VERSIONS = {"BROADCAST_TO": 2}  # every other builtin starts at 1


def write_tflite(model: Model) -> bytes:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    names = sorted({op.name for subgraph in model.subgraphs for op in subgraph.operators})
    buffers = [schema.BufferT()]
    subgraphs = [
        schema.SubGraphT(
            tensors=[_tensor(tensor, buffers, schema) for tensor in subgraph.tensors],
            operators=[_operator(op, names.index(op.name), schema) for op in subgraph.operators],
            inputs=list(subgraph.inputs),
            outputs=list(subgraph.outputs),
        )
        for subgraph in model.subgraphs
    ]
    codes = [_operator_code(name, schema) for name in names]
    root = schema.ModelT(SCHEMA_VERSION, operatorCodes=codes, subgraphs=subgraphs, buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), IDENTIFIER)
    return bytes(builder.Output())


@dataclass(frozen=True)
class _AlignedBuffer:
    """A buffer that is aligned, unlike the schema's own, as kernels read constants in place."""

    table: Any

    def Pack(self, builder: Any) -> Any:
        builder.Prep(ALIGNMENT_BYTES, self.table.data.size)
        return self.table.Pack(builder)


def _tensor(tensor: Tensor, buffers: list[Any], schema: Any) -> Any:
    table = schema.TensorT(
        name=tensor.name,
        shape=list(tensor.shape),
        type=next(
            code
            for code, name in DTYPES.items()
            if name == tensor.dtype and STORED_AS.get(code, "") == tensor.stored_as
        ),
        isVariable=tensor.is_variable,
    )
    if quantization := tensor.quantization:
        table.quantization = schema.QuantizationParametersT(
            scale=np.array(quantization.scales, np.float32),
            zeroPoint=np.array(quantization.zero_points, np.int64)
            if quantization.stores_zero_points
            else None,
            quantizedDimension=quantization.axis,
        )
    if tensor.data is not None:
        table.buffer = len(buffers)
        array = np.frombuffer(tensor.data, np.uint8, tensor.size_bytes)
        if tensor.stored_as == "int4":
            nibbles = np.pad(array & 0xF, (0, array.size % 2))
            array = nibbles[::2] | nibbles[1::2] << 4
        buffers.append(_AlignedBuffer(schema.BufferT(data=array)))
    return table


def _operator(operator: Operator, code_index: int, schema: Any) -> Any:
    options_table = type(operator.options).__name__.removesuffix("T")
    # The schema's first union of options is full, so later operators have theirs in a second.
    first = getattr(schema.BuiltinOptions, options_table, 0)
    second = getattr(schema.BuiltinOptions2, options_table, 0)
    return schema.OperatorT(
        opcodeIndex=code_index,
        inputs=list(operator.inputs),
        outputs=list(operator.outputs),
        intermediates=list(operator.intermediates) or None,
        builtinOptionsType=first,
        builtinOptions=operator.options if first else None,
        builtinOptions2Type=second,
        builtinOptions2=operator.options if second else None,
        customOptions=np.frombuffer(operator.custom_options, np.uint8)
        if operator.custom_options
        else None,
    )


def _operator_code(name: str, schema: Any) -> Any:
    code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    return schema.OperatorCodeT(
        builtinCode=code,
        deprecatedBuiltinCode=min(code, _LAST_SHORT_CODE),
        customCode=name if code == schema.BuiltinOperator.CUSTOM else None,
        version=_FIRST_VERSIONS.get(name, 1),
    )
