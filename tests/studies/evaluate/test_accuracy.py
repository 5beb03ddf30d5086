"""Accuracy, on models so plain that what they give can be worked out here."""

import json
import wave
from pathlib import Path

import numpy as np
import pytest

import npusim
from firmware_model.runtime.model import Model, Operator, Subgraph
from npusim.findings import Kind
from tests.firmware_model.tflm.graphs import options, single, tensor
from tests.firmware_model.tflm.signal_models import one_of_each
from tests.support.builds import saved
from tests.support.reference import run_tflm_many

RNG = np.random.default_rng(1)
STEP = 0.25


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model_of(operator, size, dtype="int8", output=None):
    ends = tensor((1, size), dtype, STEP)
    return saved(Path(), single(operator, [ends], [output or ends]), f"{operator}_{dtype}.tflite")


def sigmoid():
    return model_of("LOGISTIC", 1, output=tensor((1, 1), "int8", 1 / 256, -128))


def evaluate(model, x, y=None, **asked):
    np.savez("set.npz", x=x, **({} if y is None else {"y": y}))
    return npusim.evaluate(model, "set.npz", npu="none", jobs=1, **asked).to_json()


def trapezoids(scores, labels):
    """The area under the ROC curve, as it is drawn."""
    scores, labels = np.ravel(scores), np.asarray(labels, bool)
    cutoffs = [np.inf, *sorted(set(scores), reverse=True)]
    false, true = ([np.mean(scores[of] >= c) for c in cutoffs] for of in (~labels, labels))
    return pytest.approx(np.sum(np.diff(false) * np.add(true[1:], true[:-1]) / 2))


def test_a_sigmoid_means_class_1_above_a_half():
    x = np.int8([-9, -4, 0, 0, 3, -1, 0, 3, 8, 9])[:, None]
    y = [0] * 5 + [1] * 5
    found = evaluate(sigmoid(), x, y)
    assert (found["scores"], found["top1"]) == ("sigmoid", 0.7)
    assert found["confusion"] == [[4, 1], [2, 3]]
    assert found["auc"] == (2 + 3 + 4.5 + 5 + 5) / 25 == trapezoids(x, y)
    assert evaluate(sigmoid(), x, y, cutoff=0.8)["confusion"] == [[5, 0], [3, 2]]
    assert evaluate(sigmoid(), x, np.linspace(0, 1, 10))["top1"] is None  # a regression
    assert evaluate(sigmoid(), x, [1] * 10)["auc"] is None


def test_two_logits_are_ranked_by_their_difference():
    x, y = RNG.integers(0, 9, (80, 2), np.int8), RNG.integers(0, 2, 80)
    scaled = tensor((1, 2), "int8", 0.1234567)
    model = saved(Path(), single("RELU", [scaled], [scaled]))
    assert evaluate(model, x, y)["auc"] == trapezoids(x[:, 1] - x[:, 0], y)


def test_an_autoencoder_is_judged_by_its_error_with_the_anomaly_as_class_1():
    y = np.arange(40) % 2
    x = RNG.normal(-0.3 * y[:, None], 1, (40, 8)).astype(np.float32)
    errors = np.mean((np.maximum(np.round(x / STEP), 0) * STEP - x.astype(float)) ** 2, axis=1)
    model = model_of("RELU", 8)
    found = evaluate(model, x, np.array(["normal", "anomaly"])[y])
    assert [each["score"] for each in found["samples"]] == pytest.approx(errors)
    assert (found["top1"], found["auc"]) == (None, trapezoids(errors, y))
    assert evaluate(model, x, y, cutoff=0.6)["top1"] == np.mean((errors > 0.6) == y)
    clips = evaluate(model, x.reshape(10, 4, 8), y[:10], stream=True)
    assert clips["auc"] == trapezoids(errors.reshape(10, 4).mean(1), y[:10])
    with pytest.raises(npusim.BadInput, match="--cutoff"):
        evaluate(model, x, y, min_top1=0.5)


def test_a_minimum_and_a_baseline_fail_a_model_that_got_worse(cli):
    x, y = np.eye(3, dtype=np.int8)[[0, 1, 2, 2, 1]], [0, 1, 2, 1, 0]
    command = "eval", model_of("RELU", 3), "set.npz", "--npu", "none", "-j", 1
    before = evaluate(command[1], x, y, json="before.json")
    assert before["confusion"] == [[1, 1, 0], [0, 1, 1], [0, 0, 1]]
    assert [cli(*command, "--min-top1", least).status for least in (0.6, 0.61, 60)] == [0, 1, 2]
    assert cli(*command, "--baseline", "before.json").status == 0
    np.savez("set.npz", x=x[[1, 0, 2, 1, 4]], y=y)
    done = cli(*command, "--baseline", "before.json", "--json", "after.json")
    assert (done.status, done.out.count("now wrong"), "Confusion" in done.out) == (1, 3, True)
    changed = json.loads(Path("after.json").read_text())["baseline"]["changed"]
    assert [(c["name"], c["after"]) for c in changed] == [("0", 1), ("1", 0), ("3", 1)]
    np.savez("set.npz", x=x, y=sorted(y))
    assert "same data set" in cli(*command, "--baseline", "before.json").err
    np.savez("set.npz", x=x)
    assert cli(*command, "--min-top1", 0).status == 2


