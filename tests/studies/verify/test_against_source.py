"""What `check` learns by holding a stream against the model that it was compiled from."""

from dataclasses import replace

import pytest

from npusim import Simulator
from npusim.config.limits import Limits
from npusim.findings import Kind, Severity
from npusim.models.containers import read_container
from npusim.program.stream import Programs
from npusim.studies.verify import hold_against_source
from tests.firmware_model.tflm.graphs import options, side_by_side, single, tensor
from tests.support import tosa_graphs
from tests.support.builds import saved, with_constant_changed
from tests.support.tosa import Graph
from tests.support.vela_faults import (
    MAP,
    accumulating,
    activation,
    branching,
    convolving,
    dividing,
    in_series,
    reducing,
    resizing,
    summing,
)

U55, U85 = "ethos-u55-128", "ethos-u85-256"


def held(path, npu, source=None, **limits):
    """`source` stands in for the model that was really compiled, which plants a fault."""
    simulator = Simulator(path, npu=npu)
    (workload,) = simulator.workloads
    if source:
        workload = replace(workload, file=read_container(source, "source", Limits()))
    (finding,) = hold_against_source(workload, simulator.platform, Programs(), Limits(**limits))
    assert finding.kind is Kind.LAYERS
    return finding


def test_check_fails_a_miscompiled_layer_and_names_the_way_round(cli, tmp_path):
    done = cli("check", saved(tmp_path, summing(MAP, [1, 2], 0.9)), "--json", "-")
    (check,) = (each for each in done.json["checks"] if each["name"] == "layers")
    assert (done.status, check["passed"]) == (1, False)
    assert check["detail"].startswith("layer 0 (SUM 'layer')")
    assert "one axis at a time" in check["fix"]


@pytest.mark.parametrize(("operand", "step"), [(1, 1), (2, 9000)], ids=["weight", "bias"])
def test_a_fault_that_nobody_has_listed_is_caught(tmp_path, operand, step):
    def change(values):
        values[1] += step

    path = saved(
        tmp_path, in_series(reducing("REDUCE_MAX", MAP, [1]), convolving((1, 1, 6, 8), gain=0.1))
    )
    assert held(path, U55).severity is Severity.PASS
    finding = held(path, U55, with_constant_changed(path.read_bytes(), 1, operand, change))
    assert not finding.passed
    assert finding.detail.startswith("layer 1 (CONV_2D 'tensor 6')")


@pytest.mark.parametrize("npu", [U55, U85])
def test_rounding_that_adds_up_in_a_variable_raises_no_alarm(tmp_path, npu):
    finding = held(saved(tmp_path, accumulating()), npu)
    assert finding.severity is Severity.PASS
    assert "rounding" in finding.detail


def test_inside_an_if_magnified_rounding_passes_and_a_fault_does_not(tmp_path):
    rounding = in_series(summing(MAP, [3]), convolving((1, 5, 6, 1), gain=3))
    finding = held(saved(tmp_path, branching(rounding)), U85)
    assert (finding.severity, "rounding" in finding.detail) == (Severity.PASS, True)
    assert not held(saved(tmp_path, branching(resizing(8))), U85).passed


def test_a_comparison_that_rounds_a_near_tie_the_other_way_raises_no_alarm(tmp_path):
    operands = [
        tensor((1, 64, 64, 8), "int8", *each) for each in ((0.045478467, 3), (0.030791469, -9))
    ]
    finding = held(
        saved(tmp_path, single("EQUAL", operands, [tensor((1, 64, 64, 8), "bool")])), U85
    )
    assert (finding.severity, "rounding" in finding.detail) == (Severity.PASS, True)


def test_a_divisor_gets_inputs_that_are_not_zero(tmp_path):
    path = saved(tmp_path, side_by_side([dividing(), convolving(MAP)]))
    assert held(path, U55).severity is Severity.PASS


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (single("mine", [activation()], [activation()], custom_options=b"1"), "not modelled"),
        (
            single(
                "DIV",
                [activation(), replace(tensor((1,), "int8", 0.1), data=bytes(1))],
                [activation()],
                options("Div"),
            ),
            "DIV",
        ),
    ],
    ids=["custom", "zero"],
)
def test_a_source_that_the_reference_cannot_run_is_unchecked(tmp_path, other, reason):
    finding = held(saved(tmp_path, side_by_side([convolving(MAP), other])), U55)
    assert finding.severity is Severity.UNCHECKED
    assert reason in finding.detail


def test_a_model_that_is_too_large_is_unchecked(tmp_path):
    finding = held(saved(tmp_path, convolving((1, 256, 256, 8))), U55, memory_mib=1)
    assert finding.severity is Severity.UNCHECKED
    assert "limits.memory_mib" in finding.detail


def test_a_tosa_graph_is_held_against_the_tosa_reference_model(tmp_path):
    graph = Graph()
    finding = held(graph.write(tosa_graphs.reverses(graph), tmp_path), U85)
    assert finding.severity is Severity.PASS
