"""Read an operation out of the registers of an Ethos-U85."""

from dataclasses import replace
from typing import Any

import numpy as np

from npusim.arch.spec import NpuSpec
from npusim.program.commands import Command
from npusim.program.operands import (
    TABLE_REGION,
    ChainBuffer,
    FeatureMap,
    Operand,
    Scalar,
    Shape,
    Span,
    Storage,
    byte_rows,
)
from npusim.program.operations import (
    Accumulators,
    Blocking,
    Convolution,
    Dma,
    DmaIndex,
    Elementwise,
    ElementwiseMode,
    Kernel,
    OutputStage,
    Pooling,
    PoolingMode,
    Resize,
    ResizeAxis,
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
    signed,
    value_range,
    windowed_shape,
)

_MICROBLOCK_AREAS = ((1, 1), (1, 2), (1, 4), (2, 2), (2, 4), (4, 4))
_TRANSPOSES = {0: (0, 1, 2), 1: (1, 0, 2), 2: (0, 2, 1), 3: (1, 2, 0), 6: (2, 0, 1), 7: (2, 1, 0)}
_TILED, _THREE_TILES, _CHAINED, _NOT_STORED = range(4)
_HEIGHT, _WIDTH, _DEPTH, _SCALAR = 1, 2, 4, 8  # the flags in a broadcast mode
# Each activation function has a kind of table, a size in bytes, and a type of input.
_TABLES: dict[int, tuple[TableKind, int, np.dtype[Any]]] = {
    1: (TableKind.DIRECT, 256, np.dtype(np.uint8)),
    4: (TableKind.DIRECT, 256, np.dtype(np.int8)),
    5: (TableKind.DIRECT, 512, np.dtype(np.int8)),
    7: (TableKind.DIRECT, 1024, np.dtype(np.int8)),
    8: (TableKind.INTERPOLATED, 2048, np.dtype(np.int16)),
    9: (TableKind.INTERPOLATED_WIDE, 2048, np.dtype(np.int16)),
    10: (TableKind.TANH, 2048, np.dtype(np.int16)),
    11: (TableKind.SIGMOID, 2048, np.dtype(np.int16)),
}


def lower_kernel(command: Command, registers: Registers, spec: NpuSpec) -> Kernel:
    shape = registers.ofm_shape()
    blocking = _blocking(command, registers, spec)
    accumulators, has_output = Accumulators.ZERO, True
    ifm: Operand | None = None
    ifm2: Operand | None = None
    compute: Convolution | Pooling | Elementwise | Resize
    if command.name == "OP_ELEMENTWISE":
        compute = _elementwise(command, registers)
        ifm = _broadcast_operand(registers, "IFM")
        ifm2 = None if compute.mode.is_unary else _broadcast_operand(registers, "IFM2")
    elif command.name == "OP_RESIZE":
        compute = _resize(command, registers)
        size = registers["KERNEL_HEIGHT_M1"] + 1, registers["KERNEL_WIDTH_M1"] + 1
        ifm = _storage(registers, "IFM", (*size, shape[2]))
    else:
        if command.name == "OP_POOL":
            mode = PoolingMode(registers.option(command, "pooling_mode"))
            compute = Pooling(registers.window(), mode)
        else:
            mode, compute = None, _convolution(command, registers, spec, blocking)
        sums_depth = command.name == "OP_CONV" or mode is PoolingMode.REDUCE_SUM
        depth = registers["IFM_DEPTH_M1"] + 1 if sums_depth else shape[2]
        if mode is not PoolingMode.NONE:
            ifm = _storage(registers, "IFM", windowed_shape(compute.window, shape, depth))
        source = registers.field("ACC_FORMAT", "acc_input")
        accumulators = choice(Accumulators, source, "ACC_FORMAT input")
        has_output = not registers.field("ACC_FORMAT", "acc_output")
        if isinstance(compute, Convolution) and compute.weights is None:
            ifm2 = _storage(registers, "IFM2", (1, shape[2], depth))
        elif accumulators is Accumulators.IFM2:
            ifm2 = _storage(registers, "IFM2", shape)
    output = _output_stage(registers, compute, blocking)
    height, width, channels = (shape[axis] for axis in output.axes)
    ofm = _storage(registers, "OFM", (height, width, channels)) if has_output else None
    return Kernel(command.offset, compute, shape, ifm, ifm2, ofm, output, blocking, accumulators)


