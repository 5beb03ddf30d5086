"""Results kept between runs. An entry that is damaged or cannot be written is only a miss."""

import hashlib
from contextlib import suppress
from pathlib import Path

from firmware_model.errors import BadInput
from npusim.files import write_bytes

_FORMAT = "3"  # change it when what an entry holds changes
_DIGEST_BYTES = 32


def cache_key(*parts: bytes | str) -> str:
    digest = hashlib.sha256()
    for part in (_FORMAT, *parts):
        data = part.encode() if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.hexdigest()


def read_entry(key: str) -> list[bytes] | None:
    try:
        data = memoryview(_path(key).read_bytes())
    except OSError:
        return None
    body = data[_DIGEST_BYTES:]
    if _seal(key, body) != data[:_DIGEST_BYTES]:
        return None
    parts = []
    while body:
        end = 8 + int.from_bytes(body[:8])
        parts.append(bytes(body[8:end]))
        body = body[end:]
    return parts


def write_entry(key: str, parts: list[bytes]) -> None:
    body = b"".join(len(part).to_bytes(8) + part for part in parts)
    with suppress(BadInput):
        write_bytes(_path(key), _seal(key, body) + body)


def _seal(key: str, body: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(body)
    return digest.digest()


def _path(key: str) -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("npusim", appauthor=False) / key
