"""Whether the driver would accept a model: its NPU, and the alignment of what it is given."""

from collections.abc import Iterator

from firmware_model.driver.ethosu import Mismatch, mismatches
from firmware_model.runtime.model import CONSTANTS, PAYLOAD, Model
from firmware_model.runtime.tensor import Tensor
from npusim.arch.areas import ALIGNMENT_BYTES
from npusim.arch.payload import COP2, CommandStream, OptimizerConfig, PayloadError, actions
from npusim.arch.registers import REGIONS
from npusim.arch.spec import NpuSpec
from npusim.config.platform import Platform
from npusim.findings import Finding, Kind, unchecked, verdict
from npusim.models.workload import Workload
from npusim.program.accesses import parameters
from npusim.program.operands import TABLE_REGION, FeatureMap
from npusim.program.operations import Kernel
from npusim.simulator.findings.recompiling import recompile
from npusim.simulator.findings.wording import COPY_AGAIN, first_of, place

_REALIGN = "compile it again, and let no other tool rewrite Vela's output"


def check_npu(workload: Workload, board: Platform) -> Finding:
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
    found = dict.fromkeys(m for each in payloads for m in _mismatches(each, board.spec))
    if found or None in workload.programs:
        detail = "; ".join([f"{compiled}, and {board.name} has {board.npu}", *map(str, found)])
        return recompile(Kind.NPU, detail, workload, board)
    return verdict(Kind.NPU, True, f"{compiled}; product, size and architecture version match")


def check_npu_is_used(workload: Workload, platform: Platform) -> Iterator[Finding]:
    if platform.spec is None or workload.programs:
        return
    types = [t.dtype for g in workload.model.subgraphs for t in g.tensors if t.data is None]
    detail, fix = "no operator runs on the NPU", "use operators that Vela supports"
    if floats := [dtype.name for dtype in types if dtype.kind == "f"]:
        detail += f": the model is {floats[0]}, and {platform.npu} computes in integers"
        fix = "quantise the model fully, to int8 or int16, with a representative data set"
    yield verdict(Kind.NPU, False, detail, f"{fix}; or give --npu none, to use the CPU alone")


def note_payload(workload: Workload) -> Iterator[Finding]:
    if any(payload.startswith(COP2) for payload in _payloads(workload.model)):
        detail = "the payload is COP2, which Arm's driver refuses up to release 25.11"
        fix = "use a driver later than 25.11, or compile with --cop-format COP1"
        yield unchecked(Kind.PAYLOAD, detail, fix)


def check_declaration(workload: Workload) -> Iterator[Finding]:
    """A C array that asks for too little works only if the linker happens to place it well."""
    if not workload.array or not workload.came_compiled:
        return
    name, asked = workload.array
    wanted = f"alignas({ALIGNMENT_BYTES})"
    if asked is None:
        detail = f"the file does not show whether array '{name}' has {wanted}"
        yield unchecked(Kind.ALIGNMENT, detail)
    elif asked % ALIGNMENT_BYTES:
        detail = f"array '{name}' lacks {wanted}, and the driver refuses a misaligned model"
        yield verdict(Kind.ALIGNMENT, False, detail, f"put {wanted} in front of its declaration")


def check_file_alignment(workload: Workload) -> list[Finding]:
    """TFLite Micro runs a file where it lies, but a vendor's tool may copy its parts out."""
    if not (workload.has_streams and workload.runtime.reads_file_in_place):
        return []
    problems = list(_misaligned_in_file(workload))
    return [verdict(Kind.ALIGNMENT, False, first_of(problems), _REALIGN)] if problems else []


def check_alignment(workload: Workload) -> Finding:
    if problems := [*_misaligned_in_arena(workload), *_misaligned_operands(workload)]:
        return verdict(Kind.ALIGNMENT, False, first_of(problems), _REALIGN)
    buffers = "the model, the arena and any input or output outside it"
    detail = f"aligned, if the firmware puts {buffers} on {ALIGNMENT_BYTES} bytes"
    return verdict(Kind.ALIGNMENT, True, detail)


def _payloads(model: Model) -> list[bytes]:
    return [graph.tensors[op.inputs[PAYLOAD]].data or b"" for graph, op in model.npu_operators]


def _holds_commands(payload: bytes) -> bool:
    stream = next((each for each in actions(payload) if isinstance(each, CommandStream)), None)
    return stream is not None and stream.offset + stream.size_bytes <= len(payload)


def _mismatches(payload: bytes, spec: NpuSpec) -> Iterator[Mismatch]:
    for action in actions(payload):
        if not isinstance(action, OptimizerConfig):
            return
        yield from mismatches(OptimizerConfig(spec.config, spec.id), action)


def _driver_operands(model: Model) -> Iterator[tuple[int, Tensor]]:
    """Yield what the driver is given, with its position: the payload, and then each region."""
    for graph, operator in model.npu_operators:
        operands = (operator.inputs + operator.outputs)[: CONSTANTS + REGIONS]
        yield from enumerate(graph.tensors[index] for index in operands)


def _misaligned_in_arena(workload: Workload) -> Iterator[str]:
    for position, tensor in _driver_operands(workload.model):
        if tensor.arena_offset and tensor.arena_offset % ALIGNMENT_BYTES and not tensor.data:
            yield _misaligned(position, tensor.arena_offset, "arena")


def _misaligned_in_file(workload: Workload) -> Iterator[str]:
    for position, tensor in _driver_operands(workload.model):
        if tensor.data:
            start = _commands_start(tensor.data) if position == PAYLOAD else 0
            # Short data may also turn up elsewhere in the file, by chance.
            offsets = [start + found for found in _occurrences(tensor.data, workload.binary)]
            if offsets and all(offset % ALIGNMENT_BYTES for offset in offsets):
                yield _misaligned(position, offsets[0], "file")


def _misaligned(position: int, offset: int, within: str) -> str:
    what = "the command stream" if position == PAYLOAD else f"region {position - 1}"
    needs = f"the driver needs a multiple of {ALIGNMENT_BYTES}"
    return f"{what} starts at byte {offset:,} of the {within}, and {needs}"


def _commands_start(payload: bytes) -> int:
    return next(each.offset for each in actions(payload) if isinstance(each, CommandStream))


def _occurrences(data: bytes, file: bytes) -> Iterator[int]:
    """Yield each offset of `data` in the file, up to the first that is aligned."""
    found = file.find(data)
    while found >= 0:
        yield found
        found = file.find(data, found + 1) if found % ALIGNMENT_BYTES else -1


def _misaligned_operands(workload: Workload) -> Iterator[str]:
    for program in filter(None, workload.programs):
        known_good = set()
        for kernel in (each for each in program.operations() if isinstance(each, Kernel)):
            alike = kernel.pattern, *[base % ALIGNMENT_BYTES for base in kernel.bases]
            if alike in known_good:
                continue
            known_good.add(alike)
            for what, address, multiple in _addresses(kernel):
                if address % multiple:
                    known_good.discard(alike)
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
