"""NXP's Ethos-U delegate under Linux, and LiteRT's benchmark_model and label_image around it."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache

from npusim.arch.events import event_numbers
from npusim.arch.spec import U65
from npusim.logs.fault_records import FaultKind
from npusim.logs.faults import OPERATOR, decimal, fault, gives_up
from npusim.logs.rules import COUNT, END, NUMBER, Match, count, integers, rule
from npusim.logs.state import Draft, Log
from npusim.logs.tensor_records import LoggedScore, ScoreUnit
from npusim.logs.times import REAL, TIME, set_time, timed

_DELEGATE, _TOOLS = "nxp-delegate", "litert"
_SHARE = r"(?<![\w.:,-])(?P<score>\d{1,6}+(?>(?:\.\d{1,12}+)?)): "
_NUMBERED = re.compile(rf"{_SHARE}(?P<index>\d{{1,9}}+)(?: |$)", re.ASCII)
_NAMED = re.compile(rf"{_SHARE}(?<=\.\d{{6}}: )(?P<label>\S[^\0]{{0,200}}+)$", re.ASCII)
_IMX93_MACS = 256
_MOST_SCORES = 1000


@cache
def _event_names() -> list[str]:
    """The driver numbers a product's events by their order in the hardware."""
    numbers = event_numbers(U65)
    return sorted(numbers, key=numbers.__getitem__)


