"""Where a log comes from: a file, standard input or a serial port."""

import os
import signal
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread
from typing import TYPE_CHECKING

from npusim.errors import BadInput
from npusim.files import open_bytes, protect
from npusim.logs.reader import Reader, read_log
from npusim.logs.records import Capture, LoggedInference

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


def read_file(path: Path, capture: Capture | None = None) -> Iterator[LoggedInference]:
    try:
        with open_bytes(path) as file:
            yield from read_log(iter(partial(file.read, _CHUNK_BYTES), b""), capture)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def read_stdin(capture: Capture | None = None) -> Iterator[LoggedInference]:
    protect(0)
    stream = sys.stdin.buffer
    # From a pipe, read1 returns what has come so far, where read would wait for a whole chunk.
    read = getattr(stream, "read1", stream.read)
    return read_log(iter(partial(read, _CHUNK_BYTES), b""), capture)


def read_serial(
    port: str,
    capture: Capture | None = None,
    *,
    baud: int = 115_200,
    idle_seconds: float = 10.0,
    ended: Callable[[Ending], None] = lambda _: None,
) -> Iterator[LoggedInference]:
    """Listen from now on, until the port is silent or unplugged, or until Ctrl-C.

    `port` is a device, such as /dev/ttyACM0 or COM3. Nothing is written to it. `ended` is told
    why listening ended, unless the caller stops first.
    """
    import serial

    if baud <= 0 or not idle_seconds > 0:
        raise BadInput(f"{port}: the baud rate and the idle time must be more than 0")
    try:
        device = serial.Serial(port, baud, timeout=_POLL_SECONDS)
    except (OSError, ValueError, OverflowError) as error:
        number = getattr(error, "errno", None)
        reason = os.strerror(number) if number else error
        raise BadInput(f"{port}: cannot be opened as a serial port: {reason}") from None
    listener = _Listener(device, idle_seconds)
    inferences = _heard(listener, capture or Capture(), ended)
    # A generator that is dropped before its first step runs none of its own code.
    weakref.finalize(inferences, listener.stop)
    return inferences


class _Listener:
    """Empty a port in a thread, as the system's buffer may hold only a third of a second."""

    def __init__(self, device: "Serial", idle_seconds: float) -> None:
        self.chunks: SimpleQueue[tuple[float, bytes] | Ending] = SimpleQueue()  # with their times
        self._stopped = Event()
        self._thread = Thread(target=self._listen, args=(device, idle_seconds), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _listen(self, device: "Serial", idle_seconds: float) -> None:
        ending, heard = Ending.LOST, time.monotonic()
        with suppress(OSError), device:
            while not self._stopped.is_set() and time.monotonic() - heard <= idle_seconds:
                chunk = device.read(device.in_waiting or 1)
                now = time.monotonic()
                heard = now if chunk else heard
                self.chunks.put((now, chunk))
            ending = Ending.CTRL_C if self._stopped.is_set() else Ending.SILENCE
        self.chunks.put(ending)


def _heard(
    listener: _Listener, capture: Capture, ended: Callable[[Ending], None]
) -> Iterator[LoggedInference]:
    reader, understood = Reader(capture), 0.0
    with _deferring_ctrl_c() as pressed:
        while not isinstance(item := listener.chunks.get(), Ending):
            (now, chunk), lines = item, capture.lines_understood
            yield from reader.feed(chunk)
            if capture.lines_understood > lines:
                understood = now
            elif now - understood > _SETTLE_SECONDS:
                yield from reader.settle()
            if pressed.is_set():
                listener.stop()
    yield from reader.finish()
    ended(item)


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
