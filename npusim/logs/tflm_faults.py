"""The errors of TFLite Micro, and of the applications that use it."""

from npusim.logs.fault_records import FaultKind
from npusim.logs.faults import AVAILABLE, OPERATOR, REQUESTED, decimal, fault, gives_up
from npusim.logs.rules import END, NAME, Match, rule
from npusim.logs.state import Log

_JOB = rf"(?:: job=(?P<job>{NAME})(?: \(\w{{1,60}}\.cpp:|\s{{0,200}}+$))?"
_GIVEN, _NETWORK = decimal("given"), decimal("network")


def _complaint(log: Log, match: Match) -> None:
    log.complaint = log.complaint or match[0].strip()


_INTERPRETERS = (
    fault(
        FaultKind.OPERATOR_FAILED,
        "ailed",
        rf"Node {OPERATOR} \(number {decimal('number')}f?\) failed to "
        f"(?P<stage>prepare|invoke) with status {decimal('status')}",
    ),
    fault(
        FaultKind.ALLOCATION,
        "ailed",
        r"Failed to (?:resize buffer|allocate (?:tail |temp )?memory)\. "
        f"Requested: {REQUESTED}, available {AVAILABLE},",
        "tflm",
    ),
    fault(
        FaultKind.ALLOCATION,
        "Arena size",
        rf"Arena size is too small for [\w ]{{1,40}}+\. Needed {REQUESTED} but only {AVAILABLE} ",
        "tflm",
    ),
    fault(FaultKind.ALLOCATION, "ailed", r"AllocateTensors(?:\(\))? failed", "tflm", is_last=True),
    fault(
        FaultKind.ALLOCATION,
        "ailed",
        r"Failed (?:starting model allocation|to allocate (?:variable tensor|resource buffer"
        r"|memory for (?:context->|model meta|node_and|persistent|memory plan)))[\w>, -]{0,80}+",
        "tflm",
    ),
    fault(
        FaultKind.RESOLVER_FULL,
        "resolver size",
        rf"Couldn't register {NAME}, resolver size is too ?small \({decimal('capacity')}\)",
        "tflm",
    ),
    fault(
        FaultKind.RESOURCE_VARIABLES,
        "resource variable",
        "(?:VAR_HANDLE|READ_VARIABLE|ASSIGN_VARIABLE) requires resource variables",
        "tflm",
    ),
    fault(
        FaultKind.RESOURCE_VARIABLES,
        "resource variable",
        rf"Maximum resource variable count \({decimal('capacity')}\) reached",
        "tflm",
    ),
    fault(
        FaultKind.MISSING_OPERATOR,
        "find op",
        f"Didn't find op for builtin opcode '{OPERATOR}'",
        "tflm",
    ),
    fault(
        FaultKind.MISSING_OPERATOR,
        "ailed",
        f"Failed to get registration from op code {OPERATOR}{END}",
        "tflm",
    ),
    *(
        fault(*row, "tflm")
        for row in (
            (FaultKind.NEWER_OPERATOR, "builtin_code", r"Op builtin_code out of range: \d{1,10}+"),
            (FaultKind.NEWER_OPERATOR, "a parser", f"Did not find a parser for {OPERATOR}"),
            (FaultKind.DYNAMIC_TENSOR, "dynamic", r"Op#\d{1,10}+ [^\0]{1,120}? has dynamic tensor"),
            (FaultKind.DYNAMIC_TENSOR, "Dynamic", "Dynamic tensors are not supported"),
            (FaultKind.INVALID_MODEL, "Nbr of", r"Nbr of offline buffer offsets[\w ()]{1,80}+"),
            (FaultKind.INVALID_MODEL, "custom_code", "CUSTOM builtin_code has no custom_code"),
            (FaultKind.INVALID_MODEL, "opcode_index", "Missing registration for opcode_index"),
            (FaultKind.SETUP_FAILED, "ailed", r"Invoke\(\) called after initialization failed"),
        )
    ),
)
_GIVING_UP = (
    (FaultKind.ALLOCATION, "ailed", f"Failed to allocate tensors for inference{_JOB}", "core"),
    (FaultKind.ALLOCATION, "ailed", "tensor allocation failed!", "mlek"),
    (FaultKind.INVALID_MODEL, "Invalid model", r"Invalid model(?= \(|\s{0,200}+$)", "core"),
    (
        FaultKind.INVALID_MODEL,
        "schema version",
        r"Model(?:'s| provided is)? schema version (?:\d{1,10}+ (?:is not|not|!=)|unsupported)"
        r"[\w =:,]{0,80}+",
        "tflm",
    ),
    (FaultKind.INVOKE_FAILED, "ailed", f"Invoke failed for inference{_JOB}", "core"),
    (FaultKind.INVOKE_FAILED, "ailed", r"ERROR(?: -|\]) Invoke failed\.", "mlek"),
    (FaultKind.INVOKE_FAILED, "ailed", r"Invoke(?:\(\))? failed(?! ?\0| f)", "driver"),
    *(
        (FaultKind.BUFFER_MISMATCH, "match", f"{pattern}{END}", "core")
        for pattern in (
            f"Number of input buffers does not match {NAME}input={_GIVEN}, network={_NETWORK}",
            f"Job input size does not match network input size[:.] job=(?P<job>{NAME}), "
            f"index={decimal('index')}, input={_GIVEN}, network={_NETWORK}",
            f"Input tensor size mismatch[:.] index={decimal('index')}, input={_GIVEN}, "
            f"network={_NETWORK}",
            f"Output size mismatch[:.] job={_GIVEN}, network={_NETWORK}",
            f"Tensor size mismatch[:.] tensor={_NETWORK}, expected={_GIVEN}",
        )
    ),
)

RULES = (
    *_INTERPRETERS,
    *(fault(*row, is_last=True) for row in _GIVING_UP),
    gives_up(
        FaultKind.SETUP_FAILED, "[Ff]ailed to (?:initialise model|add Arm NPU support)", "mlek"
    ),
)
# The reader tries these last, so they take only the lines that no other rule knows.
FALLBACKS = (
    # What a kernel prints as it refuses its operands, before the interpreter names the operator.
    *(
        rule(None, key, pattern, _complaint, after="")
        for key, pattern in (
            (" was not true", r"(?<![\w-])[\w-]{1,80}+\.\w{1,3}:\d{1,6}+ [^\0]{1,300}+"),
            (" != ", r"(?<![\w-])[\w-]{1,80}+\.\w{1,3}:\d{1,6}+ [^\0]{1,300}+"),
            (" supported", r"\b[A-Z][a-z][^\0]{0,200}? (?:not|[Oo]nly) [^\0]{0,200}+"),
        )
    ),
)
