"""TFLite Micro's profiler, in its three layouts, and the CRCs of its benchmark."""

import re

from npusim.logs.records import LoggedOperator
from npusim.logs.rules import COUNT, END, NUMBER, Match, count, rule, word_before
from npusim.logs.state import Draft, Log
from npusim.logs.tensor_records import LoggedTensor

_CRC = rf"CRC32: 0x([0-9A-Fa-f]{{1,8}}+)(?:{END}|(?<=0x.{{8}})\0)"
_EVENT_ROW = re.compile(rf"\d,([\w.:-]{{1,80}}+),({NUMBER})\s*+$", re.ASCII)
_TOTAL_ROW = re.compile(rf", {COUNT}\s*+$", re.ASCII)
_SET_UP = "tflite::"  # the benchmark also times its own start, under such tags


def _add(draft: Draft, line: int, name: str, ticks: int) -> None:
    draft.operators.append(LoggedOperator(name, ticks))
    draft.facts["cpu_cycles_are_ticks"] = draft.has_result = True
    draft.line = draft.line or line
    draft.marks.add("operators")
    draft.speaks("tflm")


class _Table:
    """The rows under a CSV heading: one for each event, or the total for each tag."""

    def __init__(self, log: Log, has_totals: bool) -> None:
        self._log, self._has_totals = log, has_totals

    def read(self, line: str) -> bool:
        log = self._log
        if _SET_UP in line:
            return False
        if not self._has_totals and (match := _EVENT_ROW.search(line)):
            _add(log.draft, log.line, match[1], int(match[2]))
            return True
        if self._has_totals and (match := _TOTAL_ROW.search(line)) and (tag := word_before(match)):
            _add(log.draft, log.line, tag, count(match))
            log.draft.awaited.add("totals")
            return True
        return False

    def close(self, draft: Draft, ended: bool) -> None:
        pass


def _events(log: Log, _: Match) -> None:
    log.open(_Table(log, has_totals=False))


def _totals(log: Log, _: Match) -> None:
    if log.draft.operators:  # they say more than their totals do
        log.draft.awaited.add("totals")
    else:
        log.open(_Table(log, has_totals=True))


def _total(log: Log, match: Match) -> None:
    if isinstance(log.section, _Table):
        log.close_section(ended=True)
    if log.draft.operators:
        log.draft.facts["cpu_cycles"] = count(match)
        log.draft.marks.add("totals")


def _took(log: Log, match: Match) -> None:
    if _SET_UP not in match.string:
        _add(log.draft, log.line, word_before(match), count(match))


def _input_crc(log: Log, match: Match) -> None:
    log.draft.inputs.append(LoggedTensor(printed_crc32=int(match[1], 16)))


def _output_crc(log: Log, match: Match) -> None:
    log.draft.outputs.append(LoggedTensor(printed_crc32=int(match[1], 16)))


def _arena(log: Log, match: Match) -> None:
    if "output_crc" in log.draft.marks:
        log.draft.facts.setdefault("arena_bytes", count(match))


RULES = (
    rule(
        "tflm",
        "CRC32",
        f"Input {_CRC}",
        _input_crc,
        marks="input_crc",
        after="operators output_crc",
        awaits="output_crc",
    ),
    rule("tflm", "CRC32", f"Output {_CRC}", _output_crc, marks="output_crc", is_result=True),
    rule(None, "icks", rf" took {COUNT} ticks \(", _took, after="totals output_crc"),
    rule(None, "icks", '"Event","Tag","Ticks"', _events, after="operators output_crc"),
    rule(None, "icks", '"Unique Tag","Total ticks', _totals, after="totals output_crc"),
    rule(None, "icks", rf'"total number of ticks", ?{COUNT}{END}', _total),
    rule(None, "Total |", rf"Total \| {{1,12}}{COUNT} \|", _arena),
)
