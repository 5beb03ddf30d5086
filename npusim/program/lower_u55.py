"""Read an operation out of the registers of an Ethos-U55 or U65."""

from typing import Any

import numpy as np

from npusim.arch.spec import NpuSpec
from npusim.program.commands import Command
from npusim.program.operands import TABLE_REGION, FeatureMap, Operand, Scalar, Span, byte_rows
from npusim.program.operations import (
    Blocking,
    Convolution,
    Dma,
    Elementwise,
    ElementwiseMode,
    Kernel,
    OutputStage,
    Pooling,
    PoolingMode,
    Rounding,
    Scale,
    ScaleRecords,
    Table,
    TableKind,
    Traversal,
    WeightOrder,
    Weights,
)
from npusim.program.registers import (
    IllegalCommand,
    NotModelled,
    Registers,
    broadcast_shape,
    choice,
    value_range,
    windowed_shape,
)

_ROUNDINGS = (Rounding.DOUBLE_SYMMETRIC, Rounding.TOWARD_ZERO, Rounding.NATURAL)
_FORCED_RANGES: dict[int, np.dtype[Any]] = {
    2: np.dtype("u1"),
    3: np.dtype("i1"),
    5: np.dtype("<i2"),
}
_BUILT_IN_TABLES = {3: TableKind.TANH, 4: TableKind.SIGMOID}
_FIRST_TABLE, _TABLE_SLOT_BYTES = 16, 256
_MICROBLOCKS = {32: (1, 1, 4), 64: (1, 1, 8), 128: (1, 2, 8), 256: (2, 2, 8)}  # by MACs per core


def lower_kernel(command: Command, registers: Registers, spec: NpuSpec) -> Kernel:
    shape = registers.ofm_shape()
    ifm2: Operand | None = None
    records = None
    compute: Convolution | Pooling | Elementwise
    if command.name == "OP_ELEMENTWISE":
        compute, scale = _elementwise(command, registers)
        ifm: Operand = registers.feature_map("IFM", shape)
        if not compute.mode.is_unary:
            ifm2 = _second_operand(registers)
            if registers.field("IFM2_BROADCAST", "operand_order"):
                ifm, ifm2 = ifm2, ifm
    else:
        if command.name == "OP_POOL":
            compute = _pooling(command, registers)
            sums_depth = compute.mode is PoolingMode.REDUCE_SUM
            is_scaled = sums_depth or compute.mode is PoolingMode.SUM
        else:
            compute = _convolution(command, registers, spec)
            sums_depth, is_scaled = command.name == "OP_CONV", True
        scale = _output_scale(registers) if is_scaled else Scale()
        if is_scaled and (isinstance(compute, Convolution) or not registers.global_scale):
            records = ScaleRecords(
                _streams(registers, spec, "SCALE"), bias_bytes=5, multiplier_bytes=4
            )
        depth = registers["IFM_DEPTH_M1"] + 1 if sums_depth else shape[2]
        ifm = registers.feature_map("IFM", windowed_shape(compute.window, shape, depth))
    return Kernel(
        command.offset,
        compute,
        shape,
        ifm,
        ifm2,
        registers.feature_map("OFM", shape),
        _output_stage(registers, scale, records),
        _blocking(command, registers, spec),
    )


def lower_dma(command: Command, registers: Registers, spec: NpuSpec) -> Dma:
    modes = [registers.field(f"DMA0_{end}_REGION", "stride_mode") for end in ("SRC", "DST")]
    if max(modes) > 2:
        raise IllegalCommand("DMA stride mode 3 does not exist")
    length = registers.address("DMA0_LEN")
    rows = registers["DMA0_SIZE0"] if max(modes) >= 1 else 1
    planes = registers["DMA0_SIZE1"] if max(modes) == 2 else 1

    def end(name: str, mode: int) -> FeatureMap:
        row_stride = length + (registers.stride("DMA0_SKIP0") if mode >= 1 else 0)
        # Vela sets SKIP1 to a plane's stride less the bytes that the plane moves.
        plane_stride = rows * length + registers.stride("DMA0_SKIP1")
        strides = plane_stride if mode == 2 else rows * row_stride, row_stride
        region, address = registers.dma_end(name, spec.table_offset)
        return byte_rows(region, address, (planes, rows, length), strides)

    return Dma(command.offset, end("SRC", modes[0]), end("DST", modes[1]))


