"""The ML embedded evaluation kit: its jobs, and its profile in each spelling."""

from npusim.logs.mlek_tensors import RAN, end_tensors
from npusim.logs.rules import COUNT, END, NAME, NUMBER, Match, count, judges_status, names_job, rule
from npusim.logs.state import Draft, Log
from npusim.logs.text import CUT

_EVENT = r"(?P<event>[A-Z][A-Z0-9_]{2,60}+|total)"
_UNIT = "(?:cycles|beats)"
_CYCLES = {"ACTIVE": "npu_active_cycles", "IDLE": "npu_idle_cycles", "TOTAL": "npu_total_cycles"}


def _counter(log: Log, match: Match) -> None:
    event = match["event"].upper().removeprefix("ETHOSU_PMU_").removeprefix("NPU_")
    if event in log.draft.pmu or _CYCLES.get(event) in log.draft.facts:
        log.next_inference()
    draft = log.draft
    if event in _CYCLES:
        draft.facts[_CYCLES[event]] = count(match)
    if event != "TOTAL":
        draft.pmu[f"NPU_{event}" if event in _CYCLES else event] = count(match)
        if match["event"] == "Idle":  # the last line in 21.03
            draft.marks.add("profile_end")
        return
    draft.marks.add("profile_end")
    # Each of the three is a mean, rounded by itself.
    if (parts := _active_and_idle(draft)) is not None and abs(parts - count(match)) > 1:
        draft.flaws.append("the NPU's active and idle cycles do not add up to its total")


def _unended_total(log: Log, match: Match) -> None:
    """A pasted profile often lacks its last line end. The sum shows that no digit is lost."""
    if _active_and_idle(log.draft) == count(match):
        _counter(log, match)


def _inferences(log: Log, match: Match) -> None:
    """Alif's applications time and profile one inference, and count the results that they keep."""
    if "time" not in log.draft.marks:
        log.draft.facts["inferences"] = count(match)


def _cpu_cycles(log: Log, match: Match) -> None:
    if "profile" in log.draft.marks:
        log.draft.facts["cpu_cycles"] = count(match)


def _active_and_idle(draft: Draft) -> int | None:
    parts = [draft.pmu[event] for event in ("NPU_ACTIVE", "NPU_IDLE") if event in draft.pmu]
    return sum(parts) if len(parts) == 2 else None


_COUNTERS = (
    ("NPU ", rf"NPU {_EVENT}: {COUNT} {_UNIT}"),  # from 22.05
    ("NPU ", rf"NPU {_EVENT} {_UNIT}: {COUNT}(?:/ (?P<mean>{NUMBER}) /|{END})"),
    ("cycle", rf"(?P<event>Active|Idle) NPU cycles: {{1,8}}{COUNT}{END}"),  # 21.03
)
_CPU_CYCLES = (
    rf"CPU (?:ACTIVE|TOTAL): {COUNT} cycles",
    rf"CPU (?:ACTIVE |TOTAL )?cycles(?: \(approx\))?: {{1,8}}{COUNT}{END}",
)

RULES = (
    rule(
        "mlek",
        "nference",
        rf"Running (?:\w{{1,16}} )?inference on {NAME} => (?P<job>{NAME})\s{{0,200}}+$",
        names_job,
        marks="job",
        after=f"job {RAN}",
    ),
    rule(
        "mlek",
        "Final results",
        "Final results:",
        end_tensors,
        marks="final",
        after="final profile scores",
    ),
    rule(
        "mlek",
        "nference",
        rf"Total number of inferences: {COUNT}{END}",
        _inferences,
        is_result=True,
    ),
    rule(
        "mlek",
        "Profile for ",
        r"Profile for [^:]{1,80}+:",
        end_tensors,
        marks="profile",
        after="profile",
        awaits="profile_end",
    ),
    *(
        rule("mlek", key, pattern, _counter, marks="profile", awaits="profile_end", is_result=True)
        for key, pattern in _COUNTERS
    ),
    rule(None, "NPU ", rf"NPU (?P<event>TOTAL|total) cycles: {COUNT}{CUT}", _unended_total),
    *(rule(None, "cycle", pattern, _cpu_cycles) for pattern in _CPU_CYCLES),
    rule(
        "mlek",
        "nference",
        r"(?:INFO|ERROR)(?: -|\]) Inference (?P<status>completed|failed)\.",
        judges_status("completed"),
        marks="status profile_end",
        is_result=True,
    ),
    rule(None, "terminat", "Main loop terminated|program terminating", end_tensors),
)
