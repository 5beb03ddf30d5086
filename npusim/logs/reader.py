"""Give each line of a log to the section that is open, or else to the first rule that fits it."""

from collections.abc import Iterable, Iterator

from npusim.logs import (
    block,
    core,
    cpu_faults,
    delegate,
    driver_faults,
    edge_impulse,
    executorch,
    executorch_counters,
    executorch_faults,
    faults,
    mlek,
    mlek_tensors,
    npu,
    resets,
    scores,
    tflm,
    tflm_faults,
    times,
    vendors,
)
from npusim.logs.records import Capture, LoggedInference
from npusim.logs.rules import Match, Rule
from npusim.logs.state import Log
from npusim.logs.text import CUT, Passage, Passages

_CUT_LINE_CHARACTERS = 1000
_REPORTS = (
    *(block, core, mlek_tensors, mlek, executorch, executorch_counters),
    *(edge_impulse, delegate, vendors),
)
_SHARED = (
    tflm,
    scores,
    times,
    driver_faults,
    tflm_faults,
    executorch_faults,
    cpu_faults,
    npu,
    resets,
)
_FALLBACKS = (*executorch_faults.FALLBACKS, *tflm_faults.FALLBACKS, *faults.FALLBACKS)
_RULES = (*(rule for module in (*_REPORTS, *_SHARED) for rule in module.RULES), *_FALLBACKS)


def read_log(chunks: Iterable[bytes], capture: Capture | None = None) -> Iterator[LoggedInference]:
    """The inferences in a log, however it is split into chunks. No content raises an error.

    Status lines trail an inference, so it is yielded when the next begins or the program ends.
    `capture` is told what is found of the log as a whole.
    """
    reader = Reader(capture or Capture())
    for chunk in chunks:
        yield from reader.feed(chunk)
    yield from reader.finish()


class Reader:
    def __init__(self, capture: Capture) -> None:
        self._capture, self._passages, self._log = capture, Passages(capture), Log(capture)
        self._rules: dict[str, list[Rule]] = {}
        for rule in _RULES:
            self._rules.setdefault(rule.key, []).append(rule)

    def feed(self, chunk: bytes) -> Iterator[LoggedInference]:
        for passage in self._passages.feed(chunk):
            yield from self._read(passage)

    def settle(self) -> Iterator[LoggedInference]:
        """Yield the inference in hand if it is complete, without waiting for the next."""
        if self._log.is_settled:
            self._log.next_inference()
        yield from self._finished()

    def finish(self) -> Iterator[LoggedInference]:
        for passage in self._passages.finish():
            lines = self._capture.lines_understood
            yield from self._read(passage)
            if self._capture.lines_understood == lines:
                self._note_cut(passage)
        self._log.has_ended = True
        self._log.next_inference()
        yield from self._finished()

    def _read(self, passage: Passage) -> Iterator[LoggedInference]:
        log = self._log
        keys = [key for key in self._rules if key in passage.text]
        if not keys and not log.section:
            log.goes_on |= _is_whole_text(passage.text)
            return
        for log.line, line in enumerate(passage.text.split("\n"), passage.first_line):
            if (log.section and log.section.read(line)) or self._apply(keys, line):
                self._capture.lines_understood += 1
                log.goes_on = False
                log.draft.characters += len(line)
                if log.finished:
                    yield from self._finished()
            elif not log.goes_on:
                log.goes_on = _is_whole_text(line)
        if log.draft.is_full:
            log.draft.flaws.append("the inference prints more than can be kept of one")
            log.draft.awaited.add("the rest")
            log.next_inference()
            yield from self._finished()

    def _apply(self, keys: list[str], line: str) -> bool:
        if not (found := self._find(keys, line)):
            return False
        rule, match = found
        # Some errors are printed with no line end, so the next one runs on from them.
        if "fault" in rule.marks and (earlier := self._find(keys, line[: match.start()])):
            earlier_rule, earlier_match = earlier
            if "fault" in earlier_rule.marks and earlier_rule not in _FALLBACKS:
                earlier_rule.apply(self._log, earlier_match)
        rule.apply(self._log, match)
        return True

    def _find(self, keys: list[str], line: str) -> tuple[Rule, Match] | None:
        for key in keys:
            if key in line:
                for rule in self._rules[key]:
                    if match := rule.pattern.search(line):
                        return rule, match
        return None

    def _note_cut(self, last: Passage) -> None:
        self._log.line = last.first_line
        self._log.ends_mid_line = last.text.endswith(CUT)
        line = last.text[-_CUT_LINE_CHARACTERS:].replace(CUT, " cycles")
        if rule := next((rule for rule in _RULES if rule.pattern.search(line)), None):
            rule.apply_cut(self._log)

    def _finished(self) -> list[LoggedInference]:
        finished, self._log.finished = self._log.finished, []
        return finished


def _is_whole_text(text: str) -> bool:
    return bool(text) and not (text.isspace() or text.endswith(CUT))
