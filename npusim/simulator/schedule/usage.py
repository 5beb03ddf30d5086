"""How busy a schedule keeps each part of the chip, and whether a part is asked for too much."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np

from firmware_model.hal import Print
from npusim.arch.areas import Area
from npusim.findings import Finding, Kind, unchecked, verdict
from npusim.result.energy import energy_uj
from npusim.simulator.loader import Setup
from npusim.simulator.schedule.cast import Cast
from npusim.simulator.schedule.recording import Recording
from npusim.timing.memory_use import path_use

_NOTICEABLE_SPEED = 0.98


def load_of(setup: Setup, cast: Cast, played: Recording, duration_ps: int) -> dict[str, float]:
    """The share of this run's time for which each part is busy.

    For a memory with several users, it is the share of its rate that they use.
    """
    load = _busy_shares(setup, cast, played, played.finished, duration_ps)
    shared = _memory_shares(setup, cast, [count / duration_ps for count in played.finished])
    return load | {memory: round(share, 6) for memory, share in shared.items()}


def lasting_load(setup: Setup, cast: Cast, played: Recording, duration_ps: int) -> dict[str, float]:
    """How busy each part is if a periodic job counts by its period, wherever the run ends."""
    counts = [
        duration_ps / job.period_ps if job.period_ps else count
        for job, count in zip(cast.profiles, played.finished, strict=True)
    ]
    return _busy_shares(setup, cast, played, counts, duration_ps)


def _busy_shares(
    setup: Setup, cast: Cast, played: Recording, counts: Sequence[float], duration_ps: int
) -> dict[str, float]:
    busy_ps: defaultdict[str, float] = defaultdict(float)
    for core in setup.cores:
        busy_ps[setup.part_name(core, "cpu")] = 0
    for number, (seat, timeline) in enumerate(zip(setup.seats, cast.timelines, strict=True)):
        releases = counts[number]
        cpu, npu = (setup.part_name(seat.core, part) for part in ("cpu", "npu"))
        busy_ps[cpu] += releases * sum(span.end_ps - span.start_ps for span in timeline.cpu)
        for span in timeline.npu:
            busy_ps[npu] += releases * (span.end_ps - span.start_ps)
            for memory, cycles in span.timing.memory_busy_cycles.items():
                if (name := setup.memory_name(seat.core, memory)) not in cast.sharing.total_mb_s:
                    busy_ps[name] += releases * cycles * 1e6 / seat.platform.npu_mhz
        if played.slowed_ps[number]:
            busy_ps[npu] += played.slowed_ps[number] * releases / played.finished[number]
    return {part: round(busy / duration_ps, 6) for part, busy in busy_ps.items()}


def mean_power_mw(setup: Setup, load: dict[str, float]) -> float | None:
    name = setup.part_name
    powers = [
        energy_uj(platform, load.get(name(core, "npu"), 0), load[name(core, "cpu")], 1)
        for core, platform in setup.cores.items()
    ]
    known = [power for power in powers if power is not None]
    return sum(known) if known else None


def overload(setup: Setup, cast: Cast, played: Recording) -> Finding | None:
    """What the periodic work needs more than all of. A deadline is then missed, however late."""
    demand: defaultdict[str, float] = defaultdict(float)
    for number, (seat, timeline) in enumerate(zip(setup.seats, cast.timelines, strict=True)):
        if not (period_ps := cast.profiles[number].period_ps):
            continue
        on_cpu = sum(span.end_ps - span.start_ps for span in timeline.cpu)
        on_npu = sum(span.end_ps - span.start_ps for span in timeline.npu)
        slowed_ps = played.slowed_ps[number] / played.finished[number]
        printing = sum(s.end_ps - s.start_ps for s in timeline.cpu if isinstance(s.request, Print))
        whole, where = on_cpu + on_npu + slowed_ps, f" on {seat.core}" * (len(setup.cores) > 1)
        demand[f"the CPU's time{where}"] += on_cpu / period_ps
        demand[f"the period of {cast.names[number]}"] += whole / period_ps
        if setup.scenario.shares_arena:
            demand[f"the shared arena's time{where}"] += (whole - printing) / period_ps
        demand[f"the NPU's time{where}"] += (on_npu + slowed_ps) / period_ps
    rates = [1 / job.period_ps if job.period_ps else 0 for job in cast.profiles]
    demand |= {f"the rate of {name}": s for name, s in _memory_shares(setup, cast, rates).items()}
    part, share = max(demand.items(), key=itemgetter(1), default=("", 0))
    if share <= 1 + 1e-9:
        return None
    return verdict(
        Kind.LOAD, False, f"the work needs {share:.1%} of {part}, so responses grow without end"
    )


def sharing_notes(setup: Setup, cast: Cast) -> Iterator[Finding]:
    """Say that contention is unmeasured, and which masters may not get what they ask."""
    scenario, sharing = setup.scenario, cast.sharing
    peaks: defaultdict[int, list[int]] = defaultdict(list)
    for job in cast.profiles[: len(scenario.jobs)]:
        peaks[job.core] += [step.loads.peak for step in job.steps if step.loads]
    streams = [sharing.most_of(own) for own in peaks.values() if own]
    if streams and len(streams) + len(scenario.masters) > 1:
        detail = "the slowing by shared memories is unmeasured: no board's figures cover contention"
        yield unchecked(Kind.TIMING, detail, item="the slowing by shared memories")
    yield from _unshared_hosts(setup, cast)
    bursts = [n for n, master in enumerate(scenario.masters) if master.period_ms]
    order = bursts + [n for n in range(len(scenario.masters)) if n not in bursts]
    speeds = sharing.speeds((*streams, *(cast.asks[n] for n in bursts)))[len(streams) :]
    for number, speed in sorted(zip(order, speeds, strict=True)):
        name, master = scenario.master_names[number], scenario.masters[number]
        memory = setup.chip_memory_name(master.memory)
        item = f"the rate that {name} gets"
        if memory not in sharing.total_mb_s:
            detail = f"no NPU reaches {memory}, so nothing tells whether it can serve {name}"
            fix = "give its total_mb_s under [shared_memories]"
            yield unchecked(Kind.LOAD, detail, fix, item=item)
        elif speed < _NOTICEABLE_SPEED:
            detail = (
                f"{name} can get as little as {speed:.0%} of its rate while others use {memory}"
            )
            fix = f"if the memory serves it first, set masters.{number}.has_priority = true"
            fix *= not master.has_priority
            yield unchecked(Kind.LOAD, detail, fix, item=item)


def _unshared_hosts(setup: Setup, cast: Cast) -> Iterator[Finding]:
    """A job with no stream is all CPU, whose traffic is left out."""
    for seat, timeline, job in zip(setup.seats, cast.timelines, cast.names, strict=False):
        used = (setup.memory_name(seat.core, seat.platform.memory_of(area)) for area in Area)
        shared = " and ".join(sorted({*used} & cast.sharing.total_mb_s.keys()))
        if shared and not timeline.npu:
            detail = f"{job} runs on the CPU, whose competition for {shared} is not modelled"
            yield unchecked(Kind.TIMING, detail)


def _memory_shares(setup: Setup, cast: Cast, releases_a_ps: Sequence[float]) -> dict[str, float]:
    """The share of each shared memory's rate that is used, in its busier direction."""
    mb_s: defaultdict[tuple[str, bool], float] = defaultdict(float)
    for seat, timeline, rate in zip(setup.seats, cast.timelines, releases_a_ps, strict=False):
        for span in timeline.npu if cast.sharing.total_mb_s else ():
            whole = np.array([0, span.timing.active_cycles + 1])
            for (memory, writes), use in path_use(span.timing, whole).items():
                size_bytes = float(use.size_bytes[0])
                mb_s[setup.memory_name(seat.core, memory), writes] += 1e6 * size_bytes * rate
    shares = {}
    for name, total_mb_s in cast.sharing.total_mb_s.items():
        masters = (m for m in setup.scenario.masters if setup.chip_memory_name(m.memory) == name)
        of_masters = sum((each.read_mb_s + each.write_mb_s) * each.duty for each in masters)
        both = mb_s[name, False], mb_s[name, True]
        of_streams = sum(both) if name in cast.sharing.banks else max(both)
        shares[name] = (of_streams + of_masters) / total_mb_s
    return shares
