"""Turn the error lines of the driver and the interpreter into causes, each with its fix."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from npusim.arch.registers import config_field
from npusim.arch.spec import NPUS, NpuSpec
from npusim.logs import Fault, FaultKind, LoggedInference, LoggedNpu, Runtime
from npusim.studies.crosscheck import executorch
from npusim.studies.crosscheck.records import Cause, Diagnosis
from npusim.studies.crosscheck.status import decode_status
from npusim.studies.crosscheck.twin import Twin

_MOST_FAULTS = 16  # of one inference
_MISMATCHES = (FaultKind.CONFIG_MISMATCH, FaultKind.ARCH_MISMATCH)
_COP2 = int.from_bytes(b"COP2", "little")
_COP2_ADVICE = (
    "That number spells COP2, a payload format that drivers up to 25.11 do not read. Use a later "
    "driver, or compile with --cop-format COP1."
)
_ADVICE = {
    FaultKind.TIMEOUT: (
        Cause.TIMEOUT,
        "The NPU's interrupt did not come in time. Check that it is enabled and calls "
        "ethosu_irq_handler, and that the driver's timeout is longer than an inference.",
    ),
    FaultKind.BAD_PAYLOAD: (
        Cause.BAD_PAYLOAD,
        "The driver cannot read the NPU operator's payload. The model in memory is damaged, or "
        "is from a Vela that is newer than the driver.",
    ),
    FaultKind.MISALIGNED: (
        Cause.MISALIGNED,
        "Declare both the model's array and the arena with alignas(16).",
    ),
    FaultKind.FAST_MEMORY: (
        Cause.FAST_MEMORY,
        "Give ethosu_init a larger fast memory, or compile with a --arena-cache-size that fits it.",
    ),
    FaultKind.DRIVER_INIT: (
        Cause.DRIVER_INIT,
        "Check the NPU's base address, power and clock, and the security and privilege "
        "arguments of ethosu_init.",
    ),
    FaultKind.ALLOCATION: (
        Cause.ARENA_TOO_SMALL,
        "Enlarge the arena, or compile with --optimise Size. npusim check gives the size needed.",
    ),
    FaultKind.MISSING_OPERATOR: (
        Cause.MISSING_OPERATOR,
        "Register this operator in the firmware; npusim check lists all that the model needs.",
    ),
    FaultKind.INVALID_MODEL: (
        Cause.INVALID_MODEL,
        "Check that the whole model was flashed, at the address that the firmware reads.",
    ),
    FaultKind.BUFFER_MISMATCH: (
        Cause.BUFFER_MISMATCH,
        "The job's buffers do not fit the model's tensors; npusim inspect lists those.",
    ),
    FaultKind.OPERATOR_FAILED: (
        Cause.OPERATOR_FAILED,
        "The log gives no cause. For a host operator, check that its kernel supports these types; "
        "for ethos-u, build the driver with its logging on.",
    ),
}


def decode_errors(logged: LoggedInference, twin: Twin | None) -> list[Diagnosis]:
    if twin and twin.workload.file.kind == "pte" and not logged.runtime:
        logged = replace(logged, runtime=Runtime.EXECUTORCH)
    found = list(_named_causes(logged, twin))
    if logged.runtime and not found:
        found += executorch.last_words(logged.faults, logged.runtime)
    return found


def _named_causes(logged: LoggedInference, twin: Twin | None) -> Iterator[Diagnosis]:
    faults = logged.faults[:_MOST_FAULTS]
    spec = twin.simulator.platform.spec if twin else None
    if mismatches := [fault for fault in faults if fault.kind in _MISMATCHES]:
        yield _wrong_npu(logged, mismatches, twin)
    told: set[FaultKind] = set()
    for fault in faults:
        if fault.kind is FaultKind.NPU_STATUS:
            status, qread = int(fault.fields["status"]), int(fault.fields["qread"])
            product = logged.npu.product or (spec.generation.name if spec else None)
            yield from decode_status(status, qread, logged, twin, product)
        elif fault.kind is FaultKind.BAD_PAYLOAD and fault.fields.get("found") == _COP2:
            yield Diagnosis(Cause.BAD_PAYLOAD, f'"{fault.text}". {_COP2_ADVICE}')
        elif _is_consequence(fault, told):
            pass
        elif logged.runtime and (
            own := executorch.own_advice(fault, logged.faults, logged.runtime)
        ):
            yield own
        elif fault.kind in _ADVICE:
            cause, advice = _ADVICE[fault.kind]
            yield Diagnosis(cause, f'"{fault.text.rstrip(".,")}". {advice}')
        told.add(fault.kind)


def _is_consequence(fault: Fault, told: set[FaultKind]) -> bool:
    if fault.kind is FaultKind.OPERATOR_FAILED:
        return bool(told - {FaultKind.INVOKE_FAILED, FaultKind.NPU_ERROR})
    if fault.kind in (FaultKind.ALLOCATION, FaultKind.INVALID_MODEL) and not fault.fields:
        return bool(told)  # AllocateTensors fails for whatever went wrong inside it
    return fault.kind in told


def fitting(npu: LoggedNpu) -> list[NpuSpec]:
    """The NPUs that the log may mean."""
    return [
        spec
        for spec in NPUS.values()
        if npu.product in (None, spec.generation.name)
        and npu.macs in (None, spec.macs)
        and (not npu.architecture or npu.architecture[0] == spec.id >> 28)
        and spec.generation.name not in npu.ruled_out
    ]


def _wrong_npu(logged: LoggedInference, faults: Sequence[Fault], twin: Twin | None) -> Diagnosis:
    fields = {str(fault.fields.get("field", "arch")): fault.fields for fault in faults}
    differences = ", ".join(
        f"{name} is {_spelled(name, each['npu'])} on the board and "
        f"{_spelled(name, each['optimizer'])} in the model"
        for name, each in fields.items()
    )
    pairs = _boards_and_models(logged, set(fields))
    target = twin.workload.compiled_for if twin else None
    pairs = [pair for pair in pairs if pair[1].name == target] or pairs
    boards = list(dict.fromkeys(board for board, _ in pairs))
    if boards and fields.keys() & {"product", "macs_per_cc"}:
        fix = _recompile(boards, twin, logged.runtime)
    elif len(boards) == 1:
        fix = (
            f"Use a Vela release that suits the driver. {_recompile(boards, twin, logged.runtime)}"
        )
    else:
        fix = "Compile it for the board's NPU, with a Vela release that suits that and the driver."
    return Diagnosis(
        Cause.WRONG_NPU, f"The model was compiled for another NPU: {differences}. {fix}"
    )


def _recompile(boards: Sequence[NpuSpec], twin: Twin | None, runtime: Runtime | None) -> str:
    source = twin.workload.source if twin and twin.workload.is_compiled_here else ""
    if not source.lower().endswith((".tflite", ".tosa")):
        source = "model.tflite"
    advice = "Export it again with this NPU as the target or, for a .tflite, compile"
    advice = advice if runtime else "Compile"
    doubt = "  # if that is the board's" * (len(boards) > 1)
    words = twin.simulator.platform.vela_options if twin else ()
    commands = "".join(
        f"\n{shlex.join(['vela', source, '--accelerator-config', board.name, *words])}{doubt}"
        for board in boards
    )
    options = "--config, --system-config and --memory-mode"
    return f"{advice} the source model again, adding your board's {options}:{commands}"


def _boards_and_models(logged: LoggedInference, named: set[str]) -> list[tuple[NpuSpec, NpuSpec]]:
    """The driver names only the fields that differ, so the two agree in the others."""
    return [
        (board, model)
        for board in fitting(logged.npu)
        for model in fitting(logged.compiled_for)
        if all(
            name in named or config_field(board.config, name) == config_field(model.config, name)
            for name in ("product", "macs_per_cc")
        )
    ]


def _spelled(field: str, value: int | str) -> str:
    if field == "macs_per_cc" and int(value) < 16:
        return f"{value} ({1 << int(value)} MACs)"
    if field == "product" and int(value) < 3:
        return f"{value} ({('U55', 'U65', 'U85')[int(value)]})"
    return str(value)
