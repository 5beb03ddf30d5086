"""Logs that `npusim run` printed, whole, cut and damaged, against the command."""

import io
import json
import re
import sys

import numpy as np
import pytest

from npusim import Simulator
from npusim.config.scenario import LOG_FORMATS
from tests.support.serial_board import board

each_format = pytest.mark.parametrize("log_format", LOG_FORMATS)
TWO_OUTPUTS = {"output": ["narrow", "scores"]}


@each_format
@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u65-512", "ethos-u85-256", "none"])
def test_the_log_of_a_run_passes(bench, cli, log_format, npu):
    log = bench.folder / "run.log"
    options = "--npu", npu, "--input", "random:3"
    printing = "--uart", log, "--log-format", log_format, "--json", "-"
    ran = cli("run", bench.model, *options, *printing).json
    verdict = bench.check(log.read_bytes().decode() * 2, options=options)
    assert verdict.is_clean
    has_pmu = npu != "none" and not log_format.startswith("core")
    for inference in verdict.json["inferences"]:
        assert inference["crc32"] == [output["crc32"] for output in ran["outputs"]]
        assert inference["npu_active_cycles"] == (ran["npu"]["active_cycles"] if has_pmu else None)
        assert inference["pmu"].items() <= ran["npu"]["pmu"].items()
    assert len(verdict.json["inferences"]) == 2


@each_format
def test_without_an_input_that_of_run_is_used(bench, log_format):
    assert bench.check(bench.board(log_format).run().uart).is_clean


def test_without_an_input_the_runners_own_is_used(bench, frame):
    assert bench.check(bench.log(frame(1), frame(2), log_format="mlek")).is_clean
    undumped = re.sub(
        r"INFO - input tensors populated.*?(?=INFO)",
        "",
        bench.log("mlek", log_format="mlek"),
        flags=re.DOTALL,
    )
    assert "mlek, which" in bench.check(undumped).json["inferences"][0]["input"]
    assert bench.check(undumped).is_clean
    assert bench.check(bench.log(np.ones_like(frame()), log_format="executorch")).is_clean
    (crc,) = bench.board().run(["tflm-benchmark"]).crc32
    assert bench.check(f"Output CRC32: 0x{crc.upper()}\n").is_clean
    wrong_input = bench.check(f"Input CRC32: 0x1\nOutput CRC32: 0x{crc}\n")
    assert (list(wrong_input.failed), wrong_input.causes) == (["inputs"], ["different-input"])


def test_sets_of_inputs_are_used_in_turn(bench, frame):
    a, b = frame(1), frame(2)
    assert bench.check(bench.log(a, b, a), a, b).is_clean
    assert "cut short" in bench.check(bench.log(a), a, b).failed["log"]
    assert bench.check(bench.log(a), a, b, options=["--inferences", 1]).is_clean


def test_a_board_that_fails_on_its_only_input_is_not_called_cut_short(bench, frame):
    verdict = bench.check(
        "E: NPU config mismatch. npu.macs_per_cc=8, optimizer.macs_per_cc=7\n", frame()
    )
    assert verdict.status == 1 and "log" not in verdict.failed


def test_the_jobs_of_a_scenario_are_told_apart(bench, bench_of, model_of):
    scenario = bench.folder / "two.toml"
    jobs = (f"[[jobs]]\nmodel = '{m}'\nperiod_ms = 5\n" for m in (bench.model, model_of(seed=1)))
    scenario.write_text("".join(jobs))
    first, second = (job.alone.uart for job in Simulator(scenario).run().jobs)
    assert bench_of(scenario).check(second + second + first).is_clean
    assert "none is of" in bench_of(scenario).check(first + first).failed["log"]
    assert bench_of(scenario).check(first, options=["--inferences", 1]).is_clean


