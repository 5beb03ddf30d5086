"""The causes of the core driver's errors, and of those of the delegate under Linux."""

from npusim.arch.spec import GENERATIONS
from npusim.logs import Fault, FaultKind, LoggedInference
from npusim.studies.crosscheck.records import Cause, Diagnosis, quoting

_COP2 = int.from_bytes(b"COP2", "little")
_COP2_ADVICE = (
    "That number spells COP2, a payload format that drivers up to 25.11 do not read. Use a later "
    "driver, or compile with --cop-format COP1."
)
_FOR_IMX93 = "vela model.tflite --accelerator-config ethos-u65-256"
_ADVICE = {
    FaultKind.TIMEOUT: (
        Cause.TIMEOUT,
        "The NPU's interrupt did not come in time. Check that it is enabled and calls "
        "ethosu_irq_handler, and that ETHOSU_INFERENCE_TIMEOUT is longer than an inference.",
    ),
    FaultKind.BAD_PAYLOAD: (
        Cause.BAD_PAYLOAD,
        "The driver cannot read the NPU operator's payload. The model in memory is damaged, or "
        "is from a Vela that is newer than the driver.",
    ),
    FaultKind.FAST_MEMORY: (
        Cause.FAST_MEMORY,
        "Give ethosu_init a larger fast memory (ETHOS_U_NPU_CACHE_SIZE in the evaluation kit), or "
        "compile with an --arena-cache-size that fits it.",
    ),
    FaultKind.DRIVER_INIT: (
        Cause.DRIVER_INIT,
        "Check the NPU's base address, power and clock, and the security and privilege "
        "arguments of ethosu_init.",
    ),
    FaultKind.NO_LOCK: (
        Cause.DRIVER_INIT,
        "The driver takes its locks from the heap. Enlarge the heap (CONFIG_HEAP_MEM_POOL_SIZE in "
        "Zephyr), or check your own ethosu_mutex_create and ethosu_semaphore_create.",
    ),
    FaultKind.BUSY: (
        Cause.RUNTIME_ERROR,
        "Two jobs have the same driver. Take it with ethosu_reserve_driver, and call ethosu_wait "
        "for each ethosu_invoke_async.",
    ),
}
_LINUX_ADVICE = {
    FaultKind.NO_DELEGATE: (
        Cause.MISSING_BACKEND,
        "The model is compiled for the NPU, and the delegate is not loaded. Give "
        "--external_delegate_path=/usr/lib/libethosu_delegate.so, or load_delegate in Python.",
    ),
    FaultKind.NOT_DELEGATED: (
        Cause.NOT_SUPPORTED,
        "Nothing runs on the NPU, so any time in the log is the Cortex-A's. Quantise the model; "
        "npusim check says what keeps each operator off the NPU.",
    ),
    FaultKind.NOT_COMPILED: (
        Cause.BACKEND_INIT,
        f"The delegate could not compile the model on the board. Compile it first:\n{_FOR_IMX93}",
    ),
    FaultKind.INVALID_MODEL: (
        Cause.INVALID_MODEL,
        f"Compile the source model again with the Vela of the board's release:\n{_FOR_IMX93}",
    ),
    FaultKind.DRIVER_INIT: (
        Cause.DRIVER_INIT,
        "Check that /dev/ethosu0 exists and can be opened, that ethosu_firmware is in "
        "/lib/firmware, and that no other firmware runs on the Cortex-M33.",
    ),
    FaultKind.NO_HEAP: (
        Cause.ARENA_TOO_SMALL,
        "The model and its arena do not fit the memory that is reserved for the NPU. Enlarge it "
        "in the device tree, or compile with --optimise Size.",
    ),
}


def driver_error(fault: Fault, logged: LoggedInference) -> Diagnosis | None:
    if fault.kind is FaultKind.BAD_PAYLOAD and fault.fields.get("found") == _COP2:
        return quoting(fault, Cause.BAD_PAYLOAD, _COP2_ADVICE)
    if fault.kind is FaultKind.WRONG_DRIVER:
        return quoting(fault, Cause.DRIVER_INIT, _other_driver(fault))
    if fault.kind is FaultKind.MISALIGNED:
        asked = f"alignas({fault.fields['alignment_bytes']})"
        advice = f"Declare both the model's array and the arena with {asked}."
        return quoting(fault, Cause.MISALIGNED, advice)
    is_linux = logged.dialect in ("litert", "nxp-delegate")
    known = (_LINUX_ADVICE if is_linux else _ADVICE).get(fault.kind)
    return quoting(fault, *known) if known else None


def _other_driver(fault: Fault) -> str:
    product = int(fault.fields.get("got", len(GENERATIONS)))
    board = f"an {GENERATIONS[product].name}" if product < len(GENERATIONS) else "another product"
    return (
        f"The NPU at that address is {board}, for which the driver was not built. Set "
        "ETHOSU_TARGET_NPU_CONFIG (ETHOS_U_NPU_ID in the evaluation kit), and check the base "
        "address."
    )
