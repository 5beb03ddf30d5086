import numpy as np
import pytest

from npusim import BadInput, Simulator
from npusim.program.operations import Convolution
from tests.support import tosa_graphs
from tests.support.tosa import Graph

U85S = [f"ethos-u85-{macs}" for macs in (128, 256, 512, 1024, 2048)]
GRAPHS = [
    name
    for name, value in vars(tosa_graphs).items()
    if getattr(value, "__module__", "") == tosa_graphs.__name__ and not name.startswith("_")
]
CASES = [(name, U85S[number % len(U85S)]) for number, name in enumerate(GRAPHS)]
CASES += [(name, "ethos-u55-64") for name in ("rescales", "tables", "matmul", "transposes")]
CASES += [(name, "ethos-u65-512") for name in ("rescales", "reductions", "copies", "pools")]


@pytest.mark.parametrize(("name", "npu"), CASES)
def test_equals_the_tosa_reference_model(name, npu, tmp_path):
    graph = Graph()
    results = getattr(tosa_graphs, name)(graph)
    result = Simulator(graph.write(results, tmp_path), npu=npu).run(graph.inputs)
    assert result.passed
    for ours, theirs in zip(result.outputs, graph.reference(results, tmp_path), strict=True):
        np.testing.assert_array_equal(ours.ravel(), theirs.ravel())


@pytest.mark.parametrize("npu", U85S)
def test_both_weight_formats_with_and_without_sparsity_equal_the_reference(npu, tmp_path):
    graph = Graph()
    results = tosa_graphs.weights_of_every_format(graph) + tosa_graphs.sparse_convolutions(graph)
    # Vela chooses the fast format only where memory can keep up with it.
    simulator = Simulator(graph.write(results, tmp_path), npu=npu, memory_mode="Sram_Only")
    for ours, theirs in zip(
        simulator.infer(graph.inputs), graph.reference(results, tmp_path), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
    computes = [
        getattr(op, "compute", None) for op in simulator.workloads[0].programs[0].operations()
    ]
    weights = [each.weights for each in computes if isinstance(each, Convolution)]
    assert any(each.fast_format for each in weights)
    assert {each.sparse for each in weights} == {False, True}


@pytest.fixture
def loop(tmp_path):
    graph = Graph()
    return graph.write(tosa_graphs.loop(graph), tmp_path), graph.inputs[1]


def test_a_loops_time_follows_its_data_and_a_timing_only_run_says_that_it_cannot(loop):
    simulator = Simulator(loop[0], npu=U85S[0])
    never, twice, often = (simulator.run([np.int32([n]), loop[1]]) for n in (0, 2, 9))
    assert never.npu.active_cycles < twice.npu.active_cycles < often.npu.active_cycles
    assert not any("branches on data" in note for note in often.notes)
    estimate = simulator.estimate()
    assert estimate.npu.active_cycles == never.npu.active_cycles
    assert any("branches on data" in note for note in estimate.notes)


def test_an_endless_loop_meets_the_step_limit(loop):
    simulator = Simulator(loop[0], npu=U85S[0], settings={"limits.stream_steps": 1000})
    with pytest.raises(BadInput, match=r"limits\.stream_steps"):
        simulator.infer([np.int32([2**31 - 1]), loop[1]])