def lower_dma(command: Command, registers: Registers, spec: NpuSpec) -> Dma:
    mode = registers.field("DMA0_SRC_REGION", "stride_mode")
    if mode > 2:
        raise IllegalCommand("DMA stride mode 3 does not exist")
    rows = registers["DMA0_SIZE0"] if mode >= 1 else 1
    planes = registers["DMA0_SIZE1"] if mode == 2 else 1
    gathers, scatters = (
        registers.field(f"DMA0_{end}_REGION", "idx_mode") for end in ("SRC", "DST")
    )
    if gathers and scatters:
        raise NotModelled("DMA0_SRC_REGION and DMA0_DST_REGION: an index on both ends")

    def end(name: str, indexed: int) -> FeatureMap:
        reach = registers.field("DMA0_IDX_MAX", "idx_max") + 1 if indexed else rows
        strides = registers.stride(f"DMA0_{name}_STRIDE1"), registers.stride(f"DMA0_{name}_STRIDE0")
        region, address = registers.dma_end(name, spec.table_offset)
        return byte_rows(region, address, (planes, reach, registers.address("DMA0_LEN")), strides)

    index = None
    if gathers or scatters:
        strides = 4 * rows + registers.stride("DMA0_IDX_SKIP1"), 4
        region, address = (
            registers.field("DMA0_IDX_REGION", "region"),
            registers.address("DMA0_IDX"),
        )
        numbers = byte_rows(region, address, (planes, rows, 1), strides)
        index = DmaIndex(replace(numbers, dtype=np.dtype("<i4")), bool(scatters))
    return Dma(command.offset, end("SRC", gathers), end("DST", scatters), index)


def _storage(registers: Registers, prefix: str, shape: Shape) -> Storage:
    storage = registers.field(f"{prefix}_PRECISION", "activation_storage")
    if storage == _CHAINED:
        number = registers.field(f"{prefix}_REGION", "region")
        return ChainBuffer(shape, registers.dtype(prefix), registers.zero_point(prefix), number)
    if storage == _THREE_TILES:
        raise NotModelled(f"{prefix}_PRECISION: three-by-one tiles")
    if storage == _NOT_STORED:
        raise NotModelled(f"{prefix}_PRECISION: an operand that is needed has no storage")
    return registers.feature_map(prefix, shape)


def _broadcast_operand(registers: Registers, prefix: str) -> Operand:
    mode = registers.field(f"{prefix}_BROADCAST", "broadcast_mode")
    if mode & _SCALAR:
        dtype = registers.dtype(prefix)
        value = signed(registers["SCALAR"], 32) if dtype.kind == "i" else registers.data("SCALAR")
        return Scalar(dtype, registers.zero_point(prefix), value)
    broadcast = mode & _HEIGHT, mode & _WIDTH, mode & _DEPTH
    return _storage(registers, prefix, broadcast_shape(registers.ofm_shape(), broadcast))


def _scale(registers: Registers, name: str) -> Scale:
    rounding = choice(Rounding, registers.field(name, "round_mode"), "rounding")
    multiplier, shift = registers.field(name, "scale"), registers.field(name, "shift")
    return Scale(multiplier, shift, rounding, registers.field(name, "dbl_rnd"))


def _elementwise(command: Command, registers: Registers) -> Elementwise:
    mode = choice(
        ElementwiseMode, registers.option(command, "elementwise_mode"), "elementwise mode"
    )
    # Vela 4 leaves scales set for 32-bit operands, and relies on the NPU to ignore them.
    is_wide = registers.dtype("IFM").itemsize > 2 and mode is not ElementwiseMode.LRELU
    if is_wide or mode in (ElementwiseMode.MUL, ElementwiseMode.DIV):
        return Elementwise(mode)
    return Elementwise(mode, (_scale(registers, "IFM_SCALE"), _scale(registers, "IFM2_SCALE")))


def _resize(command: Command, registers: Registers) -> Resize:
    mode = registers.option(command, "resize_mode")
    if mode == 1:
        raise NotModelled("OP_RESIZE: replicate mode")
    if mode == 3:
        raise IllegalCommand("resize mode 3 does not exist")

    def axis(name: str) -> ResizeAxis:
        unit = registers.field(f"{name}_SCALE_N_M1", f"{name.lower()}_scale_n_m1") + 1
        step = unit * registers.field(name, "one_step_int") + registers.field(name, "one_step_mod")
        return ResizeAxis(unit, step, signed(registers[f"{name}_OFFSET"], 12))

    return Resize(mode == 0, axis("RESIZE_Y"), axis("RESIZE_X"))


def _is_sparse(command: Command, registers: Registers) -> bool:
    has_weights = command.name == "OP_CONV" and not registers.option(command, "weights_ifm2")
    return has_weights and bool(registers.field("WEIGHT_FORMAT", "weight_sparsity"))


