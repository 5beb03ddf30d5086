"""Random sets of jobs as firmware's requests, and what the plain dispatcher makes of them."""

from random import Random
from typing import NamedTuple

import simpy

from firmware_model.hal import Busy, Lock, Unlock, WaitForInterrupt
from npusim.simulator.schedule.steps import Profile, recorded
from npusim.soc.clock import InterruptLine
from tests.support.dispatcher import Dispatcher, periodic


class OnNpu(NamedTuple):
    duration_ps: int


class Job(NamedTuple):
    priority: int
    period_ps: int | None
    requests: list  # a number is that much work on the CPU


class Bench:
    """The plain dispatcher, with an NPU that only takes time."""

    def __init__(self):
        self.env = simpy.Environment()
        self.irq = InterruptLine()
        self.cpu = Dispatcher(self.env, {0: self.irq})

    def time_ps(self):
        return self.env.now

    def release(self, job):
        for request in job.requests:
            if isinstance(request, OnNpu):
                done = self.env.timeout(request.duration_ps)
                done.callbacks.append(lambda _: self.irq.set(True))
                yield WaitForInterrupt(0)
                self.irq.set(False)
            else:
                yield Busy("work", request) if isinstance(request, int) else request

    def run(self, tasks):
        processes = [self.env.process(self.cpu.run(*task)) for task in tasks]
        self.env.run()
        return [process.value for process in processes]


def profile(job):
    bench = Bench()
    [steps] = bench.run([(0, recorded(bench, bench.release(job)))])
    return Profile(job.priority, job.period_ps, steps)


def dispatched(jobs, offsets_ps, until_ps):
    """For each job, the release time and the response of every release."""
    bench = Bench()
    releases = [
        range(offset, until_ps, job.period_ps) if job.period_ps else [offset]
        for job, offset in zip(jobs, offsets_ps, strict=True)
    ]
    responses = bench.run(
        (job.priority, periodic(bench, times, lambda job=job: bench.release(job)))
        for job, times in zip(jobs, releases, strict=True)
    )
    return [list(zip(*pair, strict=True)) for pair in zip(releases, responses, strict=True)]


def stream(setup_ps, npu_ps, cleanup_ps):
    return [Lock("npu"), setup_ps, OnNpu(npu_ps), cleanup_ps, Unlock("npu")]


def in_shared_arena(requests):
    return [Lock("arena"), *requests, Unlock("arena")]


def awkward_jobs(random: Random, scale: int = 1):
    """Small whole times, so that much happens at once, with steps of no time and heavy loads."""
    count, is_shared = random.randint(1, 5), random.random() < 0.3
    levels, load = random.choice((1, 2, 3, 9)), random.uniform(0.3, 1.5)

    def time(most):
        return random.choice((0, random.randint(1, 3 * scale), random.randint(1, most * scale)))

    def job():
        requests, alone = [time(20)], 0
        for _ in range(random.choice((0, 1, 1, 1, 2, 3))):
            requests += [*stream(time(3), time(40), time(3)), time(15)]
        requests = [*(in_shared_arena(requests) if is_shared else requests), time(10)]
        for request in requests:
            alone += request if isinstance(request, int) else getattr(request, "duration_ps", 0)
        period = max(8 * scale, round(alone * count / load * random.uniform(0.5, 2)))
        return Job(random.randrange(levels), period if random.random() < 0.9 else None, requests)

    return [job() for _ in range(count)]
