"""Several jobs on one chip: their response times, and the load on each part."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter

from firmware_model import rtos
from firmware_model.apps.dialects import dialect_of
from firmware_model.apps.job import Dialect, InferenceJob
from firmware_model.hal import Busy, Print, Task
from npusim.config.scenario import Job, Scenario
from npusim.findings import Kind, unchecked, verdict
from npusim.host.host import Thread
from npusim.host.timeline import CpuSpan, Timeline
from npusim.result.energy import energy_uj
from npusim.result.records import Inference, JobResult, Result
from npusim.simulator.board import Board
from npusim.simulator.schedule.deadlines import judged
from npusim.simulator.schedule.steps import PS_PER_MS, Profile, recorded, to_ps

_USUAL_PERIODS = 10
_HOST_STEPS_A_RELEASE = 20  # what counts as one release against the limit

_Body = Callable[[], Task[None]]  # starts one release of a job


def scheduled(
    result: Result, alone: Sequence[Inference], board: Board, scenario: Scenario
) -> Result:
    """`result`, which has each job alone, with what happens when they run together."""
    dialect = dialect_of(scenario.log_format)
    bodies = [_body(board, number, scenario, dialect, solo) for number, solo in enumerate(alone)]
    profiles = list(map(partial(_profile, board), scenario.jobs, bodies, alone))
    jobs, load, timeline = _run(board, scenario, bodies, profiles, alone)
    excess = _overload(jobs, timeline, shares_arena=scenario.arenas == "shared")
    jobs, findings = judged(jobs, profiles, scenario, overloaded=bool(excess))
    if excess:
        findings.append(verdict(Kind.LOAD, False, excess))
    if any(board.runtime(n).notes for n in range(len(jobs))) or any(
        span.execution.guessed for span in timeline.npu
    ):
        detail = "a job's time depends on its data, and only one input's path was scheduled"
        findings.append(unchecked(Kind.TIMING, detail, "give it its slowest input"))
    return replace(
        result,
        jobs=jobs,
        load=load,
        mean_power_mw=energy_uj(board.platform, load.get("npu", 0), load["cpu"], 1),
        timeline=timeline,
        uart=timeline.uart or result.uart,
        findings=list(dict.fromkeys([*result.findings, *findings])),
    )


def _profile(board: Board, job: Job, body: _Body, alone: Inference) -> Profile:
    [steps], _ = board.host.run_timed([Thread(alone.name, 0, recorded(board.host, body()))])
    weight = 1 + len(alone.timeline.cpu) // _HOST_STEPS_A_RELEASE
    return Profile(job.priority, to_ps(job.period_ms) if job.period_ms else None, steps, weight)


def _run(
    board: Board,
    scenario: Scenario,
    bodies: Sequence[_Body],
    profiles: Sequence[Profile],
    alone: Sequence[Inference],
) -> tuple[list[JobResult], dict[str, float], Timeline]:
    """The schedule at the scenario's own offsets. `board` only keeps time."""
    duration_ps = to_ps(scenario.duration_ms or _usual_duration_ms(scenario.jobs, alone))
    threads, weight = [], 0
    for job, body, profile, solo in zip(scenario.jobs, bodies, profiles, alone, strict=True):
        releases = profile.releases(to_ps(job.offset_ms), duration_ps)
        weight += profile.weight * (releases.index(releases[-1]) + 1)  # len() can overflow
        threads.append(Thread(solo.name, job.priority, rtos.periodic(board.host, releases, body)))
    if weight > scenario.limits.releases:
        raise scenario.limits.exceeded("releases", "the releases within duration_ms")
    responses, timeline = board.host.run_timed(threads)
    if not any(solo.outputs for solo in alone):
        timeline = replace(timeline, uart="")  # its CRCs are of nothing
    jobs = list(map(_job_result, scenario.jobs, responses, alone))
    return jobs, _load(timeline, max(duration_ps, timeline.end_ps, 1), board), timeline


