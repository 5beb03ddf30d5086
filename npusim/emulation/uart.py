"""The far end of the board's first UART: a screen and a keyboard."""

import os
import select
import time
from collections.abc import Callable
from contextlib import suppress

from npusim.emulation.process import Started

_END_OF_TRANSMISSION = b"\x04"


class Uart:
    def __init__(
        self, started: Started, show: Callable[[bytes], None], keyboard: int | None
    ) -> None:
        """`show` is given what the firmware sends, and the file `keyboard` is what it receives."""
        self._sent, self._received = started.uart
        self._show, self._keyboard = show, keyboard
        self.has_sent_eot, self.heard_at = False, 0.0

    def sources(self) -> list[int]:
        """Return the files to wait on. The keyboard is left unread while QEMU has no room."""
        if self._keyboard is not None and select.select([], [self._received], [], 0)[1]:
            return [self._sent, self._keyboard]
        return [self._sent]

    def serve(self, ready: list[int]) -> None:
        if self._sent in ready:
            self.listen()
        if self._keyboard is not None and self._keyboard in ready:
            typed = b""
            with suppress(OSError):  # nohup, for one, leaves a standard input that cannot be read
                typed = os.read(self._keyboard, 256)
            os.write(self._received, typed)
            self._keyboard = self._keyboard if typed else None

    def listen(self) -> None:
        """Show all that has been sent so far, up to an EOT."""
        if select.select([self._sent], [], [], 0)[0]:
            data = os.read(self._sent, 1 << 20)
            if data and not self.has_sent_eot:
                text, eot, _ = data.partition(_END_OF_TRANSMISSION)
                self.has_sent_eot, self.heard_at = bool(eot), time.monotonic()
                self._show(text)
