"""The table of resource variables, which firmware must create for TFLite Micro."""

from firmware_model.runtime.model import Model, Operator
from npusim.findings import Finding, Kind, Severity


def resource_of(handle: Operator) -> object:
    """Return the key that tells the variable of a VAR_HANDLE from other variables."""
    return tuple(getattr(handle.options, name, None) or b"" for name in ("container", "sharedName"))


def variable_count(model: Model) -> int:
    operators = (operator for subgraph in model.subgraphs for operator in subgraph.operators)
    return len({resource_of(each) for each in operators if each.name == "VAR_HANDLE"})


def creating_lines(count: int | str) -> list[str]:
    return [
        "auto* allocator = tflite::MicroAllocator::Create(tensor_arena, sizeof tensor_arena);",
        f"auto* variables = tflite::MicroResourceVariables::Create(allocator, {count});",
        "tflite::MicroInterpreter interpreter(model, resolver, allocator, variables);",
    ]


def resource_findings(model: Model) -> list[Finding]:
    if not (count := variable_count(model)):
        return []
    detail = "TFLite Micro refuses VAR_HANDLE unless the firmware provides resource variables"
    fix = (
        f"create MicroResourceVariables for {count} variable{'s' * (count > 1)}, and give them to "
        "the interpreter"
    )
    lines = tuple(creating_lines(count))
    return [Finding(Kind.OPERATORS, Severity.NOTE, detail, fix, lines, item="resource variables")]
