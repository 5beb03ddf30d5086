"""Whether the driver would accept a model: its NPU, and the alignment of what it is given."""

import re
from collections.abc import Iterator

from firmware_model.driver.ethosu import Driver, NpuJob
from firmware_model.driver.payload import CommandStream, PayloadError, actions
from firmware_model.driver.registers import REGIONS
from firmware_model.findings import Finding, Kind, verdict
from firmware_model.tflm.arena import ALIGNMENT_BYTES
from firmware_model.tflm.model import CONSTANTS, PAYLOAD, Model
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.program.accesses import parameters
from npusim.program.operands import TABLE_REGION, FeatureMap
from npusim.program.operations import Kernel
from npusim.soc.chip import Chip
from npusim.soc.npu import Prepared
from npusim.studies.check.finding import COPY_AGAIN, first_of, place, recompile
from npusim.workload.loader import Workload


def check_npu(workload: Workload, board: Platform, limits: Limits) -> Finding:
    payloads = _payloads(workload.model)
    if not payloads:
        return verdict(Kind.NPU, True, "no operator runs on an NPU")
    try:
        if not all(map(_holds_commands, payloads)):
            return verdict(Kind.NPU, False, "an NPU operator's commands are cut short", COPY_AGAIN)
    except PayloadError as error:
        return verdict(Kind.NPU, False, f"the driver would refuse the payload: {error}", COPY_AGAIN)
    compiled = f"compiled for {workload.compiled_for or 'an unknown NPU'}"
    if board.spec is None:
        return recompile(
            Kind.NPU, f"{compiled}, but {board.name} is set to no NPU", workload, board
        )
    mismatches = dict.fromkeys(m for each in payloads for m in _mismatches(each, board, limits))
    if mismatches or None in workload.programs:
        detail = "; ".join([f"{compiled}, and {board.name} has {board.npu}", *mismatches])
        return recompile(Kind.NPU, detail, workload, board)
    return verdict(Kind.NPU, True, f"{compiled}; product, size and architecture version match")


def check_alignment(workload: Workload) -> Finding:
    if problems := [*_misaligned_buffers(workload), *_misaligned_operands(workload)]:
        fix = "compile it again, and let no other tool rewrite Vela's output"
        return verdict(Kind.ALIGNMENT, False, first_of(problems), fix)
    detail = f"aligned, if the firmware puts the model and the arena on {ALIGNMENT_BYTES} bytes"
    return verdict(Kind.ALIGNMENT, True, detail)


def _payloads(model: Model) -> list[bytes]:
    return [graph.tensors[op.inputs[PAYLOAD]].data or b"" for graph, op in model.npu_operators]


def _holds_commands(payload: bytes) -> bool:
    stream = next((each for each in actions(payload) if isinstance(each, CommandStream)), None)
    return stream is not None and stream.offset + stream.size_bytes <= len(payload)


def _mismatches(payload: bytes, board: Platform, limits: Limits) -> list[str]:
    """In the driver's own words. It is given no memory, so nothing runs."""
    chip = Chip(board, Prepared(), limits, computes=False)
    _, uart = chip.run_untimed(Driver(chip).invoke(NpuJob(payload, 0, (), 0)))
    return re.findall(r"npu\.\S+, optimizer\.\w+=[\d.]+", uart)


def _misaligned_buffers(workload: Workload) -> Iterator[str]:
    """Firmware runs a .tflite where it lies, so offsets in the file become addresses."""
    in_place = workload.file.kind in ("tflite", "tosa")
    for graph, operator in workload.model.npu_operators:
        operands = (operator.inputs + operator.outputs)[: CONSTANTS + REGIONS]
        for position, tensor in enumerate(graph.tensors[index] for index in operands):
            what, offsets, within = f"region {position - 1}", [tensor.arena_offset or 0], "arena"
            if tensor.data and in_place:
                start = _commands_start(tensor.data) if position == PAYLOAD else 0
                what = "the command stream" if position == PAYLOAD else what
                # Short data may also turn up elsewhere in the file, by chance.
                offsets = [start + found for found in _occurrences(tensor.data, workload.binary)]
                within = "file"
            if offsets and all(offset % ALIGNMENT_BYTES for offset in offsets):
                yield (
                    f"{what} starts at byte {offsets[0]:,} of the {within}, "
                    f"and the driver needs a multiple of {ALIGNMENT_BYTES}"
                )


def _commands_start(payload: bytes) -> int:
    return next(each.offset for each in actions(payload) if isinstance(each, CommandStream))


def _occurrences(data: bytes, file: bytes) -> Iterator[int]:
    """Up to the first that is aligned."""
    found = file.find(data)
    while found >= 0:
        yield found
        found = file.find(data, found + 1) if found % ALIGNMENT_BYTES else -1


def _misaligned_operands(workload: Workload) -> Iterator[str]:
    for program in filter(None, workload.programs):
        for kernel in (each for each in program.operations() if isinstance(each, Kernel)):
            for what, address, multiple in _addresses(kernel):
                if address % multiple:
                    where = place(workload, program, kernel)
                    yield f"{where} has its {what} at {address}, not a multiple of {multiple}"


def _addresses(kernel: Kernel) -> Iterator[tuple[str, int, int]]:
    for span, channel in parameters(kernel):
        if span.size_bytes and span.region != TABLE_REGION:
            yield f"{channel.name.removesuffix('_READ').lower()}s", span.offset, ALIGNMENT_BYTES
    for what, operand in (("IFM", kernel.ifm), ("IFM2", kernel.ifm2), ("OFM", kernel.ofm)):
        if isinstance(operand, FeatureMap):
            multiple = operand.dtype.itemsize if operand.stride_brick is None else ALIGNMENT_BYTES
            yield from ((what, tile.base, multiple) for tile in operand.tiles)
