import runpy
from dataclasses import replace
from statistics import mean, median

import pytest

from firmware_model.hal import Routine, Work
from npusim import Simulator
from npusim.host.cost import CORES, operator_cost

CONVOLUTION = Work("CONV_2D", macs=4096 * 144, elements=4096, window=9, channels=16)
CPUS = ["cortex-m4", "cortex-m33", "cortex-m7", "cortex-m55", "cortex-m85"]


@pytest.fixture
def accuracy(request):
    return runpy.run_path(str(request.config.rootpath / "benchmarks/host_accuracy.py"))


def test_the_error_on_whole_cmsis_nn_models_has_not_grown(accuracy, corpus):
    rows = [row for row in accuracy["whole_models"](corpus) if row.uses_cmsis_nn]
    errors = [abs(row.error) for row in rows]
    assert max(errors) < 0.193 and mean(errors) < 0.065


def test_the_error_to_expect_is_that_on_a_network_left_out_of_the_fit(accuracy, corpus):
    rows = [row for row in accuracy["whole_models"](corpus) if row.uses_cmsis_nn]
    errors = [100 * abs(row.error) for row in accuracy["left_out"](rows, lambda row: row.subject)]
    stated = Simulator(corpus / "source/mlperf_kws/model.tflite", npu="none").estimate().confidence
    assert round(mean(errors)) == stated.typical_error_percent
    assert round(max(errors)) == stated.worst_error_percent


def test_the_cores_have_the_figures_that_the_measurements_give(accuracy, corpus):
    rows = [row for row in accuracy["whole_models"](corpus) if row.uses_cmsis_nn]
    for cpu in ("cortex-m4", "cortex-m33", "cortex-m85"):
        best = accuracy["fitted"]([row for row in rows if row.cpu == cpu])
        for name in ("library_pace", "window_pace", "weight_byte"):
            assert getattr(CORES[cpu], name) == pytest.approx(getattr(best, name), abs=0.01)


def test_the_error_on_single_layers_has_not_grown(accuracy, corpus):
    rows = accuracy["layers"](corpus)
    assert max(abs(row.error) for row in rows if "CONV" in row.subject) < 0.03
    assert median(abs(row.error) for row in rows) < 0.03


def test_a_convolution_is_faster_on_each_larger_core():
    m4, m33, *larger = (operator_cost(CONVOLUTION, cpu).cycles for cpu in CPUS)
    cycles = [min(m4, m33), *larger]
    assert cycles == sorted(set(cycles), reverse=True)


@pytest.mark.parametrize("cpu", CPUS)
def test_wider_types_cost_more(cpu):
    works = [replace(CONVOLUTION, dtype=dtype) for dtype in ("int8", "int16", "float32")]
    narrow, wide, real = (operator_cost(work, cpu).cycles for work in works)
    assert narrow < wide < real


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("kind", [Routine.COPY, "RESHAPE", "CONV_2D", "MAX_POOL_2D", "Unheard of"])
def test_nothing_is_free_and_more_costs_more(kind, cpu):
    large = Work(kind, macs=1000, elements=100, size_bytes=100)
    assert 0 < operator_cost(Work(kind), cpu).cycles < operator_cost(large, cpu).cycles


def test_a_cortex_m85_quantises_a_float_as_fast_as_the_ra8p1_was_measured_to():
    work = Work("QUANTIZE", elements=3072, dtype="float32")
    assert operator_cost(work, "cortex-m85").cycles / 3072 == pytest.approx(23, rel=0.05)


@pytest.mark.parametrize(
    ("work", "cpu", "rough"),
    [
        (CONVOLUTION, "cortex-m4", False),
        (CONVOLUTION, "cortex-m7", True),
        (replace(CONVOLUTION, dtype="int16"), "cortex-m55", False),
        (replace(CONVOLUTION, is_portable=True), "cortex-m55", False),
        (replace(CONVOLUTION, is_portable=True), "cortex-m4", True),
        (replace(CONVOLUTION, dtype="float32", variant="integer weights"), "cortex-m55", True),
        (replace(CONVOLUTION, kind="aten::convolution", like="CONV_2D"), "cortex-m55", True),
        (Work("TANH"), "cortex-m55", False),
        (Work("TANH"), "cortex-m85", True),
        (Work("SQRT", dtype="int8"), "cortex-m55", True),
        (Work("TILE"), "cortex-m55", True),
    ],
)
def test_a_cost_is_rough_without_a_count_or_a_measured_pace(work, cpu, rough):
    assert operator_cost(work, cpu).rough == rough
