"""A pass says what it left out, and what the user asked for is held against the board."""

import re

import numpy as np
import pytest

from tests.support.serial_board import board


def without_values(bench, x, log_format):
    simulator = bench.board(log_format).with_settings({"print_bytes": 0})
    return re.sub(r".*Output\[.*\n", "", simulator.run([x]).uart)


def expecting(bench, array):
    return "--expected", bench.saved(array)


@pytest.mark.parametrize("log_format", ["mlek", "executorch"])
def test_a_log_without_values_says_so_and_cannot_meet_an_expectation(bench, frame, log_format):
    log = without_values(bench, frame(1), log_format)
    assert "outputs were not compared" in bench.check(log, frame(2)).passed["log"]
    text = bench.cli("crosscheck", bench.folder / "board.log", bench.model).out
    assert "Verdict: pass, but the outputs were not compared" in text
    options = expecting(bench, bench.board().infer([frame(2)])[0])
    assert list(bench.check(log, frame(2), options=options).failed) == ["expected output 0"]


def test_inferences_without_values_are_counted(bench, frame):
    log = bench.log(frame(), log_format="mlek") + without_values(bench, frame(), "mlek")
    assert "in 1 of 2 inferences" in bench.check(log, frame()).unchecked["outputs"]


@pytest.mark.parametrize("print_bytes", [0, 512])
def test_the_expected_output_is_held_against_the_board(bench, frame, print_bytes):
    result = bench.board().with_settings({"print_bytes": print_bytes}).run([frame(1)])
    boards, ours = result.outputs[0], bench.board().infer([frame(2)])[0]
    for expected, failed in ((ours, ["outputs", "expected output 0"]), (boards, ["outputs"])):
        verdict = bench.check(result.uart, frame(2), options=expecting(bench, expected))
        assert list(verdict.failed) == failed


def test_expected_values_that_the_output_cannot_hold_fail(bench_of, model_of, frame):
    layers = [{"type": "fully_connected", "units": 300}, {"type": "softmax"}]
    bench = bench_of(model_of(layers=layers))
    result = bench.board().run([frame()])
    (scores,) = result.dequantised
    assert scores.min() == 0
    assert bench.check(result.uart, frame(), options=expecting(bench, scores)).is_clean
    options = expecting(bench, np.where(scores == 0, np.float32(-3), scores))
    assert (
        "outside" in bench.check(result.uart, frame(), options=options).failed["expected output 0"]
    )


def test_an_expected_output_that_no_inference_meets_is_awaited(bench, frame):
    options = expecting(bench, bench.board().infer([frame()])[0]) * 2
    assert "cut short" in bench.check(bench.log(frame()), frame(), options=options).failed["log"]


def with_cpu_cycles(log, factor):
    return re.sub(
        r"(?<=runtime: )\d+|(?<=total \()\d+", lambda count: str(round(int(count[0]) * factor)), log
    )


@pytest.mark.parametrize(
    ("factor", "options", "passes"),
    [
        (1.9, (), True),
        (0.6, (), True),
        (2.2, (), False),
        (0.01, (), False),
        (1.04, ("--tolerance-percent", 5, "--tolerance-cycles", 0), True),
        (1.06, ("--tolerance-percent", 5, "--tolerance-cycles", 0), False),
        (3, ("--tolerance-percent", 250), True),
    ],
)
def test_cpu_cycles_are_judged_if_the_log_has_no_others(bench, frame, factor, options, passes):
    verdict = bench.check(with_cpu_cycles(bench.log(frame()), factor), frame(), options=options)
    assert list(verdict.failed) == ["cycles"] * (not passes)


def test_a_right_npu_does_not_excuse_a_very_slow_host(bench, frame):
    log = bench.log(frame(), log_format="executorch")
    assert list(bench.check(with_cpu_cycles(log, 100), frame()).failed) == ["host cycles"]
    assert bench.check(with_cpu_cycles(log, 0.01), frame()).is_clean


@pytest.mark.parametrize(
    "option", ["--tolerance-percent", "--tolerance-cycles", "--beat-tolerance-percent"]
)
def test_a_tolerance_that_nothing_can_be_held_to_is_refused(bench, cli, option):
    (crc,) = bench.board().run().crc32
    assert (
        "ticks"
        in bench.check(f"ADD took 9 ticks (0 ms)\nOutput CRC32: 0x{crc}\n").unchecked["cycles"]
    )
    for target in ([bench.model], []):
        finished = cli("crosscheck", bench.folder / "board.log", *target, option, 5, "--json", "-")
        assert (finished.status, finished.out) == (2, "")


def test_an_input_that_hides_a_mistake_is_named_with_a_better_one(bench, frame):
    grey = np.repeat(frame()[..., :1], 3, axis=-1)
    detail = bench.check(bench.log(grey), grey).unchecked["blind spots"]
    assert re.findall(r"\((\S+)\)", detail) == ["channel-order"]
    word = re.search(r"--input (\S+)", detail)[1]
    assert "blind spots" not in bench.check(bench.log(word), options=["--input", word]).unchecked
    assert "blind spots" not in bench.check(bench.log(grey, frame()), grey, frame()).unchecked
    assert "blind spots" not in bench.check(bench.log(grey, log_format="mlek"), grey).unchecked


def test_an_output_that_no_mistake_changes_hides_them_all(bench_of, model_of, frame):
    bench = bench_of(
        model_of(layers=[{"type": "fully_connected", "units": 1}, {"type": "softmax"}])
    )
    detail = bench.check(bench.log(frame()), frame()).unchecked["blind spots"]
    causes = ["zero-input", "uint8-input", "channel-order", "layout"]
    assert re.findall(r"\((\S+)\)", detail) == causes and "real sample" in detail


def test_what_cmsis_nn_gets_wrong_fails_and_is_the_likely_cause(bench_of, model_of, frame, cli):
    layer = {"type": "transposed_conv", "filters": 4, "kernel": 3, "activation": "relu"}
    model = model_of(layers=[layer | {"scale": 0.05, "zero_point": 0}])
    bench, options = bench_of(model), ["--npu", "none"]
    verdict = bench.check(bench.board(npu="none").run([frame(9)]).uart, frame(), options=options)
    assert list(verdict.failed) == ["outputs", "cmsis-nn"]
    assert "fused activation" in verdict.diagnosis["cmsis-nn"]
    finished = cli("crosscheck", bench.folder / "board.log", model, *options)
    assert "Unexplained" not in finished.out and not finished.err


def test_a_board_that_ran_the_model_refutes_only_a_refusal(bench, frame):
    small = ["--platform", "corstone-300", "--set", "platform.memories.ext.size_kib=1"]
    verdict = bench.check(bench.log(frame()), frame(), options=small)
    assert verdict.is_clean and "the board ran the model" in verdict.notes["flash"]
    assert "flash" in bench.check("E: Invalid model\n", frame(), options=small).failed


@pytest.mark.parametrize(("unplugs", "why"), [(False, "silent"), (True, "another program")])
def test_only_an_end_that_the_user_asked_for_passes(bench, cli, frame, unplugs, why):
    options = "--input", bench.saved(frame()), "--idle-seconds", 1 + 9 * unplugs, "--json", "-"
    with board(bench.log(frame()).encode(), unplugs=unplugs) as port:
        finished = cli("crosscheck", port, bench.model, *options)
    log, *others = finished.json["checks"]
    assert finished.status == unplugs and why in log["detail"] and "1 inference" in log["detail"]
    assert all(check["passed"] for check in others)
