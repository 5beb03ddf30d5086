"""Arm's semihosting: the calls with which firmware prints, exits and uses the host's files.

npusim answers them itself, because QEMU would let the firmware open any file and run any command.
"""

import errno
import os
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from npusim.emulation.qemu import Qemu
from npusim.emulation.systems import System
from npusim.files import is_same, protect

CALL = b"\xab\xbe"  # BKPT 0xAB
(
    _OPEN, _CLOSE, _WRITEC, _WRITE0, _WRITE, _READ, _READC, _ISERROR, _ISTTY, _SEEK, _, _FLEN,
    _TMPNAM, _REMOVE, _RENAME, _CLOCK, _TIME, _SYSTEM, _ERRNO, _, _GET_CMDLINE, _HEAPINFO, _, _EXIT,
) = range(1, 0x19)  # fmt: skip
_EXIT_EXTENDED, _APPLICATION_EXIT = 0x20, 0x20026
_MODES = "rb", "r+b", "wb", "w+b", "ab", "a+b"  # each has a text and a binary number
_FEATURES = b"SHFB\x03"  # an exit can have a status, and standard error can be opened
_CONSOLE, _MOST_OPEN, _LONGEST_TEXT = 1, 256, 4096  # the first is the handle of ":tt"


class Semihosting:
    def __init__(
        self,
        qemu: Qemu,
        system: System,
        show: Callable[[bytes], None],
        folder: Path | None,
        command_line: str,
        kept: Sequence[Path],
    ) -> None:
        """Files can be used only under `folder`, and those that are `kept` can only be read."""
        self._qemu, self._system, self._show = qemu, system, show
        self._folder, self._kept = folder and folder.resolve(), kept
        self._command_line = os.fsencode(command_line) + b"\0"
        self._files: dict[int, IO[bytes]] = {}
        self._errno = 0
        self.exit_status: int | None = None
        self.refused: list[str] = []  # the names of the files that were out of bounds

    def close(self) -> None:
        for file in self._files.values():
            with suppress(OSError):  # the firmware was told when its write failed
                file.close()

    def answer(self, call: int, block: int, time_ps: int) -> int:
        try:
            return self._answer(call, block, time_ps)
        except (OSError, KeyError, ValueError) as error:
            self._errno = getattr(error, "errno", None) or errno.EBADF
            return -1

    def _answer(self, call: int, block: int, time_ps: int) -> int:
        a, b, c, d = self._qemu.words(block, 4)
        if call == _OPEN:
            return self._open(self._read(a, c), _MODES[b // 2 % len(_MODES)])
        if call in (_CLOSE, _WRITE, _READ, _ISTTY, _SEEK, _FLEN):
            return self._on_console(call, b, c) if a == _CONSOLE else self._on_file(call, a, b, c)
        if call == _WRITEC:
            self._show(self._read(block, 1))
        elif call == _WRITE0:
            self._show(self._text(block))
        elif call == _REMOVE:
            self._path(self._read(a, b), writes=True).unlink()
        elif call == _RENAME:
            old, new = (self._path(self._read(*name), writes=True) for name in ((a, b), (c, d)))
            old.rename(new)
        elif call == _GET_CMDLINE and len(self._command_line) <= b:
            self._write(a, self._command_line)
            self._write(block + 4, struct.pack("<I", len(self._command_line) - 1))
        elif call == _HEAPINFO:
            self._write(a, bytes(16))  # so the linker script decides where the heap and stack are
        elif call == _EXIT:
            self.exit_status = int(block != _APPLICATION_EXIT)
        elif call == _EXIT_EXTENDED:
            self.exit_status = b if a == _APPLICATION_EXIT else 1
        else:
            # Time is simulated, so that a run repeats exactly. The rest, such as _SYSTEM, fail.
            answers = {_CLOCK: time_ps // 10**10, _TIME: time_ps // 10**12, _ERRNO: self._errno}
            return (answers | {_ISERROR: a >> 31}).get(call, -1)
        return 0

    def _open(self, name: bytes, mode: str) -> int:
        if name == b":tt":
            return _CONSOLE
        if len(self._files) >= _MOST_OPEN:
            raise OSError(errno.EMFILE, "")
        if name == b":semihosting-features":
            file: IO[bytes] = BytesIO(_FEATURES)
        else:
            path = self._path(name, writes=mode != "rb")
            protect(path)
            file = path.open(mode)
        handle = max(self._files, default=_CONSOLE) + 1
        self._files[handle] = file
        return handle

    def _on_console(self, call: int, address: int, size_bytes: int) -> int:
        if call == _WRITE:
            self._show(self._read(address, size_bytes))
        return {_READ: size_bytes, _ISTTY: 1}.get(call, 0)

    def _on_file(self, call: int, handle: int, argument: int, size_bytes: int) -> int:
        """Reads and writes return how many bytes were left over."""
        file = self._files[handle]
        if call == _CLOSE:
            self._files.pop(handle).close()
        elif call == _WRITE:
            file.write(self._read(argument, size_bytes))
            file.flush()
        elif call == _READ:
            self._check(argument, size_bytes)
            self._write(argument, data := file.read(size_bytes))
            return size_bytes - len(data)
        elif call == _SEEK:
            file.seek(argument)
        elif call == _FLEN:
            position, length = file.tell(), file.seek(0, os.SEEK_END)
            file.seek(position)
            return length
        return 0

    def _path(self, name: bytes, *, writes: bool) -> Path:
        text = os.fsdecode(name[:_LONGEST_TEXT])
        path = Path(os.path.realpath((self._folder or Path()) / text))
        is_inside = self._folder and path.is_relative_to(self._folder)
        if not is_inside or (writes and any(is_same(path, each) for each in self._kept)):
            self.refused.append(text)
            raise OSError(errno.EACCES, "")
        if path.exists() and not path.is_file():  # a pipe could keep us waiting
            raise OSError(errno.EISDIR, "")
        return path

    def _text(self, address: int) -> bytes:
        text = b""
        while 0 not in text:
            start = address + len(text)
            text += self._read(start, 256 - start % 256)  # which cannot cross a memory's end
        return text[: text.index(0)]

    def _read(self, address: int, size_bytes: int) -> bytes:
        self._check(address, size_bytes)
        return self._qemu.read(address, size_bytes)

    def _write(self, address: int, data: bytes) -> None:
        self._check(address, len(data))
        self._qemu.write(address, data)

    def _check(self, address: int, size_bytes: int) -> None:
        if not self._system.window(address, size_bytes):
            raise OSError(errno.EFAULT, "")
