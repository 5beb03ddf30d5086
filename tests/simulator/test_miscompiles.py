"""Each known fault of Vela fails, and its way round gives TFLite Micro's outputs."""

import subprocess
import sys

import numpy as np
import pytest

from npusim import Simulator
from npusim.findings import Kind, Severity
from npusim.models import vela_faults as known
from npusim.simulator.findings.miscompiles import known_miscompiles
from npusim.simulator.verification.inputs import positive, seeded_inputs
from tests.firmware_model.tflm.graphs import (
    constant,
    delay_line,
    options,
    side_by_side,
    single,
    tensor,
)
from tests.support import tosa_graphs
from tests.support.builds import saved
from tests.support.reference import run_tflm
from tests.support.tosa import Graph
from tests.support.vela_faults import (
    MAP,
    accumulating,
    activation,
    convolving,
    copying,
    delaying,
    dividing,
    in_series,
    inverse_root,
    padded_convolution,
    pooled_to_uint8,
    reducing,
    rescaled_relu6,
    reshaping,
    resizing,
    selecting,
    summing,
)

pytestmark = pytest.mark.filterwarnings("ignore::npusim.FailedCheck")

U55, U85 = "ethos-u55-128", "ethos-u85-256"
# For each fault: an NPU, a model that meets it, and the number of the layer to name.
FAULTY = {
    "NARROW_BIAS": (U85, convolving(MAP, gain=0.3, dtype="int16"), 0),
    "DROPPED_AXIS": (
        U55,
        in_series(reducing("REDUCE_MIN", MAP, [3]), reshaping((1, 5, 6, 1), (1, 30))),
        0,
    ),
    "UNSCALED_DIV": (U85, dividing(), 0),
    "SEVERAL_AXES": (U55, in_series(reshaping((30, 8), MAP), summing(MAP, [1, 2], 9.0)), 1),
    "FORCED_CENTRES": (U85, resizing(8, (3, 3)), 0),
    "FOLDED_PAD": (U55, padded_convolution(shown=[0]), 0),
    "CLAMPED_UINT8": (U55, pooled_to_uint8(), 1),
    "EARLY_ASSIGN": (U85, delay_line(), 2),
    "EARLY_ASSIGN on the host": (U55, delaying(), 1),
    "LATE_START": (U55, accumulating(first=9), 1),
    "NARROW_MASK": (U85, selecting(shown=(2, 3)), 1),
    "COARSE_RSQRT": (U55, inverse_root("int16"), 0),
}
WAYS_ROUND = [
    convolving(MAP, gain=0.3, dtype="int16", bias="int64"),
    in_series(
        reducing("REDUCE_MIN", MAP, [2]), copying((1, 5, 1, 8)), reshaping((1, 5, 1, 8), (1, 5, 8))
    ),
    single("MUL", [activation(), constant([64], "int8", 2**-7)], [activation()], options("Mul")),
    single("DIV", [tensor(MAP, "float32")] * 2, [tensor(MAP, "float32")], options("Div")),
    in_series(reducing("SUM", MAP, [1]), reducing("SUM", (1, 1, 6, 8), [2])),
    in_series(reshaping(MAP, (1, 30, 8)), reducing("SUM", (1, 30, 8), [1])),
    resizing(8, (3, 3), halfPixelCenters=True),
    resizing(8, (15, 18)),
    padded_convolution(shown=[]),
    pooled_to_uint8(ends="int8"),
    inverse_root("int8"),
]
# These fit a pattern, or nearly, and Vela gets them right.
LOOKALIKES = [
    reducing("REDUCE_MAX", MAP, [1, 2], keeps=False),
    reducing("SUM", MAP, [1, 0]),
    pooled_to_uint8(zero_point=-1),
    resizing(8, alignCorners=True),
]


def tried(path, npu):
    """The findings, and whether the outputs are TFLite Micro's."""
    simulator = Simulator(path, npu=npu)
    inputs = list(map(positive, seeded_inputs(simulator.inputs, 0), simulator.inputs))
    pairs = zip(simulator.infer(inputs), run_tflm(path.read_bytes(), inputs), strict=True)
    return known_miscompiles(simulator.workloads[0]), all(np.array_equal(*each) for each in pairs)


@pytest.mark.parametrize("name", FAULTY)
def test_a_known_fault_fails_with_its_layer_and_its_way_round(name, tmp_path):
    (npu, model, layer), fault = FAULTY[name], getattr(known, name.split()[0])
    (finding,), is_exact = tried(saved(tmp_path, model), npu)
    assert not is_exact
    assert (finding.kind, finding.passed, finding.fix) == (Kind.MISCOMPILE, False, fault.way_round)
    assert f"layer {layer}" in finding.detail


