import json
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim import Network, Simulator, save_tflite

SCENARIOS = sorted((Path(__file__).parents[2] / "scenarios").glob("*.toml"))
LAYERS = [
    {"type": "conv", "name": "[bold]edges", "filters": 8, "kernel": 3, "activation": "relu"},
    {
        "type": "average_pool",
        "name": "pool",
        "kernel": 3,
        "stride": 2,
        "padding": "same",
        "count_padding": True,
    },
    {"type": "fully_connected", "name": "scores", "units": 10},
]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tflite(Network(input=[8, 8, 3], layers=LAYERS), "my model.tflite")
    return "my model.tflite"


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: path.stem)
def test_every_scenario_runs_and_fits_80_columns(cli, scenario):
    done = cli("run", scenario)
    assert (done.status, done.err) == (0, "")
    assert "crc32" in done.out
    # The firmware's log is shown as it was printed, however long its lines are.
    lines = done.out.partition("\nUART\n")[0].splitlines()
    assert re.match(r".* runs (and fits )?on ", lines[0])
    assert [line for line in lines if len(line) > 80 or line.endswith(" ")] == []


def test_the_first_lines_name_a_failure_and_claim_no_fit_that_was_not_checked(cli, model):
    assert cli("run", model).out.startswith("my model runs on corstone-300.")
    board = "--platform", "corstone-300"
    assert cli("run", model, *board).out.startswith("my model runs and fits on corstone-300.")
    slow = cli("run", model, *board, "--threshold-ms", "0.001").out
    assert slow.startswith("my model fails on corstone-300.\nFailed: threshold.")


