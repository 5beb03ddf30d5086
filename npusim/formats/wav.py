"""Read the samples of a WAV file. Python's own module reads no float or extensible one."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.config.limits import Limits
from npusim.errors import BadInput

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WIDTHS_BYTES = {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}
_FORMAT = struct.Struct("<HHIIHH")
_SUBFORMAT_OFFSET = 24
_SUBFORMAT_TAIL = bytes.fromhex("000000001000800000aa00389b71")  # follows the plain format's code
# ffmpeg, SoX and arecord write one of these sizes when they cannot go back to fill it in.
_UNKNOWN_SIZES = (0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000)
_MOST_CHUNKS = 1000
_CONVERT = "save it as a WAV file of 16-bit PCM"


class Sound(NamedTuple):
    samples: NDArray[np.float64]  # by frame and channel, with full scale at 1
    rate_hz: int


def is_wav(data: bytes) -> bool:
    return data[:4] in (b"RIFF", b"RIFX", b"RF64") and data[8:12] == b"WAVE"


def read_wav(data: bytes, limits: Limits) -> Sound:
    if not is_wav(data) or not data.startswith(b"RIFF"):
        raise BadInput(f"not a plain WAV file; {_CONVERT}")
    header, stored = _format_and_data(data)
    code, channels, rate_hz, _, frame_bytes, bits = _FORMAT.unpack_from(header)
    if code == _EXTENSIBLE and header[_SUBFORMAT_OFFSET + 2 :].startswith(_SUBFORMAT_TAIL):
        (code,) = struct.unpack_from("<H", header, _SUBFORMAT_OFFSET)
    # Samples of 12 or 20 bits lie at the top of whole bytes.
    width_bytes = -(-bits // 8)
    if width_bytes not in _WIDTHS_BYTES.get(code, ()):
        raise BadInput(f"its {bits}-bit samples in format {code:#06x} are not read; {_CONVERT}")
    if not rate_hz or not channels or frame_bytes != channels * width_bytes:
        raise BadInput("the WAV file's header is damaged")
    if not stored or len(stored) % frame_bytes:
        raise BadInput("the WAV file holds no samples, or ends in the middle of one")
    if 8 * (len(stored) // width_bytes) > limits.file_bytes:
        raise limits.exceeded("file_mib", "the unpacked sound")
    return Sound(_decoded(stored, code, width_bytes).reshape(-1, channels), rate_hz)


def _format_and_data(data: bytes) -> tuple[bytes, bytes]:
    chunks, start = {}, 12
    for _ in range(_MOST_CHUNKS):
        if start + 8 > len(data):
            break
        name, size_bytes = struct.unpack_from("<4sI", data, start)
        body = data[start + 8 : start + 8 + size_bytes]
        if len(body) < size_bytes and not (name == b"data" and size_bytes in _UNKNOWN_SIZES):
            break
        chunks[name] = body
        if len(chunks.get(b"fmt ", b"")) >= _FORMAT.size and b"data" in chunks:
            return chunks[b"fmt "], chunks[b"data"]
        start += 8 + size_bytes + size_bytes % 2
    raise BadInput("the WAV file is cut short or damaged")


def _decoded(stored: bytes, code: int, width_bytes: int) -> NDArray[np.float64]:
    if code == _FLOAT:
        samples = np.frombuffer(stored, f"<f{width_bytes}")
        if not np.isfinite(samples).all():
            raise BadInput("the WAV file holds a sample that is not a finite number")
        return samples.astype(np.float64)
    words = np.zeros((len(stored) // width_bytes, 4), np.uint8)
    words[:, 4 - width_bytes :] = np.frombuffer(stored, np.uint8).reshape(-1, width_bytes)
    if width_bytes == 1:  # Only 8-bit samples are unsigned.
        words[:, 3] ^= 0x80
    return np.asarray(words.view("<i4").ravel() / (1 << 31), np.float64)
