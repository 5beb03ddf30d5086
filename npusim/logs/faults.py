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


def _fault(
    kind: FaultKind, key: str, pattern: str, dialect: str = "driver", *, is_last: bool = False
) -> Rule:
    """`is_last` is for the line with which an application gives the inference up."""

    def handler(log: Log, match: Match) -> None:
        fields = fields_of(match)
        add_fault(log, kind, match, fields)
        if kind in (FaultKind.CONFIG_MISMATCH, FaultKind.ARCH_MISMATCH):
            npu.note_mismatch(log, fields)
        npu.note_device_file(log, match.string)

    is_partial = kind in (FaultKind.CONFIG_MISMATCH, FaultKind.NPU_ERROR)
    marks = "fault failed" if is_last else "fault"
    return rule(dialect, key, pattern, handler, marks=marks, after="", is_result=not is_partial)


_ALIGNED = rf" ?not aligned to {decimal('alignment_bytes')} bytes"
_AVAILABLE, _REQUESTED = decimal("available_bytes"), decimal("requested_bytes")
_GIVEN, _NETWORK = decimal("given"), decimal("network")

_DRIVER = (
    _fault(
        FaultKind.CONFIG_MISMATCH,
        "NPU ",
        rf"NPU config mismatch[.:] npu\.(?P<field>\w{{1,32}}+)={decimal('npu')},? "
        rf"optimizer\.\w{{1,32}}+={decimal('optimizer')}(?:{END}|(?<!=1)\0)",
    ),
    _fault(
        FaultKind.ARCH_MISMATCH,
        "NPU ",
        rf"NPU arch mismatch[.:] npu\.arch=(?P<npu>{_VERSION}),? "
        rf"optimizer\.arch=(?P<optimizer>{_VERSION}){END}",
    ),
    _fault(FaultKind.NPU_ERROR, "NPU ", r"NPU error\(s\) occurr?ed during inference"),
    _fault(
        FaultKind.NPU_STATUS,
        "NPU ",
        rf"NPU status={hexadecimal('status')}, qread={decimal('qread')}{END}"
        r"(?:, cmd_end_reached=(?P<cmd_end_reached>\d))?",
    ),
    _fault(FaultKind.TIMEOUT, "NPU ", "NPU inference timed out"),
    _fault(
        FaultKind.BAD_PAYLOAD,
        "Payload",
        f"Custom Operator Payload: {decimal('found')} is not correct",
    ),
    _fault(
        FaultKind.BAD_PAYLOAD,
        "custom_d",
        f"custom_data_size={hexadecimal('size_bytes')} not a multiple of 4",
    ),
    _fault(
        FaultKind.BAD_PAYLOAD,
        "UNSUPPORTED",
        f"UNSUPPORTED driver_action_command:? {decimal('action')}{END}",
    ),
    _fault(
        FaultKind.MISALIGNED,
        "not aligned",
        f"Command stream addr {hexadecimal('address')}{_ALIGNED}",
    ),
    _fault(
        FaultKind.MISALIGNED,
        "not aligned",
        f"Base addr {decimal('region')}: {hexadecimal('address')}{_ALIGNED}",
    ),
    _fault(
        FaultKind.FAST_MEMORY,
        "Fast memory",
        rf"Fast memory area too small\. fast_memory_size={_AVAILABLE}, "
        f"base_addr_size={_REQUESTED}{END}",
    ),
    _fault(
        FaultKind.DRIVER_INIT,
        "ailed",
        r"Failed to (?:initiali[sz]e (?:Ethos-U device|device\. [\w ]{1,80}+)|soft-reset NPU"
        "|request power|switch security state)",
    ),
    _fault(FaultKind.INVOKE_FAILED, "ailed", "Failed to invoke inference"),
)
_INTERPRETERS = (
    _fault(
        FaultKind.OPERATOR_FAILED,
        "ailed",
        rf"Node {_OPERATOR} \(number {decimal('number')}f?\) failed to "
        f"(?P<stage>prepare|invoke) with status {decimal('status')}{END}",
    ),
    _fault(
        FaultKind.ALLOCATION,
        "ailed",
        r"Failed to (?:resize buffer|allocate (?:tail |temp )?memory)\. "
        f"Requested: {_REQUESTED}, available {_AVAILABLE},",
        "tflm",
    ),
    _fault(
        FaultKind.ALLOCATION,
        "Arena size",
        rf"Arena size is too small for [\w ]{{1,40}}+\. Needed {_REQUESTED} but only {_AVAILABLE} ",
        "tflm",
    ),
    _fault(FaultKind.ALLOCATION, "ailed", r"AllocateTensors\(\) failed", "tflm", is_last=True),
    _fault(
        FaultKind.MISSING_OPERATOR,
        "find op",
        f"Didn't find op for builtin opcode '{_OPERATOR}'",
        "tflm",
    ),
    _fault(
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
    (FaultKind.INVOKE_FAILED, "ailed", f"Invoke failed for inference{_JOB}", "core"),
    (FaultKind.INVOKE_FAILED, "ailed", r"ERROR(?: -|\]) Invoke failed\.", "mlek"),
    (FaultKind.INVOKE_FAILED, "ailed", r"Invoke(?:\(\))? failed(?! ?\0| f)", "driver"),
    *(
        (FaultKind.BUFFER_MISMATCH, "match", f"{pattern}{END}", "core")
        for pattern in (
            f"Number of input buffers does not match {NAME}input={_GIVEN}, network={_NETWORK}",
            f"Job input size does not match network input size[:.] job=(?P<job>{NAME}), "
            f"index={decimal('index')}, input={_GIVEN}, network={_NETWORK}",
            f"Output size mismatch[:.] job={_GIVEN}, network={_NETWORK}",
            f"Tensor size mismatch[:.] tensor={_NETWORK}, expected={_GIVEN}",
        )
    ),
)

RULES = (*_DRIVER, *_INTERPRETERS, *(_fault(*row, is_last=True) for row in _GIVING_UP))