def test_a_float_reference_shows_what_quantising_cost():
    x = RNG.uniform(0, 1, (60, 3)).astype(np.float32)
    steps, y = np.round(x / STEP), x.argmax(1)
    models = model_of("RELU", 3), model_of("RELU", 3, "float32")
    found = evaluate(models[0], x, y, reference=models[1])
    right, reference = np.mean(steps.argmax(1) == y), found["reference"]
    assert found["top1"] == reference["agreement"] == right < reference["top1"] == 1
    assert reference["top1_cost"] == pytest.approx(1 - right)
    assert reference["rmse"] == pytest.approx(np.sqrt(np.mean((steps * STEP - x) ** 2)))
    # Samples that are quantised already reach the reference as real values.
    assert evaluate(models[0], np.int8(steps), reference=models[1])["reference"]["rmse"] == 0


def test_a_reset_of_the_state_of_a_signal_operator_is_noted():
    models = one_of_each(np.random.default_rng(0))
    [delay] = [each for each in models if each.subgraphs[0].operators[0].name == "SignalDelay"]
    np.save("x.npy", np.zeros((2, *delay.inputs[0].shape), delay.inputs[0].dtype))
    found = npusim.evaluate(saved(Path(), delay), "x.npy", npu="none")
    assert Kind.STATE in {each.kind for each in found.findings}


def test_state_that_leaves_the_model_is_fed_back_along_each_clip():
    value = tensor((1, 1), "float32")
    add = Operator("ADD", (0, 1), (2,), options("Add"))
    graph = Subgraph((value,) * 4, (add, Operator("LOGISTIC", (2,), (3,))), (0, 1), (3, 2))
    model = saved(Path(), Model((graph,)))
    x = RNG.normal(0, 1, (6, 5, 1)).astype(np.float32)
    along = 1 / (1 + np.exp(-x[..., 0].cumsum(1)))
    asked = {"stream": True, "state": [(1, 0)]}
    for how, wanted in (None, along.max(1)), ("last", along[:, -1]), ("mean", along.mean(1)):
        samples = evaluate(model, x, clip_score=how, **asked)["samples"]
        assert [each["score"] for each in samples] == pytest.approx(wanted, rel=1e-5)
    recording = evaluate(model, x[0], **asked)["samples"]
    assert [each["score"] for each in recording] == pytest.approx(along[0], rel=1e-5)


def test_a_sound_is_cut_into_steps_only_for_a_model_that_takes_samples():
    pcm = RNG.integers(1, 30_000, 50, np.int16)
    Path("clips").mkdir()
    with wave.open("clips/a.wav", "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(pcm.tobytes())
    samples = tensor((1, 16), "int16", 2**-15)
    model = saved(Path(), single("RELU", [samples], [samples]))
    npusim.evaluate(model, "clips", npu="none", stream=True, output_dir="out")
    assert np.load("out/output0.npy").tolist() == [pcm[32:48].tolist()]
    with pytest.raises(npusim.BadInput, match="16-bit samples"):
        npusim.evaluate(model_of("RELU", 16, "float32"), "clips", npu="none", stream=True)


def test_a_wake_word_model_follows_tflite_micro_along_clips(corpus, cli):
    model = corpus / "source/esphome_okay_nabu_streaming/model.tflite"
    Path("clips").mkdir()
    wanted = []
    for number, rows in enumerate((61, 30)):
        clip = np.repeat(RNG.integers(-128, 128, (rows, 40), np.int8), 9, axis=0)[:rows]
        np.save(f"clips/{number}.npy", clip)
        steps = clip[: rows // 3 * 3].reshape(-1, 1, 3, 40)
        wanted.append(np.mean(run_tflm_many(model.read_bytes(), steps)) / 256)
    found = npusim.evaluate(model, "clips", npu="none", stream=True, clip_score="mean").to_json()
    assert [each["score"] for each in found["samples"]] == pytest.approx(wanted)
    assert any(wanted)
    assert "--stream" in cli("eval", model, "clips", "--npu", "none").err
