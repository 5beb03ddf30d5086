"""Weights and scale records as arrays, from the bytes that an operation points at."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npusim.arrays import Array
from npusim.program.bitstream import CorruptWeights, decode_fast, decode_standard
from npusim.program.operations import ScaleRecords
from npusim.program.weight_order import WeightLayout, reorder

_RECORD_BYTES = 10


class WeightStore(dict[str, Array]):
    """A cache of decoded weights. It is keyed by content, as Vela reuses one buffer for many."""

    def decode(self, streams: Sequence[bytes], layout: WeightLayout) -> tuple[str, Array]:
        """Return the cache key, and the weights by output channel, row, column and input."""
        digest = hashlib.sha256(repr((layout, [len(stream) for stream in streams])).encode())
        for stream in streams:
            digest.update(stream)
        key = digest.hexdigest()
        if key not in self:
            decode = decode_fast if layout.fast_format else decode_standard
            self[key] = reorder([decode(stream) for stream in streams], layout)
        return key, self[key]


class ChannelScales(NamedTuple):
    bias: Array
    multiplier: Array
    shift: Array


def read_records(streams: Sequence[bytes], records: ScaleRecords, channels: int) -> ChannelScales:
    table = np.zeros((channels, _RECORD_BYTES), np.uint8)
    for number, stream in enumerate(streams):
        own = table[number :: len(streams)]
        if len(stream) < own.size:
            raise CorruptWeights(f"the scale stream has {len(stream)} bytes, not {own.size}")
        own[...] = np.frombuffer(stream, np.uint8, own.size).reshape(own.shape)
    end = records.bias_bytes + records.multiplier_bytes
    unused_bits = 64 - 8 * records.bias_bytes
    return ChannelScales(
        _little_endian(table[:, : records.bias_bytes]) << unused_bits >> unused_bits,
        _little_endian(table[:, records.bias_bytes : end]),
        _little_endian(table[:, end : end + 1]) & 63,
    )


def _little_endian(columns: Array) -> Array:
    values: Array = columns.astype(np.int64) @ (1 << 8 * np.arange(columns.shape[1]))
    return values
