"""What is known part-way through a log, and the rules that add to it.

Few logs mark where an inference begins. So each rule leaves a mark on the draft, and names the
marks after which its line can only belong to the next inference.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

from npusim.logs.records import (
    Fault,
    LoggedInference,
    LoggedNpu,
    LoggedOperator,
    LoggedScore,
    LoggedTensor,
    Runtime,
    Verdict,
    VerdictKind,
)

Match: TypeAlias = re.Match[str]

# Patterns start with a literal and bound their repeats, which keeps every search linear.
NUMBER = r"\d{1,20}+"
COUNT = rf"(?P<count>{NUMBER})"
END = r"""(?![^\s(,"'\\])"""  # the value before it is not cut short, or run into other text
# Pasted logs often lack their last line end, but no longer count starts with 0.
END_OF_COUNT = rf"(?:{END}|(?<=[ =]0)(?=\0))"
NAME = r"[^\0]{0,200}?"

# Marks that show an inference to have run, and to be over but for its status.
RESULTS = "arena runtime block finished report totals profile values pmu output_crc reply"
OVER = "status failed"
ANYTHING = f"job inputs input_crc operators fault {RESULTS}"
_OUTPUT_ENDS = {"program_end", "output_dump_end"}  # only implied, by whatever is printed next

# Dialects share lines. An inference takes the last of these that any of its lines is from.
_DIALECTS = ("driver", "tflm", "zephyr", "core", "mlek", "nxp", "executorch")
_MOST_ITEMS = 20_000
_MOST_CHARACTERS = 32 << 20


class Section(Protocol):
    """A report of many lines, which adds to the draft when it is closed."""

    def read(self, line: str) -> bool:
        """Look at a line before any rule does, and say whether it was taken."""

    def close(self, draft: "Draft", ended: bool) -> None:
        """`ended` says that the firmware was seen to go on to something else."""


@dataclass
class Draft:
    line: int = 0  # 0 until a line belongs to it
    dialect: str = _DIALECTS[0]
    marks: set[str] = field(default_factory=set)
    awaited: set[str] = field(default_factory=set)  # marks that what has begun must lead to
    has_result: bool = False
    characters: int = 0
    facts: dict[str, Any] = field(default_factory=dict)  # the record's fields of one value
    inputs: list[LoggedTensor] = field(default_factory=list)
    outputs: list[LoggedTensor] = field(default_factory=list)
    windows: dict[int, list[LoggedScore]] = field(default_factory=dict)  # each is an inference
    window: int = 0
    pmu: dict[str, int] = field(default_factory=dict)
    pmu_counters: dict[int, int] = field(default_factory=dict)
    operators: list[LoggedOperator] = field(default_factory=list)
    compiled_for: LoggedNpu = field(default_factory=LoggedNpu)
    stream_words: dict[int, None] = field(default_factory=dict)
    region_addresses: dict[int, int] = field(default_factory=dict)
    verdicts: list[Verdict] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    flaws: list[str] = field(default_factory=list)

    def speaks(self, dialect: str) -> None:
        if dialect != self.dialect:
            self.dialect = max(self.dialect, dialect, key=_DIALECTS.index)

    @property
    def is_full(self) -> bool:
        lists = (self.inputs, self.outputs, self.operators, self.verdicts, self.faults, self.flaws)
        items = sum(len(one) for one in lists) + len(self.pmu) + len(self.stream_words)
        items += sum(map(len, self.windows.values()))
        return items > _MOST_ITEMS or self.characters > _MOST_CHARACTERS


@dataclass
class Model:
    """What the evaluation kit says of its model, once, before any inference."""

    inputs: list[LoggedTensor] = field(default_factory=list)
    outputs: list[LoggedTensor] = field(default_factory=list)
    arena_bytes: int | None = None


class Log:
    def __init__(self) -> None:
        self.line = 0
        self.ends_mid_line = False
        self.draft = Draft()
        self.section: Section | None = None
        self.finished: list[LoggedInference] = []
        self.npu = LoggedNpu()
        self.runtime: Runtime | None = None
        self.complaint = ""  # an error of ExecuTorch's that no status has followed yet
        self.models: list[Model] = []
        self.job_names: dict[str, str] = {}  # Zephyr's, by the job's address
        self._has_records = False

    def open(self, section: Section) -> None:
        self.close_section(ended=False)
        self.section = section

    def close_section(self, *, ended: bool) -> None:
        if section := self.section:
            self.section = None
            section.close(self.draft, ended)

    def judge(self, kind: VerdictKind, passed: bool, match: Match, **fields: int | str) -> None:
        self.draft.verdicts.append(Verdict(kind, passed, self.line, match[0], fields))

    @property
    def model(self) -> Model:
        """With several models, the log does not say which one an inference ran."""
        first = self.models[0] if self.models else Model()
        return first if all(model == first for model in self.models) else Model()

    @property
    def is_complete(self) -> bool:
        draft = self.draft
        return "failed" in draft.marks or (draft.has_result and draft.awaited <= draft.marks)

    def next_inference(self) -> None:
        self.close_section(ended=False)
        # A menu can show the model again after the last inference, which begins no other.
        if self.draft.line and not (self._has_records and self.draft.marks == {"model"}):
            record, windows = self._record(), filter(None, self.draft.windows.values())
            self.finished += [_with_scores(record, scores) for scores in windows] or [record]
            self._has_records = True
        self.draft, self.complaint = Draft(), ""

    def _record(self) -> LoggedInference:
        draft, model, npu = self.draft, self.model, self.npu
        if not npu.product and any(event.startswith(("SRAM", "EXT")) for event in draft.pmu):
            npu = replace(npu, product="ethos-u85")
        pending = draft.awaited - draft.marks
        runtime = self.runtime or (Runtime.EXECUTORCH if draft.dialect == "executorch" else None)
        record = LoggedInference(
            "mlek" if runtime is Runtime.KIT_EXECUTORCH else draft.dialect,
            draft.line,
            self.is_complete,
            ends_in_outputs=bool(pending) and pending <= _OUTPUT_ENDS and not self.ends_mid_line,
            runtime=runtime,
            outputs=tuple(draft.outputs),
            inputs=tuple(draft.inputs),
            model_outputs=tuple(model.outputs),
            pmu=draft.pmu,
            pmu_counters=draft.pmu_counters,
            operators=tuple(draft.operators),
            arena_bytes=model.arena_bytes,
            npu=npu,
            compiled_for=draft.compiled_for,
            stream_words=tuple(draft.stream_words),
            region_addresses=draft.region_addresses,
            verdicts=tuple(draft.verdicts),
            faults=tuple(draft.faults),
            flaws=tuple(draft.flaws),
        )
        return replace(record, **draft.facts)


def _with_scores(record: LoggedInference, scores: list[LoggedScore]) -> LoggedInference:
    first, *others = record.outputs or [LoggedTensor()]
    return replace(record, outputs=(replace(first, scores=tuple(scores)), *others))


Handler: TypeAlias = Callable[[Log, Match], None]


@dataclass(frozen=True)
class Rule:
    key: str  # text that every such line holds, which is much quicker to look for
    pattern: re.Pattern[str]
    handler: Handler | None
    dialect: str | None  # None for a line that does not by itself show an inference
    marks: frozenset[str]
    after: frozenset[str]
    awaits: frozenset[str]
    is_result: bool

    def apply(self, log: Log, match: Match) -> None:
        if not self.after.isdisjoint(log.draft.marks):
            log.next_inference()
        if self.handler:
            self.handler(log, match)
        if self.dialect:
            draft = log.draft
            draft.line = draft.line or log.line
            draft.speaks("executorch" if "executorch:" in match.string else self.dialect)
            draft.marks |= self.marks
            draft.awaited |= self.awaits
            draft.has_result |= self.is_result

    def apply_cut(self, log: Log) -> None:
        """The log ends inside this rule's line, before the value is sure."""
        if self.dialect:
            if not self.after.isdisjoint(log.draft.marks):
                log.next_inference()
            log.draft.line = log.draft.line or log.line
            log.draft.speaks(self.dialect)
            log.draft.awaited.add("the end of the line")


def rule(
    dialect: str | None,
    key: str,
    pattern: str,
    handler: Handler | None = None,
    *,
    marks: str = "",
    after: str | None = None,
    awaits: str = "",
    is_result: bool = False,
) -> Rule:
    """Marks are separated by spaces. Any `after`, even an empty one, includes those in OVER."""
    return Rule(
        key,
        re.compile(pattern, re.ASCII),
        handler,
        dialect,
        frozenset(marks.split()),
        frozenset(() if after is None else f"{after} {OVER}".split()),
        frozenset(awaits.split()),
        is_result,
    )


def count(match: Match) -> int:
    """The pattern's `count`, or its `mean` where the log gives one."""
    mean = match.groupdict().get("mean")
    return round(float(mean)) if mean else int(match["count"])


def sets(fact: str) -> Handler:
    def handler(log: Log, match: Match) -> None:
        log.draft.facts[fact] = count(match)

    return handler


def names_job(log: Log, match: Match) -> None:
    log.draft.facts["job"] = match["job"].strip()


def judges_status(*successes: str) -> Handler:
    def handler(log: Log, match: Match) -> None:
        log.close_section(ended=True)
        status = match["status"]
        value = int(status) if status.isdigit() else status
        log.judge(VerdictKind.STATUS, status in successes, match, status=value)

    return handler


def word_before(match: Match) -> str:
    """The operator's name that a line starts with, whatever prefix it was given."""
    before = match.string[max(0, match.start() - 80) : match.start()]
    return re.split(r"[^\w.-]", before)[-1]


def integers(texts: Iterable[str]) -> tuple[int, ...]:
    return tuple(map(int, texts))
