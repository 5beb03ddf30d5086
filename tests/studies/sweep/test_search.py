"""The search, against rules whose answers are known."""

import pytest

from npusim import BadInput
from npusim.studies.sweep.search import Search, goal_of


def searched(works, least=None, most=None, start=400, is_whole=False):
    search = Search(goal_of(least, most), start, is_whole, lambda value: value <= 100_000)
    for values in search.rounds():
        search.tried |= {value: works(value) for value in values}
        assert len(search.tried) < 70
    return search.to_json()


@pytest.mark.parametrize(
    ("limit", "goal", "is_whole", "value", "fails_at"),
    [
        (137.2, "key", False, 138, 137),
        (5000, "key", False, 5000, 4999),
        (0.12345, "key", False, 0.124, 0.123),
        (6.5, "key", True, 7, 6),
        (137.2, "key=25:400:25", False, 150, 125),
        (137.2, "key=0:1000", False, 138, 137),
        (1.3, "key=0.5:2:0.25", False, 1.5, 1.25),
        (10, "key=50:100", False, 50, None),
        (0, "key", True, 0, None),
        (101, "key=50:100", False, None, None),
        (1e9, "key", False, None, None),
    ],
)
def test_the_least_is_beside_a_value_that_fails(limit, goal, is_whole, value, fails_at):
    found = searched(lambda each: each >= limit, goal, is_whole=is_whole)
    assert (found["value"], found["fails_at"], found["monotonic"]) == (value, fails_at, True)


@pytest.mark.parametrize(("limit", "value"), [(0, 0), (33.33, 33.3), (777.7, 777)])
def test_the_most_is_found_likewise(limit, value):
    assert searched(lambda each: each <= limit, most="key")["value"] == value


def test_a_lower_island_is_found_and_owned_up_to():
    found = searched(lambda each: each >= 300 or 210 <= each <= 240, "key")
    assert (found["value"], found["monotonic"]) == (210, False)
    assert all(240 < each < 300 for each in found["exceptions"])
    assert searched(lambda each: 60 <= each <= 110, "key")["value"] == 60


@pytest.mark.parametrize("text", ["key=", "key=5", "key=9:1", "key=1:9:0", "key=a:b"])
def test_bad_bounds_are_refused(text):
    with pytest.raises(BadInput, match="LOW:HIGH"):
        goal_of(text, None)
