"""Random sets of jobs as firmware's requests, and what the plain dispatcher makes of them."""

from random import Random
from typing import NamedTuple

import simpy

from firmware_model.hal import Busy, Lock, Unlock, WaitForInterrupt
from npusim.simulator.schedule.sharing import Loads, Sharing
from npusim.simulator.schedule.steps import Action, Profile, Step, recorded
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


def random_chip(random: Random):
    """Jobs on up to three cores, some in chains, with two shared memories and some masters."""
    sharing, jobs, cores = Sharing({"a": 1, "b": 1}), [], random.randint(1, 3)

    def master():
        memory, has_priority = random.choice("ab"), random.random() < 0.3
        return sharing.of_master(memory, random.uniform(0.1, 0.4), has_priority=has_priority)

    def with_loads(step):
        if step.action is not Action.SLEEP or step.duration_ps < 9:
            return step
        ends = (*sorted(random.sample(range(1, step.duration_ps), 2)), step.duration_ps)
        rates = ((random.choice("ab"), random.choice((0, 1, random.random()))) for _ in ends)
        asks = tuple(sharing.of_master(*rate, has_priority=False) for rate in rates)
        return step._replace(loads=Loads(ends, asks, sharing.most_of(asks)))

    for job in map(profile, (job for _ in range(2) for job in awkward_jobs(random, 10**6)[:3])):
        job = job._replace(steps=tuple(map(with_loads, job.steps)), core=random.randrange(cores))
        job = job._replace(period_ps=job.period_ps and 3 * job.period_ps)
        if jobs and random.random() < 0.4:
            after = random.randrange(len(jobs))
            every = random.randint(1, 3) if (period_ps := jobs[after].period_ps) else 1
            job = job._replace(after=after, every=every, period_ps=period_ps and every * period_ps)
        jobs.append(job)
    if random.random() < 0.5:
        active_ps, ask = random.randint(1, 30) * 10**6, master()
        burst = Step(Action.SLEEP, active_ps, Loads((active_ps,), (ask,), ask))
        jobs.append(Profile(0, active_ps * random.randint(2, 9), (burst,), core=cores))
    sharing.steady = tuple(master() for _ in range(random.randrange(2)))
    return jobs, sharing
