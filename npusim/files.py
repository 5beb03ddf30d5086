"""Read and write users' files: bounded on the way in, all or nothing on the way out."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from firmware_model.errors import BadInput


def read_bytes(path: Path, limit_bytes: int, fix: str = "") -> bytes:
    try:
        with path.open("rb") as file:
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


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only if the block succeeds."""
    try:
        if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
            yield path
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{os.urandom(6).hex()}.{target.name}")
        try:
            yield partial
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"{path}: cannot be written: {error.strerror}") from None


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)