def _streams(registers: Registers, spec: NpuSpec, name: str) -> tuple[Span, ...]:
    """Return the WEIGHT or SCALE stream of each core that is in use."""
    is_parallel = spec.cores > 1 and registers.field("PARALLEL_MODE", "parallel_mode")
    cores = ("", "1") if is_parallel else ("",)
    return tuple(registers.span(f"{name}{core}", name) for core in cores)


def _convolution(command: Command, registers: Registers, spec: NpuSpec) -> Convolution:
    if command.name == "OP_DEPTHWISE":
        traversal, order = Traversal.DEPTHWISE, WeightOrder(1, 1, tap_multiple=4)
    elif registers.part_kernel_first:
        taps_a_step = 4 if registers.dtype("IFM").itemsize == 1 else 2
        traversal, order = Traversal.PART_KERNEL, WeightOrder(8, 8, taps_a_step)
    else:
        traversal, order = Traversal.DEPTH_FIRST, WeightOrder(_slice_depth(registers), 8, 1)
    streams = _streams(registers, spec, "WEIGHT")
    return Convolution(registers.window(), traversal, Weights(streams, len(streams), order))


def _pooling(command: Command, registers: Registers) -> Pooling:
    mode = PoolingMode(registers.option(command, "pooling_mode"))
    window = registers.window()
    if mode.value > PoolingMode.REDUCE_SUM.value:
        raise IllegalCommand(f"pooling mode {mode.value} does not exist")
    # Without padding, the scale holds the reciprocal of the area. With it, the hardware divides.
    is_sum = mode is PoolingMode.AVERAGE and not window.is_padded
    return Pooling(window, PoolingMode.SUM if is_sum else mode)


def _elementwise(command: Command, registers: Registers) -> tuple[Elementwise, Scale]:
    mode = choice(
        ElementwiseMode, registers.option(command, "elementwise_mode"), "elementwise mode"
    )
    if mode.value > ElementwiseMode.SHL.value:
        raise IllegalCommand(f"elementwise mode {mode.value} does not exist")
    scale = _output_scale(registers)
    unscaled = Scale(rounding=scale.rounding)
    scale = scale if registers.global_scale else unscaled
    match mode:
        case ElementwiseMode.ADD | ElementwiseMode.SUB:
            return Elementwise(mode, _operand_scales(registers)), scale
        case ElementwiseMode.MUL if registers.dtype("IFM").itemsize == 4:
            return Elementwise(mode), scale._replace(multiplier=1)
        case ElementwiseMode.MUL | ElementwiseMode.ABS:
            return Elementwise(mode), scale
        case ElementwiseMode.LRELU:
            return Elementwise(mode, (Scale(), scale)), unscaled
        case _:
            return Elementwise(mode), unscaled


def _operand_scales(registers: Registers) -> tuple[Scale, Scale]:
    operand_mode = registers.field("IFM_PRECISION", "scale_mode")
    multiplier = registers.field("OPA_SCALE", "scale")
    if operand_mode == 0:  # both scales have 16 bits
        return Scale(multiplier & 0xFFFF), Scale(registers.field("OPB_SCALE", "scale"))
    if operand_mode == 3:
        raise IllegalCommand("IFM_PRECISION scale mode 3 does not exist")
    left_shift = 20 if registers.dtype("IFM").itemsize == 1 else 15
    scaled = Scale(
        multiplier,
        registers.field("OPA_SCALE", "shift"),
        _rounding(registers, "IFM"),
        pre_shift=left_shift,
    )
    other = Scale(1 << left_shift - 1)
    return (scaled, other) if operand_mode == 1 else (other, scaled)


