"""Rules for error lines: how such a line becomes a `Fault` of the inference in hand."""

from npusim.logs import npu
from npusim.logs.fault_records import Fault, FaultKind
from npusim.logs.rules import NUMBER, Match, Rule, has_run, rule
from npusim.logs.state import Log

_RECENT_FAULTS = 16
_TEXT_FIELDS = ("field", "operator", "stage", "job", "backend")


def decimal(name: str) -> str:
    return rf"(?P<{name}>{NUMBER})"


def hexadecimal(name: str) -> str:
    return rf"(?>(?:0x){{0,2}})(?P<hex_{name}>[0-9a-fA-F]{{1,16}}+)"


AVAILABLE, REQUESTED = decimal("available_bytes"), decimal("requested_bytes")
OPERATOR = r"(?P<operator>[\w.:-]{1,80}+)"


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


def is_repeat(log: Log, match: Match) -> bool:
    """Return whether the inference in hand has lately printed this very error."""
    return match[0].strip() in (each.text for each in log.draft.faults[-_RECENT_FAULTS:])


def add_fault(
    log: Log,
    kind: FaultKind,
    match: Match,
    fields: dict[str, int | str],
    *,
    follows_results: bool = False,
) -> None:
    draft, text = log.draft, match[0].strip()
    is_after_success = not draft.faults and has_run(log) and not follows_results
    # A line that comes a second time is from the next attempt.
    if is_after_success or is_repeat(log, match):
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


def _unknown_error(log: Log, match: Match) -> None:
    log.capture.unknown_error = log.capture.unknown_error or match[0].strip()


# The reader tries these last, so they take only the lines that no other rule knows.
FALLBACKS = tuple(
    rule(None, key, rf"(?<!\w){prefix}[^\0]{{1,200}}+", _unknown_error)
    for key, prefix in (("E: ", "E: "), ("ERR", r"ERR(?:OR)?(?: -|:|\]) "), ("<err>", "<err> "))
)
