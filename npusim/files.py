"""Read and write users' files. No output replaces a file that was read, and all arrive together.

Every reader opens its file here, and every command writes through one `Outputs`. So the two meet
in this module, and no command keeps a list of what it reads.
"""

import json
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Self, TypeAlias

from npusim.errors import BadInput

STANDARD_STREAM = Path("-")

_Identity: TypeAlias = tuple[int, int]  # the same under every name and link of a file
_DESCRIPTOR_FOLDERS = ("/dev/fd/", "/proc/")
_current: ContextVar["Outputs | None"] = ContextVar("outputs", default=None)


def protect(file: Path | int, replaceable_by: str = "") -> None:
    """Keep the running command from writing over a file, except with the option that is named."""
    if (outputs := _current.get()) and (identity := _identity(file)):
        outputs.record_input(identity, replaceable_by)


def open_bytes(path: Path, replaceable_by: str = "") -> IO[bytes]:
    protect(path, replaceable_by)
    return path.open("rb")


def read_bytes(path: Path, limit_bytes: int, fix: str = "", replaceable_by: str = "") -> bytes:
    try:
        with open_bytes(path, replaceable_by) as file:
            size_bytes = os.fstat(file.fileno()).st_size
            # A pipe or a device has no size, so it is read up to the limit.
            data = b"" if size_bytes > limit_bytes else file.read((size_bytes or limit_bytes) + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if max(size_bytes, len(data)) > limit_bytes:
        raise BadInput(f"{path}: larger than the limit of {limit_bytes:,} bytes{fix and '; '}{fix}")
    return data


def decode_text(data: bytes, source: Path | str) -> str:
    try:
        return data.decode(json.detect_encoding(data))  # PowerShell and Excel write UTF-16
    except UnicodeDecodeError:
        raise BadInput(f"{source}: not UTF-8 text; save it as UTF-8") from None


def is_same(one: Path | None, other: Path | None) -> bool:
    if not one or not other:
        return False
    if identity := _identity(one):
        return identity == _identity(other)
    return os.path.realpath(one) == os.path.realpath(other) != os.path.realpath(os.devnull)


class Outputs:
    """The files of one command. They are written aside, and moved in if the block succeeds."""

    def __init__(self, by_option: Mapping[str, Path | None]) -> None:
        self._claimed: dict[Path, str] = {}
        self._replaced: dict[_Identity, Path] = {}
        self._inputs: dict[_Identity, str] = {}
        self._staged: list[tuple[Path, Path]] = []  # where each file lies now, and its own name
        self._tidy = ExitStack()
        for option, path in by_option.items():
            if path:
                self.claim(option, path)

    def __enter__(self) -> Self:
        self._tidy.callback(_current.reset, _current.set(self))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._tidy:
            for identity in () if kind else self._replaced:
                self._check(identity)  # again, as a caller may have gone on after the refusal
            # Streams go first, since a write to one can still fail.
            staged = sorted(self._staged, key=lambda each: not _is_stream(each[1]))
            for partial, path in [] if kind else staged:
                with _writing(path):
                    _deliver(partial, path)

    @property
    def takes_standard_output(self) -> bool:
        return STANDARD_STREAM in self._claimed

    def claim(self, option: str, path: Path) -> None:
        """Name an output before the work that makes it, so that a clash costs no time."""
        if path != STANDARD_STREAM:
            _check_writable(path)
        for other, its_option in self._claimed.items():
            if its_option != option and is_same(path, other):
                where = "standard output" if path == STANDARD_STREAM else path
                raise BadInput(f"{its_option} and {option} cannot both go to {where}")
        self._claimed[path] = option
        if identity := _identity(1 if path == STANDARD_STREAM else path):
            self._replaced[identity] = path
            self._check(identity)

    def record_input(self, identity: _Identity, replaceable_by: str) -> None:
        self._inputs[identity] = replaceable_by and self._inputs.get(identity, replaceable_by)
        self._check(identity)

    def write(self, path: Path, data: bytes) -> None:
        with self.open(path) as file:
            file.write(data)

    @contextmanager
    def open(self, path: Path) -> Iterator[IO[bytes]]:
        assert path in self._claimed
        with _writing(path):
            partial = self._beside(path)
            self._tidy.callback(partial.unlink, missing_ok=True)
            self._staged.append((partial, path))
            with partial.open("xb") as file:
                if not _is_stream(path) and path.exists():
                    shutil.copymode(path, partial)
                yield file

    def _check(self, identity: _Identity) -> None:
        if identity in self._inputs and (path := self._replaced.get(identity)):
            option = self._claimed[path]
            if option != self._inputs[identity]:
                raise BadInput(f"{path}: {option} would overwrite an input; name another place")

    def _beside(self, path: Path) -> Path:
        if _is_stream(path):
            from tempfile import TemporaryDirectory

            return Path(self._tidy.enter_context(TemporaryDirectory(prefix="npusim-")), "stream")
        folder = path.resolve().parent
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f".{os.urandom(8).hex()}.part"


def write_bytes(path: Path, data: bytes) -> None:
    """One file, all or nothing."""
    with Outputs({"the file": path}) as outputs:
        outputs.write(path, data)


def _identity(file: Path | int) -> _Identity | None:
    """None for what holds nothing that could be lost, such as a terminal or a new name."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(file)).st_mode):  # noqa: PTH116
            return status.st_dev, status.st_ino
    return None


def _check_writable(path: Path) -> None:
    with _writing(path), suppress(FileNotFoundError):
        if stat.S_ISDIR(path.stat().st_mode):
            raise BadInput(f"{path}: cannot be written: it is a folder")
        if not os.access(path, os.W_OK):
            raise BadInput(f"{path}: cannot be written: it is read-only")


def _standard_stream(path: Path) -> IO[bytes] | None:
    """The stream that a name such as /dev/stdout leads to, which may have to be added to."""
    if path == STANDARD_STREAM:
        return sys.stdout.buffer
    streams = {_identity(2): sys.stderr, _identity(1): sys.stdout}
    identity = _identity(path)
    return streams[identity].buffer if identity and identity in streams else None


def _is_stream(path: Path) -> bool:
    is_open = _standard_stream(path) or str(path).startswith(_DESCRIPTOR_FOLDERS)
    return bool(is_open) or (path.exists() and not path.is_file())


def _deliver(partial: Path, path: Path) -> None:
    if not _is_stream(path):
        partial.replace(path.resolve())
        return
    sys.stdout.flush()
    with ExitStack() as stack, partial.open("rb") as staged:
        stream = _standard_stream(path) or stack.enter_context(path.open("ab"))
        shutil.copyfileobj(staged, stream)
        stream.flush()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BadInput(f"{path}: cannot be written: {error.strerror}") from None
