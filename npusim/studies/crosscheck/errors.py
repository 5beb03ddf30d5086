"""Find the one cause of an inference's errors. Later error lines only pass the first one on."""

from collections.abc import Iterator
from dataclasses import replace

from npusim.findings import Kind
from npusim.logs import Fault, FaultKind, LoggedInference, Runtime, Stage
from npusim.studies.crosscheck import executorch, npus, status
from npusim.studies.crosscheck.cpu_faults import cpu_fault
from npusim.studies.crosscheck.driver import driver_error
from npusim.studies.crosscheck.interpreter import interpreter_error
from npusim.studies.crosscheck.records import Cause, Diagnosis, quoting
from npusim.studies.crosscheck.twin import Twin

_MOST_FAULTS = 16  # of one inference
_WHILE_RUNNING = (
    *(FaultKind.OPERATOR_FAILED, FaultKind.INVOKE_FAILED, FaultKind.NPU_ERROR),
    *(FaultKind.NO_ANSWER, FaultKind.IMPULSE_STATUS),
)
# A failed check of the model, and what it does to a board's inference.
_FORESEEN = {
    Kind.NPU: Cause.WRONG_NPU,
    Kind.PAYLOAD: Cause.BAD_PAYLOAD,
    Kind.ALIGNMENT: Cause.MISALIGNED,
    Kind.FAST_SCRATCH: Cause.FAST_MEMORY,
    Kind.COMMANDS: Cause.PARSE_ERROR,
    Kind.REGIONS: Cause.BUS_ERROR,
    Kind.WEIGHTS: Cause.WEIGHT_DECODER_FAULT,
    Kind.OPERATORS: Cause.OPERATOR_FAILED,
}
_LOGGING = "build the driver with ETHOSU_LOG_SEVERITY=err, and check that stderr reaches the UART"


def named_cause(logged: LoggedInference, twin: Twin | None) -> Diagnosis | None:
    """The cause that a line of the log names, or else that the model's file shows."""
    if twin and twin.workload.file.kind == "pte" and not logged.runtime:
        logged = replace(logged, runtime=Runtime.EXECUTORCH)
    return next(filter(None, _candidates(logged, twin)), None)


def _candidates(logged: LoggedInference, twin: Twin | None) -> Iterator[Diagnosis | None]:
    first = logged.faults[0]
    if first.kind is FaultKind.CPU_FAULT:
        yield cpu_fault(first)
    for fault in logged.faults[:_MOST_FAULTS]:
        yield npus.refusal(fault, logged, twin)
        yield status.stop(fault, logged, twin)
        if logged.runtime:
            yield executorch.own_advice(fault, logged.faults, logged.runtime)
        yield driver_error(fault, logged)
        yield interpreter_error(fault, logged, twin)
    if twin and any(map(_is_while_running, logged.faults)):
        yield npus.unfit_model(first, logged, twin)
        yield _foreseen(first, twin)
    if logged.runtime:
        yield from executorch.last_words(logged.faults, logged.runtime)
    if not any(map(_is_while_running, logged.faults)):
        yield from (cpu_fault(each) for each in logged.faults if each.kind is FaultKind.CPU_FAULT)


def _is_while_running(fault: Fault) -> bool:
    return fault.kind in _WHILE_RUNNING or fault.fields.get("stage") is Stage.DELEGATE


def _foreseen(fault: Fault, twin: Twin) -> Diagnosis | None:
    failed = {finding.kind: finding for finding in twin.findings if not finding.passed}
    kind = next((kind for kind in _FORESEEN if kind in failed and twin.failure), None)
    if kind is None:
        return None
    advice = f"The log gives no cause, but the simulation fails too: {failed[kind].text}."
    return quoting(fault, _FORESEEN[kind], advice)


def unnamed_cause(logged: LoggedInference, twin: Twin | None) -> Diagnosis | None:
    """What is left to say of an inference that failed as it ran, and does not say why."""
    fault = next(filter(_is_while_running, logged.faults), None)
    if not fault or logged.faults[0].kind is FaultKind.SETUP_FAILED:
        return None
    if fault.kind is FaultKind.NO_ANSWER:
        how = "read the Cortex-M33's own console, and raise the delegate's timeout option"
    else:
        how = _LOGGING
    flashed = twin.workload.compiled_for if twin and twin.workload.came_compiled else None
    left = "The usual ones are a damaged model, one for another NPU, and memory out of its reach."
    if not flashed:
        left += " Give the very file that was flashed as TARGET."
    elif [board.name for board in npus.likely(logged.npu)] == [flashed]:
        left = (
            "The board's NPU is the one that this file is compiled for. So the board's copy is "
            "damaged or is another file, or the NPU cannot reach the model or the arena."
        )
    return quoting(
        fault, Cause.OPERATOR_FAILED, f"The log gives no cause. {left} To see it, {how}."
    )
