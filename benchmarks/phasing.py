"""How close `worst_case_ms` is to the worst response that a long search over offsets finds.

    python benchmarks/phasing.py [SETS]

The true worst lies between the two, so the figures can only overstate the bound's error.
"""

import sys
from collections import defaultdict
from itertools import pairwise
from math import exp, inf, log
from random import Random

import numpy as np

from npusim.simulator.schedule.phasing import worst_phasing
from npusim.simulator.schedule.steps import Action, Profile, Step, to_ps
from npusim.simulator.schedule.worst_case import worst_cases_ps

PERIODS_MS = 10, 20, 25, 33.3, 40, 50, 66.7, 100, 200, 250, 500, 1000
THOROUGH_TURNS = 200_000
REACHED = 0.9999  # of the bound, at which a search has nothing left to find


def job_set(random: Random) -> tuple[str, list[Profile]]:
    """Two to five jobs whose times alone add up to between 20% and 90% of the time."""
    periods_ms = sorted(random.choices(PERIODS_MS, k=random.randint(2, 5)))
    shares = _split(random, random.uniform(0.2, 0.9), len(periods_ms))
    kind = random.choice(["by rate", "by rate", "by rate", "equal", "shared arena"])
    jobs = []
    for number, (period_ms, share) in enumerate(zip(periods_ms, shares, strict=True)):
        # The slowest job is at most a few of the shortest period long, or little would work.
        own_ms = min(share * period_ms, periods_ms[0] * _between(random, 0.2, 2))
        steps = _steps(random, own_ms, shares_arena=kind == "shared arena")
        jobs.append(Profile(-number * (kind != "equal"), to_ps(period_ms), steps))
    return kind, jobs


def _steps(random: Random, own_ms: float, *, shares_arena: bool) -> tuple[Step, ...]:
    """One job in ten runs on the host alone, and three have host operators between streams."""
    streams = random.choice((0, 1, 1, 1, 1, 1, 1, 2, 3, 5))
    host_ms = own_ms * (random.uniform(0.05, 0.6) if streams else 1)
    first_ms, *later_ms = sorted(_split(random, host_ms, streams + 1), reverse=True)
    driver = Step(Action.RUN, to_ps(_between(random, 0.005, 0.05)))
    lock, unlock = [Step(Action.LOCK)], [Step(Action.UNLOCK)]
    steps = [Step(Action.RUN, to_ps(first_ms))]
    for npu_ms, then_ms in zip(_split(random, own_ms - host_ms, streams), later_ms, strict=False):
        stream = [driver, Step(Action.SLEEP, to_ps(npu_ms)), driver]
        steps += stream if shares_arena else lock + stream + unlock
        steps.append(Step(Action.RUN, to_ps(then_ms)))
    return tuple(lock + steps + unlock if shares_arena else steps)


def _split(random: Random, whole: float, parts: int) -> list[float]:
    cuts = sorted(random.uniform(0, whole) for _ in range(parts - 1))
    return [end - start for start, end in pairwise([0, *cuts, whole])]


def _between(random: Random, low: float, high: float) -> float:
    return exp(random.uniform(log(low), log(high)))


def compared(jobs: list[Profile]) -> list[tuple[float, int, int]]:
    """For each job: the bound, the worst that was found, and the period."""
    rows = []
    for number, (job, bound_ps) in enumerate(zip(jobs, worst_cases_ps(jobs), strict=True)):
        found = worst_phasing(jobs, number, REACHED * (bound_ps or inf), THOROUGH_TURNS)
        if found.response.duration_ps <= (job.period_ps or 0) < (bound_ps or inf):
            # Whether the design works turns on this job, so it gets a longer search.
            again = worst_phasing(jobs, number, inf, 8 * THOROUGH_TURNS, seed=1)
            found = max(found, again, key=lambda each: each.response)
        assert found.response.duration_ps <= (bound_ps or inf), (jobs, found)
        rows.append((bound_ps or inf, found.response.duration_ps, job.period_ps or 0))
    return rows


def main(count: int) -> None:
    groups = defaultdict(list)
    for seed in range(count):
        kind, jobs = job_set(Random(seed))
        rows = compared(jobs)
        for group in ("all", kind, f"{len(jobs)} jobs"):
            groups[group].append(rows)
    print("| Sets | Number | Median | 90% | Worst | Always work | Of those, failed |")
    print("|---|---|---|---|---|---|---|")
    for group, sets in sorted(groups.items()):
        ratios = [bound / found for rows in sets for bound, found, _ in rows]
        figures = np.percentile(ratios, (50, 90, 100), method="higher")
        working = [rows for rows in sets if all(found <= period for _, found, period in rows)]
        failed = sum(any(bound > period for bound, _, period in rows) for rows in working)
        cells = group, len(sets), *(f"{x:.2f}" for x in figures), len(working), failed
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
