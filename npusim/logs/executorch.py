"""ExecuTorch's runner: its printed values, and the PMU report that Zephyr's sample shares."""

import re
from array import array
from dataclasses import dataclass, field

from firmware_model.apps.executorch import U55_U65_EVENTS, U85_EVENTS
from npusim.arch.spec import U85
from npusim.logs.core import MEAN
from npusim.logs.rules import (
    ANYTHING,
    COUNT,
    END,
    END_OF_COUNT,
    NUMBER,
    Handler,
    Match,
    count,
    judges_status,
    rule,
)
from npusim.logs.state import Draft, Log
from npusim.logs.tensor_records import LoggedTensor

_VALUE = re.compile(
    r"Output\[(\d{1,3})\]\[(\d{1,9})\]: (?:\((int|float|char|bool)\) )?"
    rf"(-?(?:\d{{1,40}}+(?>(?:\.\d{{1,20}}+)?)|nan|inf)|true|false){END}",
    re.ASCII,
)
_DTYPES = {"int": "int32", "float": "float32", "char": "int8", "bool": "bool"}
_BOOLS = {"true": 1.0, "false": 0.0}
_BEATS = ("RD_DATA_BEAT_RECEIVED", "WR_DATA_BEAT_WRITTEN")
_ZEPHYR_U55_U65 = tuple(f"{port}_{beats}" for port in ("AXI0", "AXI1") for beats in _BEATS)
_ZEPHYR_U85 = (*U85_EVENTS[:4], *(f"SRAM{port}_{_BEATS[0]}" for port in range(4)))


@dataclass
class _Printed:
    dtype: str
    indices: "array[int]" = field(default_factory=lambda: array("I"))
    values: "array[float]" = field(default_factory=lambda: array("d"))

    def tensor(self, ended: bool) -> LoggedTensor:
        data, length = b"", len(self.values)
        # One-byte elements are printed exactly, so all of them together are the tensor's data.
        is_exact = self.dtype in ("int8", "bool") and all(map(float.is_integer, self.values))
        if is_exact and ended and self.indices[-1] == length - 1:
            data = bytes(int(value) & 0xFF for value in self.values)
        return LoggedTensor(
            None, self.dtype, None, len(data) or None, None, data, self.indices, self.values
        )


class _Values:
    def __init__(self) -> None:
        self._outputs: dict[int, _Printed] = {}
        self._last = (-1, -1)

    def read(self, line: str) -> bool:
        if not (match := _VALUE.search(line)):
            return False
        output, index, label, text = int(match[1]), int(match[2]), match[3], match[4]
        if (output, index) <= self._last:
            return False
        self._last = output, index
        if not (printed := self._outputs.get(output)):
            label = label or ("int" if text.lstrip("-").isdigit() else "float")
            printed = self._outputs[output] = _Printed(_DTYPES[label])
        printed.indices.append(index)
        printed.values.append(_BOOLS[text] if text in _BOOLS else float(text))
        return True

    def close(self, draft: Draft, ended: bool) -> None:
        for output in range(self._last[0] + 1):
            printed = self._outputs.get(output)  # the runner skips types that it does not know
            draft.outputs.append(printed.tensor(ended) if printed else LoggedTensor())


def _measured(log: Log, _: Match) -> None:
    """The runner has gone on from its measurements, of which builds and scripts drop any part."""
    marks = log.draft.marks
    marks.add("measured_end")
    # Only the report by name has a last line, and it must have that if it has any count.
    if "by_number" in marks or not ("cycle_counter" in marks or log.draft.pmu_counters):
        marks.add("pmu_end")


def _first_value(log: Log, match: Match) -> None:
    if isinstance(log.section, _Values):  # the indices start again, so a loop has come round
        log.draft.marks.add("program_end")
        log.next_inference()
    _measured(log, match)
    log.open(values := _Values())
    values.read(match[0])


def _end(log: Log, match: Match) -> None:
    _measured(log, match)
    if isinstance(log.section, _Values):
        log.close_section(ended=True)
    log.draft.marks.add("program_end")


def _start(log: Log, match: Match) -> None:
    if match[1]:
        log.draft.facts["inferences"] = int(match[1])


def _delegations(log: Log, match: Match) -> None:
    """Before this line existed, `NPU Inferences` counted the command streams of one inference."""
    if mean := float(match["mean"] or 0):
        log.draft.facts.setdefault("inferences", round(int(match["count"]) / mean))


