"""Where a log comes from: a file, standard input or a serial port."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from npusim.errors import BadInput
from npusim.files import open_bytes, protect
from npusim.logs.reader import Reader, read_log
from npusim.logs.records import LoggedInference

if TYPE_CHECKING:
    from serial import Serial

_CHUNK_BYTES = 1 << 18
_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 1.0  # the status lines that trail an inference come well within this


class Ending(StrEnum):
    """Why listening to a serial port ended."""

    SILENCE = "the port was silent for --idle-seconds"
    CTRL_C = "Ctrl-C was pressed"
    # pyserial raises the same error for both.
    LOST = "the port could no longer be read: it was unplugged, or another program has it open"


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
    port: str,
    *,
    baud: int = 115_200,
    idle_seconds: float = 10.0,
    ended: Callable[[Ending], None] = lambda _: None,
) -> Iterator[LoggedInference]:
    """Open the port now, and listen until it is silent or unplugged, or until Ctrl-C.

    `port` is a device, such as /dev/ttyACM0 or COM3. Nothing is written to it. `ended` is told
    why listening ended, unless the caller stops first.
    """
    import serial

    if baud <= 0 or not idle_seconds > 0:
        raise BadInput(f"{port}: the baud rate and the idle time must be more than 0")
    try:
        return _listen(serial.Serial(port, baud, timeout=_POLL_SECONDS), idle_seconds, ended)
    except (OSError, ValueError, OverflowError) as error:
        number = getattr(error, "errno", None)
        reason = os.strerror(number) if number else error
        raise BadInput(f"{port}: cannot be opened as a serial port: {reason}") from None


def _listen(
    device: "Serial", idle_seconds: float, ended: Callable[[Ending], None]
) -> Iterator[LoggedInference]:
    reader = Reader()
    with device, _deferring_ctrl_c() as stopped:
        heard = understood = time.monotonic()
        while True:
            try:
                chunk = device.read(device.in_waiting or 1)
            except (OSError, KeyboardInterrupt) as error:
                ending = Ending.LOST if isinstance(error, OSError) else Ending.CTRL_C
                break
            now, lines = time.monotonic(), reader.lines_understood
            heard = now if chunk else heard
            yield from reader.feed(chunk)
            if reader.lines_understood > lines:
                understood = now
            elif now - understood > _SETTLE_SECONDS:
                yield from reader.settle()
            if stopped.is_set() or now - heard > idle_seconds:
                ending = Ending.CTRL_C if stopped.is_set() else Ending.SILENCE
                break
    yield from reader.finish()
    ended(ending)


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
