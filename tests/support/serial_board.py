"""A board on a serial port."""

import os
import threading
from contextlib import contextmanager
from select import select

import pytest


@contextmanager
def board(log, chatter=b"", unplugs=False):
    """A pseudo-terminal that prints `log` once its port is open, and then `chatter` for ever.

    With `unplugs`, the port goes away once the log has been read.
    """
    tty = pytest.importorskip("tty")
    master, slave = os.openpty()
    tty.setraw(slave)
    stop = threading.Event()

    def talk():
        stop.wait(0.4)  # opening the port discards what came before
        os.write(master, log)
        while not stop.wait(0.05):
            os.write(master, chatter)
            if unplugs and not select([slave], [], [], 0)[0]:
                break
        os.close(master)

    thread = threading.Thread(target=talk)
    thread.start()
    try:
        yield os.ttyname(slave)
    finally:
        stop.set()
        thread.join()
        os.close(slave)
