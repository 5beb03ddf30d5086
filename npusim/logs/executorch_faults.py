"""The errors of ExecuTorch's runtime, its Ethos-U backend and the two runners that use them."""

from npusim.logs.fault_records import Fault, FaultKind, Pool, Stage
from npusim.logs.faults import (
    AVAILABLE,
    OPERATOR,
    REQUESTED,
    add_fault,
    decimal,
    fields_of,
    hexadecimal,
    is_repeat,
)
from npusim.logs.records import Runtime
from npusim.logs.rules import END, NUMBER, Match, Rule, rule
from npusim.logs.state import Log

# A pasted log often lacks its last line end, but no status has more than two digits.
_STATUS = rf"{hexadecimal('status')}(?:{END}|(?<=0x\w\w)(?=\0))"
_METHOD = r'of method "?[\w.]{1,80}+"? failed with status'
_BACKEND = r"(?P<backend>\w{1,80}+)"
# The runner, the evaluation kit and the runtime's own default each write the prefix in their way.
_PREFIX = r" (?:\[|[\d:.]{1,24}+ )[eE]xecu[tT]orch:[^\]]{1,200}+\] "
_MESSAGE = r"(?P<message>[^\0]{1,300}+)"


def _fault(
    kind: FaultKind, key: str, pattern: str, *, is_last: bool = False, **known: int | str
) -> Rule:
    """`known` are the fields that follow from which line it is."""

    def handler(log: Log, match: Match) -> None:
        log.runtime = log.runtime or Runtime.EXECUTORCH
        fields = known | fields_of(match)
        if kind is FaultKind.STATUS and log.complaint:
            fields["reason"] = log.complaint
        log.complaint = ""
        # The runtime repeats a line for each instruction, so a repeat is no new attempt.
        if not is_repeat(log, match):
            # The runner prints its measurements before it looks at the status.
            follows_results = known.get("stage") is Stage.EXECUTION
            add_fault(log, kind, match, fields, follows_results=follows_results)

    marks = "fault failed" if is_last else "fault"
    return rule("executorch", key, pattern, handler, marks=marks, after="", is_result=True)


def _status(stage: Stage, key: str, pattern: str, *, is_last: bool = True) -> Rule:
    return _fault(FaultKind.STATUS, key, pattern, is_last=is_last, stage=stage)


def _complaint(log: Log, match: Match) -> None:
    """Keep the first error that no rule knows, as it explains the status that follows it."""
    log.complaint = log.complaint or match["message"].strip()


def _abort(log: Log, match: Match) -> None:
    draft = log.draft
    if "failed" in draft.marks or not all(verdict.passed for verdict in draft.verdicts):
        return  # the runner aborts after a failure that it has already reported
    log.runtime = log.runtime or Runtime.EXECUTORCH
    draft.faults.append(Fault(FaultKind.ABORT, log.line, match["message"].strip(), {}))


_FULL_POOLS = (
    (Pool.TEMP, "ailed", f"Failed to allocate scratch buffer of {REQUESTED} bytes from temp_\\w+"),
    (Pool.TEMP, "ailed", rf"Failed to allocate temp memory\. Bytes requested: {REQUESTED}{END}"),
    (Pool.FILES, "ailed", f"Failed to allocate input file size:{REQUESTED}{END}"),
    (
        Pool.METHOD,
        "ailed",
        rf"Failed to allocate {REQUESTED} bytes\. Allocator has {AVAILABLE} bytes left",
    ),
    (
        Pool.PLANNED_FAST,
        "planned buffer",
        rf"Could not allocate memory for planned buffer with mem_id=\d, size {REQUESTED} in "
        "FAST_MEMORY_REGION",
    ),
    (Pool.PLANNED_FAST, "is not set", "ET_ARM_BAREMETAL_PLANNED_FAST_MEMORY_SIZE is not set"),
    (
        Pool.METHOD,
        "planned buffer",
        r"Could not allocate memory for (?:memory )?planned buffer (?:with mem_id=\d{1,3}, )?"
        f"size {REQUESTED}{END}",
    ),
    (Pool.METHOD, "for input", r"Could not allocate memory for input (?:evalues|buffers)"),
    (Pool.METHOD, "to input", "Could not allocate memory for pointers to input buffers"),
    (
        Pool.PLANNED,
        "offset_bytes",
        rf"offset_bytes \({NUMBER}\) \+ size_bytes \({NUMBER}\) >= allocator size \({NUMBER}\)",
    ),
)