def test_a_pipe_follows_columns(cli, model, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    assert max(map(len, cli("run", model, "--timing-only").out.splitlines())) in range(55, 61)


def test_the_host_costs_most_in_the_scenario_that_says_so(cli):
    layers = cli("run", SCENARIOS[0].with_name("host_fallback.toml"), "--json", "-").json["layers"]
    on = {
        unit: sum(each["time_ms"] for each in layers if each["unit"] == unit)
        for unit in ("cpu", "npu")
    }
    assert on["cpu"] > on["npu"] > 0


def test_json_has_the_fixed_keys_and_adds_up(cli, model):
    result = cli("run", model, "--json", "-", "--output-dir", "out").json
    data = Path("out/output0.bin").read_bytes()
    assert result["schema"] == 1
    [check] = result["checks"]
    assert [check[key] for key in ("name", "passed", "detail")] == [
        "firmware",
        True,
        "Invoke succeeded",
    ]
    described = {
        "name": "scores",
        "shape": [1, 10],
        "dtype": "int8",
        "crc32": f"{zlib.crc32(data):08x}",
    }
    assert described.items() <= result["outputs"][0].items()
    assert np.load("out/output0.npy").tobytes() == data
    npu, layers = result["npu"], result["layers"]
    assert (layers[0]["name"], layers[0]["operator"], layers[0]["unit"]) == (
        "[bold]edges",
        "CONV_2D",
        "npu",
    )
    assert (
        sum(layer["cycles"] for layer in layers) == npu["active_cycles"] == npu["pmu"]["NPU_ACTIVE"]
    )
    assert (
        npu["total_cycles"] == npu["active_cycles"] + npu["pmu"]["NPU_IDLE"] > npu["active_cycles"]
    )
    assert npu["pmu"]["AXI0_RD_DATA_BEAT_RECEIVED"] > 0
    assert "ECC_DMA" in npu["pmu_not_modelled"]
    assert not set(npu["pmu"]) & set(npu["pmu_not_modelled"])
    assert result["latency_ms"] == pytest.approx(
        (npu["active_cycles"] + result["host"]["cycles"]) / 500e3
    )


def test_the_same_run_gives_the_same_json_in_another_process(cli, model):
    command = [sys.executable, "-m", "npusim", "run", model, "--json", "-"]
    assert subprocess.check_output(command, text=True) == cli(*command[3:]).out


@pytest.mark.parametrize("npu", ["ethos-u55-64", "ethos-u65-512", "ethos-u85-1024", "none"])
def test_a_timing_only_run_agrees_with_a_full_one(cli, model, npu):
    full, timed = (
        cli("run", model, "--npu", npu, "--json", "-", *more).json
        for more in ([], ["--timing-only"])
    )
    assert all(full[key] == timed[key] for key in ("latency_ms", "npu", "host", "layers", "memory"))
    assert timed["outputs"][0]["crc32"] is None


def test_every_npu_memory_mode_and_the_cpu_give_one_answer(cli, model):
    runs = [("--npu", "none")] + [
        ("--npu", npu, "--memory-mode", mode)
        for npu in ("ethos-u55-128", "ethos-u65-256", "ethos-u85-256")
        for mode in ("Shared_Sram", "sram_only", "Dedicated_Sram")
        if (npu, mode) != ("ethos-u55-128", "Dedicated_Sram")
    ]
    results = [cli("run", model, "--json", "-", *options).json for options in runs]
    assert len({result["outputs"][0]["crc32"] for result in results}) == 1
    assert {layer["unit"] for layer in results[0]["layers"]} == {"cpu"}
    assert results[2]["latency_ms"] < results[1]["latency_ms"] < results[0]["latency_ms"]


def test_a_compiled_model_brings_its_npu_and_is_timed_as_its_source_was(cli, model):
    cli("inspect", model, "--npu", "ethos-u85-512", "--save", "compiled.tflite")
    source = cli("run", model, "--npu", "ethos-u85-512", "--json", "-").json
    compiled = cli("run", "compiled.tflite", "--json", "-").json
    assert compiled["npu"] == source["npu"]
    assert compiled["platform"]["name"] == "corstone-320"
    assert compiled["layers"][0]["operator"] == "CONV"


def test_options_that_cannot_change_a_compiled_model_say_so(cli, model):
    source = cli("inspect", model, "--set=platform.npu=ethos-u55-64", "--save", "compiled.tflite")
    shown = cli("inspect", "compiled.tflite", "--npu", "ethos-u55-256")
    assert not source.err and "already compiled for ethos-u55-64" in shown.err
    for target, is_unused in (model, False), ("compiled.tflite", True):
        notes = cli("run", target, "--set=platform.optimise=Size", "--json", "-").json["notes"]
        assert ("steers Vela" in " ".join(notes)) == is_unused


def test_the_wrong_npu_fails_as_a_board_does(cli, model):
    cli("inspect", model, "--npu", "ethos-u55-64", "--save", "compiled.tflite")
    done = cli("run", "compiled.tflite", "--npu", "ethos-u55-256", "--uart", "log")
    assert done.status == 1
    assert (
        b"E: NPU config mismatch. npu.macs_per_cc=8, optimizer.macs_per_cc=6"
        in Path("log").read_bytes()
    )


def test_a_board_without_room_fails_to_allocate(cli, model):
    small = "--set", "platform.memories.sram.size_kib=1", "--memory-mode", "Sram_Only"
    done = cli("run", model, *small, "--uart", "-")
    assert done.status == 1
    assert done.out.startswith("E: Failed to allocate tensors for inference: job=my model")


def test_a_faster_clock_only_shortens_the_time(cli, model):
    slow, fast = (
        cli("run", model, "--set", f"platform.npu_mhz={mhz}", "--json", "-").json
        for mhz in (100, 400)
    )
    assert slow["npu"] == fast["npu"]
    assert slow["latency_ms"] == pytest.approx(4 * fast["latency_ms"])


def test_the_log_has_crs_and_print_bytes_0_leaves_the_crc_alone(cli, model):
    cli("run", model, "--uart", "log", "--print-bytes", "0", "--json", "result")
    crc = json.loads(Path("result").read_text())["outputs"][0]["crc32"]
    log = Path("log").read_bytes()
    assert log.endswith(f'"crc32": "{crc}"\r\n}}]\r\noutput_end\r\n'.encode())
    assert b" cycles\r\r\nInference runtime: " in log


def test_expected_reports_the_first_difference_and_the_rmse(cli, model):
    cli("run", model, "--output-dir", ".")
    assert cli("run", model, "--expected", "output0.npy").status == 0
    values = np.load("output0.npy")
    values[0, 3] ^= 4
    values.tofile("other.bin")
    done = cli("run", model, "--expected", "other.bin", "--json", "-", "--uart", "log")
    detail = done.json["checks"][-1]["detail"]
    assert done.status == 1
    assert "1 of 10 elements differ, first at [0, 3]" in detail
    assert "largest difference 4; byte RMSE 1.265" in detail
    assert (
        b"Expected output tensor data mismatch: job=my model, index=0, offset=3"
        in Path("log").read_bytes()
    )
    assert cli("run", model, "--expected", "other.bin", "--max-rmse", "1.2").status == 1
    done = cli("run", model, "--expected", "other.bin", "--max-rmse", "1.3", "--json", "-")
    assert done.status == 0
    assert "0.03509 under the limit of 1.3" in done.json["checks"][-1]["detail"]


@pytest.mark.parametrize(("limit", "status", "word"), [("100", 0, "under"), ("0.001", 1, "over")])
def test_a_threshold_prints_its_margin_and_sets_the_status(cli, model, limit, status, word):
    done = cli("run", model, "--threshold-ms", limit)
    assert done.status == status
    assert f"ms {word} the limit of {limit} ms" in done.out


def test_markup_in_a_name_stays_text(cli, model):
    assert "[bold]edges" in cli("run", model).out


def test_all_missing_paths_are_named_together(cli, model):
    done = cli("run", "gone.tflite", "--input", "a.npy", "--input", "zeros", "--expected", "b.bin")
    assert (done.status, done.err) == (2, "npusim: no such files: gone.tflite, a.npy, b.bin\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--npu", "ethos-u55-129"], "did you mean 'ethos-u55-128'"),
        (["--platform", "corstone300"], "did you mean 'corstone-300'"),
        (["--set", "platform.npu_mzh=1"], "did you mean 'npu_mhz'"),
        (["--set", "platform.npu_mhz=-1"], "npu_mhz"),
        (["--set", "platform.npu_mhz=nan"], "npu_mhz"),
        (["--set", "platform"], "KEY=VALUE"),
        (["--set", "jobs.7.name=x"], "no entry 7"),
        (["--log-format", "core"], "log_format"),
        (["--print-bytes", "-1"], "print_bytes"),
        (["--timing-only", "--output-dir", "x"], "--timing-only"),
        (["--json", "my model.tflite"], "would overwrite an input"),
        (["--frobnicate"], "--frobnicate"),
        (["--json", "my model.tflite/x"], "cannot be written"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(cli, model, options, message):
    done = cli("run", model, *options)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


def test_paths_in_a_scenario_are_its_own_and_those_typed_are_the_callers(cli, model):
    Path("far").mkdir()
    Path("far/board.toml").write_text('preset = "corstone-310"\nnpu_mhz = 123\n')
    Path("far/x.bin").write_bytes(bytes(192))
    Path("x.bin").write_bytes(bytes(range(192)))
    text = '[platform]\npreset = "board.toml"\n'
    text += '[[jobs]]\nmodel = "../my model.tflite"\ninput = "x.bin"\n'
    Path("far/s.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    own, typed = (
        cli("run", "far/s.toml", "--json", "-", *more).json for more in ([], ["--input", "x.bin"])
    )
    assert own["platform"]["npu_mhz"] == 123
    for result, source in ((own, "zeros"), (typed, "x.bin")):
        assert [result["outputs"][0]["crc32"]] == Simulator(model).run([source]).crc32


def test_inspect_shows_the_pad_of_an_average_that_counts_padding(cli, model):
    operators = [
        each["operator"] for each in cli("inspect", model, "--json", "-").json["operators"]
    ]
    assert operators[1:3] == ["PAD", "AVERAGE_POOL_2D"]
    listing = cli("inspect", model, "--disassemble").out
    assert "NPU_OP_CONV" in listing
    assert "CONV 3x3: 8x8x3 int8" in listing


def test_a_printed_preset_is_a_platform(cli, model):
    Path("mine.toml").write_text(cli("platforms", "corstone-310").out)
    mine, preset = (
        cli("run", model, "--platform", p, "--json", "-").json
        for p in ("mine.toml", "corstone-310")
    )
    assert mine["layers"] == preset["layers"]


def test_version_and_help_need_no_numpy(cli):
    assert cli("--version").out == f"npusim {npusim.__version__}\n"
    script = "import sys, npusim.cli.app as a; a.app_for([]); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_closed_pipe_is_no_error_message(model):
    command = [sys.executable, "-m", "npusim", "inspect", model, "--disassemble"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode not in (0, 1)


def test_a_command_needs_no_standard_error(cli, model, monkeypatch):
    slow = "--threshold-ms", "1e-9", "--json", "-"
    for command in ["run"], ["sweep", "--vary", "platform.npu_mhz=100"]:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", None)
            finished = cli(*command, model, *slow)
            sys.stderr.close()
        assert (finished.status, finished.json["schema"]) == (1, 1)


def test_a_run_needs_no_standard_output(cli, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert cli("run", model, "--json", "result.json").status == 0
    assert json.loads(Path("result.json").read_text())["schema"] == 1


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s.toml.txt", '[[jobs]]\nmodel = "m"', "must end in .toml"),
        ("s.toml", '[jobs]\nmodel = "m"', "jobs: must be a [list], or [[tables]]"),
        ("s.toml", 'platform.preset = "corstone300"\n{job}', "did you mean 'corstone-300'"),
        ("s.toml", '{job}\ninput = "x.gif"', "is not a PNG, JPEG or BMP"),
    ],
)
def test_a_slip_in_a_scenario_is_named(cli, model, name, text, cause):
    Path("x.gif").write_bytes(b"GIF89a\0\0")
    Path(name).write_text(text.format(job=f'[[jobs]]\nmodel = "{model}"'))
    assert cause in cli("run", Path(name).absolute()).err


def test_a_failed_check_is_named_on_standard_error(cli, model):
    done = cli("run", model, "--threshold-ms", "0", "--json", "-")
    assert (done.status, done.json["checks"][-1]["passed"]) == (1, False)
    assert done.err.startswith("npusim: my model.tflite: threshold failed: ")


def test_the_wrong_npu_is_named_with_the_right_one(cli, model):
    cli("inspect", model, "--npu", "ethos-u55-128", "--save", "built.tflite")
    done = cli("run", "built.tflite", "--npu", "ethos-u55-256")
    assert done.status == 1
    assert "compiled for ethos-u55-128, not ethos-u55-256" in done.err


def test_missing_platforms_and_weights_are_listed_with_the_other_files(cli, model):
    Path("net.toml").write_text("""
        [[jobs]]
        network.input = [4]
        network.layers = [
          { type = "fully_connected", units = 4, weights = "w.npy", bias = "b.npy" },
          { type = "repeat", layers = [{ type = "add", constant = "c.npy" }] },
        ]""")
    done = cli("run", "net.toml", "--platform", "board.toml", "--input", "x.bin")
    assert done.err == "npusim: no such files: board.toml, x.bin, w.npy, b.npy, c.npy\n"


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        (["--max-rmse", "1"], "needs --expected"),
        (["--set", "npu_mhz=400"], "did you mean 'platform.npu_mhz'?"),
        (["--set", "period_ms=20"], "did you mean 'jobs.period_ms'?"),
        (["--set", "limits.file_mib=1", "--input", "large.bin"], "raise limits.file_mib"),
    ],
)
def test_a_refusal_names_its_fix(cli, model, options, fix):
    Path("large.bin").write_bytes(bytes(2 << 20))
    done = cli("run", model, *options)
    assert done.status == 2
    assert fix in done.err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named(cli, model):
    done = cli("run", model, "--json", "/dev/full")
    assert (done.status, done.err) == (
        2,
        "npusim: /dev/full: cannot be written: No space left on device\n",
    )


