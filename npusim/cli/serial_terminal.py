"""Connect the user's terminal to the UART of running firmware."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def to_terminal(text: bytes) -> None:
    sys.stdout.buffer.write(text)
    sys.stdout.buffer.flush()


@contextmanager
def live(descriptor: int | None) -> Iterator[None]:
    """Make a terminal pass each key on at once and leave the echo to the firmware."""
    if descriptor is None or not os.isatty(descriptor):
        yield
        return
    import termios
    import tty

    before = termios.tcgetattr(descriptor)
    try:
        tty.setcbreak(descriptor, termios.TCSANOW)
        yield
    finally:
        with suppress(termios.error):  # the terminal may have gone
            termios.tcsetattr(descriptor, termios.TCSANOW, before)


def keyboard() -> int | None:
    """Return standard input, unless it is a terminal and this process is in the background."""
    with suppress(OSError, ValueError, AttributeError):
        descriptor = sys.stdin.fileno()
        if not os.isatty(descriptor) or os.tcgetpgrp(descriptor) == os.getpgrp():
            return descriptor
    return None