def _convolution(
    command: Command, registers: Registers, spec: NpuSpec, blocking: Blocking
) -> Convolution:
    if command.name == "OP_CONV" and registers.option(command, "weights_ifm2"):
        return Convolution(registers.window(), Traversal.DEPTH_FIRST, None)
    sparse, narrow = _is_sparse(command, registers), registers.dtype("IFM").itemsize == 1
    run_depth = 16 if sparse else 8
    if command.name == "OP_DEPTHWISE":
        idle_taps = 0 if narrow and spec.macs <= 256 else 2 if spec.macs <= 512 else 6
        traversal, order = Traversal.DEPTHWISE, WeightOrder(1, 1, 10, idle_taps)
    elif registers.part_kernel_first:
        tap_depth, tap_multiple = 16 if narrow or sparse else 8, 5 if narrow and not sparse else 10
        traversal, order = Traversal.PART_KERNEL, WeightOrder(tap_depth, run_depth, tap_multiple)
    else:
        traversal, order = Traversal.DEPTH_FIRST, WeightOrder(blocking.slice_depth, run_depth, 1)
    phased = traversal is not Traversal.DEPTH_FIRST
    order = order._replace(splits_microblocks=True, groups_stride_phases=phased)
    fast = bool(registers.field("WEIGHT_FORMAT", "weight_format"))
    names = ("WEIGHT", "WEIGHT1", "WEIGHT2", "WEIGHT3")[: 1 if fast else spec.decoders]
    streams = tuple(registers.span(name, "WEIGHT") for name in names)
    weights = Weights(streams, spec.decoders, order, fast, sparse)
    return Convolution(registers.window(), traversal, weights)


def _output_stage(
    registers: Registers, compute: Convolution | Pooling | Elementwise | Resize, blocking: Blocking
) -> OutputStage:
    scale, records = _scale(registers, "OFM_SCALE"), None
    match compute:
        case Elementwise(mode=ElementwiseMode.MUL) if registers.dtype("IFM").itemsize == 4:
            scale = scale._replace(multiplier=1)
        case Pooling(mode=PoolingMode.AVERAGE):
            # Vela 4 leaves 1 / area in OFM_SCALE and Vela 5 leaves 1, for the same result.
            scale = Scale()
        case Resize() | Pooling(mode=PoolingMode.ARGMAX_X | PoolingMode.ARGMAX_Y):
            # A resize or an argmax gives the output stage a result with 16 fraction bits.
            scale = scale._replace(multiplier=scale.multiplier << 16)
        case Convolution() | Pooling() if not registers.global_scale:
            sizes = (6, 2) if blocking.wide_accumulators else (4, 4)
            records = ScaleRecords((registers.span("SCALE", "SCALE"),), *sizes)
    clamp_type, table = registers.dtype("OFM"), None
    if function := registers.field("ACTIVATION", "activation_function"):
        if function not in _TABLES:
            raise IllegalCommand(f"ACTIVATION function {function} does not exist")
        kind, size_bytes, clamp_type = _TABLES[function]
        entries = Span(
            TABLE_REGION, registers.field("ACTIVATION", "table") * size_bytes, size_bytes
        )
        table = Table(kind, entries, value_range(clamp_type)[0])
    low, high = (registers.value16(f"ACTIVATION_{end}", clamp_type) for end in ("MIN", "MAX"))
    if low > high:  # the maximum is unsigned, although the type is signed
        high = registers["ACTIVATION_MAX"]
    exceeds_16_bits = table is not None and table.kind in (TableKind.TANH, TableKind.SIGMOID)
    is_unclamped = registers.field("ACTIVATION", "activation_clip_range")
    clamp = None if is_unclamped or exceeds_16_bits else (low, high)
    reverse = registers.field("OFM_PRECISION", "activation_reverse")
    transpose = registers.field("OFM_PRECISION", "activation_transpose")
    if transpose not in _TRANSPOSES:
        raise IllegalCommand(f"OFM_PRECISION transpose {transpose} does not exist")
    zero_point = registers.value16("OFM_ZERO_POINT", clamp_type)
    reversed_axis = reverse - 1 if reverse else None
    return OutputStage(
        scale, records, zero_point, clamp, table, reversed_axis, _TRANSPOSES[transpose]
    )


def _blocking(command: Command, registers: Registers, spec: NpuSpec) -> Blocking:
    code = registers.field("ACC_FORMAT", "microblock")
    if code >= len(_MICROBLOCK_AREAS):
        raise IllegalCommand(f"ACC_FORMAT microblock {code} does not exist")
    height, width = _MICROBLOCK_AREAS[code]
    depth = spec.macs // (8 * height * width)
    sparse, element_bytes = _is_sparse(command, registers), registers.dtype("IFM").itemsize
    if command.name == "OP_CONV" and registers.part_kernel_first:
        slice_depth = 16
    elif element_bytes == 4 or (spec.macs <= 256 and depth == 16 and not sparse):
        slice_depth = 32
    else:
        slice_depth = 128 if sparse and element_bytes == 1 else 64
    return Blocking(
        block=(
            registers.field("OFM_BLK_HEIGHT_M1", "height_m1") + 1,
            registers.field("OFM_BLK_WIDTH_M1", "width_m1") + 1,
            registers.field("OFM_BLK_DEPTH_M1", "depth_m1") + 1,
        ),
        microblock=(height, width, depth),
        slice_depth=slice_depth,
        blockdep=registers.field("BLOCKDEP", "blockdep"),
        wide_accumulators=registers.field("ACC_FORMAT", "acc_format") == 1,
        serpentine=True,
    )
