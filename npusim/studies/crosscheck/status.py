"""The driver's last words: a status word becomes a fault, and `qread` a command and a layer."""

from collections.abc import Iterator, Sequence

from npusim.arch import registers as reg
from npusim.arch.registers import Channel, Status
from npusim.arch.spec import GENERATIONS
from npusim.config.platform import Platform
from npusim.logs import FaultKind, LoggedInference
from npusim.models.workload import Workload
from npusim.program.accesses import accesses
from npusim.program.disassembly import describe, disassemble
from npusim.program.operations import Dma, Kernel
from npusim.program.stream import Program
from npusim.studies.crosscheck.records import Cause, Diagnosis
from npusim.studies.crosscheck.twin import Twin

_MOST_STREAMS_SHOWN = 3
_CHANNELS: dict[int, tuple[str, str]] = {  # what it was doing, and where that data lives
    Channel.COMMAND_READ: ("reading the command stream", "the model"),
    Channel.IFM_READ: ("reading an input feature map (IFM)", "the arena"),
    Channel.WEIGHT_READ: ("reading weights", "the model"),
    Channel.SCALE_READ: ("reading scales and biases", "the model"),
    Channel.DMA_READ: ("reading for a DMA", "the model and the arena"),
    Channel.OFM_WRITE: ("writing an output feature map (OFM)", "the arena"),
    Channel.DMA_WRITE: ("writing for a DMA", "the arena and the fast scratch"),
}
_MODEL, _ARENA = "The model", "The arena"
_REGIONS = {0: _MODEL, 1: _ARENA, 2: "The fast scratch"}
_DAMAGED = "The model in the board's memory is damaged, overwritten or not yet out of the cache."
_OTHER_FAULTS = {
    Status.PARSE_ERROR: (Cause.PARSE_ERROR, f"a command that the NPU cannot parse. {_DAMAGED}"),
    Status.WEIGHT_DECODER_FAULT: (
        Cause.WEIGHT_DECODER_FAULT,
        f"weights that the NPU cannot decode. {_DAMAGED}",
    ),
    Status.ECC_FAULT: (
        Cause.ECC_FAULT,
        "an ECC fault in the NPU's own RAM. Check its supply and clock.",
    ),
    Status.BRANCH_FAULT: (Cause.BRANCH_FAULT, f"a branch out of the command stream. {_DAMAGED}"),
}


def decode_status(
    status: int, qread: int, logged: LoggedInference, twin: Twin | None, product: str | None
) -> Iterator[Diagnosis]:
    said, workload = f"Status 0x{status:08x}:", twin.workload if twin else None
    if status & Status.BUS_ERROR:
        number = status >> reg.STATUS_PORT_SHIFT & 1
        channel = status >> reg.STATUS_CHANNEL_SHIFT & 0xF
        action, data = _CHANNELS.get(channel, ("in an access", "the model and the arena"))
        data = data.replace("arena", _scratch_name(logged))
        misplaced = _out_of_reach(logged, twin.simulator.platform) if twin else ""
        advice = misplaced or (
            f"Put {data} in memory that this port can reach, and check the driver's region "
            "settings, the address map and the security attributes."
        )
        yield Diagnosis(
            Cause.BUS_ERROR,
            f"{said} a bus error on port {_port(number, product)}, channel {channel}, while "
            f"{action}. {advice} {_position(qread, channel, logged, workload)}",
        )
    for bit, (cause, text) in _OTHER_FAULTS.items():
        if status & bit:
            yield Diagnosis(cause, f"{said} {text} {_position(qread, None, logged, workload)}")
    if not status & reg.STATUS_FAULTS:
        state = (
            "is still running. Check the interrupt's wiring and the driver's timeout"
            if status & Status.RUNNING
            else "reached the end of its commands. Check that its interrupt reaches the driver"
            if status & Status.END_REACHED
            else "stopped before the end of its commands. Check its power, clock and reset"
        )
        where = _position(qread, None, logged, workload)
        yield Diagnosis(Cause.NPU_STOPPED, f"{said} no fault is flagged; the NPU {state}. {where}")


def _scratch_name(logged: LoggedInference) -> str:
    return "temp allocator's pool" if logged.runtime else "arena"