def _second_operand(registers: Registers) -> Operand:
    if registers.field("IFM2_BROADCAST", "broadcast_constant"):
        dtype = registers.dtype("IFM2")
        return Scalar(dtype, registers.zero_point("IFM2"), registers.value16("IFM2_SCALAR", dtype))
    broadcast = [registers.field("IFM2_BROADCAST", f"broadcast_{axis}") for axis in "hwc"]
    return registers.feature_map("IFM2", broadcast_shape(registers.ofm_shape(), broadcast))


def _rounding(registers: Registers, prefix: str) -> Rounding:
    mode = registers.field(f"{prefix}_PRECISION", "round_mode")
    if mode >= len(_ROUNDINGS):
        raise IllegalCommand(f"{prefix}_PRECISION rounding {mode} does not exist")
    return _ROUNDINGS[mode]


def _output_scale(registers: Registers) -> Scale:
    shift = registers.field("OFM_SCALE", "shift")
    return Scale(registers.field("OFM_SCALE", "scale"), shift, _rounding(registers, "OFM"))


def _output_stage(registers: Registers, scale: Scale, records: ScaleRecords | None) -> OutputStage:
    ofm_type = registers.dtype("OFM")
    function = registers.field("ACTIVATION", "activation_function")
    forced = registers.field("ACTIVATION", "activation_clip_range")
    if ofm_type.itemsize > 4 or (forced and forced not in _FORCED_RANGES):
        raise IllegalCommand("OFM_PRECISION or ACTIVATION names a range that does not exist")
    clamp_type = _FORCED_RANGES.get(forced, ofm_type)
    lowest, highest = value_range(clamp_type)
    if clamp_type.itemsize == 4:
        if function:
            raise NotModelled("ACTIVATION: a table with a 32-bit input")
        return OutputStage(scale, records, 0, (lowest, highest))
    low, high = (registers.value16(f"ACTIVATION_{end}", clamp_type) for end in ("MIN", "MAX"))
    clamp = min(max(low, lowest), highest), max(min(high, highest), lowest)
    zero_point = registers.value16("OFM_ZERO_POINT", clamp_type)
    if function in _BUILT_IN_TABLES:
        if clamp_type != np.int16:
            raise NotModelled("ACTIVATION: the built-in tanh or sigmoid on 8-bit data")
        table = Table(_BUILT_IN_TABLES[function], None, clamp=clamp)
        return OutputStage(scale, records, zero_point, None, table)
    if not function:
        return OutputStage(scale, records, zero_point, clamp)
    if not _FIRST_TABLE <= function < _FIRST_TABLE + 8:
        raise IllegalCommand(f"ACTIVATION function {function} does not exist")
    offset = (function - _FIRST_TABLE) * _TABLE_SLOT_BYTES
    if clamp_type.itemsize == 1:
        table = Table(TableKind.DIRECT, Span(TABLE_REGION, offset, 256 * ofm_type.itemsize), lowest)
    else:
        table = Table(TableKind.INTERPOLATED, Span(TABLE_REGION, offset, 2048))
    return OutputStage(scale, records, zero_point, clamp, table)


def _slice_depth(registers: Registers, part_kernel: bool = False) -> int:
    depth = max(8, 32 // registers.dtype("IFM").itemsize)
    return min(depth, 16) if part_kernel else depth


def _blocking(command: Command, registers: Registers, spec: NpuSpec) -> Blocking:
    return Blocking(
        block=registers.ofm_shape("OFM_BLK"),
        microblock=_MICROBLOCKS[spec.macs // spec.cores],
        slice_depth=_slice_depth(
            registers, command.name == "OP_CONV" and registers.part_kernel_first
        ),
        blockdep=registers.field("BLOCKDEP", "blockdep"),
        wide_accumulators=registers.field("ACC_FORMAT", "acc_format") == 1,
        folds_one_row=command.name == "OP_CONV" and registers["KERNEL_HEIGHT_M1"] == 0,
        buffer_layout=(registers["IFM_IB_END"], registers["AB_START"]),
    )
