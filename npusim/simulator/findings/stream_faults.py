"""The known faults of Vela that a compiled file shows by itself, without being run."""

from collections.abc import Iterable, Iterator, Sequence
from math import isclose

import numpy as np

from firmware_model.runtime.model import CONSTANTS, Model, Subgraph
from firmware_model.runtime.tensor import Tensor
from firmware_model.runtime.validation import callees
from npusim.models.containers.tosa import narrowing_casts
from npusim.models.vela_faults import (
    CLAMPED_UINT8,
    DROPPED_AXIS,
    LATE_START,
    MISLAID_ROWS,
    NARROW_BIAS,
    NARROW_MASK,
    POOLED_PADDING,
    UNSCALED_DIV,
    UNWRITTEN_OUTPUT,
    VelaFault,
    variable_names,
)
from npusim.models.workload import Workload
from npusim.program.operands import ChainBuffer, FeatureMap, Operand, Scalar
from npusim.program.operations import (
    Accumulators,
    Axis,
    Convolution,
    Dma,
    Kernel,
    Pooling,
    PoolingMode,
    Upscale,
)
from npusim.program.stream import Program
from npusim.simulator.findings.wording import layer_place, place, quoted

_SHORT_MULTIPLIER = (1 << 15) - 1


def stream_faults(workload: Workload) -> Iterator[tuple[VelaFault, str]]:
    """Yield each fault of Vela that the compiled file shows by itself, with its place."""
    yield from unwritten_outputs(workload)
    main = workload.model.subgraphs[0]
    yield from ((LATE_START, layer_place(main, n)) for n in _uses_before_start(workload.model))
    for graph, operator, program in workload.npu_calls:
        constants = graph.tensors[operator.inputs[CONSTANTS]].data or b""
        # TOSA has no scales, and may well divide bytes or clamp them below their zero point.
        is_quantised = any(graph.tensors[index].quantization for index in operator.outputs)
        steps = _steps(program)
        known: dict[object, VelaFault | None] = {}  # by pattern
        for number, kernel in enumerate(steps):
            if not isinstance(kernel, Kernel):
                continue
            if kernel.pattern not in known:
                known[kernel.pattern] = _fault_of_pattern(kernel, constants, is_quantised)
            if fault := known[kernel.pattern]:
                yield fault, place(workload, program, kernel)
            elif is_quantised and kernel.name == "DIV" and _needs_scales(workload, program, kernel):
                yield UNSCALED_DIV, place(workload, program, kernel)
            elif kernel.name == "AND_NOT" and _holds_ones(
                kernel.ifm2, _before(steps, number), constants
            ):
                yield NARROW_MASK, place(workload, program, kernel)


def _fault_of_pattern(kernel: Kernel, constants: bytes, is_quantised: bool) -> VelaFault | None:
    """Return a fault that a kernel has wherever it stands, and wherever its operands lie."""
    if _has_cut_multiplier(kernel, constants):
        return NARROW_BIAS
    if is_quantised and _is_clamped_below_zero(kernel):
        return CLAMPED_UINT8
    return _padding_fault(kernel)


def saturating_casts(workload: Workload) -> Iterator[tuple[Program, Kernel, range]]:
    """Yield the kernels that clamp where a TOSA graph wraps, each with the values that fit."""
    casts = narrowing_casts(workload.file.data)
    for program in filter(None, workload.programs if casts else ()):
        steps = _steps(program)
        for number, kernel in enumerate(steps):
            layer = workload.layers.get((program.stream, kernel.offset))
            fitting = casts.get(layer.number) if layer and layer.operator == "Cast" else None
            if not (fitting and isinstance(kernel, Kernel) and kernel.output.clamp):
                continue
            if not _is_within(fitting, kernel.ifm, _before(steps, number)):
                yield program, kernel, fitting


def _steps(program: Program) -> list[Kernel | Dma]:
    return [each for each in program.operations() if isinstance(each, Kernel | Dma)]


