"""The causes of TFLite Micro's errors, with the setting to change in the user's firmware."""

from firmware_model.runtime.model import ETHOS_U
from firmware_model.tflm.resources import creating_lines, variable_count
from firmware_model.tflm.support import RESOLVER_METHODS
from npusim.arch.areas import Area
from npusim.counts import counted
from npusim.findings import Finding, Kind
from npusim.logs import Fault, FaultKind, LoggedInference
from npusim.models.needs import needs_of
from npusim.studies.crosscheck.records import Cause, Diagnosis, quoting
from npusim.studies.crosscheck.twin import Twin

_MOST_OPERATORS_NAMED = 20
_ARENAS = {  # by dialect
    "core": "TENSOR_ARENA_SIZE",
    "zephyr": "TENSOR_ARENA_SIZE",
    "mlek": "the use case's ACTIVATION_BUF_SZ",
    "alif": "the use case's ACTIVATION_BUF_SZ",
    "edge-impulse": (
        "kTensorArenaSize in tflite_learn_*_compiled.cpp or, without EON, the model's ARENA_SIZE"
    ),
}
_RESOLVERS = {
    "mlek": "the model's EnlistOperations",
    "alif": "the model's EnlistOperations",
    "edge-impulse": "EI_TFLITE_RESOLVER, in tflite-resolver.h",
}
_HEAP = (
    "The SDK takes the arena from the heap. Enlarge the heap, or define "
    "EI_CLASSIFIER_ALLOCATION_STATIC and place the arena where the NPU can reach it."
)
_ADVICE = {
    FaultKind.NO_HEAP: (Cause.ARENA_TOO_SMALL, _HEAP),
    FaultKind.NEWER_OPERATOR: (
        Cause.MISSING_OPERATOR,
        "The firmware's TFLite Micro is older than this operator. Update it, or convert the model "
        "without the operator. npusim check lists all that the model needs.",
    ),
    FaultKind.DYNAMIC_TENSOR: (
        Cause.NOT_SUPPORTED,
        "TFLite Micro needs every shape before it runs. Convert the model with fixed shapes, and "
        "a batch size of 1.",
    ),
    FaultKind.INVALID_MODEL: (
        Cause.INVALID_MODEL,
        "Check that the whole model was flashed, at the address that the firmware reads.",
    ),
    FaultKind.BUFFER_MISMATCH: (
        Cause.BUFFER_MISMATCH,
        "The job's buffers do not fit the model's tensors; npusim inspect lists those.",
    ),
}
# The numbers are those of EI_IMPULSE_ERROR in Edge Impulse's SDK.
_NO_MEMORY = "The SDK's buffers for its features do not fit in the heap; enlarge it."
_IMPULSE_STATUSES = {
    -1: (Cause.BUFFER_MISMATCH, "The signal does not have the shape that the impulse takes."),
    -5: (Cause.RUNTIME_ERROR, "The processing block failed, most often for lack of heap."),
    -6: (Cause.ARENA_TOO_SMALL, _HEAP),
    -8: (Cause.RUNTIME_ERROR, _NO_MEMORY),
    -11: (Cause.RUNTIME_ERROR, _NO_MEMORY),
    -24: (Cause.BUFFER_MISMATCH, "The features do not have the size of the model's input."),
}


def interpreter_error(fault: Fault, logged: LoggedInference, twin: Twin | None) -> Diagnosis | None:
    fields = fault.fields
    match fault.kind:
        case FaultKind.ALLOCATION if not fields and (refused := _refusal(twin)):
            advice = f"The log gives no cause, but a larger arena is not enough: {refused.text}."
            return quoting(fault, Cause.OPERATOR_FAILED, advice)
        case FaultKind.ALLOCATION:
            return quoting(fault, Cause.ARENA_TOO_SMALL, _larger_arena(fault, logged, twin))
        case FaultKind.MISSING_OPERATOR:
            return quoting(fault, Cause.MISSING_OPERATOR, _register(logged, twin))
        case FaultKind.RESOLVER_FULL:
            advice = (
                f"Raise the {fields['capacity']} in MicroMutableOpResolver<{fields['capacity']}>"
            )
            return quoting(fault, Cause.MISSING_OPERATOR, f"{advice} to the number of Add calls.")
        case FaultKind.RESOURCE_VARIABLES:
            return quoting(fault, Cause.RESOURCE_VARIABLES, _create_variables(twin))
        case FaultKind.OPERATOR_FAILED if fields["operator"] == "VAR_HANDLE":
            return quoting(fault, Cause.RESOURCE_VARIABLES, _create_variables(twin))
        case FaultKind.OPERATOR_FAILED if fields["operator"] not in (ETHOS_U, "EthosuDelegate"):
            why = f'Its kernel says "{fields["reason"]}".' if "reason" in fields else ""
            advice = "npusim check says whether the kernel takes these types and shapes."
            return quoting(
                fault, Cause.OPERATOR_FAILED, f"{why or 'The log gives no cause.'} {advice}"
            )
        case FaultKind.IMPULSE_STATUS:
            known = _IMPULSE_STATUSES.get(int(fields["status"]))
            return quoting(fault, *known) if known else None
        case kind if kind in _ADVICE:
            return quoting(fault, *_ADVICE[kind])
    return None


def _refusal(twin: Twin | None) -> Finding | None:
    """AllocateTensors also fails if a kernel refuses its operands."""
    findings = twin.findings if twin else ()
    return next(
        (each for each in findings if each.kind is Kind.OPERATORS and not each.passed), None
    )


def _larger_arena(fault: Fault, logged: LoggedInference, twin: Twin | None) -> str:
    setting = _ARENAS.get(logged.dialect)
    enlarge = f"Raise {setting}" if setting else "Enlarge the arena"
    advice = f"{enlarge}, or compile with --optimise Size. npusim check gives the size needed."
    if twin:
        needs = needs_of(twin.workload, twin.simulator.platform.has_helium)[Area.ARENA]
        advice = f"{enlarge} to {needs.needed_bytes:,} bytes, or compile with --optimise Size."
    if "requested_bytes" not in fault.fields:
        advice += " An operator that is not registered can give this line too."
    return advice


def _register(logged: LoggedInference, twin: Twin | None) -> str:
    where = _RESOLVERS.get(logged.dialect, "the firmware's resolver")
    faults = (each for each in logged.faults if each.kind is FaultKind.MISSING_OPERATOR)
    names = list(dict.fromkeys(str(each.fields["operator"]) for each in faults))
    advice = f"Register it in {where}. npusim check lists all that the model needs."
    if names == ["CUSTOM"]:
        operators = twin.workload.model.subgraphs[0].operators if twin else ()
        # Built-in operators have names in capitals.
        custom = dict.fromkeys(op.name for op in operators if not op.name.isupper())
        names = list(custom) or [ETHOS_U]
        which = f"is one of {', '.join(names)}" if len(names) > 1 else f"is {names[0]}"
        advice = f"That custom operator {which if twin else 'is most often ethos-u'}. {advice}"
    calls = (RESOLVER_METHODS.get(name) for name in names[:_MOST_OPERATORS_NAMED])
    return advice + "".join(f"\nresolver.{call}();" for call in calls if call)


def _create_variables(twin: Twin | None) -> str:
    count = variable_count(twin.workload.model) if twin else 0
    lines = "\n".join(creating_lines(count or "COUNT"))
    which = counted(count, "variable") if count else "all of the model's variables"
    return f"Create MicroResourceVariables for {which}, and give them to the interpreter:\n{lines}"
