import base64
import re

import numpy as np
import pytest

from firmware_model.apps.dialects import dialect_of
from firmware_model.apps.inference_process import CORE_22_02, CORE_22_05, CORE_22_11
from npusim.arch.events import event_numbers
from npusim.arch.spec import GENERATIONS
from npusim.config.scenario import LOG_FORMATS
from tests.support.printed_logs import inference_of, noise, printed, uart

RELEASES = {"C": CORE_22_02, "D": CORE_22_05, "E": CORE_22_11}
DIGITS = np.frombuffer(b"123456789", np.int8)  # whose CRC-32 is the standard's check value


def text(log_format, outputs, **settings):
    return printed(log_format, outputs, **settings).decode().replace("\r", "")


@pytest.mark.parametrize("name", ["C_n0", "C_n32", "C_n512", "D_n512", "E_n0", "E_n32", "E_n512"])
def test_the_block_equals_the_firmwares_byte_for_byte(corpus, name):
    folder = corpus / "logs" / "printed"
    strings = re.findall('"data":"(.*)"', (folder / "block_E_n512.log").read_text())
    outputs = [
        np.frombuffer(base64.b64decode(string), np.int8).reshape(shape)
        for string, shape in zip(strings, [(1, 1, 96), (1, 12)], strict=True)
    ]
    block = RELEASES[name[0]].block(inference_of(outputs, print_bytes=int(name[3:])))
    assert uart(block) == (folder / f"block_{name}.log").read_bytes()


@pytest.mark.parametrize(
    ("size", "rows"),
    [(1, [1]), (16, [16]), (17, [16, 1]), (31, [16, 15]), (32, [16, 15, 1]), (46, [16, 15, 15])],
)
def test_hex_wraps_after_16_bytes_and_then_every_15(size, rows):
    string = text("core-22.02", [noise(size)], print_bytes=512).split('"data":"')[1].split('"')[0]
    assert [row.count("0x") for row in string.split(",\n")] == rows


@pytest.mark.parametrize("release", RELEASES.values())
def test_without_data_the_crc_line_has_no_comma(release):
    assert '"crc32": "cbf43926"\n}]\n' in release.block(inference_of([DIGITS]))


def test_the_crc_covers_the_bytes_that_are_not_printed():
    assert '"crc32": "cbf43926",\n"data":"MTI="\n' in text("core-22.11", [DIGITS], print_bytes=2)


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        (
            [b"123456780"],
            "output tensor data mismatch: job=kws, index=0, offset=8, expected=30, network=39\n (",
        ),
        ([b"1"], "output tensor size mismatch: job=kws, index=0, expected=1, network=9 ("),
        ([b"1", b"2"], "number of output tensors mismatch: job=kws, expected=2, network=1 ("),
    ],
)
def test_a_wrong_expected_output_ends_the_job_after_the_block(expected, message):
    log = text("core-22.11", [DIGITS], expected=expected)
    assert f"output_end\nE: Expected {message}" in log
    assert "Profiler report" not in log


def test_a_right_expected_output_prints_nothing():
    assert text("core-22.11", [DIGITS], expected=[b"123456789"]) == text("core-22.11", [DIGITS])


@pytest.mark.parametrize("name", LOG_FORMATS)
def test_every_counted_event_exists_and_has_a_counter(name):
    events = dialect_of(name).pmu_events
    assert set(events) == (set() if name.startswith("core") else set(GENERATIONS))
    for generation, names in events.items():
        assert set(names) <= set(event_numbers(generation))
        assert len(names) <= generation.pmu_counters


def test_the_kits_profile_has_its_units_last():
    assert (
        "INFO - Profile for Inference:\n"
        "INFO - NPU ACTIVE: 123456 cycles\n"
        "INFO - NPU AXI0_RD_DATA_BEAT_RECEIVED: 1001 beats\n"
        "INFO - NPU AXI0_WR_DATA_BEAT_WRITTEN: 1002 beats\n"
        "INFO - NPU AXI1_RD_DATA_BEAT_RECEIVED: 1003 beats\n"
        "INFO - NPU IDLE: 789 cycles\n"
        "INFO - NPU TOTAL: 124245 cycles\n"
    ) in text("mlek", [DIGITS])
    u85 = text("mlek", [DIGITS], product=2)
    assert "INFO - NPU ETHOSU_PMU_EXT_WR_DATA_BEAT_WRITTEN: 1004 beats\n" in u85


def test_the_kit_dumps_whole_tensors_or_nothing():
    outputs = [np.zeros(17, np.int8), np.ones(1, np.int8)]
    dump = f"post inference\n\n\t{'0x00, ' * 16}\n\t0x00, \n\n\t0x01, \nINFO"
    assert dump in text("mlek", outputs, print_bytes=1)
    assert "\t0x" not in text("mlek", outputs)


@pytest.mark.parametrize(
    ("array", "value"),
    [
        (np.int8([-3]), "(char) -3"),
        (np.int32([70000]), "(int) 70000"),
        (np.float32([0.5]), "(float) 0.500000"),
        (np.array([True]), "(bool) true  (0x1)"),
    ],
)
def test_executorch_labels_each_value_with_its_type(array, value):
    assert f"\nOutput[0][0]: {value}\n" in text("executorch", [array])


@pytest.mark.parametrize("name", ["mlek", "executorch"])
def test_there_is_no_pmu_report_without_an_npu(name):
    assert "BEAT" in text(name, [DIGITS])
    assert not re.search(r"BEAT|\bNPU|pmu", text(name, [DIGITS], product=None))
