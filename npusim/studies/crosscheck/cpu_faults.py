"""Say where and why the CPU faulted, from the dump that its handler printed."""

from collections.abc import Mapping

from npusim.arch.cpu_faults import Cfsr, cfsr_in_words
from npusim.logs import Fault
from npusim.studies.crosscheck.records import Cause, Diagnosis

_OVERFLOW = Cfsr.STKOF | Cfsr.MSTKERR | Cfsr.STKERR
_NULL_BYTES = 0x400  # a member of a struct at address 0 lies below this
_ZEPHYR_STACKS = {
    "main": "CONFIG_MAIN_STACK_SIZE",
    "sysworkq": "CONFIG_SYSTEM_WORKQUEUE_STACK_SIZE",
    "idle": "CONFIG_IDLE_STACK_SIZE",
    "logging": "CONFIG_LOG_PROCESS_THREAD_STACK_SIZE",
    "shell_uart": "CONFIG_SHELL_STACK_SIZE",
}
_HARD_FAULTS = {  # whose reason CFSR does not hold
    "Bus fault on vector table read": "Check that VTOR points at the table, in memory that is on.",
    "Debug event": "A breakpoint or a semihosting call ran with no debugger attached.",
}
_PLACEMENT = "Check the addresses and sizes of the arena and the model in the linker script"
_FIXES = (  # the first whose bits are flagged applies
    (
        Cfsr.NOCP,
        "Turn the FPU on before any such code runs: in CPACR, or with CONFIG_FPU=y in Zephyr.",
    ),
    (
        Cfsr.UNALIGNED,
        "Declare the model's array, the arena and the buffers with alignas(16), and keep them out "
        "of memory that the MPU marks as a device.",
    ),
    (
        Cfsr.PRECISERR | Cfsr.IMPRECISERR,
        f"No memory answers there. {_PLACEMENT}, and that their memory is powered and mapped.",
    ),
    (Cfsr.DACCVIOL, f"{_PLACEMENT}, and that the MPU's regions allow the access."),
    (
        Cfsr.UNDEFINSTR,
        "Check that every library is built for this CPU, and that nothing overwrites the code.",
    ),
    (
        Cfsr.IACCVIOL | Cfsr.IBUSERR | Cfsr.INVSTATE | Cfsr.INVPC,
        "A function pointer or a return address is null or overwritten; lr shows the caller.",
    ),
    (Cfsr.DIVBYZERO, "Check the divisor at that instruction."),
)


def cpu_fault(fault: Fault) -> Diagnosis:
    fields = fault.fields
    places = [f"{name}=0x{int(fields[name]):08x}" for name in ("pc", "lr") if name in fields]
    where = f" at {', '.join(places)}" * bool(places)
    if "interrupt" in fields:
        where += ", in an interrupt"
    elif fields.get("thread", "unknown") != "unknown":
        where += f", in the thread {fields['thread']}"
    cause, detail = _explained(fields, where)
    if places:
        addresses = " ".join(place.partition("=")[2] for place in places)
        detail += (
            f" This gives the lines of source:\narm-none-eabi-addr2line -fCe app.elf {addresses}"
        )
    return Diagnosis(cause, detail)


def _explained(fields: Mapping[str, int | str], where: str) -> tuple[Cause, str]:
    cfsr, fatal = int(fields["cfsr"]), fields.get("fatal")
    if assertion := fields.get("assertion"):
        return Cause.RUNTIME_ERROR, f'The firmware stopped{where}, with "{assertion}".'
    if "handler" in fields or fatal == "Unhandled interrupt":
        name = f" ({fields['handler']})" if "handler" in fields else ""
        return Cause.CPU_FAULT, (
            f"The CPU took an interrupt that has no handler{name}{where}. If it is the NPU's, "
            "point its vector at a function that calls ethosu_irq_handler."
        )
    if fatal in ("Kernel oops", "Kernel panic") and not cfsr:
        detail = f"Zephyr stopped the firmware{where}: {fatal}. The lines before it may say why."
        return Cause.RUNTIME_ERROR, detail
    said = (
        f"The CPU faulted ({fields['exception']})" if "exception" in fields else "The CPU faulted"
    )
    mmfar, bfar = (int(fields[name]) if name in fields else None for name in ("mmfar", "bfar"))
    if cfsr & _OVERFLOW:
        return Cause.CPU_FAULT, f"{said}{where}: a stack overflow. {_larger_stack(fields)}"
    if "secure" in fields or fields.get("exception") == "SecureFault":
        return Cause.CPU_FAULT, (
            f"{said}{where}: {fields.get('secure', 'a breach of TrustZone')}. Check that the "
            "model, the arena and the NPU are at addresses of the firmware's own security state."
        )
    if reason := fields.get("reason"):
        return Cause.CPU_FAULT, f'{said}{where}: "{reason}". {_HARD_FAULTS[str(reason)]}'
    if not cfsr:
        return Cause.CPU_FAULT, (
            f"{said}{where}, and the dump gives no reason. The usual ones are a stack that is too "
            "small, and a model or arena that is not where the firmware looks for it. Make the "
            "handler print CFSR, BFAR and the stacked pc."
        )
    valid = bfar if cfsr & Cfsr.BFARVALID else mmfar if cfsr & Cfsr.MMARVALID else None
    fix = next((fix for bits, fix in _FIXES if cfsr & bits), "Check the stack and its pointer.")
    if valid is not None and valid < _NULL_BYTES:
        fix = "That is a null pointer. Check what AllocateTensors and every allocation return."
    return Cause.CPU_FAULT, f"{said}{where}: {cfsr_in_words(cfsr, mmfar, bfar)}. {fix}"


def _larger_stack(fields: Mapping[str, int | str]) -> str:
    if "interrupt" in fields:
        return "Raise CONFIG_ISR_STACK_SIZE."
    if setting := _ZEPHYR_STACKS.get(str(fields.get("thread"))):
        return f"Raise {setting}."
    if "fatal" in fields or "thread" in fields:
        return "Give that thread a larger stack; that of main is CONFIG_MAIN_STACK_SIZE."
    return (
        "Enlarge the stack, in the linker script or the task's settings, and keep the arena off it."
    )