def _before(steps: Sequence[Kernel | Dma], number: int) -> Iterator[Kernel | Dma]:
    """Yield the earlier steps, the latest first. A slice would copy them all for each kernel."""
    return (steps[earlier] for earlier in reversed(range(number)))


def _is_within(fitting: range, operand: Operand | None, earlier: Iterable[Kernel | Dma]) -> bool:
    """Return whether the kernel that wrote the whole operand has clamped it to the range."""
    writer = next((step for step in earlier if _overlap(operand, _target(step))), None)
    if not isinstance(writer, Kernel) or writer.ofm != operand or writer.output.table:
        return False
    return bool(writer.output.clamp) and all(end in fitting for end in writer.output.clamp or ())


def _target(step: Kernel | Dma) -> Operand | None:
    return step.ofm if isinstance(step, Kernel) else step.destination


def unwritten_outputs(workload: Workload) -> Iterator[tuple[VelaFault, str]]:
    """Look in the file as it was given. In a build made here, other checks name the exact cause."""
    given = workload.file.model if workload.went_through_vela else workload.model
    if not given or workload.file.kind != "tflite":
        return
    main = given.subgraphs[0]
    known = {*main.inputs, *(index for operator in main.operators for index in operator.outputs)}
    for tensor in (main.tensors[index] for index in main.outputs if index not in known):
        if tensor.data is None and tensor.size_bytes and not tensor.is_variable:
            yield UNWRITTEN_OUTPUT, f"output {quoted(tensor.name)}"


def _uses_before_start(model: Model) -> Iterator[int]:
    """An early read does no harm if the variable starts at zero, as it would by itself."""
    main = model.subgraphs[0]
    names = variable_names(main)
    for position, once in enumerate(main.operators):
        if once.name != "CALL_ONCE":
            continue
        start = model.subgraphs[callees(once)[0]]
        first_values = {
            variable_names(start).get(each.inputs[0]): start.tensors[each.inputs[-1]]
            for each in start.operators
            if each.name == "ASSIGN_VARIABLE" and each.inputs
        }
        for number, use in enumerate(main.operators[:position]):
            first = first_values.get(names.get(use.inputs[0])) if use.inputs else None
            if first and (use.name == "ASSIGN_VARIABLE" or not _is_zero(first, main, use.outputs)):
                yield number


def _is_zero(first: Tensor, graph: Subgraph, outputs: Sequence[int]) -> bool:
    """Return whether a variable's first value is the zero that it would start at anyway."""
    scaled = [graph.tensors[index].quantization for index in outputs if first.dtype == np.int8]
    zero = next((each.zero_point for each in scaled if each), 0)
    stored = (first.data or b"")[: first.size_bytes]
    return bool((np.frombuffer(stored, first.dtype) == zero).all())


def _has_cut_multiplier(kernel: Kernel, constants: bytes) -> bool:
    """Vela also puts the first channel's multiplier in a register, where it is still whole."""
    records, scale = kernel.output.records, kernel.output.scale
    if records is None or records.multiplier_bytes > 2 or scale.multiplier <= _SHORT_MULTIPLIER:
        return False
    cut = (scale.multiplier & _SHORT_MULTIPLIER).to_bytes(2, "little")
    return cut + bytes([scale.shift, 0]) in constants


