"""The PMU report of ExecuTorch's newer runner, which gives each NPU's events by number."""

import re
from dataclasses import dataclass, field, replace
from functools import cache

from npusim.arch.events import event_numbers
from npusim.arch.spec import GENERATIONS
from npusim.logs.records import VerdictKind
from npusim.logs.rules import COUNT, END, NUMBER, Match, rule
from npusim.logs.state import Draft, Log

_NPU = r"Ethos-U NPU (?P<npu>\w{1,20}+)"
_OVERFLOW = rf"\(overflow: (?P<overflow>{NUMBER})\)"
_COUNTER = re.compile(
    rf"{_NPU} PMU (?:cycles|counter \d{{1,2}} event (?P<event>\d{{1,5}})): {COUNT} {_OVERFLOW}",
    re.ASCII,
)
_CYCLES = "the cycle counter"


@cache
def _event_names() -> list[str]:
    """The driver numbers the events of all products in one alphabetical list."""
    return sorted({name for generation in GENERATIONS for name in event_numbers(generation)})


@dataclass
class _Counters:
    """Sums over all inferences, for each NPU that ran."""

    sums: dict[str, dict[str, int]] = field(default_factory=dict)
    overflowed: dict[str, None] = field(default_factory=dict)

    def read(self, line: str) -> bool:
        if not (match := _COUNTER.search(line)):
            return False
        name, names = _CYCLES, _event_names()
        if match["event"]:
            number = int(match["event"])
            name = names[number] if number < len(names) else f"event {number}"
        if match["npu"] in self.sums:
            self.sums[match["npu"]][name] = int(match["count"])
            if int(match["overflow"]):
                self.overflowed[name] = None
        return True

    def close(self, draft: Draft, ended: bool) -> None:
        first, *others = list(self.sums.values()) or [{}]
        inferences = draft.facts.get("inferences") or 1
        # An event is known for the whole inference only if every NPU counted it.
        means = {
            name: round(sum(each[name] for each in self.sums.values()) / inferences)
            for name in first
            if all(name in each for each in others) and name not in self.overflowed
        }
        if (cycles := means.pop(_CYCLES, None)) is not None or _CYCLES in self.overflowed:
            draft.facts["npu_active_cycles"] = cycles
        draft.pmu = means
        draft.facts |= {
            "npu_idle_cycles": means.get("NPU_IDLE"),
            "pmu_events_assumed": False,
            "overflowed": tuple(self.overflowed),
        }


def _npu(log: Log, match: Match) -> None:
    if not isinstance(counters := log.section, _Counters):
        log.open(counters := _Counters())
    if int(match["failures"]):
        log.judge(VerdictKind.STATUS, False, match, status="failures")
    if int(match["invocations"]):
        counters.sums[match["npu"]] = {}
        if int(match["product"]) < len(GENERATIONS):
            log.npu = replace(log.npu, product=GENERATIONS[int(match["product"])].name)


RULES = (
    rule(
        "executorch",
        "Ethos-U",
        rf"{_NPU}: product (?P<product>{NUMBER}), invocations (?P<invocations>{NUMBER}), "
        rf"failures (?P<failures>{NUMBER}){END}",
        _npu,
        marks="by_number",
        awaits="pmu_end",
    ),
)