def _out_of_reach(logged: LoggedInference, platform: Platform) -> str:
    """What the driver's debug lines show to be in a memory that the NPU is not wired to."""
    places = [(_MODEL, "QBASE", logged.stream_address)]
    places += [
        (_REGIONS.get(region, "An input or output"), f"BASEP{region}", address)
        for region, address in logged.region_addresses.items()
    ]
    found: dict[str, str] = {}
    for what, register, address in places:
        name = None if address is None else platform.memory_at(address)
        # Vela's unused regions repeat an address of the arena.
        is_told = what not in (_MODEL, _ARENA) and _ARENA in found
        if name and not platform.memories[name].reachable and not is_told:
            said = what.replace("arena", _scratch_name(logged))
            found.setdefault(what, f"{said} is in the {name.upper()} ({register}=0x{address:08x})")
    if not found:
        return ""
    reach = f", which the NPU of {platform.name} cannot reach. "
    usable = " or ".join(name for name, memory in platform.memories.items() if memory.reachable)
    return f"{reach.join(found.values())}{reach}In the linker script, choose {usable} instead."


def _port(number: int, product: str | None) -> str:
    names = {each.name: each.port_names[number] for each in GENERATIONS}
    return names.get(product or "") or "{} ({} on U85)".format(*dict.fromkeys(names.values()))


def _position(
    qread: int, channel: int | None, logged: LoggedInference, workload: Workload | None
) -> str:
    if not qread:
        return "qread=0: it had not read its first command."
    if workload is None:
        return f"Give the model as TARGET to turn qread={qread} into a command and a layer."
    programs = _suspects(logged, workload)
    reaching = [program for program in programs if qread <= len(program.stream)]
    if not reaching:
        return f"qread={qread} is past this model's commands, so the board runs another binary."
    places = [_place(each, qread, channel, workload) for each in reaching[:_MOST_STREAMS_SHOWN]]
    text = f"qread={qread} {'; or, in another of its streams, '.join(places)}."
    if workload.binary != workload.file.data:
        text += " That holds only if the board's model was compiled as this one was."
    return text


def _suspects(logged: LoggedInference, workload: Workload) -> Sequence[Program]:
    """The stream of the operator that the interpreter names, or else all of them."""
    operators = workload.model.subgraphs[0].operators
    failed = [
        operators[number]
        for fault in logged.faults
        if fault.kind is FaultKind.OPERATOR_FAILED
        and (number := int(fault.fields["number"])) < len(operators)
    ]
    pairs = zip(workload.model.npu_operators, workload.programs, strict=True)
    named = [each for (_, op), each in pairs if each and any(op is other for other in failed)]
    return named or list(filter(None, workload.programs))


def _place(program: Program, qread: int, channel: int | None, workload: Workload) -> str:
    """`qread` is the offset of the next word to read, so the culprit is at or before it."""
    lines = [line for line in disassemble(program) if line.offset <= qread]
    read = next(line for line in reversed(lines) if line.offset < qread)
    text = f"follows {read.command} at offset {read.offset}"
    if lines[-1] is not read:
        text += f" and points at {lines[-1].command}"
    acting = [each for each in program.operations() if isinstance(each, Kernel | Dma)]
    started = [each for each in acting if each.offset < qread]
    using = [each for each in started if any(channel == used for _, used in accesses(each))]
    if last := (using or started)[-1:]:
        which = "the last to use that channel" if using else "the last started"
        text += f"; {which} is {_operation(last[0], program, workload)}"
    if following := next((each for each in acting if each.offset >= qread), None):
        text += f"; the next is {_operation(following, program, workload)}"
    return text


def _operation(operation: Kernel | Dma, program: Program, workload: Workload) -> str:
    text = f"the {'DMA' if isinstance(operation, Dma) else 'operation'} at {operation.offset}"
    # A DMA fetches for the kernel that follows it.
    kernels = (each for each in program.operations() if isinstance(each, Kernel))
    offset = next((each.offset for each in kernels if each.offset >= operation.offset), -1)
    if layer := workload.layers.get((program.stream, offset)):
        text += f", of layer '{layer.name.split(';')[0]}' ({layer.operator})"
    return f"{text} [{describe(operation)}]"
