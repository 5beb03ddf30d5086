"""The driver's last words: a status word becomes a fault, and `qread` a command and a layer."""

from collections.abc import Sequence

from npusim.arch import registers as reg
from npusim.arch.registers import Channel, Status
from npusim.arch.spec import GENERATIONS
from npusim.config.platform import SRAM_ONLY, Platform
from npusim.logs import Fault, FaultKind, LoggedInference
from npusim.models.workload import Workload
from npusim.program.accesses import accesses
from npusim.program.disassembly import describe, disassemble
from npusim.program.operations import Dma, Kernel
from npusim.program.stream import Program
from npusim.studies.crosscheck.records import Cause, Diagnosis, quoting
from npusim.studies.crosscheck.twin import Twin

_MOST_STREAMS_SHOWN = 3
_MODEL_PORT, _ARENA_PORT = "NPU_REGIONCFG_0", "NPU_REGIONCFG_1"
# What it was doing, where that data lives, and the driver's setting that chooses its port.
_CHANNELS: dict[int, tuple[str, str, str]] = {
    Channel.COMMAND_READ: (
        "reading the command stream",
        "the model",
        "NPU_QCONFIG and NPU_REGIONCFG_0",
    ),
    Channel.IFM_READ: ("reading an input feature map (IFM)", "the arena", _ARENA_PORT),
    Channel.WEIGHT_READ: ("reading weights", "the model", _MODEL_PORT),
    Channel.SCALE_READ: ("reading scales and biases", "the model", _MODEL_PORT),
    Channel.DMA_READ: ("reading for a DMA", "the model and the arena", "NPU_REGIONCFG_0 and _1"),
    Channel.OFM_WRITE: ("writing an output feature map (OFM)", "the arena", _ARENA_PORT),
    Channel.DMA_WRITE: (
        "writing for a DMA",
        "the arena and the fast scratch",
        "NPU_REGIONCFG_1 and _2",
    ),
}
_ANY_CHANNEL = "in an access", "the model and the arena", "NPU_QCONFIG and NPU_REGIONCFG_n"
_FIRST_COMMAND_BYTES = 4
_MODEL, _ARENA = "The model", "The arena"
_REGIONS = {0: _MODEL, 1: _ARENA, 2: "The fast scratch"}
_DAMAGED = "The model in the board's memory is damaged, overwritten or not yet out of the cache."
_UNREADABLE = (
    "The CPU has just parsed the same payload, so the model is probably in flash that the CPU can "
    "read and the NPU cannot. Run it from a copy in RAM, after cleaning the data cache. If that "
    "fails too, the model is damaged."
)
# One fault can raise several flags, of which the first here is the cause of the others.
_OTHER_FAULTS = {
    Status.ECC_FAULT: (
        Cause.ECC_FAULT,
        "an ECC fault in the NPU's own RAM. Check its supply and clock.",
    ),
    Status.WEIGHT_DECODER_FAULT: (
        Cause.WEIGHT_DECODER_FAULT,
        f"weights that the NPU cannot decode. {_DAMAGED}",
    ),
    Status.BRANCH_FAULT: (Cause.BRANCH_FAULT, f"a branch out of the command stream. {_DAMAGED}"),
    Status.PARSE_ERROR: (Cause.PARSE_ERROR, f"a command that the NPU cannot parse. {_DAMAGED}"),
}


def stop(fault: Fault, logged: LoggedInference, twin: Twin | None) -> Diagnosis | None:
    """Diagnose a line that says where the NPU stopped, or a timeout that such a line follows."""
    if fault.kind is FaultKind.STOPPED_EARLY:
        return _stopped_early(fault, logged, twin)
    line = next((each for each in logged.faults if each.kind is FaultKind.NPU_STATUS), None)
    if not line or fault.kind not in (FaultKind.NPU_STATUS, FaultKind.TIMEOUT):
        return None
    status, qread = int(line.fields["status"]), int(line.fields["qread"])
    channel = None
    if status & Status.BUS_ERROR:
        channel = status >> reg.STATUS_CHANNEL_SHIFT & 0xF
        cause, text = Cause.BUS_ERROR, _bus_error(status, channel, logged, twin)
    elif bit := next((bit for bit in _OTHER_FAULTS if status & bit), None):
        cause, text = _OTHER_FAULTS[bit]
        if cause is Cause.PARSE_ERROR and _may_be_unreadable(qread, twin):
            text = text.replace(_DAMAGED, _UNREADABLE)
    else:
        cause = Cause.TIMEOUT if fault.kind is FaultKind.TIMEOUT else Cause.NPU_STOPPED
        text = "the driver timed out, and " * (cause is Cause.TIMEOUT) + _without_fault(status)
    where = _position(qread, channel, logged, twin.workload if twin else None)
    return Diagnosis(cause, f"Status 0x{status:08x}: {text} {where}")


def _may_be_unreadable(qread: int, twin: Twin | None) -> bool:
    return qread <= _FIRST_COMMAND_BYTES and not (twin and twin.failure)


def _without_fault(status: int) -> str:
    if status & Status.RUNNING:
        state = "is still running. Raise ETHOSU_INFERENCE_TIMEOUT, or check the NPU's memories"
    elif status & Status.END_REACHED:
        state = (
            "reached the end of its commands. Check that its interrupt is enabled and calls "
            "ethosu_irq_handler"
        )
    else:
        state = "stopped before the end of its commands. Check its power, clock and reset"
    return f"no fault is flagged; the NPU {state}."


def _stopped_early(fault: Fault, logged: LoggedInference, twin: Twin | None) -> Diagnosis:
    qread, size_bytes = int(fault.fields["qread"]), int(fault.fields["size_bytes"])
    workload = twin.workload if twin else None
    place = "at its first command" if qread <= _FIRST_COMMAND_BYTES else f"at byte {qread:,}"
    text = f"The NPU stopped {place}, in a command stream of {size_bytes:,} bytes."
    if workload and all(len(each.stream) != size_bytes for each in workload.programs if each):
        text += " This model has no stream of that size, so the board runs another binary."
    elif qread > _FIRST_COMMAND_BYTES:
        text += f" {_position(qread, None, logged, workload)}"
    unknown = (
        "This driver prints no status: the model is damaged, or the NPU cannot reach the arena."
    )
    advice = _UNREADABLE if _may_be_unreadable(qread, twin) else unknown
    return quoting(fault, Cause.NPU_STOPPED, f"{text} {advice}")


def _bus_error(status: int, channel: int, logged: LoggedInference, twin: Twin | None) -> str:
    number = status >> reg.STATUS_PORT_SHIFT & 1
    platform = twin.simulator.platform if twin else None
    product = logged.npu.product or (platform and platform.spec and platform.spec.generation.name)
    action, data, settings = _CHANNELS.get(channel, _ANY_CHANNEL)
    data = data.replace("arena", _scratch_name(logged))
    other = f"{settings} to {0 if number else 3} in the driver's build"
    other += ", or override ethosu_config_select"
    advice = (
        f"Put {data} in memory that this port can reach, or use the other port: set {other}. Check "
        "the address map and the security attributes too."
    )
    if platform and number and platform.memory_mode == SRAM_ONLY:
        advice = f"In Sram_Only everything is in SRAM, which is on the other port. Set {other}."
    advice = (platform and _out_of_reach(logged, platform)) or advice
    port = _port(number, product or None)
    return f"a bus error on port {port}, channel {channel}, while {action}. {advice}"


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
