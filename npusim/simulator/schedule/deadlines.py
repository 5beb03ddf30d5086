"""Judge deadlines at the worst phasing that a scenario allows, and show how to replay a miss."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from npusim.config.scenario import Scenario
from npusim.findings import Finding, Kind, note
from npusim.result.checks import Longest, deadline_check
from npusim.result.records import JobResult
from npusim.simulator.schedule.cast import Cast
from npusim.simulator.schedule.chip_bound import chip_worst_cases_ps, most_slack_ps
from npusim.simulator.schedule.phasing import Phasing, worst_phasing
from npusim.simulator.schedule.replay import Replay, turns_of, worst_for_all_time
from npusim.simulator.schedule.steps import PS_PER_MS, chain_of, to_ps

_SEARCH_TURNS = 40_000  # for each job that needs a search; this is some tens of milliseconds
_PROOF_RELEASES = 50_000  # that are played to show that a schedule repeats, unless a limit is set
_FULL_SEARCHES = 3  # more jobs than this share their turns


def judged(
    jobs: Sequence[JobResult], cast: Cast, scenario: Scenario, *, overloaded: bool
) -> tuple[list[JobResult], list[Finding]]:
    """The jobs with their worst cases, and the checks of their deadlines."""
    profiles, offsets_ps, sharing = cast.profiles, cast.offsets_ps, cast.sharing
    limits = scenario.limits
    proof_releases = limits.releases if "releases" in limits.model_fields_set else _PROOF_RELEASES
    is_fixed, exact, notes = scenario.phasing == "fixed", None, []
    if is_fixed and not overloaded:
        exact = worst_for_all_time(profiles, offsets_ps, proof_releases, sharing)
    if is_fixed and not exact:
        detail = "the schedule does not repeat soon enough, so worst cases are for any phasing"
        fix = (
            ""
            if overloaded
            else "use periods that divide each other, or set limits.releases higher"
        )
        notes.append(note(Kind.DEADLINE, detail, fix))
    worst_ps: Sequence[int | None] = [each.duration_ps for each in exact or ()]
    worst_ps = worst_ps or chip_worst_cases_ps(profiles, sharing)
    # As releases stop at `duration_ms`, the end of this run can differ from the endless schedule.
    jobs = [
        replace(
            job,
            worst_case_ms=None if ps is None else max(ps / PS_PER_MS, job.worst_response_ms),
            worst_slowing_ms=slack_ps / PS_PER_MS,
        )
        for job, ps, slack_ps in zip(
            jobs, worst_ps, most_slack_ps(profiles, sharing, worst_ps), strict=False
        )
    ]
    jobs = [
        replace(job, worst_case_range_ms=_range_ms(jobs, n, cast)) for n, job in enumerate(jobs)
    ]
    doubted = [n for n, job in enumerate(jobs) if not job.meets_deadline and not job.missed]
    effort = _SEARCH_TURNS * _FULL_SEARCHES // max(len(doubted), _FULL_SEARCHES)
    effort = max(effort, 2 * sum(map(turns_of, profiles)))

    def longest(number: int, deadline_ms: float) -> Longest:
        if exact:
            found = Phasing(offsets_ps, exact[number])
        elif is_fixed:
            replay = Replay(profiles, offsets_ps, effort, sharing)
            replay.outlast(number, to_ps(deadline_ms))
            found = Phasing(offsets_ps, replay.longest(number))
        else:
            found = worst_phasing(profiles, number, to_ps(deadline_ms), effort, sharing=sharing)
        misses = found.response.duration_ps > to_ps(deadline_ms)
        options = _options(found, cast, scenario) if misses else ""
        return Longest(found.response.duration_ps / PS_PER_MS, options)

    checks = [
        deadline_check(job, limit, longest(n, limit) if n in doubted else None, is_fixed=is_fixed)
        for n, job in enumerate(jobs)
        if (limit := job.deadline_ms)
    ]
    return jobs, checks + notes


def _range_ms(jobs: Sequence[JobResult], number: int, cast: Cast) -> tuple[float, float] | None:
    """A worst case is as unsure as the job's own latency, or as all that it can wait for."""
    if not (worst_ms := jobs[number].worst_case_ms):
        return None
    cores = {cast.profiles[each].core for each in chain_of(cast.profiles, number)}
    met = [job for job, each in zip(jobs, cast.profiles, strict=False) if each.core in cores]
    lows, highs = zip(_shares([jobs[number]]), _shares(met), strict=True)
    return worst_ms * min(lows), worst_ms * max(highs)


def _shares(jobs: Sequence[JobResult]) -> tuple[float, float]:
    """The ends of the range of these jobs' latencies together, over their sum."""
    whole_ms = sum(job.alone.latency_ms or 0 for job in jobs)
    lows, highs = zip(*(job.alone.latency_range_ms or (0, 0) for job in jobs), strict=True)
    return (sum(lows) / whole_ms, sum(highs) / whole_ms) if whole_ms else (1, 1)


def _options(found: Phasing, cast: Cast, scenario: Scenario) -> str:
    """What makes a run meet that response."""
    duration_ms = ceil(found.response.end_ps / PS_PER_MS * 10) / 10 + 0.1
    profiles, settings = cast.profiles, dict[str, float]()
    if scenario.phasing == "free":
        rows = zip(cast.keys, profiles, found.offsets_ps, strict=True)
        settings = {
            f"{key}.offset_ms": ps / PS_PER_MS for key, job, ps in rows if job.after is None
        }
    if any(job.period_ms for job in scenario.jobs):
        settings["duration_ms"] = duration_ms
    pairs = zip(profiles, found.offsets_ps, strict=True)
    needed = sum(job.weight * job.releases(at, to_ps(duration_ms)) for job, at in pairs)
    if needed > scenario.limits.releases:
        settings["limits.releases"] = needed
    numbers = (f"{value:.9f}".rstrip("0").rstrip(".") for value in settings.values())
    return " ".join(f"--set {key}={text}" for key, text in zip(settings, numbers, strict=True))
