"""The rules of a core, against response-time analysis and schedules worked out by hand."""

from math import ceil, lcm

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from firmware_model.hal import Lock, Unlock
from npusim.simulator.schedule.recording import Recording
from npusim.simulator.schedule.sharing import Sharing
from tests.support.job_sets import Job, profile


def run(*tasks):
    """A task is a priority, its regular releases and its steps; a number is that much work."""
    jobs = [
        profile(Job(priority, times[1] - times[0] if len(times) > 1 else None, steps))
        for priority, times, steps in tasks
    ]
    offsets, counts = [task[1][0] for task in tasks], [len(task[1]) for task in tasks]
    played = Recording(jobs, offsets, Sharing({}), counts, [None] * len(jobs))
    return [list(each) for each in played.responses_ps], played.slices


def responses(*tasks):
    return run(*tasks)[0]


def locked(*steps):
    return [Lock("m"), *steps, Unlock("m")]


def analysed(cost, higher):
    """The least R with R = C + the sum of ceil(R / T) * C over the higher priorities."""
    response = cost
    while (longer := cost + sum(ceil(response / t) * c for t, c in higher)) > response:
        response = longer
    return response


@given(
    st.lists(
        st.tuples(st.sampled_from([6, 8, 12, 16, 24]), st.integers(1, 4)), min_size=1, max_size=4
    )
)
def test_worst_responses_are_those_of_response_time_analysis(tasks):
    assume(sum(cost / period for period, cost in tasks) < 0.99)
    expected = [analysed(cost, tasks[:n]) for n, (_, cost) in enumerate(tasks)]
    assume(all(worst <= period for worst, (period, _) in zip(expected, tasks, strict=True)))
    end = 2 * lcm(*(period for period, _ in tasks))
    found = responses(*((-n, range(0, end, t), [c]) for n, (t, c) in enumerate(tasks)))
    assert [max(each) for each in found] == expected


def test_preemption_cuts_work_in_two_and_loses_none():
    found, slices = run((1, [0], [10]), (2, [4], [3]))
    assert found == [[13], [3]]
    spans = [(span.job, span.start_ps, span.end_ps) for span in slices]
    assert spans == [(0, 0, 4), (1, 4, 7), (0, 7, 13)]


def test_a_lower_priority_does_not_even_cut_the_span():
    assert [span.job for span in run((2, [0], [10]), (1, [4], [3]))[1]] == [0, 1]


def test_work_that_ends_as_a_higher_priority_is_released_is_not_delayed():
    assert responses((1, [0], [5, 0]), (2, [5], [7])) == [[5], [7]]


@pytest.mark.parametrize("order", [1, -1])
def test_of_simultaneous_releases_the_higher_priority_gets_the_mutex(order):
    tasks = (1, [0, 50], locked(10)), (2, [50], locked(3))
    assert responses(*tasks[::order])[::order] == [[10, 13], [3]]


def test_a_task_that_reaches_a_mutex_as_a_higher_priority_is_released_comes_second():
    assert responses((1, [0], [5, *locked(10)]), (2, [5], locked(3))) == [[18], [3]]


def test_equal_priorities_run_in_order_of_release_and_then_of_listing():
    assert responses((1, [2], [5]), (1, [0], [5]), (1, [2], [5])) == [[8], [5], [13]]


def test_first_releases_keep_their_order_while_the_cpu_is_busy():
    assert responses((2, [0], [10]), (1, [5], [2]), (1, [3], [2])) == [[10], [9], [9]]


def test_a_preempted_task_resumes_before_its_equals():
    assert responses((1, [0], [10]), (1, [1], [10]), (2, [5], [2])) == [[12], [21], [2]]


def test_a_mutex_passes_to_the_highest_waiter():
    found = responses((0, [0], locked(10)), (1, [1], locked(2)), (2, [2], locked(2)))
    assert found == [[10], [13], [10]]


def test_a_mutex_lends_no_priority():
    found = responses((0, [0], locked(10)), (2, [1], locked(2)), (1, [2], [20]))
    assert found == [[30], [31], [20]]


def test_an_overrun_delays_later_releases_and_drops_none():
    assert responses((1, range(0, 40, 10), [13])) == [[13, 16, 19, 22]]


def test_no_lower_priority_slips_in_between_overrunning_releases():
    assert responses((2, [0, 10], locked(13)), (1, [1], locked(5))) == [[13, 16], [30]]
