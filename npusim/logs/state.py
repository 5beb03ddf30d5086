"""What is known part-way through a log: the inference in hand, and what holds for them all."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from npusim.arch.spec import U85
from npusim.logs.fault_records import Fault
from npusim.logs.gaps import gap_at_end, gap_before_next
from npusim.logs.records import (
    Capture,
    Gap,
    LoggedInference,
    LoggedNpu,
    LoggedOperator,
    Runtime,
    Verdict,
    VerdictKind,
)
from npusim.logs.tensor_records import LoggedScore, LoggedTensor

_OUTPUT_ENDS = {"program_end", "output_dump_end"}  # only implied, by whatever is printed next

# Dialects share lines. An inference takes the last of these that any of its lines is from.
_DIALECTS = (
    *("driver", "other", "tflm", "zephyr", "core", "mlek", "alif", "edge-impulse"),
    *("litert", "nxp", "nxp-delegate", "executorch"),
)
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
    lists_every_class: bool = False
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
    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.line = 0
        self.goes_on = False  # a whole line of no known format has followed the last known one
        self.has_ended = self.ends_mid_line = False
        self.last_dialect = ""  # of the inference before
        self.has_booted = False  # since the last inference
        self.draft = Draft()
        self.section: Section | None = None
        self.finished: list[LoggedInference] = []
        self.npu = LoggedNpu()
        self.runtime: Runtime | None = None
        self.dialect = _DIALECTS[0]  # that a banner has shown the whole log to be in
        self.complaint = ""  # a runtime's own words on an error, until its status follows
        self.models: list[Model] = []
        self.job_names: dict[str, str] = {}  # Zephyr's, by the job's address
        self.stated_classes = 0  # by Edge Impulse's firmware, as it starts
        self.classes = 0  # as many, or else the most that it has listed
        self.partitions = 1  # of the model, that the Linux delegate runs
        self.pmu_events: dict[int, int] = {}  # that delegate's, by counter
        self._has_results = False
        self._unprinted: set[str] = set()  # marks that an inference awaited, and went on without

    def open(self, section: Section) -> None:
        self.close_section(ended=False)
        self.section = section

    def close_section(self, *, ended: bool) -> None:
        if section := self.section:
            self.section = None
            section.close(self.draft, ended)

    def judge(
        self, kind: VerdictKind, passed: bool, match: re.Match[str], **fields: int | str
    ) -> None:
        self.draft.verdicts.append(Verdict(kind, passed, self.line, match[0], fields))

    @property
    def model(self) -> Model:
        """With several models, the log does not say which one an inference ran."""
        first = self.models[0] if self.models else Model()
        return first if all(model == first for model in self.models) else Model()

    @property
    def is_settled(self) -> bool:
        """Whether the inference in hand awaits nothing more."""
        draft = self.draft
        pending = draft.awaited - draft.marks - self._unprinted
        return "failed" in draft.marks or (draft.has_result and not pending)

    def next_inference(self) -> None:
        self.close_section(ended=False)
        draft = self.draft
        # A menu can describe the model without running it.
        if draft.line and draft.marks != {"model"}:
            record, windows = self._record(), filter(None, draft.windows.values())
            first, *others = [_with_scores(record, each, draft) for each in windows] or [record]
            self.finished += [first, *(replace(each, follows_boot=False) for each in others)]
            self.has_booted, self.last_dialect = False, first.dialect
            if draft.has_result and not draft.faults:
                self._has_results = True
                self._unprinted |= draft.awaited - draft.marks
        self.draft, self.complaint = Draft(), ""

    def _gap(self) -> Gap | None:
        draft = self.draft
        pending, has_result = draft.awaited - draft.marks, draft.has_result
        if draft.faults or "failed" in draft.marks:
            return None
        if has_result:
            pending -= {"stream_end"}
        if not self.has_ended or not draft.marks.isdisjoint(("program_end", "status")):
            return gap_before_next(pending, lacks_result="job" in draft.marks and not has_result)
        # ExecuTorch's reports hold lines that are not read, which show nothing about their end.
        goes_on = self.goes_on and draft.dialect != "executorch"
        # Firmware need not print a result, unless it has begun a job or has printed one before.
        if not (has_result or self._has_results or "job" in draft.marks):
            has_result = goes_on or (draft.dialect == "driver" and not pending)
        return gap_at_end(pending, self._unprinted, has_result=has_result, goes_on=goes_on)

    def _record(self) -> LoggedInference:
        draft, model, npu = self.draft, self.model, self.npu
        if not npu.product and any(event.startswith(("SRAM", "EXT")) for event in draft.pmu):
            npu = replace(npu, product=U85.name)
        draft.speaks(self.dialect)
        pending = draft.awaited - draft.marks
        runtime = self.runtime or (Runtime.EXECUTORCH if draft.dialect == "executorch" else None)
        record = LoggedInference(
            "mlek" if runtime is Runtime.KIT_EXECUTORCH else draft.dialect,
            draft.line,
            self._gap(),
            ends_in_outputs=bool(pending) and pending <= _OUTPUT_ENDS and not self.ends_mid_line,
            follows_boot=self.has_booted,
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


def _with_scores(
    record: LoggedInference, scores: list[LoggedScore], draft: Draft
) -> LoggedInference:
    first, *others = record.outputs or [LoggedTensor()]
    first = replace(first, scores=tuple(scores), lists_every_class=draft.lists_every_class)
    return replace(record, outputs=(first, *others))
