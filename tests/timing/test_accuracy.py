"""The error against measured runs must not grow. docs/accuracy.md has the figures."""

import csv
import runpy
from functools import cache
from pathlib import Path

import pytest

from benchmarks.measurements import median_and_worst, read_measurements
from npusim.timing.stream_timing import MACS
from tests.support.timing import Kernels

LIMITS_PERCENT = {  # median and worst
    "U55 FVP, stock": (0.5, 2),
    "U55 FVP, adapters off": (0.5, 3),
    "U55 FVP, sweeps": (0.9, 1.7),
    "U65 FVP, stock": (0.9, 2.5),
    "U65 FVP, adapters off": (1.5, 2.7),
    "U65 FVP, sweeps": (1.7, 1.7),
    "U85 FVP, stock": (1.5, 5),
    "U85 FVP, sweeps": (2, 8),
    "U85 FPGA, stock": (1.4, 2.5),
    "U85 FPGA, pass-through": (4, 5.2),
}
U55_AND_U65, U85 = ("U55", "U65"), ("U85",)
# The factors that benchmarks/refit.py puts on the constants when it fits them without a network,
# and the limits of the median and worst error on that network. Run it again if a constant changes.
# MobileNetV2 is not here: it is the slowest by far, and has much the same error as when fitted.
WITHOUT_JOB_CYCLES = {"job_cycles": 0, "command_buffer_bytes": 4}
LEFT_OUT = [
    (
        U55_AND_U65,
        "kws",
        WITHOUT_JOB_CYCLES | {"dma_buffer_bytes": 0.5, "input_jobs_ahead": 1.5},
        (0.8, 3.7),
    ),
    (
        U55_AND_U65,
        "rnnoise",
        WITHOUT_JOB_CYCLES | {"short_burst_bytes": 2, "input_jobs_ahead": 0.75},
        (0.9, 5.3),
    ),
    (U55_AND_U65, "yolo", WITHOUT_JOB_CYCLES, (1.2, 3.2)),
    (U85, "kws", {"job_cycles": 2, "command_buffer_bytes": 2}, (2.1, 6)),
    (U85, "rnnoise", {}, (2.1, 8)),
    (U85, "yolo", {"command_buffer_bytes": 2, "added_latency_cycles": 2}, (1.2, 3.5)),
]
COUNTER_TOLERANCES = {"MAC_ACTIVE": 0.005, "AO_ACTIVE": 0.02, "WD_ACTIVE": 0.22}


@cache
def runs(corpus, group):
    """Each measurement, with the estimated ACTIVE cycles and counters."""
    rows = [row for row in read_measurements(corpus) if row.group == group]
    npus = (row.simulator().estimate().npu for row in rows)
    return [(row, npu.active_cycles, npu.pmu) for row, npu in zip(rows, npus, strict=True)]


@pytest.mark.parametrize("group", LIMITS_PERCENT)
def test_active_cycles_are_as_close_as_documented(corpus, group):
    errors = [row.error_percent(cycles) for row, cycles, _ in runs(corpus, group)]
    typical, worst = median_and_worst(errors)
    assert typical <= LIMITS_PERCENT[group][0]
    assert worst <= LIMITS_PERCENT[group][1]


@pytest.mark.parametrize(("families", "network", "factors", "limits"), LEFT_OUT)
def test_a_network_that_was_left_out_of_the_fit_is_as_close_as_documented(
    corpus, monkeypatch, families, network, factors, limits
):
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(benchmarks)
    modelled = [row for row in read_measurements(corpus) if row.measured_on != "silicon"]
    own = [row for row in modelled if row.family in families and row.network.startswith(network)]
    rows = runpy.run_path(str(benchmarks / "refit.py"))["Rows"](own)
    errors = [row.error_percent(rows.cycles(row, list(factors.items()))) for row in own]
    typical, worst = median_and_worst(errors)
    assert typical <= limits[0]
    assert worst <= limits[1]


@pytest.mark.parametrize("group", [group for group in LIMITS_PERCENT if "stock" in group])
def test_beats_are_exact_and_the_units_counters_close(corpus, group):
    for row, _, pmu in runs(corpus, group):
        assert row.counters
        for event, count in row.counters.items():
            tolerance = COUNTER_TOLERANCES.get(event, 0)
            assert pmu[event] == pytest.approx(count, rel=tolerance, abs=0), (row.name, event)


def test_mac_active_is_that_of_fully_connected_layers_on_silicon(corpus):
    with (corpus / "timing" / "alif_e7_fc_sweep.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        size, side = row["fixed_dimension"].split("_")
        inputs, outputs = (int(size), int(row["swept_neurons"]))[:: 1 if side == "input" else -1]
        timing = Kernels("ethos-u55-256").conv((1, 1, outputs), inputs, block=(2, 2, 32)).timing()
        assert timing.unit_cycles[MACS] == float(row["mac_active_median"])