def _padding_fault(kernel: Kernel) -> VelaFault | None:
    """Where an input is smaller than its output needs, Vela makes up the rest with padding.

    Padding as large as the kernel is not wrong in itself. A convolution may ask for it, a
    transposed one is made of such, and so are the pieces of a large window, which share
    their accumulators.
    """
    compute, ifm = kernel.compute, kernel.ifm
    is_whole = kernel.accumulators is Accumulators.ZERO and kernel.ofm is not None
    if not (is_whole and isinstance(compute, Convolution | Pooling)):
        return None
    y, x = compute.window.y, compute.window.x
    if compute.window.upscale is not Upscale.NONE or (
        y.pad_after < y.span and x.pad_after < x.span
    ):
        return None
    if isinstance(compute, Pooling):  # Neither TOSA nor TFLite lets a window hold only padding.
        is_reduction = compute.mode in (PoolingMode.MAX, PoolingMode.MIN) and y.taps * x.taps > 1
        return DROPPED_AXIS if is_reduction else POOLED_PADDING
    is_pointwise = all(_is_pointwise(axis) for axis in (y, x)) and not x.pad_after
    if not (is_pointwise and isinstance(ifm, FeatureMap) and ifm.stride_x and kernel.shape[1] == 1):
        return None
    # The columns that the kernel skips hold just as many values as it takes from the padding.
    stored_width = (ifm.stride_brick or ifm.stride_y) // ifm.stride_x
    return MISLAID_ROWS if ifm.shape[0] * stored_width == kernel.shape[0] else None


def _is_pointwise(axis: Axis) -> bool:
    return (axis.taps, axis.stride, axis.pad_before) == (1, 1, 0)


def _is_clamped_below_zero(kernel: Kernel) -> bool:
    """Every activation of TFLite lets zero through."""
    output, is_unsigned = kernel.output, kernel.ofm is not None and kernel.ofm.dtype == np.uint8
    highest = output.clamp[1] if output.clamp and not output.table else None
    return is_unsigned and highest == np.iinfo(np.int8).max and output.zero_point > highest


def _needs_scales(workload: Workload, program: Program, kernel: Kernel) -> bool:
    """A DIV of 8 or 16 bits is quantised. Only the source can show that its scales cancel."""
    if kernel.ifm is None or kernel.ifm.dtype.itemsize > 2:
        return False
    layer, source = workload.layers.get((program.stream, kernel.offset)), workload.file.model
    if layer is None or source is None or layer.operator != "DIV":
        return True
    graph = source.subgraphs[layer.subgraph]
    operator = graph.operators[layer.number]
    match [graph.tensors[i].quantization for i in (*operator.inputs, *operator.outputs)]:
        case [dividend, divisor, result] if dividend and divisor and result:
            has_offset = dividend.zero_point or divisor.zero_point or result.zero_point
            cancel = isclose(dividend.scale, divisor.scale * result.scale, rel_tol=1e-5)
            return bool(has_offset) or not cancel
    return False


def _holds_ones(mask: Operand | None, earlier: Iterable[Kernel | Dma], constants: bytes) -> bool:
    """Return whether a mask comes from an AND with 1, with no later comparison to fill its bits."""
    wanted = [mask]
    for step in earlier:
        if not any(isinstance(each, FeatureMap | ChainBuffer) for each in wanted):
            break
        target = _target(step)
        if not any(_overlap(each, target) for each in wanted):
            continue
        wanted = [each for each in wanted if not _overlap(each, target)]
        if isinstance(step, Dma):
            wanted.append(step.source)
        elif step.name == "AND" and _is_one(step.ifm2, constants):
            return True
        elif not step.name.startswith("CMP_"):
            wanted += [step.ifm, step.ifm2]
    return False


def _overlap(one: Operand | None, other: Operand | None) -> bool:
    match one, other:
        case ChainBuffer(number=first), ChainBuffer(number=second):
            return first == second
        case FeatureMap() as read, FeatureMap() as written if read.region == written.region:
            pairs = ((a, b) for a in read.spans() for b in written.spans())
            return any(a.offset < b.end and b.offset < a.end for a, b in pairs)
    return False


def _is_one(operand: Operand | None, constants: bytes) -> bool:
    if isinstance(operand, FeatureMap) and operand.region == 0 and operand.shape == (1, 1, 1):
        return any(constants[span.offset : span.end] == b"\1" for span in operand.spans())
    return isinstance(operand, Scalar) and operand.value == 1
