"""Which routine of its kernel an operator takes, and how often that routine's loops go round.

The conditions are those of TFLite Micro's kernels and of CMSIS-NN's wrappers.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from math import prod

import numpy as np

from firmware_model.hal import Work
from firmware_model.runtime.node import Node
from firmware_model.tflm.kernels import detection

_IGNORE_LEADING_ONES = frozenset({"ADD", "DIV", "MUL", "SUB"})
_BROADCASTING = _IGNORE_LEADING_ONES | {
    "EQUAL", "FLOOR_DIV", "FLOOR_MOD", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL",
    "LOGICAL_AND", "LOGICAL_OR", "MAXIMUM", "MINIMUM", "NOT_EQUAL", "SELECT_V2",
    "SQUARED_DIFFERENCE",
}  # fmt: skip
_FEW_CHANNELS = 16  # CMSIS-NN turns a transposed convolution with more into an ordinary one
_PIXELS_AT_ONCE = 4  # in its other transposed convolution
_GATHERED_AT_ONCE = 8  # by its transpose with Helium
_MALFORMED = AttributeError, LookupError, TypeError, ValueError, ZeroDivisionError


def with_loops(work: Work, node: Node) -> Work:
    """An operator that no kernel would take gets a variant for which there is no count."""
    with suppress(*_MALFORMED):
        return _with_loops(work, node) if work.elements else work
    return replace(work, variant="malformed")


def _with_loops(work: Work, node: Node) -> Work:
    inputs, outputs, options = node.inputs, node.outputs, node.operator.options
    match node.operator.name:
        case "CONV_2D":
            return _by_weights(_convolution(_windowed(work, node), node), node)
        case "DEPTHWISE_CONV_2D":
            return _by_weights(_depthwise(_windowed(work, node), node), node)
        case "FULLY_CONNECTED":
            as_convolution = outputs[0].ndim > 2 and inputs[1].shape[-1] % 4 == 0
            quantization = node.input_tensor(1).quantization
            per_channel = quantization is not None and len(quantization.scales) > 1
            variant = "1x1" if as_convolution else "per channel" * per_channel
            return _by_weights(replace(work, variant=variant, runs=1), node)
        case "TRANSPOSE_CONV":
            return _transposed_convolution(work, node)
        case "AVERAGE_POOL_2D" | "MAX_POOL_2D" | "L2_POOL_2D":
            return _windowed(work, node)
        case "BATCH_MATMUL":  # the kernel first transposes an operand that is not as it needs it
            left, right = (getattr(options, name, False) for name in ("adjX", "adjY"))
            return replace(work, side_steps=inputs[0].size * left + inputs[1].size * (not right))
        case "SVDF":
            filters, state = len(inputs[0]) * len(inputs[1]), inputs[4]
            variant = "wide state" * (state.dtype == np.int16)
            return replace(work, variant=variant, runs=filters, side_steps=state.size)
        case "QUANTIZE" | "CAST":
            return replace(work, variant=f"to {outputs[0].dtype}" * (outputs[0].dtype != np.int8))
        case "SOFTMAX":
            return replace(work, variant="widening" * (outputs[0].itemsize > inputs[0].itemsize))
        case name if name in _BROADCASTING:
            return _broadcast(work, node)
        case "ADD_N":
            return replace(work, side_steps=work.elements * len(inputs))
        case "CUMSUM":
            return replace(work, runs=work.elements // inputs[0].shape[_integers(node, 1)[0]])
        case "ARG_MAX" | "ARG_MIN":
            return replace(work, side_steps=outputs[0].size)
        case "MEAN" | "SUM" | "REDUCE_MAX" | "REDUCE_MIN" | "REDUCE_ALL":
            return _reduction(work, node)
        case detection.POST_PROCESS:
            return _detection(work, node)
    return _movement(work, node)


def _movement(work: Work, node: Node) -> Work:
    inputs, outputs, options = node.inputs, node.outputs, node.operator.options
    match node.operator.name:
        case "CONCATENATION" | "PACK":
            return replace(work, runs=prod(outputs[0].shape[: options.axis]) * len(inputs))
        case "UNPACK":
            return replace(work, runs=prod(inputs[0].shape[: options.axis]) * len(outputs))
        case "SPLIT" | "SPLIT_V":
            (axis,) = _integers(node, 0 if node.operator.name == "SPLIT" else 2)
            return replace(work, runs=prod(outputs[0].shape[:axis]) * len(outputs))
        case "GATHER":
            inner = prod(inputs[0].shape[options.axis :][1:])
            return replace(work, runs=work.elements // inner)
        case "GATHER_ND":
            return replace(work, runs=prod(inputs[1].shape[:-1]), side_steps=inputs[1].size)
        case "EMBEDDING_LOOKUP":
            return replace(work, runs=inputs[0].size)
        case "REVERSE_V2":
            last = max(axis % inputs[0].ndim for axis in _integers(node, 1))
            return replace(work, runs=prod(inputs[0].shape[: last + 1]))
        case "DYNAMIC_UPDATE_SLICE":
            last = _last_difference(inputs[1].shape, inputs[0].shape)
            return replace(work, runs=prod(inputs[1].shape[:last]), side_steps=inputs[1].size)
        case "STRIDED_SLICE":
            return replace(work, variant="strided" * (_integers(node, 3)[-1] != 1))
        case "MIRROR_PAD":
            return replace(work, index_steps=outputs[0].ndim)
        case "BROADCAST_TO":  # it copies the axes after the last that grows in one piece
            shape = (1,) * (outputs[0].ndim - inputs[0].ndim) + inputs[0].shape
            last = _last_difference(shape, outputs[0].shape)
            pieces = prod(shape[:last])
            return replace(work, runs=pieces * prod(outputs[0].shape[last:][:1]), side_steps=pieces)
        case "PAD" | "PADV2":  # the portable kernel is quick through the padding after the data
            shape = inputs[0].shape
            pads_channels = shape[-1] != work.channels
            return replace(
                work,
                variant="channels" * pads_channels,
                runs=prod(shape[: -1 if pads_channels else -2]),
                side_steps=int(prod(np.add(shape, _integers(node, 1)[::2]))),
                padded=1 - inputs[0].size / work.elements,
            )
        case "TRANSPOSE":
            return _transpose(work, node)
    return work


def _transpose(work: Work, node: Node) -> Work:
    shape, order = node.inputs[0].shape, _integers(node, 1)
    work = replace(work, runs=prod(shape[:-1]))
    if len(order) == 2 or (len(order) == 4 and order[:2] == [0, 1]):
        gathers = work.elements // work.channels * -(-work.channels // _GATHERED_AT_ONCE)
        return replace(work, variant="last axes", side_steps=gathers)
    keeps_channels = prod(node.outputs[0].shape[order.index(len(order) - 1) + 1 :]) == 1
    return replace(work, variant="keeps channels" * keeps_channels, side_steps=prod(shape[:-2]))


def _last_difference(shape: tuple[int, ...], other: tuple[int, ...]) -> int:
    return int(max(np.flatnonzero(np.not_equal(shape, other)), default=0))


def _integers(node: Node, index: int) -> list[int]:
    return [int(value) for value in node.input_tensor(index).values.flat]


def _windowed(work: Work, node: Node) -> Work:
    options, source, output = node.operator.options, node.inputs[0], node.outputs[0]
    if work.macs:
        sizes = node.inputs[1].shape[1:3]
        dilations = options.dilationHFactor, options.dilationWFactor
    else:
        sizes, dilations = (options.filterHeight, options.filterWidth), (1, 1)
    strides = options.strideH, options.strideW
    axes = zip(source.shape[1:3], output.shape[1:3], sizes, strides, dilations, strict=True)
    return replace(work, padded=max(0, 1 - prod(_inside(*axis) for axis in axes) / work.window))


def _inside(length: int, windows: int, size: int, stride: int, dilation: int) -> float:
    """The mean number of a window's taps that are not on the padding, along one axis."""
    dilation = max(dilation, 1)
    before = max((windows - 1) * stride + (size - 1) * dilation + 1 - length, 0) // 2
    starts = np.arange(windows, dtype=float) * stride - before
    first, end = (np.clip(np.ceil((edge - starts) / dilation), 0, size) for edge in (0, length))
    return float(np.mean(end - first))


