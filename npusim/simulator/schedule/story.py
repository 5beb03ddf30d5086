"""Turn a recording into what users read: a timeline, and the reasons for a long response."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from operator import attrgetter

from npusim.host.timeline import BurstSpan, CpuSpan, NpuSpan, Timeline
from npusim.result.records import Delay, Release
from npusim.simulator.loader import Setup
from npusim.simulator.schedule.cast import Cast
from npusim.simulator.schedule.recording import Cause, Ended, Recording
from npusim.simulator.schedule.steps import PS_PER_MS, Action

_START = attrgetter("start_ps")


def timeline_of(setup: Setup, cast: Cast, played: Recording) -> Timeline:
    """Each slice shows the part of its job's own timeline that it played."""
    starts = [[0, *accumulate(step.duration_ps for step in job.steps)] for job in cast.profiles]
    units = [[setup.part_name(seat.core, part) for part in ("cpu", "npu")] for seat in setup.seats]
    cpu: list[CpuSpan] = []
    npu: list[NpuSpan] = []
    bursts: list[BurstSpan] = []
    for each in played.slices:
        job, start_ps, end_ps = each.job, each.start_ps, each.end_ps
        if job >= len(units):
            bursts.append(BurstSpan(cast.names[job], start_ps, end_ps))
            continue
        alone, at_ps = cast.timelines[job], starts[job][each.step] + each.done_ps
        if cast.profiles[job].steps[each.step].action is Action.SLEEP:
            task, execution, timing, *_ = alone.npu[bisect_left(alone.npu, at_ps, key=_START)]
            npu.append(NpuSpan(task, execution, timing, start_ps, end_ps, units[job][1]))
            continue
        shift_ps = start_ps - at_ps
        for position in range(bisect_right(alone.cpu, at_ps, key=_START) - 1, len(alone.cpu)):
            task, request, first_ps, last_ps, _ = alone.cpu[position]
            if first_ps + shift_ps >= end_ps:
                break
            times = max(first_ps + shift_ps, start_ps), min(last_ps + shift_ps, end_ps)
            cpu.append(CpuSpan(task, request, *times, units[job][0]))
    cpu.sort(key=_START)
    uart = "".join(cast.timelines[job].uart for job in played.order)
    return Timeline(cpu, npu, uart, played.now_ps, bursts, played.whole_until_ps)


def release_of(ended: Ended, setup: Setup, cast: Cast) -> Release:
    times_ps: Counter[tuple[str, str, tuple[str, ...]]] = Counter()
    for (job, cause, others), time_ps in ended.delays.items():
        times_ps[cast.names[job], *_blamed(job, cause, others, setup, cast)] += time_ps
    delays = [Delay(*key, time_ps / PS_PER_MS) for key, time_ps in times_ps.most_common()]
    times = ended.release_ps, ended.end_ps, ended.end_ps - ended.release_ps
    release_ms, end_ms, response_ms = (time_ps / PS_PER_MS for time_ps in times)
    return Release(release_ms, end_ms, response_ms, delays)


def _blamed(
    job: int, cause: Cause, others: tuple[int, ...], setup: Setup, cast: Cast
) -> tuple[str, tuple[str, ...]]:
    """Return what the job waited for, and who had it."""
    if cause is Cause.MEMORY:
        rivals = list(_rivals(job, others, cast))
        memories = dict.fromkeys(memory for _, memory in rivals)
        return " and ".join(memories), tuple(dict.fromkeys(name for name, _ in rivals))
    waited_for = {
        Cause.CPU: "cpu",
        Cause.MUTEX: "arena" if setup.scenario.shares_arena else "npu",
        Cause.BACKLOG: Delay.BACKLOG,
        Cause.CHAIN: Delay.CHAIN,
    }
    return waited_for[cause], tuple(cast.names[other] for other in others)


def _rivals(job: int, others: tuple[int, ...], cast: Cast) -> Iterator[tuple[str, str]]:
    """Yield each master that was active, with each memory that it and the job both use."""
    sharing = cast.sharing

    def peak(number: int) -> int:
        return sharing.most_of(
            step.loads.peak for step in cast.profiles[number].steps if step.loads
        )

    active = [(cast.names[other], peak(other)) for other in others]
    for name, ask in (*active, *zip(cast.steady_names, sharing.steady, strict=True)):
        yield from ((name, memory) for memory in sharing.contested(peak(job), ask))
