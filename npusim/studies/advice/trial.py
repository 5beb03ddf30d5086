"""Simulate a change, and measure its gain in the time that matters to the design."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import NamedTuple, TypeAlias

from npusim.errors import NpusimError
from npusim.findings import Kind
from npusim.result.records import Result
from npusim.simulator.simulator import Simulator
from npusim.studies.advice.records import Suggestion

Trial: TypeAlias = Callable[[Suggestion, Callable[[], Simulator]], Suggestion]


class Measure(NamedTuple):
    name: str
    time_ms: Callable[[Result], float | None]


def measure_for(result: Result) -> Measure:
    """A failed deadline needs a shorter worst case, which this one schedule may not show."""
    if not (jobs := result.jobs):
        return Measure("latency", lambda each: each.latency_ms or 0)
    n = most_urgent(result)
    if jobs[n].worst_case_ms and not jobs[n].meets_deadline:
        return Measure(f"worst case of {jobs[n].name}", lambda each: each.jobs[n].worst_case_ms)
    name = f"worst response of {jobs[n].name}"
    return Measure(name, lambda each: each.jobs[n].worst_response_ms)


def most_urgent(result: Result) -> int:
    urgency = [
        (j.worst_case_ms or inf) / j.deadline_ms if j.deadline_ms else 0 for j in result.jobs
    ]
    return urgency.index(max(urgency)) if urgency else 0


def tried(
    simulator: Simulator,
    before: Result,
    measure: Measure,
    change: Suggestion,
    changed: Callable[[], Simulator],
) -> Suggestion:
    try:
        after = changed().estimate()
    except NpusimError as error:
        return replace(change, note=str(error))
    full = {use.memory for use in after.memory if not use.fits}
    if newly_full := full - {use.memory for use in before.memory if not use.fits}:
        return replace(change, note=f"it does not fit in {min(newly_full)}")
    known = {finding.kind for finding in before.findings if not finding.passed}
    for failed in (each for each in after.findings if not each.passed):
        if failed.kind not in (*known, Kind.THRESHOLD, Kind.DEADLINE, Kind.LOAD):
            return replace(change, note=failed.detail)
    old, new = ({f for f in each.findings if f.kind is Kind.TIMING} for each in (before, after))
    if old != new:  # without data, another path was timed
        before = simulator.estimate()
    before_ms, after_ms = measure.time_ms(before), measure.time_ms(after)
    if before_ms is None or after_ms is None:
        return replace(change, note="the response then has no bound")
    gain_percent = round(100 * (1 - after_ms / before_ms), 2) if before_ms else 0
    return replace(change, gain_percent=gain_percent, time_ms=after_ms)
