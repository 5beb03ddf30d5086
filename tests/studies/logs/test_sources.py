import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from firmware_model.errors import BadInput
from npusim.studies.logs import read_file, read_serial
from tests.support.printed_logs import noise, printed

LOG = printed("core-22.11", [noise(4)], print_bytes=4)


@contextmanager
def board(log, chatter=b""):
    """A pseudo-terminal that prints `log` once its port is open, and then `chatter` for ever."""
    tty = pytest.importorskip("tty")
    master, slave = os.openpty()
    tty.setraw(slave)
    stop = threading.Event()

    def talk():
        stop.wait(0.4)  # opening the port discards what came before
        os.write(master, log)
        while not stop.wait(0.05):
            os.write(master, chatter)

    thread = threading.Thread(target=talk)
    thread.start()
    try:
        yield os.ttyname(slave)
    finally:
        stop.set()
        thread.join()
        os.close(master)
        os.close(slave)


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
        inferences = list(read_serial(port, baud=9600, inferences=2))
    assert [inference.complete for inference in inferences] == [True, True]


@pytest.mark.parametrize("read", [read_file, lambda path: read_serial(str(path))])
def test_a_source_that_cannot_be_opened_is_named(tmp_path, read):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(BadInput, match=path.name):
            list(read(path))


def test_standard_input_is_read_as_bytes():
    code = "from npusim.studies.logs import read_stdin; print(len(list(read_stdin())))"
    run = subprocess.run([sys.executable, "-c", code], input=b"\xff" + LOG * 2, capture_output=True)
    assert run.stdout.strip() == b"2"