def _overload(jobs: Sequence[JobResult], timeline: Timeline, *, shares_arena: bool) -> str | None:
    """What the periodic jobs need more than all of. A deadline is then missed, however late."""
    span_ps = {job.name: job.released * to_ps(job.period_ms) for job in jobs if job.period_ms}
    demand: defaultdict[str, float] = defaultdict(float)
    for part, spans in ("the CPU's time", timeline.cpu), ("the NPU's time", timeline.npu):
        for span in (each for each in spans if each.task in span_ps):
            share = (span.end_ps - span.start_ps) / span_ps[span.task]
            demand[part] += share
            demand[f"the period of {span.task}"] += share
            if shares_arena and not (isinstance(span, CpuSpan) and isinstance(span.request, Print)):
                demand["the shared arena's time"] += share
    part, share = max(demand.items(), key=itemgetter(1), default=("", 0))
    if share <= 1 + 1e-9:
        return None
    return f"the work needs {share:.1%} of {part}, so responses grow without end"


def _usual_duration_ms(jobs: Sequence[Job], alone: Sequence[Inference]) -> float:
    """Long enough that every job meets the others, even one that is released late and once."""
    if not any(job.period_ms for job in jobs):
        return 0
    once_ms = (
        job.preprocess_ms + (solo.latency_ms or 0) + job.postprocess_ms
        for job, solo in zip(jobs, alone, strict=True)
    )
    return max(
        job.offset_ms + _USUAL_PERIODS * (job.period_ms or own_ms)
        for job, own_ms in zip(jobs, once_ms, strict=True)
    )


def _body(
    board: Board, number: int, scenario: Scenario, dialect: Dialect, alone: Inference
) -> _Body:
    """A job that prints repeats the log of its run `alone`."""
    log = _log(board, number, scenario, dialect, alone) if scenario.jobs[number].prints else ""
    # Releases compute nothing, so they take the shortest way through a loop on the data.
    timed = board.run_alone(number, InferenceJob(alone.name), dialect).inference
    rest_ps = max(0, alone.timeline.work_end_ps - timed.timeline.work_end_ps)
    return partial(_release, board, number, scenario, dialect.without_report(), log, rest_ps)


def _log(board: Board, number: int, scenario: Scenario, dialect: Dialect, alone: Inference) -> str:
    """Where no outputs were computed, the log of tensors of zeros stands in for the real one."""
    uart = alone.uart
    if not alone.outputs:
        inputs = [slot.array for slot in board.runtime(number).inputs]
        job = InferenceJob(alone.name, inputs, print_bytes=scenario.print_bytes)
        thread = Thread(alone.name, 0, board.task(number, job, dialect))
        _, timeline = board.host.run_timed([thread])
        uart = board.opening(number, job, dialect) + timeline.uart
    return uart.replace("\r\n", "\n")


def _release(
    board: Board, number: int, scenario: Scenario, dialect: Dialect, log: str, rest_ps: int
) -> Task[None]:
    job = scenario.jobs[number]

    def in_the_arena() -> Task[None]:
        yield Busy("pre-processing", to_ps(job.preprocess_ms))
        yield from board.task(number, InferenceJob(board.workloads[number].name), dialect)
        if rest_ps:
            yield Busy("paths that depend on data", rest_ps)
        yield Busy("post-processing", to_ps(job.postprocess_ms))

    yield from (
        rtos.holding("arena", in_the_arena()) if scenario.arenas == "shared" else in_the_arena()
    )
    yield Print(log)


def _job_result(job: Job, responses_ps: list[int], alone: Inference) -> JobResult:
    ordered, deadline_ms = sorted(responses_ps), job.deadline_ms or job.period_ms

    def percentile(percent: int) -> float:
        return ordered[(percent * len(ordered) - 1) // 100] / PS_PER_MS

    missed = sum(response > to_ps(deadline_ms) for response in ordered) if deadline_ms else 0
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
