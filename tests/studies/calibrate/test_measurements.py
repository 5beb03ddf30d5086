import pytest

from npusim.errors import BadInput
from npusim.studies.calibrate.measurements import read_measurements


def read(tmp_path, text):
    path = tmp_path / "m.csv"
    path.write_text(text, encoding="utf-8", newline="")
    return read_measurements(path)


@pytest.mark.parametrize(
    "text",
    [
        "model,npu_cycles,latency_ms\nm/a.tflite,404973,1.325\n",
        "\ufeffBoard;;\r\n\r\nModel;NPU cycles;Latency (ms)\r\nm\\a.tflite;404.973;1,325\r\n;;\r\n",
        "sep=;\nMODEL;Cycles;Latency [µs]\nm/a.tflite;404 973;1.325,0\nTotal;404 973;1.325,0\n",
        'activeCycles, Model file, Model, time\n"404,973", m/a.tflite, KWS, 1325 us\n',
        "model\tcycles\tlatency_s\n\t\ts\nm/a.tflite\t4.04973E+05\t0.001325\nlater.tflite\t\tn/a\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    measurements, _ = read(tmp_path, text)
    assert [(each.model, each.metric, each.value) for each in measurements] == [
        (tmp_path / "m/a.tflite", "active_cycles", 404973),
        (tmp_path / "m/a.tflite", "latency_ms", pytest.approx(1.325)),
    ]


def test_a_row_sets_platform_keys_and_other_columns_are_reported(tmp_path):
    text = "model,Total cycles,Weights in,NPU,CPU cycles\na,5000,MRAM,,7\n"
    [measurement], unused = read(tmp_path, text)
    assert (measurement.metric, measurement.platform) == ("total_cycles", (("weights_in", "MRAM"),))
    assert unused == ["CPU cycles"]


def test_one_plain_number_settles_the_decimal_mark_of_the_rest(tmp_path):
    measurements, _ = read(tmp_path, 'model,latency_us\na,"1,325"\nb,108.5\n')
    assert [each.value for each in measurements] == pytest.approx([1.325, 0.1085])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header"),
        ("model,latency_ms\n", "no measurements"),
        ("model,latency\na,3\n", "line 2: '3' has no unit"),
        ('model,latency_us\na,"1,325"\n', "decimals or thousands"),
        ("model,latency_ms\na,0,108\n", "more cells than the header"),
        ("model,latency_ms\na,3 fps\n", "'3 fps' is not"),
        ("model,latency_ms\na,nan\n", "'nan' is not"),
        ("model,cycles\na,-3\n", "'-3' is not"),
        ("model,latency_ms,latency_us\na,1,5000\n", "latencies disagree"),
        ("model,cycles\n,3000\n", "names no model"),
        ("model,cycles,npu_cycles\na,1,2\n", "keep one"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, text)