def test_expected_values_that_the_output_cannot_hold_are_not_called_equal(cli, model):
    network = Network(input=[8], layers=[{"type": "relu", "scale": 0.1, "zero_point": -128}])
    save_tflite(network, "relu.tflite")
    np.save("x.npy", np.full(8, -0.5, np.float32))
    arguments = "run", "relu.tflite", "--input", "x.npy", "--expected", "x.npy"
    done = cli(*arguments)
    assert done.status == 1 and "8 expected values lie outside" in done.err
    assert cli(*arguments, "--max-rmse", 1).status == 0


def test_a_timing_only_run_says_that_it_checks_no_expected_output(cli, model):
    Path("y.bin").write_bytes(bytes(10))
    done = cli("run", model, "--set=jobs.0.expected=y.bin", "--timing-only", "--json", "-")
    [left_out] = (each for each in done.json["findings"] if each["kind"] == "expected")
    assert left_out["severity"] == "unchecked" and "y.bin was not made" in left_out["detail"]
    assert done.status == 0 and left_out["detail"] in done.json["notes"]


def test_a_table_of_platform_keys_changes_only_those(cli, model):
    options = "--platform=himax-we2", "--set=platform={npu_mhz=100}", "--json", "-"
    platform = cli("run", model, *options).json["platform"]
    assert (platform["name"], platform["npu_mhz"]) == ("himax-we2", 100)


def test_the_host_reads_weights_no_faster_than_their_memory_gives_them(cli, model):
    layers = [{"type": "fully_connected", "units": 200}]
    save_tflite(Network(input=[500], layers=layers), "wide.tflite")
    arguments = "run", "wide.tflite", "--platform=himax-we2", "--npu=none", "--json", "-"
    in_flash, in_sram = cli(*arguments).json, cli(*arguments, "--set=platform.weights_in=sram").json
    assert in_sram["latency_ms"] < 100_000 / 50e3 < in_flash["latency_ms"]  # at 50 MB/s
    assert (in_sram["host"]["rough"], in_flash["host"]["rough"]) == (False, True)


@pytest.mark.skipif(sys.platform == "win32", reason="the separator is the system's own")
def test_a_scenario_from_windows_finds_its_files(cli, model):
    Path("models").mkdir()
    Path(model).rename("models/net.tflite")
    Path("literal.toml").write_text("[[jobs]]\nmodel = 'models\\net.tflite'")
    Path("escaped.toml").write_text('[[jobs]]\nmodel = "models\\net.tflite"')
    assert cli("run", "literal.toml").status == 0
    assert "single quotes" in cli("run", "escaped.toml").err
