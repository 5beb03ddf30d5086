"""The error against measured runs must not grow. docs/accuracy.md has the figures."""

import csv
from functools import cache

import pytest

from benchmarks.measurements import median_and_worst, read_measurements
from npusim.timing.stream_timing import MACS
from tests.support.timing import Kernels

LIMITS_PERCENT = {  # median and worst
    "U55 FVP, stock": (0.6, 2),
    "U55 FVP, adapters off": (0.5, 3),
    "U55 FVP, sweeps": (0.9, 1.7),
    "U65 FVP, stock": (0.7, 2.5),
    "U65 FVP, adapters off": (1.5, 3),
    "U65 FVP, sweeps": (1.7, 1.7),
    "U85 FVP, stock": (1.8, 5.2),
    "U85 FVP, sweeps": (3, 14),
    "U85 FPGA, stock": (0.6, 2),
    "U85 FPGA, pass-through": (3.8, 6.2),
}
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
