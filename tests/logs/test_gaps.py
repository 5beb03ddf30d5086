"""A log is cut short only if it ends inside a report."""

import pytest

from npusim.logs import Capture, Gap, read_log
from tests.support.printed_logs import noise, printed
from tests.support.vendor_logs import DRIVER_ALONE, alif

PROFILE = "INFO - Profile for Inference:\nINFO - NPU ACTIVE: 900 cycles\n"
BLOCK = printed("core-22.11", [noise(4)], print_bytes=4).decode()
JOB = "Running inference job: kws\n"
STARTED = DRIVER_ALONE.partition("D: ethosu_wait")[0]


@pytest.mark.parametrize(
    ("log", "gaps"),
    [
        (PROFILE, [Gap.CUT]),
        (PROFILE + "frame done\n", [None]),
        (PROFILE * 2, [None, None]),
        (PROFILE + "INFO - NPU TOTAL: 999 cycles\n" + PROFILE, [None, Gap.CUT]),
        ("ADD : cycle_cnt : 5 cycles\nframe done\n", [None]),
        (DRIVER_ALONE, [None]),
        (DRIVER_ALONE.replace("D: ", "\0").split("\0")[0], [None]),
        (STARTED, [Gap.STALLED]),
        (DRIVER_ALONE + STARTED, [Gap.STALLED]),
        (BLOCK + DRIVER_ALONE, [None, Gap.STALLED]),
        (STARTED + "I: Initializing NPU\n" + DRIVER_ALONE + BLOCK, [Gap.UNFINISHED, None]),
        (JOB + "I: Initializing NPU\n" + DRIVER_ALONE + BLOCK, [None]),
        (JOB + "*** Booting Zephyr OS ***\n" + BLOCK, [Gap.UNFINISHED, None]),
        (alif(1) + "Preprocessing time = 4.1 ms\n", [None, Gap.STALLED]),
        (alif(1) + "Preprocessing time = 4.1 ms\n" + alif(1), [None, Gap.UNFINISHED, None]),
        (("Preprocessing time = 4.1 ms\n" + JOB + BLOCK) * 2, [None, None]),
        (BLOCK.partition("output_end")[0] + "Status of executed job: Success\n", [Gap.UNFINISHED]),
        ("Profiler report, CPU cycles per operator:\nOutput[0][0]: 1\nModel run: 1\n", [None]),
        (JOB, [Gap.STALLED]),
        (JOB + "the answer is 7\n", [Gap.UNFINISHED]),
        (JOB + JOB + BLOCK, [Gap.UNFINISHED, None]),
        ("Starting the model execution...\n" * 2, [Gap.UNFINISHED, Gap.STALLED]),
        (BLOCK.replace("output_end", "") + BLOCK, [Gap.UNFINISHED, None]),
        (BLOCK.partition("output_end")[0] + "tick\n", [Gap.CUT]),
        (JOB + "E: NPU error(s) occured during inference.\n", [None]),
        ("Node ADD (number 1) failed to invoke with status 1", [None]),
        ("INFO - Model OUTPUT tensors:\nINFO - \ttensor type is INT8\nChoice: \n", []),
    ],
)
def test_how_an_inference_lacks_its_end(log, gaps):
    assert [each.gap for each in read_log([log.encode()])] == gaps


def at_another_rate(text, ratio):
    """What a UART hears, if each of its bits lasts `ratio` of the sender's."""
    bits = [bit for byte in text.encode() for bit in (0, *(byte >> n & 1 for n in range(8)), 1)]
    heard, at = bytearray(), 0
    while at + 10 * ratio < len(bits):
        if bits[at]:
            at += 1
            continue
        heard.append(sum(bits[int(at + (n + 1.5) * ratio)] << n for n in range(8)))
        at += int(9.5 * ratio) + 1
    return bytes(heard)


@pytest.mark.parametrize("ratio", [1 / 12, 1 / 8, 0.5, 1, 2, 8, 12])
def test_only_text_at_another_baud_rate_is_garbled(ratio):
    heard = at_another_rate(BLOCK * 3, ratio)
    for saved in (heard, heard.decode("latin-1").encode()):
        list(read_log([saved], capture := Capture()))
        assert capture.is_garbled == (ratio != 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_in_another_script_is_not_garbled(encoding):
    list(
        read_log(
            [("\x1b[32mboot: ready, 25 °C\x1b[0m\n" * 9 + "就绪\n").encode(encoding)],
            capture := Capture(),
        )
    )
    assert not capture.is_garbled
