"""The lines around the output block: jobs, CPU cycles, and the firmware's own comparison."""

from npusim.logs.records import LoggedOperator, VerdictKind
from npusim.logs.rules import (
    ANYTHING,
    COUNT,
    END,
    END_OF_COUNT,
    NAME,
    NUMBER,
    Handler,
    Match,
    Rule,
    count,
    has_run,
    judges_status,
    names_job,
    rule,
    sets,
    word_before,
)
from npusim.logs.state import Log

# ExecuTorch shares the profiler's lines, and follows a sum over inferences with its mean.
MEAN = rf"(?: \((?P<mean>{NUMBER}\.\d\d) per inference\)|(?! ?\(\d| \(?\0))"
_JOB = rf"(?:job=(?P<job>{NAME}), )?"
_SIZES = rf"expected=(?P<expected>{NUMBER}), network=(?P<network>{NUMBER}){END}"
_INDEX = rf"index=(?P<index>{NUMBER}), "
_BYTES = (
    rf"{_JOB}{_INDEX}offset=(?P<offset>{NUMBER}), "
    rf"expected=(?P<expected>[0-9a-f]{{2,8}}+),? network=(?P<network>[0-9a-f]{{2,8}}+){END}"
)


def _operator(log: Log, match: Match) -> None:
    # Up to 22.05 the operators' lines come first, and have no heading.
    marks = log.draft.marks
    if "runtime" in marks or ("report" not in marks and has_run(log)):
        log.next_inference()
    log.draft.operators.append(LoggedOperator(word_before(match), count(match)))


def _mismatch(kind: VerdictKind) -> Handler:
    def handler(log: Log, match: Match) -> None:
        texts = match.groupdict()
        if texts.pop("job"):
            names_job(log, match)
            log.draft.speaks("core")
        in_hex = ("expected", "network") if kind is VerdictKind.EXPECTED_DATA else ()
        fields = {key: int(text, 16 if key in in_hex else 10) for key, text in texts.items()}
        log.judge(kind, False, match, **fields)

    return handler


def _expected(pattern: str, kind: VerdictKind) -> Rule:
    marks = "mismatch finished job_end"
    return rule(  # without a job's name, the line is Zephyr's
        "zephyr",
        "Expected ",
        f"Expected {pattern}",
        _mismatch(kind),
        marks=marks,
        after="mismatch",
        is_result=True,
    )


def _exit(log: Log, match: Match) -> None:
    status, draft = int(match[1]), log.draft
    log.close_section(ended=status == 0 and "block" not in draft.marks)
    if draft.line or status:
        draft.line = draft.line or log.line
        draft.marks.add("program_end")
        log.judge(VerdictKind.EXIT, status == 0, match, status=status)
        log.next_inference()


RULES = (
    rule(
        "core",
        "nference",
        rf"Running inference job: (?P<job>{NAME})\s{{0,200}}+$",
        names_job,
        marks="job",
        after=ANYTHING,
        awaits="job_end",
    ),
    rule(
        "core",
        "running job",
        "Finished running job: ",
        marks="finished job_end",
        after="finished",
        is_result=True,
    ),
    rule(
        "core",
        "arena_used",
        rf"arena_used_bytes ?: {COUNT}{END}",
        sets("arena_bytes"),
        marks="arena",
        after="arena block finished report",
    ),
    rule(
        "core",
        "cycle",
        rf" : cycle_cnt : {COUNT} cycles{MEAN}",
        _operator,
        marks="operators",
        after="",
    ),
    rule(
        "core",
        "cycle",
        "Profiler report, CPU cycles per operator:",
        marks="report",
        after="report values",
        awaits="runtime",
    ),
    rule(None, "cycle", r"Operator\(s\) total: "),
    rule(
        "core",
        "cycle",
        rf"Inference runtime: {COUNT} CPU cycles total{MEAN}",
        sets("cpu_cycles"),
        marks="runtime",
        after="runtime",
        is_result=True,
    ),
    rule(
        "core",
        "cycle",
        rf"Inference runtime: {COUNT} cycles",
        sets("cpu_cycles"),
        marks="runtime",
        after="runtime block finished",
    ),
    _expected(rf"output tensor data mismatch[:.] {_BYTES}", VerdictKind.EXPECTED_DATA),
    _expected(rf"data does not match output data\. {_BYTES}", VerdictKind.EXPECTED_DATA),
    _expected(
        rf"output tensor size mismatch[:.] {_JOB}{_INDEX}{_SIZES}", VerdictKind.EXPECTED_SIZE
    ),
    _expected(rf"number of output tensors mismatch[:.] {_JOB}{_SIZES}", VerdictKind.EXPECTED_COUNT),
    *(
        rule("core", key, pattern, judges_status("0", "Success"), marks="status", is_result=True)
        for key, pattern in (
            ("Status of ", "Status of executed job: (?P<status>Success|Failed)"),
            ("nference", rf"inference job response\. status=(?P<status>{NUMBER}){END_OF_COUNT}"),
        )
    ),
    rule(None, "exit code", rf"Application exit code: (-?{NUMBER})\.", _exit),
)
