"""The page of `npusim eval`."""

import numpy as np
import pytest

import npusim
from tests.firmware_model.tflm.graphs import single, tensor
from tests.support.builds import saved

OPTIONS = "--npu=none", "--jobs=1"


@pytest.fixture
def model(tmp_path):
    """It gives its input back, so the predicted class is the place of the largest value."""
    ends = tensor((1, 3), "int8", 0.25)
    return saved(tmp_path, single("RELU", [ends], [ends]), "echo.tflite")


def test_it_shows_the_accuracy_the_mistakes_and_the_wrong_samples(
    cli, read, reader, model, tmp_path
):
    labels, predicted = (
        np.repeat([0, 1, 2], [50, 30, 20]),
        np.repeat([0, 1, 0, 2], [50, 20, 10, 20]),
    )
    data, names, earlier = tmp_path / "set.npz", tmp_path / "names.txt", tmp_path / "b.json"
    names.write_text("cat\n<b>dog\nbird\n")
    np.savez(data, x=9 * np.eye(3, dtype=np.int8)[labels], y=labels)
    cli("eval", model, data, *OPTIONS, "--json", earlier)
    np.savez(data, x=9 * np.eye(3, dtype=np.int8)[predicted], y=labels)
    found = read(
        "eval",
        model,
        data,
        *OPTIONS,
        "--classes",
        names,
        "--baseline",
        earlier,
        "--reference",
        model,
    )
    assert reader.text(".verdict h2") == "✕ It is right on 90.0% of the samples, and 1 check fails"
    assert "82.6% to 94.5%" in reader.text(".cards")  # Wilson's interval for 90 of 100
    cells = [int(text or 0) for text in reader.find(".matrix td").all_inner_texts()]
    assert cells == np.ravel(found["confusion"]).tolist()
    assert reader.rows("taken for") == [
        {"label": "1 <b>dog", "taken for": "0 cat", "samples": "10"}
    ]
    wrong = [each["name"] for each in found["samples"] if each["top_classes"][0] != each["label"]]
    assert [row["sample"] for row in reader.rows("before")] == wrong
    reader.tab.get_by_label("Result").select_option(label="wrong")
    assert [row["sample"] for row in reader.rows("CRC")] == wrong
    assert reader.sticking_out(390) == []


def test_without_labels_it_has_the_crcs_and_its_page_is_not_taken_for_a_sample(
    reader, model, tmp_path
):
    (folder := tmp_path / "inputs").mkdir()
    (folder / "a.bin").write_bytes(b"\1\2\3")
    for _ in range(2):
        found = npusim.evaluate(
            model, folder, npu="none", jobs=1, html=folder / "page.html"
        ).to_json()
    reader.open(folder / "page.html")
    assert reader.text(".verdict h2") == "1 sample ran, with no accuracy to give"
    assert [row["CRC"] for row in reader.rows("CRC")] == found["samples"][0]["crc32"]