@each_format
def test_the_first_differing_element_is_named(bench, frame, log_format):
    ours, theirs = (bench.board().infer([frame(seed)])[0] for seed in (0, 9))
    at = int(np.flatnonzero(ours != theirs)[0])
    detail = bench.check(bench.log(frame(9), log_format=log_format), frame()).failed["outputs"]
    assert f"first at [0, {at}] (board {theirs[0, at]}, simulated {ours[0, at]})" in detail


@each_format
def test_a_log_cut_inside_its_outputs_never_passes(bench_of, model_of, frame, log_format):
    bench = bench_of(model_of(**TWO_OUTPUTS))
    log = bench.log(frame(), log_format=log_format)
    marks = list(re.finditer(r'output_(begin|end)|0x..,|Output\[|"data"', log))
    for cut in (0, *np.linspace(marks[0].end(), marks[-1].start(), 8, dtype=int)):
        verdict = bench.check(log[:cut], frame())
        assert verdict.status == 1 and not verdict.causes, cut


@pytest.mark.parametrize(
    ("heading", "spelled"),
    [
        ("", lambda values: [f"Output[0][{n}]: (char) {v}" for n, v in enumerate(values)]),
        (
            "INFO - output tensors post inference\n\n",
            lambda values: [
                "".join(f"0x{v:02x}, " for v in row) for row in values.view("u1").reshape(-1, 16)
            ],
        ),
    ],
)
def test_a_log_may_end_with_the_models_last_element(bench_of, model_of, frame, heading, spelled):
    bench = bench_of(model_of(layers=[{"type": "fully_connected", "units": 32}]))
    lines = [f"{line}\n" for line in spelled(bench.board().infer([frame()])[0].ravel())]
    assert bench.check(heading + "".join(lines), frame()).is_clean
    for cut in (lines[:-1], [*lines, "I [execu"]):
        assert "complete" in bench.check(heading + "".join(cut), frame()).failed
    assert "complete" in bench.check(heading + "".join(lines), target=False).failed


def test_outputs_that_are_missing_from_a_complete_log_fail(bench_of, model_of, frame):
    bench = bench_of(model_of(**TWO_OUTPUTS))
    first, second = bench.board().run([frame()]).crc32
    assert bench.check(f"Output CRC32: 0x{first}\nOutput CRC32: 0x{second}\n", frame()).is_clean
    assert "output 1" in bench.check(f"Output CRC32: 0x{first}\n", frame()).failed["complete"]
    log = bench.log(frame(), log_format="executorch")
    assert "99 of 100" in bench.check(without("Output[1][99]", log), frame()).failed["complete"]
    assert bench.check(without("Output[1][50]", log), frame()).causes == ["damaged-capture"]
    assert "lacks" in bench.check(without("Output[1][50]", log), target=False).json["notes"][0]


def without(text, log):
    return "".join(line for line in log.splitlines(keepends=True) if text not in line)


@pytest.mark.parametrize("print_bytes", [64, 512])
def test_a_changed_byte_is_the_captures_fault(bench, frame, print_bytes):
    log = bench.board().with_settings({"print_bytes": print_bytes}).run([frame()]).uart
    assert bench.check(log, frame()).is_clean
    damaged = re.sub(r'(?<="data":"0x)..', lambda m: f"{int(m[0], 16) ^ 1:02x}", log)
    verdict = bench.check(damaged, frame())
    assert (list(verdict.failed), verdict.causes) == (["capture"], ["damaged-capture"])


@each_format
def test_the_log_of_another_model_is_called_that(bench, bench_of, model_of, frame, log_format):
    log = bench_of(model_of(**TWO_OUTPUTS)).log(frame(), log_format=log_format)
    assert bench.check(log, frame()).causes == ["wrong-model"]


@pytest.mark.parametrize("target", [True, False])
@pytest.mark.parametrize("log", ["", "booting\n", "Status of executed job: Success\n"])
def test_nothing_to_compare_never_passes(bench, log, target):
    assert "nothing to compare" in bench.check(log, target=target).failed["log"]