RULES = (
    # After a reset, the errors that follow are not those of the attempt before.
    rule(None, "Model buffer", "Model buffer loaded", after=""),
    _fault(
        FaultKind.MISSING_OPERATOR,
        "Missing op",
        rf"Missing operator: \[{NUMBER}\] {OPERATOR}{END}",
    ),
    _fault(
        FaultKind.MISSING_BACKEND, "Backend ", f"Backend {_BACKEND} is not (?:registered|available)"
    ),
    _fault(
        FaultKind.ALLOCATION,
        "ailed",
        rf"Memory allocation failed: {REQUESTED}B requested[^,]{{0,40}}+, {AVAILABLE}B available",
    ),
    *(_fault(FaultKind.ALLOCATION, key, text, pool=pool) for pool, key, text in _FULL_POOLS),
    _fault(
        FaultKind.MISALIGNED,
        "aligned",
        r"(?:(?:Vela bin ptr|End of vela bin) not|Program data [0-9a-fA-Fx]{1,20}+ must be) "
        rf"aligned to {decimal('alignment_bytes')}{END}(?: bytes)?",
    ),
    _fault(FaultKind.INVOKE_FAILED, "ailed", "Ethos-U invocation failed"),
    _fault(FaultKind.NO_SUCH_NPU, "ailed", "ethosu_reserve_driver(?:_ex)? failed"),
    _fault(
        FaultKind.BUFFER_MISMATCH,
        "match",
        rf"input size \({decimal('given')}\) and tensor size \({decimal('network')}\) mismatch",
    ),
    _fault(FaultKind.BUFFER_MISMATCH, "of inputs", "Wrong number of inputs allocated"),
    _fault(
        FaultKind.EXTERNAL_DATA,
        "_data_map is null",
        "(?:external|named)_data_map is null",
    ),
    _status(Stage.PROGRAM, "ailed", rf"Program loading failed @ \w{{1,20}}+: {_STATUS}"),
    _status(Stage.PROGRAM, "ailed", rf"get_program_data\(\) from bundle PTE failed: {_STATUS}"),
    _status(Stage.METHOD, "ailed", rf"Failed to get method_meta for [\w.]{{1,80}}+: {_STATUS}"),
    _status(
        Stage.BACKEND, "ailed", f"Init failed for backend {_BACKEND}: {_STATUS}", is_last=False
    ),
    _status(Stage.METHOD, "ailed", f"Loading {_METHOD} {_STATUS}"),
    _status(Stage.INPUTS, "ailed", f"Failed to prepare inputs {_STATUS}"),
    _status(Stage.INPUTS, "ailed", f"load_bundled_input failed with status {_STATUS}"),
    _status(
        Stage.KERNEL,
        "ailed",
        rf"KernelCall failed at instruction {NUMBER}:{NUMBER} in operator "
        rf"(?P<operator>[\w.:]{{1,80}}?): {_STATUS}",
        is_last=False,
    ),
    _status(
        Stage.DELEGATE,
        "ailed",
        f"CALL_DELEGATE execute failed at instruction {NUMBER}: {_STATUS}",
        is_last=False,
    ),
    _status(Stage.EXECUTION, "ailed", f"Execution {_METHOD}(?: {_STATUS})?"),
)
# The reader tries these last, so they take only the lines that no other rule knows.
FALLBACKS = (
    rule(None, "orch:", rf"\bE{_PREFIX}{_MESSAGE}", _complaint),
    rule(
        "executorch",
        "orch:",
        rf"\bF{_PREFIX}(?:In function [\w~]{{1,80}}+\(\), )?{_MESSAGE}",
        _abort,
        marks="fault failed",
        is_result=True,
    ),
)
