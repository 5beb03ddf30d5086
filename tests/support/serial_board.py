"""A board on a serial port."""

import os
import threading
from contextlib import contextmanager

import pytest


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
