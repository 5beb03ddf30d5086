"""Gather the jobs' runs into one result, and say how sure it is."""

from collections.abc import Sequence
from dataclasses import replace

from npusim.findings import Finding, Kind, unchecked, verdict
from npusim.models.workload import Workload
from npusim.result.checks import threshold_check
from npusim.result.confidence import confidence_in, latency_range_ms, least_sure
from npusim.result.energy import missing_powers
from npusim.result.records import CoreResult, Result
from npusim.simulator.board import Outcome
from npusim.simulator.findings.build import of_workload
from npusim.simulator.loader import Setup
from npusim.simulator.occupancy import chip_memory


def result_of(
    outcomes: Sequence[Outcome],
    findings: list[Finding],
    workloads: Sequence[Workload],
    setup: Setup,
) -> Result:
    alone, confidences = [outcome.inference for outcome in outcomes], []
    for jobs in setup.alike:
        core, platform, designed, _ = setup.seats[jobs[0]]
        confidence = confidence_in([alone[n] for n in jobs], platform, designed)
        confidences.append(confidence)
        for job in jobs:
            range_ms = latency_range_ms(alone[job], platform, confidence)
            alone[job] = replace(alone[job], core=core, latency_range_ms=range_ms)
    missing = missing_powers(setup.cores, ever_idles=setup.scenario.is_scheduled)
    texts = dict.fromkeys(text for each in outcomes for text in each.notes)
    notes = [unchecked(Kind.TIMING, text, item="the time on other inputs") for text in texts]
    memory = chip_memory(workloads, setup)
    return Result(
        **vars(replace(alone[0], uart="".join(inference.uart for inference in alone))),
        memory=memory,
        confidence=least_sure(confidences),
        findings=[*findings, *missing, *notes],
        inferences=alone,
        cores=[
            CoreResult(name, platform, [use for use in memory if use.core == name])
            for name, platform in setup.cores.items()
        ],
    )


def with_verdicts(
    result: Result, outcomes: Sequence[Outcome], workloads: Sequence[Workload], setup: Setup
) -> Result:
    """A threshold judges the latency together with all that other masters can add to it."""
    verdicts, threshold_ms = [], setup.scenario.threshold_ms
    for number, (inference, outcome) in enumerate(zip(result.inferences, outcomes, strict=True)):
        own = [verdict(Kind.FIRMWARE, not outcome.failure, outcome.failure or "Invoke succeeded")]
        if threshold_ms is not None and inference.latency_ms is not None:
            slowing_ms = result.jobs[number].worst_slowing_ms if result.jobs else 0
            own.append(threshold_check(inference, slowing_ms, threshold_ms))
        verdicts += of_workload(workloads[number], setup, own)
    return replace(result, findings=[*verdicts, *result.findings])