def _cycle_counter(log: Log, match: Match) -> None:
    # Under the heading, the counter runs from NPU_ACTIVE to NPU_IDLE.
    is_gated = "pmu" in log.draft.marks or not match["unit"]
    log.draft.facts["npu_active_cycles" if is_gated else "npu_total_cycles"] = count(match)


def _counter(log: Log, match: Match) -> None:
    draft = log.draft
    counters = draft.pmu_counters
    counters[int(match[1])] = count(match)
    if "pmu" not in draft.marks:
        return  # the application chose the events, and does not say which
    is_u85 = log.npu.product == U85.name or max(counters) >= len(U55_U65_EVENTS)
    if draft.dialect == "executorch":
        _name_counters(draft, U85_EVENTS if is_u85 else U55_U65_EVENTS, assumed=True)
        return
    events = _ZEPHYR_U85 if is_u85 else _ZEPHYR_U55_U65
    _name_counters(draft, events, assumed=True)
    draft.marks.discard("pmu_end")
    if len(counters) == len(events):
        draft.marks.add("pmu_end")


def _events(log: Log, match: Match) -> None:
    events = tuple(name.strip().removeprefix("ETHOSU_PMU_") for name in match[1].split(","))
    _name_counters(log.draft, events, assumed=False)
    if len(log.draft.pmu_counters) < len(events):
        log.draft.flaws.append("a line of the PMU report is missing or garbled")


def _flaw(flaw: str) -> Handler:
    def handler(log: Log, _: Match) -> None:
        if flaw not in log.draft.flaws:
            log.draft.flaws.append(flaw)

    return handler


def _name_counters(draft: Draft, events: tuple[str, ...], *, assumed: bool) -> None:
    counters = draft.pmu_counters
    draft.pmu = {event: counters[n] for n, event in enumerate(events) if n in counters}
    draft.facts |= {"pmu_events_assumed": assumed, "npu_idle_cycles": draft.pmu.get("NPU_IDLE")}


def _test_result(log: Log, match: Match) -> None:
    judges_status("PASS")(log, match)
    _end(log, match)


RULES = (
    rule(
        "executorch",
        "utput",
        _VALUE.pattern,
        _first_value,
        marks="values",
        after="program_end",
        awaits="program_end",
        is_result=True,
    ),
    # Firmware may be built to print no values, so these would otherwise pass for none.
    rule(
        "executorch",
        "utput",
        r"Output\[\d{1,3}\]\[\d{1,9}\]: [^\0]{0,200}+$",
        _flaw("a line that gives an output's value cannot be read"),
    ),
    rule(
        "executorch",
        "Starting ",
        rf"Starting (?:the model execution|running ({NUMBER}) inferences)\.\.\.",
        _start,
        marks="job",
        after=ANYTHING,
        awaits="program_end",
    ),
    rule(
        "executorch",
        "NPU ",
        "NPU Inferences : ",
        marks="measured",
        after="measured values",
        awaits="measured_end",
    ),
    rule("executorch", "NPU ", rf"NPU delegations: {COUNT}{MEAN}", _delegations),
    rule("zephyr", "Ethos-U", "Ethos-U PMU report:", marks="pmu", after="pmu", awaits="pmu_end"),
    rule(
        "zephyr",
        "ethosu_pmu",
        rf"ethosu_pmu_cycle_cntr : {{1,2}}{COUNT}{END}(?>(?P<unit> cycles)?){MEAN}",
        _cycle_counter,
        marks="cycle_counter",
        after="cycle_counter",
        is_result=True,
    ),
    rule("zephyr", "ethosu_pmu", rf"ethosu_pmu_cntr(\d) : {COUNT}{END_OF_COUNT}{MEAN}", _counter),
    rule(
        "executorch",
        "Ethos-U",
        r"Ethos-U PMU Events:\[([\w, ]{1,600}+)\]",
        _events,
        marks="pmu_end measured_end",
    ),
    # Numbers may then be split as well, with nothing to show it.
    rule(
        "executorch",
        "Ethos-U",
        r"Ethos-U PMU Events:\[[\w, ]{0,600}+$",
        _flaw("the PMU report's lines are wrapped or clipped, as by a narrow terminal"),
        marks="pmu_end measured_end",
    ),
    rule("executorch", "Model ", "Model executed successfully", _measured, is_result=True),
    rule("executorch", "nference", " inferences finished", _measured, is_result=True),
    rule("executorch", "Test_result", "Test_result: (?P<status>PASS|FAIL)", _test_result),
    rule(None, "Model ", "Model run: ", _end),
    rule(None, "Program complete", "Program complete, exiting", _end),
)
