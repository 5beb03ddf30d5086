"""The errors of the core driver, TFLite Micro and the applications that use it."""

from npusim.logs import npu
from npusim.logs.records import Fault, FaultKind
from npusim.logs.rules import END, NAME, NUMBER, RESULTS, Match, Rule, rule
from npusim.logs.state import Log

_VERSION = r"\d{1,3}\.\d{1,3}\.\d{1,3}+"
_JOB = rf"(?:: job=(?P<job>{NAME})(?: \(\w{{1,60}}\.cpp:|\s{{0,200}}+$))?"
_OPERATOR = r"(?P<operator>[\w.:-]{1,80}+)"
_TEXT_FIELDS = ("field", "operator", "stage", "job", "backend")


def decimal(name: str) -> str:
    return rf"(?P<{name}>{NUMBER})"


def hexadecimal(name: str) -> str:
    return rf"(?>(?:0x){{0,2}})(?P<hex_{name}>[0-9a-fA-F]{{1,16}}+)"


def fields_of(match: Match) -> dict[str, int | str]:
    fields: dict[str, int | str] = {}
    for name, text in match.groupdict().items():
        if text is None:
            continue
        if name.startswith("hex_"):
            fields[name.removeprefix("hex_")] = int(text, 16)
        else:
            fields[name] = int(text) if text.isdigit() and name not in _TEXT_FIELDS else text
    return fields


def add_fault(
    log: Log,
    kind: FaultKind,
    match: Match,
    fields: dict[str, int | str],
    *,
    follows_results: bool = False,
) -> None:
    draft, text = log.draft, match[0].strip()
    has_run = not draft.faults and not draft.marks.isdisjoint(RESULTS.split())
    # A line that comes a second time is from the next attempt.
    if (has_run and not follows_results) or text in (f.text for f in draft.faults[-16:]):
        log.next_inference()
    if "job" in fields:
        log.draft.facts["job"] = fields.pop("job")
    log.draft.faults.append(Fault(kind, log.line, text, fields))


def fault(
    kind: FaultKind, key: str, pattern: str, dialect: str = "driver", *, is_last: bool = False
) -> Rule:
    """`is_last` is for the line with which an application gives the inference up."""

    def handler(log: Log, match: Match) -> None:
        fields = fields_of(match)
        if kind is FaultKind.OPERATOR_FAILED and log.complaint:
            fields["reason"], log.complaint = log.complaint, ""
        add_fault(log, kind, match, fields)
        if kind in (FaultKind.CONFIG_MISMATCH, FaultKind.ARCH_MISMATCH):
            npu.note_mismatch(log, fields)
        npu.note_product(log, match.string)

    is_partial = kind in (FaultKind.CONFIG_MISMATCH, FaultKind.NPU_ERROR, FaultKind.TIMEOUT)
    marks = "fault failed" if is_last else "fault"
    return rule(dialect, key, pattern, handler, marks=marks, after="", is_result=not is_partial)


def gives_up(kind: FaultKind, pattern: str, dialect: str) -> Rule:
    """For a line that adds nothing to an error before it, even one that ended the inference."""

    def handler(log: Log, match: Match) -> None:
        if not log.draft.faults:
            add_fault(log, kind, match, {})

    return rule(dialect, "ailed", pattern, handler, marks="fault failed")


def _complaint(log: Log, match: Match) -> None:
    log.complaint = log.complaint or match[0].strip()


def _unknown_error(log: Log, match: Match) -> None:
    log.capture.unknown_error = log.capture.unknown_error or match[0].strip()


_PRODUCT = r"(?:[Ee]thos-[Uu]\d\d)"  # which the driver of 2026 names in place of "NPU"
_ALIGNED = rf" ?not aligned to {decimal('alignment_bytes')} bytes"
_AVAILABLE, _REQUESTED = decimal("available_bytes"), decimal("requested_bytes")
_GIVEN, _NETWORK = decimal("given"), decimal("network")