def _convolution(work: Work, node: Node) -> Work:
    (batches, height, _, depth), options = node.inputs[0].shape, node.operator.options
    _, kernel_height, _, kernel_depth = node.inputs[1].shape
    rows = batches * node.outputs[0].shape[1]
    if kernel_depth != depth:
        taps = work.elements // work.channels * work.window * depth // kernel_depth
        return replace(work, variant="grouped", runs=batches, side_steps=taps)
    if work.window == 1:
        is_strided = (options.strideH, options.strideW) != (1, 1)
        return replace(work, variant="1x1", runs=rows if is_strided else 1)
    is_row = height == kernel_height == options.dilationWFactor == 1
    is_row = is_row and options.strideW * depth % 4 == 0
    return replace(work, variant="1xn" * is_row, runs=batches)


def _depthwise(work: Work, node: Node) -> Work:
    (batches, _, _, depth), options = node.inputs[0].shape, node.operator.options
    if depth == batches == 1 < work.channels:
        return replace(work, variant="one input", runs=1)
    is_plain = batches == options.dilationHFactor == options.dilationWFactor == 1
    if not is_plain or depth != work.channels:
        return replace(work, variant="general", runs=work.elements * depth // work.channels)
    return replace(work, variant="3x3" * (node.inputs[1].shape[1:3] == (3, 3)), runs=1)


def _by_weights(work: Work, node: Node) -> Work:
    weights = node.input_tensor(1)
    if work.dtype == "float32" and weights.dtype != np.float32:
        return replace(work, variant="integer weights")
    return replace(work, variant=f"{work.variant} {weights.stored_as}".strip())


def _transposed_convolution(work: Work, node: Node) -> Work:
    (batches, height, width, depth), options = node.inputs[2].shape, node.operator.options
    sizes, strides = node.inputs[1].shape[1:3], (options.strideH, options.strideW)
    axes = zip(node.outputs[0].shape[1:3], node.inputs[2].shape[1:3], sizes, strides, strict=True)
    as_convolution = depth > _FEW_CHANNELS and max(strides) <= 2
    return replace(
        work,
        variant="as convolution" * as_convolution,
        runs=batches * height * sum(divmod(width, _PIXELS_AT_ONCE)) * work.window * work.channels,
        depth=work.window * depth,
        side_steps=work.macs // work.channels,
        padded=max(0, 1 - prod(_inside(*axis, 1) for axis in axes) / work.window),
    )


def _broadcast(work: Work, node: Node) -> Work:
    shape = node.outputs[0].shape
    if node.operator.name in _IGNORE_LEADING_ONES:
        broadcasts = any(each.size != work.elements for each in node.inputs)
    else:
        broadcasts = any(each.shape != shape for each in node.inputs)
    if not broadcasts:
        return work
    # Newer kernels join the last axes into one for as long as the same operands grow along them.
    shapes = [(1,) * (len(shape) - each.ndim) + each.shape for each in node.inputs]
    axes = [(size, [each[axis] == 1 for each in shapes]) for axis, size in enumerate(shape)]
    axes = [axis for axis in reversed(axes) if axis[0] > 1]
    joined = prod(size for size, _ in takewhile(lambda axis: axis[1] == axes[0][1], axes))
    repeats = bool(axes) and any(axes[0][1])  # one value in the inner loop
    return replace(
        work, variant="broadcast", runs=work.elements // joined, side_steps=work.elements * repeats
    )


def _reduction(work: Work, node: Node) -> Work:
    rank = node.inputs[0].ndim
    axes = {axis % rank for axis in _integers(node, 1)}
    is_spatial = rank == 4 and axes == {1, 2} and node.outputs[0].ndim == 4
    # For each axis of each element, the kernel searches the list of the axes to reduce.
    searched = rank * len(axes) - len(axes) * (len(axes) - 1) // 2
    return replace(
        work,
        variant="spatial" * (is_spatial and work.kind == "MEAN" and work.dtype == "float32"),
        runs=work.elements * searched,
        side_steps=node.outputs[0].size,
        index_steps=rank,
    )


def _detection(work: Work, node: Node) -> Work:
    by_class, all_pass, wanted = detection.search(node.operator)
    _, boxes, classes = node.inputs[1].shape
    candidates = boxes * (max(classes - 1, 1) if by_class else 1)
    return replace(
        work,
        dtype="float32",  # a file with quantised inputs must dequantise them first
        elements=boxes * classes,
        channels=classes,
        variant=" ".join(["by class"] * by_class + ["unfiltered"] * all_pass),
        runs=candidates * boxes.bit_length(),  # to sort them
        side_steps=candidates * max(min(wanted, boxes), 0),  # to compare them with each detection
    )
