"""The tables of a schedule: each job's responses, and who delayed its worst and its misses."""

from collections.abc import Sequence

from rich.table import Table

from npusim.report.console import table, table_without
from npusim.report.wording import milliseconds
from npusim.result.records import Delay, JobResult, Release

_WIDE = 90  # below this width, the table of responses gives up columns
_MISSES_SHOWN, _DELAYS_SHOWN = 3, 4


def schedule_tables(jobs: Sequence[JobResult], width: int) -> list[Table]:
    return [_responses(jobs, width), _delays(jobs)]


def telling_releases(job: JobResult, most_misses: int | None = None) -> list[Release]:
    """Return the release with the worst response, and then the other misses."""
    misses = [each for each in job.misses if each != job.worst_release][:most_misses]
    return [job.worst_release, *misses] if job.worst_release else misses


def delay_text(delay: Delay, job: str) -> str:
    """Say what a part of `job`'s response was spent on."""
    time, holders = f"{milliseconds(delay.time_ms)} ms", " and ".join(delay.held_by)
    if delay.waited_for == Delay.CHAIN:
        return f"{time} for {delay.job} to run first"
    who = f" while {delay.job} waited" * (delay.job != job)
    if delay.waited_for == Delay.BACKLOG:
        return f"{time}{who} for its earlier release"
    unit = {"cpu": "the CPU", "npu": "the NPU", "arena": "the arena"}.get(delay.waited_for)
    how = f"{unit}, held by" if unit else f"{delay.waited_for}, shared with"
    return f"{time}{who} for {how} {holders}"


def _responses(jobs: Sequence[JobResult], width: int) -> Table:
    headers = (
        "job",
        "priority>",
        "period>",
        "deadline>",
        "released>",
        "missed>",
        "median>",
        "99%>",
        "worst>",
        "worst\ncase>",
    )
    rows = (
        (
            job.name,
            job.priority,
            f"{job.period_ms:g}" if job.period_ms else "chained" * bool(job.after),
            f"{job.deadline_ms:g}" if job.deadline_ms else "",
            f"{job.released:,}",
            f"{job.missed:,}",
            *map(
                milliseconds, (job.median_response_ms, job.p99_response_ms, job.worst_response_ms)
            ),
            "no bound" if job.worst_case_ms is None else milliseconds(job.worst_case_ms),
        )
        for job in jobs
    )
    hidden = ("priority>", "period>", "released>") if width < _WIDE else ()
    return table_without(hidden, "Response times (ms)", headers, list(rows))


def _delays(jobs: Sequence[JobResult]) -> Table:
    def row(job: JobResult, release: Release) -> tuple[str, ...]:
        worst = "worst, a miss" if job.missed else "worst"
        kind = worst if release == job.worst_release else "miss"
        delays = (delay_text(delay, job.name) for delay in release.delays[:_DELAYS_SHOWN])
        times = map(milliseconds, (release.release_ms, release.response_ms))
        return job.name, kind, *times, "\n".join(delays) or "none: its own work takes this long"

    rows = [
        row(job, release)
        for job in jobs
        for release in telling_releases(job, _MISSES_SHOWN)
        if release.delays or job.missed
    ]
    headers = "job", "response", "released at>", "took>", "delays"
    return table("Who delayed whom (ms)", headers, rows)
