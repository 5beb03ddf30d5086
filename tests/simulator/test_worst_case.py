"""The bound, the replay and the search, against a plain dispatcher on random sets of jobs."""

from math import lcm
from random import Random

import pytest

from npusim.simulator.schedule.chip_bound import chip_worst_cases_ps
from npusim.simulator.schedule.phasing import worst_phasing
from npusim.simulator.schedule.replay import Replay, worst_for_all_time
from npusim.simulator.schedule.traffic import Run, Traffic
from npusim.simulator.schedule.worst_case import worst_cases_ps
from tests.support.job_sets import (
    Job,
    awkward_jobs,
    dispatched,
    in_shared_arena,
    profile,
    random_chip,
    stream,
)

MS = 10**9


def bounds(*jobs):
    return worst_cases_ps([profile(job) for job in jobs])


def worst_dispatched(jobs, offsets_ps, until_ps):
    return [max(each for _, each in job) for job in dispatched(jobs, offsets_ps, until_ps)]


def random_schedule(random, profiles):
    """Offsets that often coincide, and a time that holds a few releases of every job."""
    span_ps = 1 + max(job.period_ps or job.alone_ps for job in profiles)
    offsets_ps = [random.choice((0, random.randrange(span_ps))) for _ in profiles]
    shortest_ps = min(job.period_ps or span_ps for job in profiles)
    return offsets_ps, max(offsets_ps) + min(2 * span_ps, 20 * shortest_ps)


def test_no_offsets_give_a_response_above_the_bound():
    bounded = reached = 0
    for random in map(Random, range(70)):
        jobs = awkward_jobs(random, scale=100_000)
        profiles = [profile(job) for job in jobs]
        limits = worst_cases_ps(profiles)
        schedules = [random_schedule(random, profiles)]
        for number in (number for number, limit in enumerate(limits) if limit):
            found = worst_phasing(profiles, number, limits[number], effort=2000)
            schedules.append((found.offsets_ps, max(found.response.end_ps, *found.offsets_ps) + 1))
            bounded += 1
            reached += found.response.duration_ps > 0.9 * limits[number]
        for schedule in schedules:
            pairs = zip(worst_dispatched(jobs, *schedule), limits, strict=True)
            assert all(limit is None or worst <= limit for worst, limit in pairs), (jobs, schedule)
    assert reached > bounded / 3 > 40  # so the bound is neither absent nor far off


def test_no_offsets_exceed_the_bound_of_a_chip_with_chains_and_shared_memories():
    bounded = reached = 0
    for seed in range(40):
        jobs, sharing = random_chip(Random(seed))
        for number, limit in enumerate(chip_worst_cases_ps(jobs, sharing)):
            if limit:
                found = worst_phasing(jobs, number, limit, 1500, sharing=sharing).response
                assert found.duration_ps <= limit, (seed, number)
                bounded += 1
                reached += found.duration_ps > 0.8 * limit
    assert reached > bounded / 3 > 30


def test_the_replay_is_the_dispatcher_even_when_much_happens_at_once():
    for random in map(Random, range(120)):
        jobs = awkward_jobs(random)
        profiles = [profile(job) for job in jobs]
        offsets_ps, until_ps = random_schedule(random, profiles)
        replay = Replay(profiles, offsets_ps, effort=10**6)
        replay.run(until_ps)
        for number, releases in enumerate(dispatched(jobs, offsets_ps, until_ps + 1)):
            ended = [response for _, response in releases[: replay.finished[number]]]
            assert replay.worst[number].duration_ps == max(ended, default=0), (jobs, offsets_ps)
            assert len(ended) >= sum(at + response < until_ps for at, response in releases)


def test_fixed_offsets_give_the_worst_of_a_far_longer_run():
    compared = 0
    for random in map(Random, range(40)):
        periods_ps = 120, 150, 200, 300
        jobs = [job._replace(period_ps=random.choice(periods_ps)) for job in awkward_jobs(random)]
        offsets_ps, until_ps = [random.randrange(300) for _ in jobs], 8 * lcm(*periods_ps)
        if found := worst_for_all_time([profile(job) for job in jobs], offsets_ps, 100):
            runs = dispatched(jobs, offsets_ps, until_ps)
            worst = [max(each for at, each in job if at + each < until_ps) for job in runs]
            assert [each.duration_ps for each in found] == worst
            compared += 1
    assert compared > 25


def test_host_work_alone_gets_the_textbook_answer():
    assert bounds(Job(3, 70, [29]), Job(2, 120, [29]), Job(1, 200, [49])) == [29, 58, 194]


def test_a_later_release_can_be_the_worst():
    """Lehoczky's example of a deadline beyond the period: the fifth release takes 118."""
    high, low = Job(2, 70 * MS, [26 * MS]), Job(1, 100 * MS, [62 * MS])
    assert bounds(high, low) == [26 * MS, 118 * MS]


def test_a_middle_job_holds_up_the_low_one_that_has_the_npu():
    high, low = Job(3, 1000, stream(1, 10, 1)), Job(1, 1000, stream(1, 50, 1))
    assert bounds(high, low)[0] == 12 + 52
    assert bounds(high, Job(2, 1000, [30]), low)[0] == 12 + 52 + 30
    assert bounds(high, Job(0, 1000, [30]), low)[0] == 12 + 52


def test_each_stream_can_wait_for_another_lower_job():
    high = Job(3, 1000, [*stream(1, 10, 1), 5, *stream(1, 10, 1)])
    lower = [Job(1, 1000, stream(1, npu_ps, 1)) for npu_ps in (50, 40, 30)]
    assert bounds(high, lower[0])[0] == 29 + 52
    assert bounds(high, *lower)[0] == 29 + 52 + 42


def test_a_shared_arena_blocks_for_a_whole_release():
    high, low = ([20, *stream(1, npu_ps, 1), 5] for npu_ps in (10, 50))
    jobs = Job(2, 1000, in_shared_arena(high)), Job(1, 1000, in_shared_arena(low))
    assert bounds(*jobs)[0] == 37 + 77


def test_the_cpu_and_the_npu_can_both_be_more_than_half_busy():
    on_npu, on_cpu = Job(2, 100, stream(1, 70, 1)), Job(1, 100, [70])
    assert bounds(on_npu, on_cpu) == [72, 72]


def test_an_overload_leaves_the_jobs_above_it_their_bounds():
    assert bounds(Job(2, 100, [60]), Job(1, 100, [60]), Job(0, None, [1])) == [60, None, None]


@pytest.mark.parametrize("period_ps", [None, 1000 * MS])
def test_the_most_jobs_that_a_scenario_may_have_are_bounded(period_ps):
    jobs = [Job(-number, period_ps, stream(0, MS, 0)) for number in range(256)]
    assert bounds(*jobs) == [min(number + 2, 256) * MS for number in range(256)]


def test_the_short_cuts_through_traffic_give_what_playing_each_load_gives():
    for seed in range(60):
        jobs, sharing = random_chip(Random(seed))
        firsts = {j.core: s.loads for j in jobs for s in j.steps if s.loads}
        ends = []
        for advance in Traffic.advance, Traffic._load_by_load:
            traffic, now_ps = Traffic(sharing), 0
            traffic.runs += [Run(*each) for each in firsts.items()]
            ends.append({})
            while traffic.runs:
                now_ps += advance(traffic, 3_000_000)
                ends[-1] |= dict.fromkeys(traffic.take_ended(), now_ps)
        assert ends[0] == pytest.approx(ends[1], abs=200)
