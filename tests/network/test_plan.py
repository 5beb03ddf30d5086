import pytest

from npusim.config.layers import Network
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.network.plan import plan_network

CONV = {"type": "conv", "filters": 3, "kernel": 3}
FRACTIONS = {"input_fraction": 8, "accumulator_fraction": 16, "output_fraction": 8}


def plan(*layers, **settings):
    return plan_network(Network(**{"input": [8, 8, 3], **settings}, layers=layers), Limits())


def test_each_turn_of_a_block_reads_its_own_layers():
    block = [CONV, {"type": "add", "input": ["conv1", "block_input"]}]
    steps = plan(
        CONV,
        {"type": "repeat", "name": "body", "times": 2, "layers": block},
        {"type": "concat", "input": ["body", "body.1/conv1", "conv1"]},
    ).steps
    assert [(step.name, *step.inputs) for step in steps] == [
        ("conv1", "input"),
        ("body.1/conv1", "conv1"),
        ("body.1/add1", "body.1/conv1", "conv1"),
        ("body.2/conv1", "body.1/add1"),
        ("body.2/add1", "body.2/conv1", "body.1/add1"),
        ("concat1", "body.2/add1", "body.1/conv1", "conv1"),
    ]
    assert steps[-1].shape == (8, 8, 9)


def test_automatic_names_avoid_the_users_own():
    assert [s.name for s in plan(CONV, {**CONV, "name": "conv1"}).steps] == ["conv2", "conv1"]


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([{**CONV, "kernel": 9, "padding": "valid"}], "'conv1': a window of 9 does not fit"),
        ([{"type": "reshape", "shape": -1}, CONV], r"'conv1': needs \[height.*\[192\]"),
        ([{"type": "reshape", "shape": [5, -1]}], "'reshape1': cannot reshape"),
        ([CONV, {"type": "add"}], "'add1': needs two inputs"),
        ([CONV, {**CONV, "input": ["input", "conv1"]}], "'conv2': takes one input"),
        ([{**CONV, "stride": 2}, {"type": "mul", "input": ["input", "conv1"]}], "'mul1': shapes"),
        ([{**CONV, "stride": 2}, {"type": "concat", "input": ["input", "conv1"]}], "only along"),
        ([{"type": "mean", "axes": 3}], "'mean1': .* no axis 3"),
        ([CONV, {**CONV, "input": "conv"}], "'conv2': .*did you mean 'conv1'"),
        ([{**CONV, "name": "a"}, {**CONV, "name": "a"}], "'a': the name is taken"),
        ([CONV, {**CONV, "input": "input"}], "'conv1': nothing reads it"),
        ([{"type": "fixed_lrn", **FRACTIONS}], 'need dtype = "int16"'),
    ],
)
def test_a_fault_names_its_layer(layers, message):
    with pytest.raises(BadInput, match=f"^layer .*{message}"):
        plan(*layers)


@pytest.mark.parametrize(
    ("layer", "shape", "limit"),
    [
        ({"type": "repeat", "times": 10**9, "layers": [CONV]}, [8, 8, 3], "layers"),
        (CONV, [10**5, 10**5, 3], "memory_mib"),
        ({"type": "resize", "factor": 4096}, [8, 8, 3], "memory_mib"),
        ({**CONV, "filters": 10**6}, [11, 11, 1], "memory_mib"),
        ({"type": "fully_connected", "units": 10**6}, [10**6], "memory_mib"),
        (
            {"type": "repeat", "times": 99, "layers": [{"type": "fully_connected", "units": 4096}]},
            [4096],
            "file_mib",
        ),
    ],
)
def test_a_runaway_network_is_refused_before_it_is_built(layer, shape, limit):
    with pytest.raises(BadInput, match=f"raise limits.{limit}"):
        plan(layer, input=shape)
