"""The error against measured runs must not grow. docs/accuracy.md has the figures."""

from functools import cache

import pytest

from benchmarks.measurements import median_and_worst, read_measurements

LIMITS_PERCENT = {  # median and worst
    "U55 FVP, stock": (0.6, 2),
    "U55 FVP, adapters off": (0.5, 3),
    "U55 FVP, sweeps": (1, 1.5),
    "U65 FVP, stock": (1, 2),
    "U65 FVP, adapters off": (1.5, 3),
    "U65 FVP, sweeps": (1, 1.5),
    "U85 FVP, stock": (1.8, 5),
    "U85 FVP, sweeps": (2.8, 12),
    "U85 FPGA, stock": (1, 2.5),
    "U85 FPGA, pass-through": (4, 7.5),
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
