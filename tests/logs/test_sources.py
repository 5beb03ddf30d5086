import os
import signal
import subprocess
import sys
import threading
from itertools import islice

import pytest

from npusim.errors import BadInput
from npusim.logs import read_file, read_serial
from tests.support.printed_logs import noise, printed
from tests.support.serial_board import board

LOG = printed("core-22.11", [noise(4)], print_bytes=4)


@pytest.fixture(autouse=True)
def pyserial_is_loaded():
    import serial  # noqa: F401


def test_a_serial_port_is_read_until_it_is_silent():
    with board(LOG * 2 + LOG[:80]) as port:
        inferences = list(read_serial(port, idle_seconds=1.0))
    assert [inference.complete for inference in inferences] == [True, True, False]


@pytest.mark.parametrize("printed_inferences", [2, 3])
def test_a_board_that_is_never_silent_is_left_after_enough_inferences(printed_inferences):
    with board(LOG * printed_inferences, b"tick\r\n") as port:
        inferences = list(islice(read_serial(port, baud=9600), 2))
    assert [inference.complete for inference in inferences] == [True, True]


@pytest.mark.parametrize("read", [read_file, lambda path: read_serial(str(path))])
def test_a_source_that_cannot_be_opened_is_named(tmp_path, read):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(BadInput, match=path.name):
            list(read(path))


def test_standard_input_is_read_as_bytes():
    code = "from npusim.logs import read_stdin; print(len(list(read_stdin())))"
    run = subprocess.run([sys.executable, "-c", code], input=b"\xff" + LOG * 2, capture_output=True)
    assert run.stdout.strip() == b"2"


def test_ctrl_c_while_an_inference_is_judged_ends_the_log_and_loses_nothing():
    usual = signal.getsignal(signal.SIGINT)
    with board(LOG * 2, b"tick\r\n") as port:
        inferences = read_serial(port)
        assert next(inferences).complete
        signal.raise_signal(signal.SIGINT)
        assert len(list(inferences)) == 1
    assert signal.getsignal(signal.SIGINT) is usual


def test_a_port_is_emptied_before_its_first_inference_is_asked_for():
    """More is written than the system holds, so the board would wait for ever for a late reader."""
    tty = pytest.importorskip("tty")
    master, slave = os.openpty()
    tty.setraw(slave)
    inferences = read_serial(os.ttyname(slave), idle_seconds=0.5)
    with open(master, "wb", closefd=False) as port:
        writer = threading.Thread(target=port.write, args=[LOG * 300], daemon=True)
        writer.start()
        writer.join(20)
        assert not writer.is_alive()
    assert sum(inference.complete for inference in inferences) == 300
    os.close(master)
    os.close(slave)
