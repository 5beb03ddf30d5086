"""Edge Impulse's SDK and firmware: the time of an inference, every class's score, and errors."""

import re
from statistics import mode

from npusim.logs.fault_records import FaultKind
from npusim.logs.faults import REQUESTED, add_fault, fault, fields_of, gives_up
from npusim.logs.rows import Margin
from npusim.logs.rules import COUNT, END, Match, Rule, count, rule
from npusim.logs.state import Draft, Log
from npusim.logs.tensor_records import LoggedScore
from npusim.logs.times import REAL, TIME, set_time

_DIALECT = "edge-impulse"
# Himax's port drops what is below 0.00001, and zeros at the end. So four decimals are sure.
_SURE_DECIMALS = 4
_SCORE = re.compile(
    r":\s{1,8}+(-?\d{1,12}+\.\d{1,12}+|1)(?:\s{0,200}+$|(?<=\.\d{5})\0|(?<=\.\d{6})\0)",
    re.ASCII,
)
# The first examples print all the scores in a row. An anomaly's score follows, with fewer decimals.
_REAL = r"-?\d{1,12}+\.\d{5,6}+"
_ROW = re.compile(rf"\[({_REAL}(?:, {_REAL}){{0,9999}})(?:, -?\d{{1,12}}+\.\d{{3}})?\]", re.ASCII)
_NO_CLASS = ("anomaly score", "Anomaly prediction", "Regression prediction")
_MOST_CLASSES = 10_000


class _Scores:
    """A line for each class, in the model's order. Other lines may come between them."""

    def __init__(self, log: Log, margin: Margin) -> None:
        self._log, self._margin = log, margin
        self._scores: list[tuple[str, str | None]] = []  # as printed, each with its label
        self._indent: int | None = None
        self._is_over = False

    def read(self, line: str) -> bool:
        if self._is_over:
            return False
        if not self._scores and (row := _ROW.search(line)):
            self._scores = [(text, None) for text in row[1].split(", ")]
            self._is_over = True
            return True
        if not (match := _SCORE.search(line)):
            return False
        name = line[self._margin.end_in(line) : match.start()]
        label, indent = name.strip(), len(name) - len(name.lstrip())
        if self._indent is None:
            self._indent = indent
        if indent < self._indent or not label or label.endswith(_NO_CLASS) or ":" in label:
            return False
        self._scores.append((match[1], label))
        self._is_over = len(self._scores) == (self._log.stated_classes or _MOST_CLASSES)
        return True

    def close(self, draft: Draft, ended: bool) -> None:
        log, scores = self._log, self._scores
        if not scores:
            return
        draft.has_result = True
        # A score is known by its place in the list, so none is sure if one is missing.
        if len(scores) < log.classes:
            if log.has_ended and not log.goes_on:
                draft.awaited.add("the other scores")
            else:
                draft.flaws.append(f"it has the scores of {len(scores)} of {log.classes} classes")
            return
        printed = [len(text.partition(".")[2]) for text, _ in scores]
        usual, decimals = mode(printed), min(max(printed), _SURE_DECIMALS) or _SURE_DECIMALS
        draft.windows[0] = [
            LoggedScore(
                float(text), index=n, label=label, decimals=decimals, is_odd=printed[n] != usual
            )
            for n, (text, label) in enumerate(scores)
        ]
        draft.lists_every_class = True
        draft.facts["ends_in_outputs"] = log.has_ended and not (log.goes_on or log.classes)
        log.classes = max(log.classes, printed.count(usual))


def _banner(log: Log, _: Match) -> None:
    log.dialect = _DIALECT


def _classes(log: Log, match: Match) -> None:
    log.classes = log.stated_classes = count(match)


def _open_scores(log: Log, match: Match) -> None:
    log.open(_Scores(log, Margin(match.string[: match.start()])))


def _time(log: Log, match: Match) -> None:
    set_time(log.draft, match["time"], match["unit"])
    if match[0].startswith("Timing"):
        log.close_section(ended=True)
    else:
        _open_scores(log, match)


def _timed(form: str, key: str, pattern: str, after: str = "") -> Rule:
    """Firmware may print an inference's time in several forms, but in each only once."""
    marks, after = f"time {form}", f"{form} {after}"
    return rule(_DIALECT, key, pattern, _time, marks=marks, after=after, is_result=True)


def _status(log: Log, match: Match) -> None:
    """Each caller on the way up prints the status again, after the error that says why."""
    add_fault(log, FaultKind.IMPULSE_STATUS, match, fields_of(match))


_STATUS = r"(?P<status>-\d{1,3}+)"

RULES = (
    rule(None, "Inferencing settings:", "Inferencing settings:", _banner, after="time heading"),
    rule(None, "Edge Impulse", "Edge Impulse", _banner),
    rule(None, "No. of classes", rf"No\. of classes: {COUNT}{END}", _classes),
    _timed("debug_time", "Predictions", rf"Predictions \(time: {TIME}", "time heading"),
    _timed(
        "predictions",
        "DSP",
        rf"(?:Predictions |run_classifier returned: 0 )?\(DSP:? {REAL} ?[mu]s\.?, "
        rf"Classification:? {TIME}",
    ),
    _timed("timing", "DSP", rf"Timing: DSP {REAL} ?[mu]s, inference {TIME}"),
    *(
        rule(
            _DIALECT,
            key,
            rf"{pattern}\s{{0,200}}+$",
            _open_scores,
            marks="heading",
            after="heading",
        )
        for key, pattern in (
            ("Predictions", "Predictions:"),
            ("#Classification", "#Classification (?:predictions|results):"),
            ("Begin output", "Begin output"),
        )
    ),
    rule(
        _DIALECT,
        "ailed",
        rf"Failed to run (?:classifier|impulse) \({_STATUS}\)",
        _status,
        marks="fault failed",
    ),
    rule(
        _DIALECT,
        "run_classifier",
        f"run_classifier returned: {_STATUS}{END}",
        _status,
        marks="fault failed",
    ),
    fault(
        FaultKind.NO_HEAP,
        "ailed",
        rf"Failed to allocate TFLite arena \((?:{REQUESTED}|zu) bytes\)",
        _DIALECT,
    ),
    fault(FaultKind.NO_HEAP, "ailed", "[Ff]ailed to allocate tensor arena", _DIALECT),
    fault(
        FaultKind.ALLOCATION,
        "ailed",
        r"Failed to allocate persistent buffer of size \d{1,12}+",
        _DIALECT,
    ),
    gives_up(
        FaultKind.SETUP_FAILED, r"Failed to initialize the model \(error code \d{1,3}\)", _DIALECT
    ),
    fault(
        FaultKind.BUFFER_MISMATCH,
        "is not correct",
        "The size of (?:your 'features' array|the input buffer) is not correct",
        _DIALECT,
    ),
    fault(
        FaultKind.BUFFER_MISMATCH,
        "tensor has size",
        r"(?:in|out)put tensor has size \d{1,12}+[\w, ]{0,60}+",
        _DIALECT,
    ),
)
