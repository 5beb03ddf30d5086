"""Logs that print classes and scores in place of the output, in their applications' formats."""

import numpy as np
import pytest

from npusim.logs import read_file

NAMES = [f"word {number}, plain" for number in range(100)]


def real(bench, x):
    board = bench.board()
    (output,), (tensor,) = board.infer([x]), board.outputs
    steps = output.ravel().astype(np.float32) - np.float32(tensor.quantization.zero_point)
    return steps * np.float32(tensor.quantization.scale)


def softmax(row):
    return np.exp(row - row.max()) / np.exp(row - row.max()).sum()


def best(row, count):
    """The kit puts the higher of two equal classes first."""
    return sorted(range(row.size), key=lambda index: (row[index], index), reverse=True)[:count]


def ranked(row):
    lines = (f"INFO - {n}) {i} ({row[i]:f}) -> {NAMES[i]}\n" for n, i in enumerate(best(row, 5)))
    return "".join(lines)


def kit(row):
    return f"INFO - Final results:\nINFO - Total number of inferences: 1\n{ranked(row)}"


def sample(row):
    (top,) = best(row, 1)
    return (
        f"Running inference job: cat\n\tlabel: {NAMES[top]}\n"
        f"\tID: {top}  : Confidence: {row[top]:f} \nFinished running job: cat\n"
    )


def keywords(*rows):
    lines = (
        f"INFO - For timestamp: {n / 2:f} (inference #: {n}); label: {NAMES[row.argmax()]}, "
        f"score: {row.max():f}; threshold: 0.010000\n"
        for n, row in enumerate(rows)
    )
    return f"INFO - Final results:\nINFO - Total number of inferences: 2\n{''.join(lines)}"


def old_keywords(row):
    return (
        "[INFO] For timestamp: 0.000000 (inference #: 0); threshold: 0.010000\n"
        f"[INFO] \t\tlabel @ 0: {NAMES[row.argmax()]}, score: {row.max():f}\n"
    )


@pytest.fixture
def classes(tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    return "--classes", tmp_path / "names.txt"


@pytest.mark.parametrize(
    ("prints", "after"),
    [
        (kit, np.array),
        (kit, softmax),
        (sample, np.array),
        (keywords, softmax),
        (old_keywords, np.array),
    ],
)
def test_classes_and_scores_are_outputs(bench, frame, classes, prints, after):
    row = after(real(bench, frame()))
    options = *classes, "--expected", bench.saved(bench.board().infer([frame()])[0])
    assert bench.check(prints(row), frame(), options=options).is_clean
    for wrong in (np.roll(row, 1), row * 1.01):
        failed = bench.check(prints(wrong), frame(), options=options).failed
        assert list(failed) == ["outputs", "expected output 0"]


def test_scores_are_enough_to_name_a_fault(bench, frame):
    log = kit(real(bench, frame()[..., ::-1]))
    assert bench.check(log, frame()).causes == ["channel-order"]


def test_a_score_is_compared_to_the_decimals_that_it_has(bench, frame):
    row = real(bench, frame())
    for score, passes in (
        (f"{row.max():.2f}", True),
        (f"{row.max() + 0.02:.2f}", False),
        ("nan", False),
    ):
        verdict = bench.check(f"INFO - 0) {row.argmax()} ({score}) -> cat\n", frame())
        assert "outputs" in (verdict.passed if passes else verdict.failed)


def test_a_class_that_the_model_lacks_is_of_another_model(bench, frame):
    assert bench.check("INFO - 0) 100 (0.500000) -> cat\n", frame()).causes == ["wrong-model"]


def test_each_report_and_each_window_is_an_inference(bench, frame, classes):
    a, b = (real(bench, frame(seed)) for seed in (1, 2))
    profile = "[INFO] Profile for Inference:\n\tActive NPU cycles: {}\n\tIdle NPU cycles: 9\n"
    profile = profile.format(bench.board().estimate().npu.active_cycles)
    for log in (
        kit(a) + profile + kit(b) + profile,
        profile + ranked(a) + profile + ranked(b),
        keywords(a, b) + profile,
        old_keywords(a) + profile + old_keywords(b) + profile,
    ):
        verdict = bench.check(log, frame(1), frame(2), options=classes)
        assert verdict.is_clean and len(verdict.json["inferences"]) == 2
        assert "not compared" not in verdict.passed["log"]
    assert "outputs" in bench.check(keywords(b, b), frame(1), frame(2), options=classes).failed


def test_a_name_proves_no_class_without_the_list_of_names(bench, frame):
    log = keywords(np.roll(real(bench, frame()), 1))
    assert "--classes" in bench.check(log, frame()).unchecked["outputs"]
    options = "--expected", bench.saved(bench.board().infer([frame()])[0])
    assert list(bench.check(log, frame(), options=options).failed) == ["expected output 0"]


def test_no_keyword_means_that_no_score_reached_the_threshold(bench, frame):
    line = "INFO - For timestamp: 0.000000 (inference #: 0); label: <none>; threshold: {:f}\n"
    assert bench.check(line.format(1), frame()).is_clean
    assert "outputs" in bench.check(line.format(0.001), frame()).failed


def test_nxps_percentages_are_of_the_types_range(bench, frame, classes):
    row = bench.board().infer([frame()])[0].ravel().astype(int)
    log = f"Inference status: success\n\nDetected: {NAMES[row.argmax()]}, confidence:{{}}\n"
    percent = (row.max() + 128) * 100 // 255
    assert "outputs" in bench.check(log.format(percent), frame(), options=classes).passed
    assert "outputs" in bench.check(log.format(percent - 1), frame(), options=classes).failed


def test_the_person_detectors_print_both_scores(bench_of, model_of, frame):
    bench = bench_of(model_of(layers=[{"type": "fully_connected", "units": 2}]))
    for line, (nobody, person) in (
        ("person score:{1} no person score {0}\n", bench.board().infer([frame()])[0].ravel()),
        (
            "No Person Confidence = {0:f} | Person Confidence = {1:f}\nFinished running job: a\n",
            real(bench, frame()),
        ),
    ):
        assert bench.check(line.format(nobody, person), frame()).is_clean
        assert "outputs" in bench.check(line.format(person, nobody), frame()).failed


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("mlek_2105_img_class", (282, None, 14.636096)),
        ("mlek_2103_kws", (None, "down", 0.996094)),
        ("mlek_kws_asr_two_profiles", (None, "yes", 0.997407)),
        ("nxp_imx93_inference_runner", (None, "jinrikisha", 70)),
    ],
)
def test_the_scores_of_real_logs_are_read(corpus, name, first):
    score = next(read_file(corpus / f"logs/captured/{name}.log")).outputs[0].scores[0]
    assert (score.index, score.label, score.value) == first
