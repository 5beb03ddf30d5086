"""Several jobs on one chip: their response times, and the load on each part."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from npusim.config.scenario import Scenario
from npusim.findings import Kind, unchecked
from npusim.result.records import Inference, JobResult, Result
from npusim.simulator.boards import Boarded
from npusim.simulator.loader import Setup
from npusim.simulator.schedule import usage
from npusim.simulator.schedule.cast import Cast, cast_of
from npusim.simulator.schedule.deadlines import judged
from npusim.simulator.schedule.recording import Recording
from npusim.simulator.schedule.steps import PS_PER_MS, chain_of, first_of, to_ps
from npusim.simulator.schedule.story import release_of, timeline_of

_USUAL_PERIODS = 10


def scheduled(result: Result, boards: Sequence[Boarded], setup: Setup) -> Result:
    """`result`, which has each job alone, with what happens when they run together."""
    scenario, alone = setup.scenario, result.inferences
    cast = cast_of(setup, alone, boards)
    duration_ps = to_ps(scenario.duration_ms or _usual_duration_ms(scenario, cast, alone))
    limits_ms = [job.deadline_ms or job.period_ms for job in scenario.jobs]
    releases, duration_ps = _releases(scenario, cast, duration_ps)
    deadlines_ps = [to_ps(limit) if limit else None for limit in limits_ms]
    played = Recording(cast.profiles, cast.offsets_ps, cast.sharing, releases, deadlines_ps)
    jobs = [_job_result(n, solo, limits_ms[n], played, setup, cast) for n, solo in enumerate(alone)]
    excess = usage.overload(setup, cast, played)
    jobs, findings = judged(jobs, cast, scenario, overloaded=bool(excess))
    findings += filter(None, [excess, *usage.sharing_notes(setup, cast)])
    if any(board.runtime(number).notes for board, number in boards) or any(
        span.execution.guessed for timeline in cast.timelines for span in timeline.npu
    ):
        detail = "a job's time depends on its data, and only one input's path was scheduled"
        fix = "give it its slowest input"
        findings.append(unchecked(Kind.TIMING, detail, fix, item="the time on other inputs"))
    timeline = timeline_of(setup, cast, played)
    if not any(solo.outputs for solo in alone):
        timeline = replace(timeline, uart="")  # its CRCs are of nothing
    whole_ps = max(duration_ps, timeline.end_ps, 1)
    load = usage.load_of(setup, cast, played, whole_ps)
    lasting = load if excess else usage.lasting_load(setup, cast, played, whole_ps)
    return replace(
        result,
        jobs=jobs,
        load=load,
        mean_power_mw=usage.mean_power_mw(setup, lasting),
        timeline=timeline,
        uart=timeline.uart or result.uart,
        findings=list(dict.fromkeys([*result.findings, *findings])),
    )


def _usual_duration_ms(scenario: Scenario, cast: Cast, alone: Sequence[Inference]) -> float:
    """Long enough that every job meets the others, even one that is released late and once."""
    if not any(job.period_ms for job in scenario.jobs):
        return 0
    ends_ms = []
    for number, (job, solo) in enumerate(zip(scenario.jobs, alone, strict=True)):
        chain = [scenario.jobs[each] for each in chain_of(cast.profiles, number)]
        period_ms = (chain[-1].period_ms or 0) * prod(each.every for each in chain)
        once_ms = job.preprocess_ms + (solo.latency_ms or 0) + job.postprocess_ms
        ends_ms.append(chain[-1].offset_ms + _USUAL_PERIODS * (period_ms or once_ms))
    return max(ends_ms)


def _releases(scenario: Scenario, cast: Cast, duration_ps: int) -> tuple[list[int], int]:
    """How often each job is released, and in what time. Every job runs at least once."""
    jobs, numbers = cast.profiles, range(len(scenario.jobs))
    counts = [job.releases(at, duration_ps) for job, at in zip(jobs, cast.offsets_ps, strict=True)]
    everies = [prod(jobs[each].every for each in chain_of(jobs, n)) for n in numbers]
    for number, every in enumerate(everies):
        counts[first_of(jobs, number)] = max(counts[first_of(jobs, number)], every)
    counts[: len(numbers)] = [counts[first_of(jobs, n)] // everies[n] for n in numbers]
    for number in numbers:
        if jobs[number].after is not None and counts[number] == 1:
            duration_ps = max(duration_ps, jobs[number].period_ps or 0)
    # A burst goes on for as long as any job does.
    last_ps = max(
        duration_ps, *(cast.offsets_ps[n] + jobs[n].alone_ps * counts[n] for n in numbers)
    )
    bursts = (job.releases(0, last_ps) for job in jobs[len(numbers) :])
    weight = sum(jobs[n].weight * counts[n] for n in numbers) + sum(bursts)
    if weight > scenario.limits.releases:
        raise scenario.limits.exceeded("releases", "the releases within duration_ms")
    return counts[: len(numbers)], duration_ps


def _job_result(
    number: int,
    alone: Inference,
    deadline_ms: float | None,
    played: Recording,
    setup: Setup,
    cast: Cast,
) -> JobResult:
    job, ordered = setup.scenario.jobs[number], np.sort(played.responses_ps[number])
    after = cast.profiles[number].after

    def percentile(percent: int) -> float:
        return float(ordered[(percent * len(ordered) - 1) // 100]) / PS_PER_MS

    missed = np.count_nonzero(ordered > to_ps(deadline_ms)) if deadline_ms else 0
    median_ms, p99_ms, worst_ms = map(percentile, (50, 99, 100))
    return JobResult(
        alone.name,
        job.priority,
        job.period_ms,
        deadline_ms,
        len(ordered),
        int(missed),
        median_ms,
        p99_ms,
        worst_ms,
        alone,
        worst_release=release_of(played.worsts[number], setup, cast),
        misses=[release_of(ended, setup, cast) for ended in played.misses[number]],
        after=None if after is None else cast.names[after],
        every=job.every,
    )
