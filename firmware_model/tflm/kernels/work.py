"""Count what a host operator does, for the CPU's cost model."""

from dataclasses import replace
from math import prod

from firmware_model.hal import Work
from firmware_model.runtime.node import Node, plain_work
from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.kernels import fixed_point, signal
from firmware_model.tflm.kernels.loops import with_loops

_POOLS = frozenset({"AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"})
# These operators take their data in another input than the first.
DATA_INPUT = {
    "ASSIGN_VARIABLE": 1, "EMBEDDING_LOOKUP": 1, "FILL": 1, "SELECT_V2": 1, "SPLIT": 1,
    "TRANSPOSE_CONV": 2,
}  # fmt: skip
_READS_ALL = frozenset({
    "ARG_MAX", "ARG_MIN", "ASSIGN_VARIABLE", "MEAN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX",
    "REDUCE_MIN", "REDUCE_PROD", "SUM", "TOPK_V2", "TFLite_Detection_PostProcess",
})  # fmt: skip


def work_of(node: Node) -> Work:
    name, work, macs = node.operator.name, plain_work(node), _macs(node)
    if name == "READ_VARIABLE":
        work = replace(work, dtype=node.outputs[0].dtype.name)
    elif name in DATA_INPUT:
        work = replace(work, dtype=node.inputs[DATA_INPUT[name]].dtype.name)
    if name in _READS_ALL:
        read = max(node.inputs, key=lambda array: array.size)
        work = replace(work, elements=read.size, size_bytes=read.nbytes)
    work = replace(
        work,
        macs=macs,
        weight_bytes=sum(t.size_bytes for t in _constants(node)) if macs else 0,
        window=_window(node),
        rows=prod(node.outputs[0].shape[:-2]) if node.outputs else 0,
        note=fixed_point.REASONS.get(name, ""),
    )
    return with_loops(work, node)


def _constants(node: Node) -> list[Tensor]:
    tensors = (node.subgraph.tensors[index] for index in node.operator.inputs if index >= 0)
    return [tensor for tensor in tensors if tensor.data]


def _window(node: Node) -> int:
    name, options = node.operator.name, node.operator.options
    if name in _POOLS:
        _, height, width, _ = node.inputs[0].shape
        return int(
            max(min(options.filterHeight, height), 1) * max(min(options.filterWidth, width), 1)
        )
    if name in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", fixed_point.CONVOLUTION):
        return prod(node.inputs[1].shape[1:3])
    return 1


def _macs(node: Node) -> int:
    inputs, outputs = node.inputs, node.outputs
    match node.operator.name:
        case "CONV_2D" | "FULLY_CONNECTED":
            return outputs[0].size * prod(inputs[1].shape[1:])
        case "CONV_3D":
            return outputs[0].size * prod(inputs[1].shape[:-1])
        case "DEPTHWISE_CONV_2D":
            return outputs[0].size * _window(node)
        case "TRANSPOSE_CONV":
            return inputs[2].size * prod(inputs[1].shape[:-1])
        case "BATCH_MATMUL":
            transposed = getattr(node.operator.options, "adjX", False)
            return int(outputs[0].size * inputs[0].shape[-2 if transposed else -1])
        case "SVDF" | "RNN":
            return len(inputs[0]) * (inputs[1].size + inputs[2].size)
        case name if name in fixed_point.KERNELS:
            return fixed_point.macs(node)
        case name if name in signal.KERNELS:
            return signal.macs(node)
        case name if "LSTM" in name or name.endswith("_RNN"):
            weights = sum(prod(t.shape) for t in _constants(node) if len(t.shape) == 2)
            return prod(inputs[0].shape[:-1]) * weights
    return 0