def test_addresses_and_the_arena_are_not_judged(bench, frame):
    log = bench.log(frame()).replace('"31', '"20').replace("bytes : ", "bytes : 9")
    verdict = bench.check(log, frame())
    figures = [each for each in verdict.json["inferences"][0]["figures"] if each["passed"] is None]
    assert verdict.is_clean and len(figures) == 2
    assert all(each["board"] != each["simulated"] for each in figures)


def test_a_long_log_is_whole_in_json_and_says_what_the_table_omits(bench, cli, frame):
    log, out = bench.folder / "long.log", bench.folder / "out.json"
    log.write_text(bench.log(frame()) * 99 + bench.log(frame() * 0))
    finished = cli("crosscheck", log, bench.model, "--input", bench.saved(frame()), "--json", out)
    assert finished.status == 1 and "11 of 100" in finished.out
    assert max(map(len, finished.out.splitlines())) <= 100
    document = json.loads(out.read_text())
    assert [each["causes"] for each in document["inferences"]] == [[]] * 99 + [["zero-input"]]


def test_standard_input_is_a_log(bench, cli, frame, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(bench.log(frame()).encode())))
    assert cli("crosscheck", "-", bench.model, "--input", bench.saved(frame())).status == 0


def test_a_serial_port_is_a_log(bench, cli, frame):
    options = "--input", bench.saved(frame()), "--baud", 9600, "--inferences", 2
    with board(bench.log(frame()).encode() * 2, b"tick\r\n") as port:
        finished = cli("crosscheck", port, bench.model, *options)
    assert finished.status == 0 and "2 inferences" in finished.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.log", "no such file"),
        ("MODEL LOG", "the log first"),
        ("LOG --input zeros", "give a model"),
        ("LOG MODEL --tolerance-percent nan", "tolerance"),
        ("LOG --json LOG", "overwrite"),
        ("LOG MODEL --input absent.npy", "absent.npy"),
    ],
)
def test_a_mistaken_command_is_refused(bench, cli, arguments, message):
    paths = {"MODEL": bench.model, "LOG": bench.folder / "board.log"}
    paths["LOG"].write_text("log\n")
    finished = cli("crosscheck", *(paths.get(word, word) for word in arguments.split()))
    assert finished.status == 2 and message in finished.err and not finished.out


def test_a_real_benchmark_log_passes(bench_of, corpus):
    bench = bench_of(corpus / "source/tflm_person_detect/model.tflite")
    log = (corpus / "logs/captured/tflm_benchmark_person_detect_fvp.log").read_text()
    assert bench.check(log).is_clean


def test_every_real_log_is_read(bench, corpus):
    for path in corpus.glob("logs/*/*.log"):
        verdict = bench.check(path.read_text(errors="replace"), target=False)
        assert verdict.json["inferences"], path
        assert not verdict.causes and set(verdict.failed) <= {"log"}, path


def test_values_that_cannot_be_read_do_not_pass_for_none(bench, frame):
    log = bench.log(frame(), log_format="executorch")
    assert bench.check(without("Output[", log), frame()).is_clean
    garbled = re.sub(r"(Output\[.*\d)", r"\1;", log)
    assert bench.check(garbled, frame()).causes == ["damaged-capture"]


@pytest.mark.parametrize("columns", [80, 120])
def test_a_wrapped_pmu_report_is_the_captures_fault(bench, frame, columns):
    log = bench.log(frame(), log_format="executorch")
    wrapped = re.sub(rf"([^\r\n]{{{columns}}})(?=[^\r\n])", r"\1\r\n", log)
    verdict = bench.check(wrapped, frame())
    assert "wrapped" in verdict.failed["capture"] and set(verdict.causes) <= {"damaged-capture"}


def test_a_poor_calibration_does_not_let_any_count_pass(bench, frame):
    log = bench.log(frame(), log_format="mlek")
    slow = re.sub(r"\d+(?= cycles)", lambda count: str(3 * int(count[0])), log)
    poor = "--set=platform.measured_error_percent=[200,400]"
    assert "cycles" in bench.check(slow, frame(), options=[poor]).failed