_DRIVER = (
    fault(
        FaultKind.CONFIG_MISMATCH,
        "NPU ",
        rf"NPU config mismatch[.:] npu\.(?P<field>\w{{1,32}}+)={decimal('npu')},? "
        rf"optimizer\.\w{{1,32}}+={decimal('optimizer')}(?:{END}|(?<!=1)\0)",
    ),
    fault(
        FaultKind.ARCH_MISMATCH,
        "NPU ",
        rf"NPU arch mismatch[.:] npu\.arch=(?P<npu>{_VERSION}),? "
        rf"optimizer\.arch=(?P<optimizer>{_VERSION}){END}",
    ),
    fault(
        FaultKind.NPU_ERROR,
        "during inference",
        rf"(?:NPU error\(s\)|Error\(s\) for {_PRODUCT}) occurr?ed during inference",
    ),
    fault(
        FaultKind.NPU_STATUS,
        "NPU ",
        rf"NPU (?:fault\. )?status={hexadecimal('status')}, qread={decimal('qread')}{END}"
        r"(?:, cmd_end_reached=(?P<cmd_end_reached>\d))?",
    ),
    fault(
        FaultKind.STOPPED_EARLY,
        "IRQ received",
        rf"IRQ received but qread \({decimal('qread')}\) not at end of stream "
        rf"\({decimal('size_bytes')}\)",
    ),
    fault(FaultKind.TIMEOUT, "timed out", f"(?:NPU|{_PRODUCT}) inference timed out"),
    fault(
        FaultKind.TIMEOUT,
        "NPU ",
        rf"NPU timeout(?:\. qread={decimal('qread')}{END}|\s{{0,200}}+$|(?= \())",
    ),
    fault(FaultKind.BUSY, "nference", "Inference already running, or waiting to be cleared"),
    fault(
        FaultKind.BAD_PAYLOAD,
        "Payload",
        rf"Custom Operator Payload: (?:{decimal('found')}|{hexadecimal('found')}) is not correct",
    ),
    fault(FaultKind.BAD_PAYLOAD, "Payload", r"Custom Operator Payload truncated [\w ]{1,80}+"),
    fault(FaultKind.BAD_PAYLOAD, "custom_d", r"custom_data_size=-?\d{1,10}+ < 4"),
    fault(FaultKind.BAD_PAYLOAD, "CO_TYPE", "CO_TYPE != ETHOSU"),
    fault(FaultKind.NO_DRIVER, "COP2", "No COP2 command stream entry is compatible with this NPU"),
    fault(FaultKind.BAD_PAYLOAD, "COP2", r"Unsupported COP2 version \d{1,10}+\.\d{1,10}+"),
    fault(
        FaultKind.BAD_PAYLOAD,
        "COP2",
        r"(?:(?<=\bE: )|(?<=<err> ))[^\0]{0,200}?\bCOP2\b[^\0]{0,200}+",
    ),
    fault(
        FaultKind.NO_DRIVER,
        "No driver for",
        f"No driver for product: {decimal('product')}, log2_macs: {decimal('log2_macs')} found",
    ),
    fault(
        FaultKind.BAD_PAYLOAD,
        "custom_d",
        f"custom_data_size={hexadecimal('size_bytes')} not a multiple of 4",
    ),
    fault(
        FaultKind.BAD_PAYLOAD,
        "UNSUPPORTED",
        f"UNSUPPORTED driver_action_command:? {decimal('action')}{END}",
    ),
    fault(
        FaultKind.MISALIGNED,
        "not aligned",
        f"Command stream addr {hexadecimal('address')}{_ALIGNED}",
    ),
    fault(
        FaultKind.MISALIGNED,
        "not aligned",
        f"Base addr {decimal('region')}: {hexadecimal('address')}{_ALIGNED}",
    ),
    fault(
        FaultKind.FAST_MEMORY,
        "Fast memory",
        rf"Fast memory area too small\. fast_memory_size={_AVAILABLE}, "
        f"(?:base_addr|cache)_size={_REQUESTED}{END}",
    ),
    fault(
        FaultKind.WRONG_DRIVER,
        "ailed",
        rf"Failed to initiali[sz]e {_PRODUCT} device\. Wrong device type "
        rf"\(got {decimal('got')}, expected {decimal('expected')}\)",
    ),
    fault(
        FaultKind.WRONG_DRIVER,
        "ailed",
        r"Failed to initiali[sz]e device\. Driver has not been compiled for this product",
    ),
    fault(
        FaultKind.DRIVER_INIT,
        "ailed",
        rf"Failed to (?:initiali[sz]e (?:(?:Ethos-U|{_PRODUCT}) device|device\. [\w ]{{1,80}}+)"
        f"|(?:soft-)?reset (?:NPU|{_PRODUCT})|request power|switch security state)"
        "|Failed (?:in ethosu_dev_init|reset of Ethos-U)",
    ),
    fault(FaultKind.DRIVER_INIT, "timed out", "Soft reset timed out"),
    fault(FaultKind.INVOKE_FAILED, "ailed", "Failed to invoke inference"),
)
_INTERPRETERS = (
    fault(
        FaultKind.OPERATOR_FAILED,
        "ailed",
        rf"Node {_OPERATOR} \(number {decimal('number')}f?\) failed to "
        f"(?P<stage>prepare|invoke) with status {decimal('status')}",
    ),
    fault(
        FaultKind.ALLOCATION,
        "ailed",
        r"Failed to (?:resize buffer|allocate (?:tail |temp )?memory)\. "
        f"Requested: {_REQUESTED}, available {_AVAILABLE},",
        "tflm",
    ),
    fault(
        FaultKind.ALLOCATION,
        "Arena size",
        rf"Arena size is too small for [\w ]{{1,40}}+\. Needed {_REQUESTED} but only {_AVAILABLE} ",
        "tflm",
    ),
    fault(FaultKind.ALLOCATION, "ailed", r"AllocateTensors(?:\(\))? failed", "tflm", is_last=True),
    fault(
        FaultKind.ALLOCATION,
        "ailed",
        r"Failed to allocate (?:memory for (?:context->|model meta|node_and|persistent)"
        r"|variable tensor of size )[\w>, -]{0,80}+",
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
        f"Didn't find op for builtin opcode '{_OPERATOR}'",
        "tflm",
    ),
    fault(
        FaultKind.MISSING_OPERATOR,
        "ailed",
        f"Failed to get registration from op code {_OPERATOR}{END}",
        "tflm",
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
    *_DRIVER,
    *_INTERPRETERS,
    *(fault(*row, is_last=True) for row in _GIVING_UP),
    gives_up(FaultKind.SETUP_FAILED, "[Ff]ailed to initialise model", "mlek"),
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
    *(
        rule(None, key, rf"(?<!\w){prefix}[^\0]{{1,200}}+", _unknown_error)
        for key, prefix in (("E: ", "E: "), ("ERR", r"ERR(?:OR)?(?: -|:|\]) "), ("<err>", "<err> "))
    ),
)
