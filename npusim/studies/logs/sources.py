"""Where a log comes from: a file, standard input or a serial port."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from firmware_model.errors import BadInput
from npusim.files import open_bytes, protect
from npusim.studies.logs.reader import Reader, read_log
from npusim.studies.logs.records import LoggedInference

if TYPE_CHECKING:
    from serial import Serial

_CHUNK_BYTES = 1 << 18
_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 1.0  # the status lines that trail an inference come well within this


def read_file(path: Path) -> Iterator[LoggedInference]:
    try:
        with open_bytes(path) as file:
            yield from read_log(iter(partial(file.read, _CHUNK_BYTES), b""))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def read_stdin() -> Iterator[LoggedInference]:
    protect(0)
    stream = sys.stdin.buffer
    # From a pipe, read1 returns what has come so far, where read would wait for a whole chunk.
    read = getattr(stream, "read1", stream.read)
    return read_log(iter(partial(read, _CHUNK_BYTES), b""))


def read_serial(
    port: str, *, baud: int = 115_200, idle_seconds: float = 10.0
) -> Iterator[LoggedInference]:
    """Open the port now, and listen until it is silent or unplugged, or until Ctrl-C.

    `port` is a device, such as /dev/ttyACM0 or COM3. Nothing is written to it.
    """
    import serial

    if baud <= 0 or not idle_seconds > 0:
        raise BadInput(f"{port}: the baud rate and the idle time must be more than 0")
    try:
        return _listen(serial.Serial(port, baud, timeout=_POLL_SECONDS), idle_seconds)
    except (OSError, ValueError, OverflowError) as error:
        number = getattr(error, "errno", None)
        reason = os.strerror(number) if number else error
        raise BadInput(f"{port}: cannot be opened as a serial port: {reason}") from None


def _listen(device: "Serial", idle_seconds: float) -> Iterator[LoggedInference]:
    reader = Reader()
    with device, _deferring_ctrl_c() as stopped:
        heard = understood = time.monotonic()
        while True:
            try:
                chunk = device.read(device.in_waiting or 1)
            except (OSError, KeyboardInterrupt):
                break  # unplugged or stopped, which ends the log
            now, lines = time.monotonic(), reader.lines_understood
            heard = now if chunk else heard
            yield from reader.feed(chunk)
            if reader.lines_understood > lines:
                understood = now
            elif now - understood > _SETTLE_SECONDS:
                yield from reader.settle()
            if stopped.is_set() or now - heard > idle_seconds:
                break
    yield from reader.finish()


@contextmanager
def _deferring_ctrl_c() -> Iterator[Event]:
    """The first Ctrl-C ends only the log, so that what was heard is still judged."""
    pressed, usual = Event(), signal.getsignal(signal.SIGINT)

    def note(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, usual)
