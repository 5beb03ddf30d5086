import numpy as np
import pytest

from npusim import Simulator
from npusim.config.platform_files import resolve_platform
from npusim.studies.calibrate.fit import fit_few
from tests.firmware_model.tflm.graphs import side_by_side, single, tensor
from tests.support.builds import saved
from tests.support.scenarios import SMALL, network, write_scenario

NETWORKS = {
    "small": SMALL,
    "wide": network({"type": "conv", "filters": 48, "kernel": 3}),
    "dense": {"input": [256], "layers": [{"type": "fully_connected", "units": 256}]},
    "tiny": {"input": [16], "layers": [{"type": "fully_connected", "units": 16}]},
    "thin": network({"type": "conv", "filters": 8, "kernel": 1}) | {"input": [32, 32, 8]},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, layers in NETWORKS.items():
        path = write_scenario(folder / "s.toml", {"network": layers})
        (folder / f"{name}.tflite").write_bytes(Simulator(path, npu="none").workloads[0].binary)
    return {name: folder / f"{name}.tflite" for name in NETWORKS}


def latency_ms(model, platform, **keys):
    settings = {f"platform.{key}": value for key, value in keys.items()}
    return Simulator(model, platform, settings=settings).estimate().latency_ms


def write_csv(path, header, rows):
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def calibrated(cli, path, *options):
    done = cli("calibrate", path, *options, "--json", "-")
    assert done.status == 0, done.err
    return done.json


def assert_reproduced(document):
    for row in document["measurements"]:
        again = latency_ms(row["model"], document["platform_file"], **row["settings"])
        assert again == row["after"]


def test_a_known_platform_is_recovered_and_its_file_gives_the_same_figures(cli, models, tmp_path):
    truth = {
        "memories.flash.bytes_per_cycle": 0.9,
        "memories.sram.bytes_per_cycle": 0.7,
        "driver.setup_cycles": 20_000,
    }
    rows = [(model, latency_ms(model, "himax-we2", **truth)) for model in models.values()]
    path = write_csv(tmp_path / "board.csv", "model,latency_ms", rows)
    document = calibrated(cli, path, "--platform", "himax-we2")
    assert document["error_percent"]["before"]["worst"] > 50
    assert document["error_percent"]["after"]["worst"] < 1
    platform = resolve_platform({"preset": str(tmp_path / "board-platform.toml")})
    assert platform.memories["flash"].bytes_per_cycle == pytest.approx(0.9, rel=0.05)
    assert platform.memories["sram"].bytes_per_cycle == pytest.approx(0.7, rel=0.05)
    overhead = platform.driver.setup_cycles + 2 * platform.driver.cache_cycles
    assert overhead == pytest.approx(20_000, rel=0.05)
    assert platform.origins["memories.flash.bytes_per_cycle"] == "measured: fitted to board.csv"
    assert_reproduced(document)


def test_one_row_moves_one_parameter_and_says_why_not_the_others(cli, models, tmp_path):
    cycles = Simulator(models["dense"], "himax-we2").estimate().npu.active_cycles
    path = write_csv(tmp_path / "m.csv", "model,npu_cycles", [(models["dense"], cycles // 2)])
    done = cli("calibrate", path, "--platform", "himax-we2", "--output", tmp_path / "p.toml")
    assert done.out.count("not determined") == 8 and "stand in" in done.out
    assert "too few models" in done.out
    before, after = (
        resolve_platform({"preset": str(p)}) for p in ("himax-we2", tmp_path / "p.toml")
    )
    assert (after.driver, after.memories["sram"]) == (before.driver, before.memories["sram"])
    fitted = Simulator(models["dense"], tmp_path / "p.toml").estimate().npu.active_cycles
    assert fitted == pytest.approx(cycles / 2, rel=0.01)
    assert after.measured_error_percent is None


def test_a_platform_that_is_right_is_left_alone(cli, models, tmp_path):
    rows = [(model, latency_ms(model, "himax-we2")) for model in models.values()]
    path = write_csv(tmp_path / "m.csv", "model,latency_ms", rows)
    document = calibrated(cli, path, "--platform", "himax-we2")
    assert all(each["after"] == each["before"] for each in document["parameters"])
    assert resolve_platform({"preset": document["platform_file"]}).measured_error_percent


def test_rows_on_two_systems_with_options_are_reproduced(cli, models, tmp_path):
    rows = [
        (models["dense"], npu, weights, 1.5 * latency_ms(models["dense"], "corstone-300", npu=npu))
        for npu, weights in (("ethos-u55-64", ""), ("ethos-u65-256", "EXT"))
    ]
    path = write_csv(tmp_path / "m.csv", "model,npu,weights_in,latency_ms", rows)
    document = calibrated(cli, path, "--set", "platform.npu_mhz=800")
    assert document["error_percent"]["after"]["worst"] < 1
    assert_reproduced(document)


def test_what_every_row_sets_goes_into_the_file(cli, models, tmp_path):
    rows = [(models["dense"], "SRAM", 0.2)]
    path = write_csv(tmp_path / "m.csv", "model,weights_in,latency_ms", rows)
    document = calibrated(cli, path, "--platform", "himax-we2")
    [row] = document["measurements"]
    assert latency_ms(models["dense"], document["platform_file"]) == row["after"]


def test_it_starts_from_an_ini_or_its_own_file_in_another_folder(
    cli, models, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    path = write_csv(tmp_path / "m.csv", "model,latency_us", [(models["dense"], 90)])
    ini = ("--platform", "Arm/vela.ini:Ethos_U65_High_End", "--memory-mode", "Dedicated_Sram_256KB")
    first = calibrated(cli, path, *ini, "--output", "a/first.toml")
    write_csv(path, "model,latency_us", [(models["dense"], 140)])
    second = calibrated(cli, path, "--platform", "a/first.toml", "--output", "b/second.toml")
    assert second["measurements"][0]["before"] == first["measurements"][0]["after"]
    assert_reproduced(second)
    done = cli("calibrate", path, "--platform", "b/second.toml", "--output", "a/first.toml")
    assert "--output would overwrite an input" in done.err


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("missing.tflite,1", (), "line 2: no such file"),
        ("{},5000", (), "check the unit"),
        ("{},1", ("--npu", "none"), "runs on an NPU"),
        ("{},1", ("--set", "platform.memories.flash.size_kib=1"), "do not fit"),
    ],
)
def test_a_row_that_cannot_be_used_writes_nothing(cli, models, tmp_path, row, options, message):
    path = write_csv(tmp_path / "m.csv", "model,latency_ms", [[row.format(models["dense"])]])
    done = cli("calibrate", path, "--platform", "himax-we2", *options)
    assert (done.status, list(tmp_path.iterdir())) == (2, [path])
    assert message in done.err


def test_of_two_parameters_with_one_effect_only_one_is_fitted():
    slopes = np.array([[1, 0.5, 0], [0.4, 0.2, 1], [0.2, 0.1, 0.3]])
    best = fit_few(
        lambda point: slopes @ (np.array([point.get(n, 0) for n in range(3)]) - [1, 0, -0.5]),
        dict.fromkeys(range(3), (-5, 5)),
    )
    assert best.point == pytest.approx({0: 1, 2: -0.5}, abs=0.01)
    assert "cannot tell" in best.why_undetermined(1)


def test_a_false_minimum_is_left_and_an_equal_rival_is_named():
    def errors(point):  # the slower of two limits decides, and a third is never reached
        slopes = np.array([[1, 1.1, 0], [1, 0.9, 0], [1, 1, 0]])
        limits = slopes * [point.get(n, 0) for n in range(3)]
        return np.logaddexp.reduce(8 * limits, axis=1) / 8 - truth

    bounds, rivals = dict.fromkeys(range(3), (-5, 5)), dict.fromkeys(range(3), 1)
    truth = np.array([2.2, 1.8, 2])
    best = fit_few(errors, bounds, rivals)
    assert (best.point, best.stand_ins) == ({1: pytest.approx(2, abs=0.01)}, {})
    truth = np.full(3, 2.0)
    best = fit_few(lambda point: errors(point)[2:], bounds, rivals)
    assert sorted(*best.stand_ins.items()) == [0, 1]


def test_a_mistyped_row_is_named_and_its_fit_is_not_called_measured(cli, models, tmp_path):
    rows = [
        (model, latency_ms(model, "himax-we2") * (1.6 if name == "small" else 1))
        for name, model in models.items()
    ]
    path = write_csv(tmp_path / "m.csv", "model,latency_ms", rows)
    document = calibrated(cli, path, "--platform", "himax-we2")
    assert "cannot explain" in document["notes"][0] and "line 2" in document["notes"][0]
    origins = resolve_platform({"preset": document["platform_file"]}).origins
    assert "measured: fitted to m.csv" not in origins.values()
    [flash] = [each for each in document["parameters"] if each["name"] == "flash bandwidth"]
    assert "hardly" not in flash["detail"]


def test_a_measured_model_is_not_overwritten(cli, models, tmp_path):
    model = tmp_path / "copy.tflite"
    model.write_bytes(models["dense"].read_bytes())
    path = write_csv(tmp_path / "m.csv", "model,latency_ms", [(model.name, 1)])
    assert "overwrite an input" in cli("calibrate", path, "--output", model).err
    assert model.read_bytes() == models["dense"].read_bytes()


def test_rows_that_no_platform_explains_fail_and_give_no_file(cli, models, tmp_path):
    usual_ms = latency_ms(models["tiny"], "himax-we2")
    rows = [(models["tiny"], factor * usual_ms) for factor in (1, 2, 4, 8)]
    path = write_csv(tmp_path / "m.csv", "model,latency_ms", rows)
    done = cli("calibrate", path, "--platform", "himax-we2", "--json", "-")
    assert (done.status, list(tmp_path.iterdir())) == (1, [path])
    assert done.json["error_percent"]["after"]["median"] > 20
    assert (done.json["platform_file"], len(done.json["measurements"])) == (None, 4)
    assert [(each["name"], each["passed"]) for each in done.json["checks"]] == [("fit", False)]
    (earlier := tmp_path / "board.toml").write_text("# mine")
    done = cli("calibrate", path, "--platform", "himax-we2", "--output", earlier)
    assert (done.status, earlier.read_text()) == (1, "# mine")
    assert all(word in done.out for word in ("Measurements", "Parameters", "FAIL", "no file"))


def test_a_system_that_fits_does_not_hide_one_that_does_not(cli, models, tmp_path):
    def rows(npu, factors):
        usual_ms = latency_ms(models["tiny"], "corstone-300", npu=npu)
        return [(models["tiny"], npu, factor * usual_ms) for factor in factors]

    both = rows("ethos-u55-64", [1] * 5) + rows("ethos-u65-256", [1, 4])
    path = write_csv(tmp_path / "m.csv", "model,npu,latency_ms", both)
    done = cli("calibrate", path, "--json", "-")
    assert done.status == 1 and done.json["error_percent"]["after"]["median"] < 1
    failed = [each["name"] for each in done.json["checks"] if not each["passed"]]
    assert failed == ["fit for ethos-u65-256"]


def test_a_row_that_the_firmware_would_refuse_fails(cli, tmp_path):
    values = tensor((1, 4, 4, 8), "int8", 0.1)
    model = saved(tmp_path, side_by_side([single(n, [values], [values]) for n in ("RELU", "SQRT")]))
    rows = [(model, latency_ms(model, "himax-we2"))]
    path = write_csv(tmp_path / "m.csv", "model,latency_ms", rows)
    done = cli("calibrate", path, "--platform", "himax-we2", "--json", "-")
    [failed] = [each for each in done.json["checks"] if not each["passed"]]
    assert (done.status, done.json["platform_file"]) == (1, None)
    assert "line 2" in failed["name"] and "SQRT" in failed["detail"]


def test_a_platform_file_is_replaced_only_when_it_is_named(cli, models, tmp_path):
    path = write_csv(tmp_path / "board.csv", "model,latency_ms", [("not read.tflite", 1)])
    (edited := tmp_path / "board-platform.toml").write_text("# mine")
    done = cli("calibrate", path)
    assert (done.status, edited.read_text()) == (2, "# mine")
    assert "--output" in done.err  # and not the missing model, which the fit would meet
    write_csv(path, "model,latency_ms", [(models["tiny"], latency_ms(models["tiny"], "himax-we2"))])
    calibrated(cli, path, "--platform", "himax-we2", "--output", edited)
    assert "himax-we2" in edited.read_text()


def test_the_file_of_a_board_that_is_not_named_claims_no_sizes_and_no_error(cli, models, tmp_path):
    path = write_csv(tmp_path / "m.csv", "model,latency_ms", [(models["tiny"], 0.02)])
    file = calibrated(cli, path)["platform_file"]
    assert not resolve_platform({"preset": file}).enforce_sizes
    assert Simulator(models["tiny"], file).estimate().confidence.evidence == "unmeasured"
