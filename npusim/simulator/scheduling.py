"""Several jobs on one chip: their response times, and the load on each part."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import mul

from firmware_model import rtos
from firmware_model.apps.job import Dialect, InferenceJob
from firmware_model.hal import Busy, Print, Task
from npusim.config.scenario import Job, Scenario
from npusim.result.records import Inference, JobResult
from npusim.simulator.board import Board
from npusim.soc.chip import Thread, Timeline

_PS_PER_MS = 10**9
_USUAL_PERIODS = 10
_HOST_STEPS_A_RELEASE = 20  # what counts as one release against the limit


def run_schedule(
    board: Board, scenario: Scenario, dialect: Dialect, alone: Sequence[Inference]
) -> tuple[list[JobResult], dict[str, float], Timeline]:
    """`board` only keeps time. A job that prints repeats the log of its run `alone`."""
    longest_ms = max(job.period_ms or 0 for job in scenario.jobs)
    duration_ps = _ps(scenario.duration_ms or _USUAL_PERIODS * longest_ms)
    releases = [_releases(job, duration_ps) for job in scenario.jobs]
    counts = (-((each.start - each.stop) // each.step) for each in releases)  # len() can overflow
    weights = (1 + len(solo.timeline.cpu) // _HOST_STEPS_A_RELEASE for solo in alone)
    if sum(map(mul, counts, weights)) > scenario.limits.releases:
        raise scenario.limits.exceeded("releases", "the releases within duration_ms")
    threads = []
    for number, (job, solo) in enumerate(zip(scenario.jobs, alone, strict=True)):
        log = _log(board, number, scenario, dialect, solo) if job.prints else ""
        body = partial(_release, board, number, scenario, dialect.without_report(), log)
        task = rtos.periodic(board.chip, releases[number], body)
        threads.append(Thread(solo.name, job.priority, task))
    responses, timeline = board.chip.run_timed(threads)
    if not any(solo.outputs for solo in alone):
        timeline = replace(timeline, uart="")  # its CRCs are of nothing
    jobs = list(map(_job_result, scenario.jobs, responses, alone))
    return jobs, _load(timeline, max(duration_ps, timeline.end_ps, 1), board), timeline


def _ps(milliseconds: float) -> int:
    return round(milliseconds * _PS_PER_MS)


def _releases(job: Job, duration_ps: int) -> range:
    first = _ps(job.offset_ms)
    if job.period_ms is None:
        return range(first, first + 1)
    return range(first, max(duration_ps, first + 1), _ps(job.period_ms))


def _log(board: Board, number: int, scenario: Scenario, dialect: Dialect, alone: Inference) -> str:
    """Where no outputs were computed, the log of outputs of zeros takes as long to print."""
    uart = alone.uart
    if not alone.outputs:
        job = InferenceJob(alone.name, print_bytes=scenario.print_bytes)
        uart = board.chip.run_timed([Thread(alone.name, 0, board.task(number, job, dialect))])[
            1
        ].uart
    return uart.replace("\r\n", "\n")


def _release(
    board: Board, number: int, scenario: Scenario, dialect: Dialect, log: str
) -> Task[None]:
    job = scenario.jobs[number]

    def in_the_arena() -> Task[None]:
        yield Busy("pre-processing", _ps(job.preprocess_ms))
        yield from board.task(number, InferenceJob(board.workloads[number].name), dialect)
        yield Busy("post-processing", _ps(job.postprocess_ms))

    yield from (
        rtos.holding("arena", in_the_arena()) if scenario.arenas == "shared" else in_the_arena()
    )
    yield Print(log)


def _job_result(job: Job, responses_ps: list[int], alone: Inference) -> JobResult:
    ordered, deadline_ms = sorted(responses_ps), job.deadline_ms or job.period_ms

    def percentile(percent: int) -> float:
        return ordered[(percent * len(ordered) - 1) // 100] / _PS_PER_MS

    missed = sum(response > _ps(deadline_ms) for response in ordered) if deadline_ms else 0
    median_ms, p99_ms, worst_ms = map(percentile, (50, 99, 100))
    return JobResult(
        alone.name,
        job.priority,
        job.period_ms,
        deadline_ms,
        len(ordered),
        missed,
        median_ms,
        p99_ms,
        worst_ms,
        alone,
    )


def _load(timeline: Timeline, duration_ps: int, board: Board) -> dict[str, float]:
    """The share of the time that each part is busy. For a memory, busy with the NPU."""
    busy_ps: defaultdict[str, float] = defaultdict(float)
    busy_ps["cpu"] = sum(span.end_ps - span.start_ps for span in timeline.cpu)
    for span in timeline.npu:
        busy_ps["npu"] += span.end_ps - span.start_ps
        for memory, cycles in span.timing.memory_busy_cycles.items():
            busy_ps[memory] += cycles * 1e6 / board.platform.npu_mhz
    return {part: round(busy / duration_ps, 6) for part, busy in busy_ps.items()}
