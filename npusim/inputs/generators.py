"""Inputs that need no file. Each generator runs on from one input tensor to the next."""

import random
import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_model.runtime.tensor import Tensor
from npusim.errors import BadInput

_NEWLIB_MULTIPLIER = 6364136223846793005
_NEWLIB_BLOCK = 1 << 14
_TFLM_BENCHMARK_SEED = 0xFB


def is_generator(source: object) -> bool:
    """Whether `source` names a generator. A `Path` is always a file."""
    if not isinstance(source, str):
        return False
    word = source.strip().lower()
    return word in _BYTE_STREAMS or word.partition(":")[0] == "random"


def generate(word: str, tensors: Sequence[Tensor]) -> list[NDArray[Any]]:
    word = word.strip().lower()
    if word not in _BYTE_STREAMS:
        generator = random.Random(_seed(word))
        return [_random(generator, tensor).reshape(tensor.shape) for tensor in tensors]
    starts = [0, *accumulate(tensor.size_bytes for tensor in tensors)]
    stream = _BYTE_STREAMS[word](starts[-1])
    return [
        stream[start : start + tensor.size_bytes].copy().view(tensor.dtype).reshape(tensor.shape)
        for start, tensor in zip(starts, tensors, strict=False)
    ]


def _seed(word: str) -> int:
    match = re.fullmatch(r"random(?::\s*([0-9]{1,40}))?", word)
    if not match:
        raise BadInput(f"{word:.60}: a seed is a whole number of 1 to 40 digits, as in random:1")
    return int(match[1] or 0)


def _random(generator: random.Random, tensor: Tensor) -> NDArray[Any]:
    def draw(dtype: np.dtype[Any]) -> NDArray[Any]:
        data = bytearray()
        size_bytes = prod(tensor.shape) * dtype.itemsize
        while len(data) < size_bytes:  # one call gives at most 256 MiB
            data += generator.randbytes(min(size_bytes - len(data), 1 << 24))
        return np.frombuffer(data, dtype)

    dtype = tensor.dtype
    if dtype.kind == "f":  # random bits would include NaN and 1e38
        return np.asarray(draw(np.dtype("<i2")) / np.float32(1 << 15), dtype)
    if dtype.kind == "b" or (dtype.itemsize > 2 and tensor.quantization is None):
        # Wide plain integers are usually indices, which must stay in bounds.
        return np.asarray(draw(np.dtype("u1")) & 1, dtype)
    return draw(dtype)


def _zeros(size_bytes: int) -> NDArray[np.uint8]:
    return np.zeros(size_bytes, np.uint8)


def _newlib_rand(size_bytes: int) -> NDArray[np.uint8]:
    """The low byte of newlib's unseeded rand(): s = s * a + 1 from s = 1, then s >> 32."""
    # k steps on, the state is s * a^k + (1 + a + ... + a^(k-1)), modulo 2^64.
    powers = np.cumprod(np.full(_NEWLIB_BLOCK, _NEWLIB_MULTIPLIER, np.uint64))
    sums = np.cumsum(powers) - powers + np.uint64(1)
    stream = np.empty(size_bytes, np.uint8)
    states = np.ones(1, np.uint64)
    for start in range(0, size_bytes, _NEWLIB_BLOCK):
        states = powers * states[-1] + sums
        stream[start : start + _NEWLIB_BLOCK] = states[: size_bytes - start] >> np.uint64(32)
    return stream


def _mt19937_top_bytes(size_bytes: int) -> NDArray[np.uint8]:
    """GCC's uniform_int_distribution(0, 255) over std::mt19937."""
    words = np.random.RandomState(_TFLM_BENCHMARK_SEED).bytes(4 * size_bytes)
    return np.frombuffer(words, np.uint8)[3::4]


_BYTE_STREAMS: dict[str, Callable[[int], NDArray[np.uint8]]] = {
    "zeros": _zeros,
    "mlek": _newlib_rand,
    "tflm-benchmark": _mt19937_top_bytes,
}
