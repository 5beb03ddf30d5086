"""A rule turns one kind of line into an event of the inference in hand.

Few logs mark where an inference begins. So each rule leaves a mark on the draft, and names the
marks after which its line can only belong to the next inference.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from npusim.logs.records import VerdictKind
from npusim.logs.state import Log

Match: TypeAlias = re.Match[str]

# Patterns start with a literal and bound their repeats, which keeps every search linear.
NUMBER = r"\d{1,20}+"
COUNT = rf"(?P<count>{NUMBER})"
END = r"""(?![^\s(,"'\\])"""  # the value before it is not cut short, or run into other text
# Pasted logs often lack their last line end, but no longer count starts with 0.
END_OF_COUNT = rf"(?:{END}|(?<=[ =]0)(?=\0))"
NAME = r"[^\0]{0,200}?"

# Marks that show an inference to have run, and to be over but for its status.
RESULTS = "arena runtime block finished report totals profile values pmu output_crc reply time"
OVER = "status failed"
ANYTHING = f"job inputs input_crc operators fault {RESULTS}"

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


def has_run(log: Log) -> bool:
    return not log.draft.marks.isdisjoint(RESULTS.split())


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
