import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim import BadInput
from npusim.simulator.target import Target
from npusim.studies.sweep.axes import grid_of, parse_varied
from npusim.studies.sweep.front import undominated


def axes(*varied, table=None, settings=None):
    target = Target({"jobs": [{"model": "m.tflite"}], "sweep": table or {}}, "s.toml")
    grid = grid_of(target, settings or {}, parse_varied(varied))
    return {axis.key: axis.values for axis in grid.axes}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("100, 200.5,", [100, 200.5]),
        ("[100, 200]", [100, 200]),
        ("1,1,2", [1, 2]),
        ("10:40:10", [10, 20, 30, 40]),
        ("3..1,8", [3, 2, 1, 8]),
        ("0.1:0.3:0.1", [0.1, 0.2, 0.3]),
        ("true,false", [True, False]),
        ("[48,48,3],[96,96,3]", [[48, 48, 3], [96, 96, 3]]),
        ("[[48,48,3],[96,96,3]]", [[48, 48, 3], [96, 96, 3]]),
        ("my models/a.tflite, Bo's.tflite,Al's", ["my models/a.tflite", "Bo's.tflite", "Al's"]),
        (r'"a,b.tflite",C:\m\n=1.tflite', ["a,b.tflite", r"C:\m\n=1.tflite"]),
        ("random:1,zeros", ["random:1", "zeros"]),
    ],
)
def test_values_are_read_as_people_type_them(text, values):
    assert axes(f"a.b={text}") == {"a.b": values}


def test_quoted_keys_and_nested_tables_mean_the_same():
    wanted = {"platform.memories.ext.max_reads": [2, 4]}
    assert axes(table={"platform": {"memories.ext": {"max_reads": [2, 4]}}}) == wanted
    assert axes(table={"platform.memories.ext.max_reads": "2:4:2"}) == wanted


def test_the_command_line_adds_to_replaces_or_pins_the_scenarios_axes():
    table = {"a.kept": [1, 2], "a.replaced": [1, 2], "a.pinned": [1, 2]}
    found = axes("a.replaced=3", "a.new=4", "a.new=5", table=table, settings={"a.pinned": 9})
    assert found == {"a.kept": [1, 2], "a.replaced": [3], "a.new": [4, 5]}


@pytest.mark.parametrize(
    ("varied", "message"),
    [
        ([], "nothing to vary"),
        (["platform.npu_mhz"], "write KEY=A,B"),
        (["platform.npu_mhz=,"], "no values"),
        (["npu_mhz=1"], "did you mean 'platform.npu_mhz'"),
        (["a.b=1:9:0"], "step"),
        (["a.b=1:999999999999"], "limits.sweep_points"),
        ([f"a.k{n}=1:1000" for n in range(9)], "limits.sweep_points"),
    ],
)
def test_a_mistake_is_named(varied, message):
    with pytest.raises(BadInput, match=message):
        axes(*varied)


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), max_size=30))
def test_the_front_is_what_its_definition_says(rows):
    def beats(a, b):
        return a != b and all(x <= y for x, y in zip(a, b, strict=True))

    wanted = {n for n, row in enumerate(rows) if not any(beats(other, row) for other in rows)}
    assert undominated(dict(enumerate(rows))) == wanted