class _Counts:
    """The delegate prints its counts after each command stream of each inference."""

    def __init__(self, log: Log) -> None:
        self._streams = max(log.partitions, 1)
        self._events = [number for _, number in sorted(log.pmu_events.items()) if number]
        self._lines: Counter[int | None] = Counter()  # by counter; None is the cycle counter
        self._sums: Counter[int | None] = Counter()
        self._whole: dict[int | None, int] = {}  # the means over the inferences that have ended

    def add(self, counter: int | None, value: int) -> None:
        self._lines[counter] += 1
        self._sums[counter] += value
        inferences, rest = divmod(self._lines[counter], self._streams)
        if not rest:
            self._whole[counter] = round(self._sums[counter] / inferences)

    def read(self, line: str) -> bool:
        return False

    def close(self, draft: Draft, ended: bool) -> None:
        names = _event_names()
        draft.pmu_counters = {n: value for n, value in self._whole.items() if n is not None}
        draft.pmu = {
            names[event]: draft.pmu_counters[n]
            for n, event in enumerate(self._events)
            if event < len(names) and n in draft.pmu_counters
        }
        draft.facts |= {
            "npu_total_cycles": self._whole.get(None),
            "npu_active_cycles": draft.pmu.get("NPU_ACTIVE"),
            "npu_idle_cycles": draft.pmu.get("NPU_IDLE"),
        }
        if self._whole:
            draft.facts.setdefault("inferences", max(self._lines.values()) // self._streams)
        else:
            draft.awaited.add("the other streams")


class _TopScores:
    """label_image's best classes, the highest first."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        self._scores: list[LoggedScore] = []

    def read(self, line: str) -> bool:
        scores = self._scores
        if len(scores) == _MOST_SCORES or not (match := self._pattern.search(line)):
            return False
        found = match.groupdict()
        score = LoggedScore(float(found["score"]), ScoreUnit.SHARE, rank=len(scores))
        if "index" in found:
            # A class's number says whose score it is, even if a line before it was lost.
            scores.append(replace(score, index=int(found["index"]), rank=None if scores else 0))
        else:
            scores.append(replace(score, label=found["label"].strip()))
        return True

    def close(self, draft: Draft, ended: bool) -> None:
        draft.windows[0] = self._scores


def _loaded(log: Log, _: Match) -> None:
    log.dialect = _DELEGATE
    log.npu = replace(log.npu, product=U65.name, macs=_IMX93_MACS)


def _event(log: Log, match: Match) -> None:
    _loaded(log, match)
    log.pmu_events[int(match["counter"])] = count(match)


def _partitions(log: Log, match: Match) -> None:
    _loaded(log, match)
    log.partitions = count(match)


def _counts(log: Log) -> _Counts:
    if not isinstance(counts := log.section, _Counts):
        log.open(counts := _Counts(log))
    return counts


def _cycles(log: Log, match: Match) -> None:
    _counts(log).add(None, count(match))


def _pmus(log: Log, match: Match) -> None:
    counts = _counts(log)
    for counter, value in enumerate(integers(match[1].split())):
        counts.add(counter, value)


def _runs(log: Log, match: Match) -> None:
    """The warm-up's count comes first, and the profiler's come after the time."""
    if "benchmark" in log.draft.marks and "time" not in log.draft.marks:
        log.draft.facts["inferences"] = count(match)


def _benchmark(log: Log, match: Match) -> None:
    set_time(log.draft, match["time"], "us")


def _label_image(log: Log, match: Match) -> None:
    set_time(log.draft, match["time"], match["unit"])
    log.open(_TopScores(_NUMBERED))


def _inference_time(log: Log, match: Match) -> None:
    """Much firmware prints this line. In label_image.py, classes follow it."""
    timed(log, match)
    if "warm_up" in log.draft.marks:
        log.open(_TopScores(_NAMED))


_ERRORS = (
    (FaultKind.NOT_DELEGATED, "EthosuDelegate", "EthosuDelegate: 0 nodes delegated[\\w ]{0,60}+"),
    (FaultKind.NO_DELEGATE, "unresolved custom", "Encountered unresolved custom op: ethos-u"),
    (FaultKind.DRIVER_INIT, "ailed", "Failed to create ethos_u driver"),
    (FaultKind.NO_HEAP, "ailed", "Failed to alloc ethos_u buffer"),
    (FaultKind.INVALID_MODEL, "Unsupported vela", "Unsupported vela compiled model"),
    (FaultKind.NOT_COMPILED, "ailed", "Failed to build model, [^\0]{1,200}+"),
    (FaultKind.NO_ANSWER, "ailed", "Ethos_u inference failed|Failed to invoke ethos_u op"),
)

RULES = (
    rule(None, "STARTING!", "STARTING!", after="time counts fault"),
    rule(None, "Loaded model", "Loaded model ", after="time counts fault"),
    rule(
        None,
        "Ethosu delegate",
        rf"Ethosu delegate: pmu_event(?P<counter>\d) set to {COUNT}(?:\.|{END})",
        _event,
        after="time counts",
    ),
    rule(None, "Ethosu delegate", "Ethosu delegate: ", _loaded, after="time counts"),
    rule(
        None,
        "EthosuDelegate",
        rf"EthosuDelegate: (?!0){NUMBER} nodes delegated out of {NUMBER} nodes with {COUNT} part",
        _partitions,
    ),
    *(
        rule(_DELEGATE, key, pattern, handler, marks="counts", after="time", is_result=True)
        for key, pattern, handler in (
            ("Ethos-u cycle", f"Ethos-u cycle counter: {COUNT}{END}", _cycles),
            ("Ethos_u PMUs", rf"Ethos_u PMUs : \[((?>(?: {NUMBER}){{1,8}})) \]", _pmus),
        )
    ),
    rule(
        _TOOLS,
        "Running benchmark",
        "Running benchmark for at least",
        marks="benchmark",
        after="time",
        awaits="time",
    ),
    rule(None, "count=", f"count={COUNT} (?:first|curr)=", _runs),
    rule(
        _TOOLS,
        "timings in us",
        r"timings in us: [^\0]{0,200}?(?:Inference(?: \(avg\))?|no stats): "
        rf"(?P<time>{REAL})(?:{END}|(?:(?<=\.\d)|(?<=\.\d\d)|(?<=\.\d\d\d))\0)",
        _benchmark,
        marks="time",
        after="time",
        is_result=True,
    ),
    rule(
        _TOOLS,
        "average time",
        f"average time: ?{TIME}",
        _label_image,
        marks="time",
        after="time",
        is_result=True,
    ),
    rule(_TOOLS, "Warm-up time", "Warm-up time: ", marks="warm_up", after="time", awaits="time"),
    rule(
        "other",
        "nference",
        f"[Ii]nference time ?: {{1,8}}{TIME}",
        _inference_time,
        marks="time",
        is_result=True,
    ),
    *(fault(kind, key, pattern, _DELEGATE) for kind, key, pattern in _ERRORS),
    fault(
        FaultKind.OPERATOR_FAILED,
        "ailed",
        rf"Node number {decimal('number')} \({OPERATOR}\) failed to "
        "(?P<stage>prepare|invoke)",
        _TOOLS,
    ),
    gives_up(FaultKind.INVOKE_FAILED, "Failed to invoke tflite!", _TOOLS),
    gives_up(FaultKind.SETUP_FAILED, "Benchmarking failed|Failed to allocate tensors!", _TOOLS),
)
