"""Ranges, limits that are too close to call, and energy."""

import pytest

from npusim import BadInput, Network, Simulator
from npusim.findings import Kind
from tests.support.scenarios import SMALL, write_scenario

POWERS = {"platform.npu_active_mw": 100, "platform.cpu_active_mw": 30, "platform.idle_mw": 2}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("small") / "small.toml", {"network": SMALL})


@pytest.mark.parametrize(
    ("preset", "evidence", "words"),
    [
        ("corstone-300", "reference system", None),
        ("himax-we2", "measured", None),
        ("nuvoton-m55m1", "fitted only", "only on the networks that it was fitted to"),
        ("infineon-psoc-edge", "unmeasured", "itself is unmeasured"),
    ],
)
def test_a_result_says_what_its_board_was_held_against(cli, small, preset, evidence, words):
    result = cli("run", small, "--platform", preset, "--timing-only", "--json", "-").json
    low, high = result["latency_range_ms"]
    assert low < result["latency_ms"] < high and result["confidence"]["evidence"] == evidence
    assert [words in each for each in result["confidence"]["caveats"]] == [True] * bool(words)
    shown = "(on a board, " in cli("run", small, "--platform", preset, "--timing-only").out
    assert shown == (preset != "corstone-300")


@pytest.mark.parametrize("key", ["threshold_ms", "jobs.0.deadline_ms"])
def test_a_limit_inside_the_range_is_too_close_to_call(key):
    simulator = Simulator(Network(**SMALL), "himax-we2")
    result = simulator.estimate()
    low, high = result.latency_range_ms
    for limit_ms in 0.99 * low, 1.01 * low, 0.99 * high, 1.01 * high:
        checks = simulator.with_settings({key: limit_ms}).estimate().checks
        [check] = (each for each in checks if each.kind in (Kind.THRESHOLD, Kind.DEADLINE))
        assert check.is_close == ("too close to call" in check.detail) == (low < limit_ms < high)
        assert check.passed == (result.latency_ms <= limit_ms)


def test_energy_is_each_given_power_for_its_time(small):
    result = Simulator(small, "himax-we2", settings=POWERS | {"jobs.0.period_ms": 10}).estimate()
    npu_ms, cpu_ms = result.npu.active_cycles / 400e3, result.host.cycles / 400e3
    assert result.to_json()["energy_uj"] == pytest.approx(100 * npu_ms + 30 * cpu_ms)
    idle_uj = 2 * (10 - result.latency_ms)
    assert result.to_json()["mean_power_mw"] == pytest.approx(
        (result.energy_uj + idle_uj) / 10, 1e-3
    )
    assert not any("energy" in note for note in result.notes)


def test_without_powers_there_is_no_energy(cli, small):
    options = "--timing-only", "--set", "jobs.0.period_ms=10"
    assert not {"energy_uj", "mean_power_mw"} & set(cli("run", small, *options, "--json", "-").json)
    assert "energy" not in cli("run", small, *options).out


def test_a_power_that_is_missing_or_below_idle_is_named(small):
    result = Simulator(small, settings={"platform.npu_active_mw": 100}).estimate()
    assert any("leaves out platform.cpu_active_mw" in note for note in result.notes)
    with pytest.raises(BadInput, match=r"cpu_active_mw.*below idle_mw"):
        Simulator(small, settings=POWERS | {"platform.cpu_active_mw": 1})
