import runpy
from dataclasses import replace
from statistics import mean

import pytest

from firmware_model.hal import Routine, Work
from npusim.host.cost import operator_cost

CPUS = ["cortex-m4", "cortex-m33", "cortex-m7", "cortex-m55", "cortex-m85"]
CONVOLUTION = Work("CONV_2D", macs=4096 * 144, elements=4096, window=9, channels=16)


@pytest.fixture
def accuracy(request):
    return runpy.run_path(str(request.config.rootpath / "benchmarks/host_accuracy.py"))


def test_the_error_on_whole_cmsis_nn_models_has_not_grown(accuracy, corpus):
    errors = [abs(row.error) for row in accuracy["whole_models"](corpus) if row.uses_cmsis_nn]
    assert max(errors) < 0.20
    assert mean(errors) < 0.07


def test_the_error_on_single_layers_has_not_grown(accuracy, corpus):
    assert max(abs(row.error) for row in accuracy["layers"](corpus)) < 0.03


def test_a_convolution_is_faster_on_each_larger_core():
    cycles = [operator_cost(CONVOLUTION, cpu).cycles for cpu in CPUS]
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


@pytest.mark.parametrize(
    ("work", "cpu", "rough"),
    [
        (CONVOLUTION, "cortex-m4", False),
        (CONVOLUTION, "cortex-m7", True),
        (replace(CONVOLUTION, dtype="int16"), "cortex-m55", True),
        (Work("TANH"), "cortex-m55", False),
        (Work("TANH"), "cortex-m85", True),
        (Work("ADD", broadcasts=True), "cortex-m55", True),
        (Work("GATHER"), "cortex-m55", True),
    ],
)
def test_a_cost_is_rough_without_a_measurement_of_its_operator_type_and_cpu(work, cpu, rough):
    assert operator_cost(work, cpu).rough == rough
