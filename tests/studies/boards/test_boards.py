import pytest

import npusim
from npusim import Simulator
from npusim.config.platform_files import preset_names, resolve_platform
from npusim.findings import Kind
from tests.firmware_model.tflm.graphs import single, tensor
from tests.support.builds import saved
from tests.support.scenarios import SMALL, write_scenario


def compiled(folder, layers, npu):
    path = write_scenario(folder / "s.toml", {"network": layers})
    return saved(folder, Simulator(path, npu=npu).workloads[0].binary)


def by_name(found):
    return {(row.platform, row.npu): row for row in found.rows}


@pytest.fixture(scope="module")
def for_u55(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("model"), SMALL, "ethos-u55-128")


def test_a_row_says_what_check_and_run_say(for_u55):
    found = npusim.boards(for_u55, jobs=1)
    assert found.passed
    assert {row.platform for row in found.rows} == set(preset_names())
    of_the_e8 = {row.npu for row in found.rows if row.platform == "alif-ensemble-e8"}
    assert of_the_e8 == set(resolve_platform({"preset": "alif-ensemble-e8"}).npus)
    for row in found.rows:
        assert row.fits == npusim.check(for_u55, row.platform, row.npu).passed
        assert row.fits == (row.npu == "ethos-u55-128") == (row.latency_ms is not None)
        if row.fits:
            alone = Simulator(for_u55, row.platform, row.npu).estimate()
            assert row.latency_ms == alone.latency_ms
            assert row.latency_range_ms == alone.latency_range_ms


def test_a_threshold_marks_each_row_and_decides_the_exit_status(for_u55, cli):
    latency_ms = Simulator(for_u55, "alif-ensemble-he").estimate().latency_ms
    rows = by_name(npusim.boards(for_u55, threshold_ms=0.99 * latency_ms, jobs=1))
    close = rows["alif-ensemble-he", "ethos-u55-128"].to_json()
    assert (close["fits"], close["in_time"], close["too_close_to_call"]) == (True, False, True)
    finished = cli("boards", for_u55, "--threshold-ms", "0.0001", "-j", "1")
    assert finished.status == 1
    assert "in time on 0" in finished.out.splitlines()[0]
    assert max(map(len, finished.out.splitlines())) <= 80


def test_a_model_that_overflows_is_timed_where_it_fits(for_u55):
    model, small = for_u55, {"platform.memories.mram.size_kib": 1}
    row = by_name(npusim.boards(model, small, jobs=1))["alif-ensemble-he", "ethos-u55-128"]
    assert [fault.kind for fault in row.usual_faults] == [Kind.FLASH]
    assert list(row.settings) == ["platform.weights_in"]
    assert npusim.check(model, row.platform, settings=small | row.settings).passed
    moved = Simulator(model, row.platform, settings=small | row.settings).estimate()
    assert row.latency_ms == moved.latency_ms


@pytest.mark.usefixtures("corpus")  # a dozen compiles are too slow for the quick suite
def test_a_source_is_compiled_once_for_each_build_and_a_float_one_fits_nowhere(tmp_path):
    values = tensor((1, 8), "float32")
    totals = {}
    found = npusim.boards(
        saved(tmp_path, single("RELU", [values], [values])),
        progress=lambda stage, _, total: totals.setdefault(stage, total),
    )
    assert not found.passed
    assert all("float32" in row.to_json()["reason"] for row in found.rows)
    assert 0 < totals["compiling"] < len(found.rows)


def test_a_board_that_cannot_be_worked_out_leaves_the_others(for_u55):
    rows = by_name(npusim.boards(for_u55, {"platform.weights_in": "ospi"}, jobs=1))
    assert rows["alif-ensemble-he", "ethos-u55-128"].fits
    lacking = rows["infineon-psoc-edge", "ethos-u55-128"].to_json()
    assert lacking["fits"] is None
    assert "no memory 'ospi'" in lacking["reason"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"platform.npu": "ethos-u55-64"}, "every board"), ({"platform.npu_mz": 1}, "npu_mhz")],
)
def test_a_setting_that_suits_no_board_is_an_error(for_u55, settings, message):
    with pytest.raises(npusim.BadInput, match=message):
        npusim.boards(for_u55, settings)