@pytest.mark.parametrize("npu", [U55, U85])
def test_the_ways_round_and_the_lookalikes_are_exact_and_pass(npu, tmp_path):
    on_this_npu = [selecting(shown=(4, 3))] if npu == U85 else [dividing(), resizing(8, (3, 3))]
    model = side_by_side([*WAYS_ROUND, *LOOKALIKES, *on_this_npu])
    assert tried(saved(tmp_path, model), npu) == ([], True)


@pytest.mark.parametrize("options", [(), ("--timing-only",)], ids=str)
def test_a_run_fails_and_still_gives_its_result(cli, tmp_path, options):
    npu, model, _ = FAULTY["SEVERAL_AXES"]
    done = cli("run", saved(tmp_path, model), "--npu", npu, *options, "--json", "-")
    (check,) = (each for each in done.json["checks"] if each["name"] == "miscompile")
    assert (done.status, check["passed"]) == (1, False)
    assert "layer 1 (SUM 'tensor 5')" in check["detail"]


@pytest.mark.parametrize(
    "name", ["NARROW_BIAS", "UNSCALED_DIV", "FOLDED_PAD", "CLAMPED_UINT8", "NARROW_MASK"]
)
def test_some_faults_show_in_a_file_that_came_compiled(name, tmp_path):
    npu, model, _ = FAULTY[name]
    binary = Simulator(saved(tmp_path, model), npu=npu).workloads[0].binary
    (finding,) = known_miscompiles(Simulator(saved(tmp_path, binary, "built.tflite")).workloads[0])
    fault = known.UNWRITTEN_OUTPUT if name == "FOLDED_PAD" else getattr(known, name)
    assert (finding.passed, finding.fix) == (False, fault.way_round)


def test_a_relu6_that_rescales_is_right_on_the_npu_and_gets_a_note(tmp_path):
    path = saved(tmp_path, rescaled_relu6())
    (finding,), is_exact = tried(path, U55)
    assert (finding.severity, is_exact) == (Severity.NOTE, False)
    assert "layer 0 (RELU6" in finding.detail
    given = np.arange(-120, 120, dtype=np.int8).reshape(MAP)
    (output,) = Simulator(path, npu=U55).infer([given])
    assert np.abs((output + 128.0) - (given * 0.1).clip(0, 6) / 0.03).max() < 1


def test_a_model_without_a_suspect_imports_none_of_the_machinery(tmp_path):
    script = "import sys, npusim; npusim.Simulator(sys.argv[1]).estimate(); print(*sys.modules)"
    command = sys.executable, "-c", script, saved(tmp_path, convolving(MAP))
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "npusim.simulator.findings.miscompiles" in modules
    assert "npusim.simulator.verification.trial" not in modules


def shown_mask(g):
    x, y = g.input("1x4x9xi32", -3, 3), g.input("1x4x9xi32", -3, 3)
    mask = g.op("greater", [x, y], "1x4x9xi1")
    return [mask, g.op("select", [g.op("logical_not", [mask], mask.type), x, y], x.type)]


def casts_that_fit(g):
    x = g.input("1x4x9xi16")
    bounds = "min_val = -99 : i16, max_val = 99 : i16, nan_mode = #tosa.nan_mode<PROPAGATE>"
    clamped, widened = g.op("clamp", [x], x.type, bounds), g.op("cast", [x], "1x4x9xi32")
    return [g.op("cast", [clamped], "1x4x9xi8"), g.rescale(widened, "i8", 1 << 30, 30)]


@pytest.mark.parametrize(
    ("build", "npu", "fault"),
    [
        (shown_mask, U85, known.NARROW_MASK),
        (tosa_graphs.select, U85, None),
        (tosa_graphs.wrapping_casts, U55, known.SATURATING_CAST),
        (tosa_graphs.wrapping_casts, U85, None),
        (casts_that_fit, U55, None),
    ],
)
def test_a_tosa_graph_fails_when_it_leaves_the_tosa_reference_model(build, npu, fault, tmp_path):
    graph = Graph()
    results = build(graph)
    simulator = Simulator(graph.write(results, tmp_path), npu=npu)
    pairs = zip(simulator.infer(graph.inputs), graph.reference(results, tmp_path), strict=True)
    assert all(np.array_equal(ours.ravel(), theirs.ravel()) for ours, theirs in pairs) == (
        not fault
    )
    findings = [(each.passed, each.fix) for each in known_miscompiles(simulator.workloads[0])]
    assert findings == ([(False, fault.way_round)] if fault else [])
