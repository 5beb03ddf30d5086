"""A board's logs as measurements. A changed platform prints them, and its values are found."""

import pytest

import npusim
from npusim import Simulator
from npusim.config.platform_files import resolve_platform
from npusim.studies.calibrate.from_logs import LogReading
from npusim.studies.calibrate.measurements import Pairing
from npusim.studies.calibrate.timed import TimedModel
from tests.support.builds import saved
from tests.support.scenarios import HOSTED, SMALL, write_scenario

BOARD = "himax-we2"
NETWORKS = {
    "small": SMALL,
    "hosted": HOSTED,
    "dense": {"input": [256], "layers": [{"type": "fully_connected", "units": 256}]},
    "tiny": {"input": [16], "layers": [{"type": "fully_connected", "units": 16}]},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")

    def compiled(name):
        path = write_scenario(folder / "s.toml", {"network": NETWORKS[name]})
        return saved(folder, Simulator(path, BOARD).workloads[0].binary, f"{name}.tflite")

    return {name: compiled(name) for name in NETWORKS}


def printed(model, log_format, **keys):
    settings = {f"platform.{key}": value for key, value in keys.items()}
    return Simulator(model, BOARD, settings=settings | {"log_format": log_format}).run().uart


def written(path, *texts):
    path.write_text("".join(texts), encoding="utf-8", newline="")
    return path


def read(tmp_path, text, *models):
    log = written(tmp_path / "uart.log", text)
    pairs = [Pairing("uart.log", model, (), log) for model in models]
    return LogReading(log, {pair: TimedModel(pair, {"platform.preset": BOARD}) for pair in pairs})


def figures(reading):
    return {(each.model.stem, each.metric): each.value for each in reading.measurements}


def alif(*times_ms):
    return "".join(f"Inference time = {each:.3f} ms\n" for each in times_ms)


def test_the_hosts_terms_are_recovered_from_logs_of_two_formats(cli, models, tmp_path):
    truth = {
        "driver.setup_cycles": 30_000,
        "driver.start_cycles": 6_000,
        "driver.cache_cycles_per_kib": 900,
        "host_operator_scale": 1.7,
        "memories.flash.bytes_per_cycle": 0.9,
    }
    files = []
    for name, model in models.items():
        for form in "mlek", "core-22.11":
            files.append(written(tmp_path / f"{name}-{form}.log", printed(model, form, **truth)))
        files.append(model)
    done = cli("calibrate", *files, "--platform", BOARD, "-o", tmp_path / "board.toml")
    assert done.status == 0, done.out + done.err
    fitted = resolve_platform({"preset": str(tmp_path / "board.toml")})
    driver, flash = fitted.driver, fitted.memories["flash"]
    found = driver.setup_cycles, driver.start_cycles, driver.cache_cycles_per_kib
    found += fitted.host_operator_scale, flash.bytes_per_cycle
    assert found == pytest.approx(tuple(truth.values()), rel=0.03)
    assert fitted.fitted_only
    result = Simulator(models["small"], tmp_path / "board.toml").estimate()
    assert result.confidence.evidence == "fitted only"


def test_the_round_trip_under_linux_is_recovered(models, tmp_path):
    linux = {"platform.runtime": "litert", "platform.driver.round_trip_us": 70}
    slower = linux | {"platform.driver.round_trip_us": 400}
    rows = ["model,npu_cycles,UART log"]
    for name in "tiny", "dense", "small":
        result = Simulator(models[name], BOARD, settings=slower).estimate()
        timings = (
            f"Inference timings in us: Init: 9, Inference (avg): {1e3 * result.latency_ms:g}\n"
        )
        written(tmp_path / f"{name}.txt", timings)
        rows += f"{models[name]},,{name}.txt", f"{models[name]},{result.npu.active_cycles},"
    found = npusim.calibrate(written(tmp_path / "m.csv", "\n".join(rows)), BOARD, settings=linux)
    assert found.systems[0].changes == {("driver", "round_trip_us"): pytest.approx(400, rel=0.02)}
    remarks = {each["name"]: each["detail"] for each in found.to_json()["parameters"]}
    assert remarks["host operators"] == "no model has an operator on the host"


def test_a_warm_up_a_failure_and_a_cut_end_are_left_out(models, tmp_path):
    good = printed(models["small"], "core-22.11")
    cold = printed(models["small"], "core-22.11", **{"driver.setup_cycles": 900_000})
    failed = "E: Invoke failed for inference: job=small (inference_process.cpp:186)\n"
    text = cold + good + failed + good + cold[: cold.index("Inference runtime")]
    reading = read(tmp_path, text, models["small"])
    assert figures(reading) == figures(read(tmp_path, good, models["small"]))
    warm_up, left_out = (each.detail for each in reading.findings)
    assert "warm-up" in warm_up
    assert "2 inferences were left out" in left_out


@pytest.mark.parametrize("log_format", ["mlek", "core-22.02"])
def test_a_log_of_several_models_is_shared_out(models, tmp_path, log_format):
    both = models["small"], models["dense"]
    logs = [printed(model, log_format) for model in both]
    first, second = (figures(read(tmp_path, *each)) for each in zip(logs, both, strict=True))
    assert figures(read(tmp_path, logs[1] + logs[0] + logs[1], *both)) == first | second
    assert figures(read(tmp_path, logs[1] + logs[0], both[0])) == first


@pytest.mark.parametrize("log_format", ["mlek", "core-22.02", "core-22.11"])
def test_the_log_of_another_model_is_refused(models, tmp_path, log_format):
    with pytest.raises(npusim.BadInput, match=r"not of dense\.tflite"):
        read(tmp_path, printed(models["tiny"], log_format), models["dense"])


def test_a_garbled_name_does_not_make_the_npus_time_the_hosts(models, tmp_path):
    text = printed(models["hosted"], "core-22.11").replace("ethos-u :", "ethos-\ufffd :")
    with pytest.raises(npusim.BadInput, match="the log has 0 of ethos-u"):
        read(tmp_path, text, models["hosted"])


def test_edge_impulses_time_is_read(models, tmp_path):
    text = "Timing: DSP 3 ms, inference 1250 us, anomaly 0 ms\n"
    reading = read(tmp_path, text, models["small"])
    assert figures(reading) == {("small", "latency_ms"): 1.25}
    assert "nothing in it shows whether it is of small.tflite" in reading.findings[0].detail


def test_a_cpu_counter_that_sleeps_is_not_used(models, tmp_path):
    text = printed(models["dense"], "mlek") + "INFO - CPU ACTIVE: 3000 cycles\n"
    reading = read(tmp_path, text, models["dense"])
    assert {metric for _, metric in figures(reading)} == {"active_cycles", "total_cycles"}
    assert "sleeps" in reading.findings[0].detail


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("hello\n", ["small"], "no cycles and no time"),
        ("Timing: DSP 3 ms, inference 2 ms, anomaly 0 ms\n", ["small"], "too coarse"),
        (alif(1, 9, 1, 9), ["small"], "several models"),
        (alif(9, 1), ["small"], "several models"),
        (alif(1), ["small", "tiny"], "nothing tells"),
        ("INFO - \tMACs/cc:    256\n" + alif(1), ["small"], "the log is from"),
        ("Ethosu delegate: device_name set to x.\n" + alif(1), ["small"], "from ethos-u65-256"),
    ],
)
def test_a_log_that_cannot_be_trusted_is_refused(models, tmp_path, text, names, message):
    with pytest.raises(npusim.BadInput, match=message):
        read(tmp_path, text, *map(models.get, names))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("a.log", "a.log: has no model"),
        ("a.log a.tflite b.txt", "b.txt: has no model"),
        ("a.tflite", "a.tflite: has no log"),
        ("a.cxx b.hh", "a.cxx: has no log"),
    ],
)
def test_a_log_and_a_model_come_together(cli, files, message):
    done = cli("calibrate", *files.split())
    assert done.status == 2
    assert message in done.err
