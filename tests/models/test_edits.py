import numpy as np
import pytest

from firmware_model.runtime.model import Model
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.writer import write_tflite
from npusim import Simulator
from npusim.models.edits import host
from npusim.models.edits.channels import choosers_of, narrowed
from npusim.models.edits.weights import pruned, weights_of
from tests.firmware_model.tflm.operators import Cases
from tests.support.builds import saved
from tests.support.scenarios import conv, network, write_scenario


@pytest.fixture
def graph_of(tmp_path):
    def build(*layers):
        target = write_scenario(tmp_path / "m.toml", {"network": network(*layers)})
        return read_tflite(Simulator(target, npu="none").workloads[0].binary).subgraphs[0]

    return build


def outputs(graph, folder):
    simulator = Simulator(saved(folder, Model((graph,))), npu="none")
    return simulator.run(["random:1"]).outputs


def operand_shapes(graph):
    return [
        [graph.tensors[i].shape for i in each.inputs + each.outputs] for each in graph.operators
    ]


def residual(channels):
    return (
        conv("stem", channels),
        {"type": "depthwise", "name": "spatial", "kernel": 3},
        conv("mix", channels, kernel=1),
        {"type": "add", "name": "sum", "input": ["stem", "mix"]},
        {"type": "fully_connected", "name": "classes", "units": 5},
    )


def test_narrowing_gives_the_shapes_of_the_model_that_is_built_narrow(graph_of, tmp_path):
    wide = graph_of(*residual(17))
    tied = choosers_of(wide)[wide.operators[0].outputs[0]]
    assert tied == {0, 2}
    narrow = narrowed(wide, dict.fromkeys(tied, 16))
    assert operand_shapes(narrow) == operand_shapes(graph_of(*residual(16)))
    assert outputs(narrow, tmp_path)[0].size == 5


def test_neither_one_side_of_a_sum_nor_an_output_is_narrowed(graph_of):
    wide = graph_of(*residual(17))
    assert narrowed(wide, {0: 16}) is None
    assert narrowed(wide, {len(wide.operators) - 1: 4}) is None


def test_pruning_keeps_the_larger_half(graph_of):
    dense = graph_of(conv("only"))
    before, after = (weights_of(g.operators[0], g).values for g in (dense, pruned(dense, [0])))
    assert np.count_nonzero(after) == before.size // 2
    assert np.abs(before[after == 0]).max() <= np.abs(after[after != 0]).min()


@pytest.mark.parametrize("keys", [{"kernel": 7, "stride": 4}, {"kernel": 2, "stride": 5}])
def test_borders_of_its_own_leave_a_convolutions_values_as_they_are(graph_of, tmp_path, keys):
    same = graph_of(conv("first"), conv("second", **keys))
    valid = host.with_own_padding(same, [1])
    assert np.array_equal(outputs(valid, tmp_path)[0], outputs(same, tmp_path)[0])


def test_a_float_layer_runs_on_the_npu_once_it_is_quantised(tmp_path):
    graph = host.as_int8(Cases("float32", 0).models()["CONV_2D"]().subgraphs[0])
    layers = Simulator(saved(tmp_path, write_tflite(Model((graph,))))).estimate().layers
    assert [(each.operator, each.unit) for each in layers] == [("CONV_2D", "npu")]


def test_an_operator_that_is_left_out_leaves_its_operands_as_ends(graph_of, tmp_path):
    graph = graph_of(conv("first"), conv("second", 8), conv("third", 4))
    model = read_tflite(write_tflite(Model((host.without(graph, [1]),))))
    assert [each.shape[-1] for each in model.inputs] == [8, 8]
    assert [each.name for each in model.outputs] == ["third", "first"]
