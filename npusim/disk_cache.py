"""Results kept between runs. An entry that is damaged or cannot be written is only a miss.

Entries hold users' weights, so the folder is private. The ones used longest ago go first.
Each entry is a file, so no run waits for a lock, and damage loses one entry and not a database.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import npusim

LARGEST_CACHE_BYTES = 1 << 30
_DIGEST_BYTES = 32
_ALL_SOURCES = "npusim/**/*.py", "firmware_model/**/*.py"


def cache_key(*parts: bytes | str, sources: tuple[str, ...] = _ALL_SOURCES) -> str:
    """`sources` names the code that the entry depends on. Reading all of it slows a short run."""
    return _digest(npusim.__version__, sources_digest(sources), *parts)


def cache_folder() -> Path:
    """Raises OSError if it cannot be made."""
    from platformdirs import user_cache_path

    folder = user_cache_path("npusim", appauthor=False)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def read_entry(key: str) -> list[bytes] | None:
    try:
        path = cache_folder() / key
        data = memoryview(path.read_bytes())
    except OSError:
        return None
    body = data[_DIGEST_BYTES:]
    if _seal(key, body) != data[:_DIGEST_BYTES]:
        return None
    with suppress(OSError):
        os.utime(path)
    parts = []
    while body:
        end = 8 + int.from_bytes(body[:8])
        parts.append(bytes(body[8:end]))
        body = body[end:]
    return parts


def write_entry(key: str, parts: list[bytes]) -> None:
    body = b"".join(len(part).to_bytes(8) + part for part in parts)
    with suppress(OSError), tempfile.TemporaryDirectory(dir=(folder := cache_folder())) as aside:
        partial = Path(aside, key)
        partial.touch(0o600)
        partial.write_bytes(_seal(key, body) + body)
        partial.replace(folder / key)
        trim(folder, LARGEST_CACHE_BYTES)


def trim(folder: Path, largest_bytes: int) -> None:
    files = []
    for path in folder.rglob("*"):
        with suppress(OSError):  # another run may have removed it
            files += [(path.stat(), path)] if path.is_file() else []
    kept_bytes = 0
    for status, path in sorted(files, key=lambda each: -each[0].st_mtime_ns):
        kept_bytes += status.st_size
        if kept_bytes > largest_bytes:
            path.unlink(missing_ok=True)


@cache
def sources_digest(patterns: tuple[str, ...] = _ALL_SOURCES) -> str:
    """An install from git can change and keep its version. Git may change line ends."""
    root = Path(__file__).parents[1]
    paths = (path for pattern in patterns for path in sorted(root.glob(pattern)))
    return _digest(*(path.read_bytes().replace(b"\r\n", b"\n") for path in paths))


def _digest(*parts: bytes | str) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.hexdigest()


def _seal(key: str, body: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(body)
    return digest.digest()
