"""Record one release of each job on its own board, and describe the chip's other masters."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from firmware_model import rtos
from firmware_model.apps.dialects import dialect_of
from firmware_model.apps.job import Dialect, InferenceJob
from firmware_model.hal import Busy, Print, Task
from npusim.config.chip import Master
from npusim.config.scenario import Job, Scenario
from npusim.host.timeline import Timeline
from npusim.result.records import Inference
from npusim.simulator.boards import Boarded
from npusim.simulator.loader import Setup
from npusim.simulator.schedule.sharing import Loads, Sharing
from npusim.simulator.schedule.steps import Action, Profile, Step, chain_of, recorded, to_ps
from npusim.timing.system import reach_mb_s

_HOST_STEPS_A_RELEASE = 20  # what counts as one release against the limit


@dataclass(frozen=True)
class Cast:
    """All that takes part in a schedule. The jobs come first, and then the masters with bursts."""

    names: Sequence[str]
    profiles: Sequence[Profile]
    offsets_ps: Sequence[int]
    keys: Sequence[str]  # of each in the scenario, such as "jobs.0"
    timelines: Sequence[Timeline]  # of one release of each job
    sharing: Sharing
    asks: Sequence[int]  # of each of the scenario's masters
    steady_names: Sequence[str]  # of those that are always active


def cast_of(setup: Setup, alone: Sequence[Inference], boards: Sequence[Boarded]) -> Cast:
    scenario, cores = setup.scenario, list(setup.cores)
    sharing = Sharing(_totals(setup), _banks(setup))
    profiles, timelines = [], []
    for job, seat, solo, boarded, after in zip(
        scenario.jobs, setup.seats, alone, boards, scenario.triggers, strict=True
    ):
        host = boarded.board.host
        steps, timeline = host.run_timed(
            solo.name, recorded(host, _release(boarded, job, scenario, solo))
        )
        names = {name: setup.memory_name(seat.core, name) for name in seat.platform.memories}
        streams = (span.timing for span in timeline.npu)
        steps = tuple(
            step._replace(loads=sharing.of_stream(next(streams), step.duration_ps, names))
            if step.action is Action.SLEEP
            else step
            for step in steps
        )
        weight = 1 + len(solo.timeline.cpu) // _HOST_STEPS_A_RELEASE
        period_ps = to_ps(job.period_ms) if job.period_ms else None
        place = cores.index(seat.core), after, job.every
        profiles.append(Profile(job.priority, period_ps, steps, weight, *place))
        timelines.append(timeline)
    profiles = [job._replace(period_ps=_period_ps(profiles, n)) for n, job in enumerate(profiles)]
    labels, offsets_ps = [each.name for each in alone], [to_ps(j.offset_ms) for j in scenario.jobs]
    keys, steady = [f"jobs.{number}" for number in range(len(alone))], {}
    asks = [_ask(master, setup, sharing) for master in scenario.masters]
    for number, (master, name) in enumerate(
        zip(scenario.masters, scenario.master_names, strict=True)
    ):
        if not (master.period_ms and master.active_ms):
            steady[number] = name
            continue
        active_ps, ask = to_ps(master.active_ms), asks[number]
        burst = Step(Action.SLEEP, active_ps, Loads((active_ps,), (ask,), ask))
        core = len(cores) + len(profiles) - len(alone)
        profiles.append(Profile(0, to_ps(master.period_ms), (burst,), core=core))
        labels.append(name)
        offsets_ps.append(to_ps(master.offset_ms))
        keys.append(f"masters.{number}")
    sharing.steady = tuple(asks[number] for number in steady)
    return Cast(labels, profiles, offsets_ps, keys, timelines, sharing, asks, list(steady.values()))


def _ask(master: Master, setup: Setup, sharing: Sharing) -> int:
    memory, mb_s = setup.chip_memory_name(master.memory), master.read_mb_s + master.write_mb_s
    return sharing.of_master(memory, mb_s, has_priority=master.has_priority)


def _totals(setup: Setup) -> dict[str, float]:
    """The rate of each memory that has several users, if anything tells it."""
    scenario, totals = setup.scenario, {}
    for name in (*scenario.shared_memories, *(master.memory for master in scenario.masters)):
        shared = scenario.shared_memories.get(name)
        reached = (reach_mb_s(each, name) for each in setup.cores.values() if name in each.memories)
        if total_mb_s := (shared and shared.total_mb_s) or max(reached):
            totals[setup.chip_memory_name(name)] = total_mb_s
    return totals


def _banks(setup: Setup) -> set[str]:
    return {
        setup.memory_name(core, name)
        for core, platform in setup.cores.items()
        for name, memory in platform.memories.items()
        if memory.total_bytes_per_cycle
    }


def _period_ps(jobs: Sequence[Profile], number: int) -> int | None:
    chain = [jobs[each] for each in chain_of(jobs, number)]
    return chain[-1].period_ps and chain[-1].period_ps * prod(job.every for job in chain)


def _release(boarded: Boarded, job: Job, scenario: Scenario, alone: Inference) -> Task[None]:
    """A job that prints repeats the log of its run `alone`."""
    (board, number), dialect = boarded, dialect_of(scenario.log_format)
    log = _log(boarded, scenario, dialect, alone) if job.prints else ""
    # Releases compute nothing, so they take the shortest way through a loop on the data.
    timed = board.run_alone(number, InferenceJob(alone.name), dialect).inference
    rest_ps = max(0, alone.timeline.work_end_ps - timed.timeline.work_end_ps)

    def in_the_arena() -> Task[None]:
        yield Busy("pre-processing", to_ps(job.preprocess_ms))
        yield from board.task(number, InferenceJob(alone.name), dialect.without_report())
        if rest_ps:
            yield Busy("paths that depend on data", rest_ps)
        yield Busy("post-processing", to_ps(job.postprocess_ms))

    def whole() -> Task[None]:
        yield from (
            rtos.holding("arena", in_the_arena()) if scenario.shares_arena else in_the_arena()
        )
        yield Print(log)

    return whole()


def _log(boarded: Boarded, scenario: Scenario, dialect: Dialect, alone: Inference) -> str:
    """Where no outputs were computed, the log of tensors of zeros stands in for the real one."""
    (board, number), uart = boarded, alone.uart
    if not alone.outputs:
        inputs = [slot.array for slot in board.runtime(number).inputs]
        job = InferenceJob(alone.name, inputs, print_bytes=scenario.print_bytes)
        _, timeline = board.host.run_timed(alone.name, board.task(number, job, dialect))
        uart = board.opening(number, job, dialect) + timeline.uart
    return uart.replace("\r\n", "\n")
