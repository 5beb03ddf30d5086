"""Decode compressed weights: the standard format of every NPU, and the U85's fast one.

The standard format is a series of slices. A slice codes weights, and the runs of zeros between
them, as a unary quotient and a binary remainder each, interleaved in chunks of up to twelve.
Only finding the chunks is sequential; numpy then extracts a whole slice at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from npusim.arrays import Array

_END_MARKER, _NO_RUNS, _RAW = 7, 6, 7
_CHUNK = 12
_FAST_HEADER_BYTES = 32


class CorruptWeights(Exception):
    """The hardware's weight decoder would report a fault."""


class _Bits:
    """A stream, read from the least significant bit."""

    def __init__(self, data: bytes) -> None:
        # Word n holds byte n and the seven after it, so any field is one lookup and a shift.
        self.windows: Array = np.ndarray(len(data) + 1, "<i8", data + bytes(8), strides=(1,)).copy()
        self.words = self.windows.data.cast("B").cast("q")
        self.position, self.size = 0, 8 * len(data)

    def read(self, count: int) -> int:
        value = self.words[self.position >> 3] >> (self.position & 7) & (1 << count) - 1
        self.position += count
        return value

    def fields(self, positions: Array, count: int) -> Array:
        fields: Array = self.windows[positions >> 3] >> (positions & 7) & (1 << count) - 1
        return fields


@dataclass(frozen=True)
class _Slice:
    weights: int
    runs: int  # 0 if zeros are coded as weights
    weight_bits: int  # of a remainder
    run_bits: int
    raw: bool  # weights have no quotient
    truncated: bool  # quotients stop at 2

    @property
    def run_slots(self) -> int:
        return 8 if self.run_bits == 3 else _CHUNK

    @property
    def raw_slots(self) -> int:
        return 8 if self.weight_bits > 5 else _CHUNK


def decode_standard(data: bytes) -> Array:
    try:
        return np.concatenate([np.empty(0, np.int16), *_decode_slices(_Bits(data))])
    except IndexError:
        raise CorruptWeights(
            "the stream ends inside a slice, or holds an index too large"
        ) from None


def _decode_slices(bits: _Bits) -> Iterator[Array]:
    values: Array | None = None  # by index
    raw_bits = 0
    while bits.position < bits.size:
        run_bits = bits.read(3)
        if run_bits == _END_MARKER:
            bits.position += -bits.position % 8
            values = None
            continue
        count, weight_bits, truncated, new = (
            bits.read(15) + 1,
            bits.read(3),
            bits.read(1),
            bits.read(1),
        )
        if new:
            values, raw_bits = _read_palette(bits)
        if values is None or run_bits in (4, 5) or weight_bits == 6:
            raise CorruptWeights("a slice has an impossible header")
        runs = 0 if run_bits == _NO_RUNS else count + new
        raw = weight_bits == _RAW
        layout = _Slice(
            count, runs, raw_bits if raw else weight_bits, run_bits, raw, bool(truncated)
        )
        yield _decode_slice(bits, layout, values)
    if bits.position > bits.size:
        raise IndexError


def _read_palette(bits: _Bits) -> tuple[Array, int]:
    """Read the weight for each index, and the width of an index that has no quotient."""
    offset, size, width = bits.read(5), bits.read(5), bits.read(3) + 2
    palette = [bits.read(width) for _ in range(size + 1 if size else 0)]
    codes = np.concatenate([np.array(palette, np.int16), np.arange(offset, 512, dtype=np.int16)])
    return _sign_and_magnitude(codes), size.bit_length() if size else width


def _sign_and_magnitude(codes: Array) -> Array:
    return np.where(codes & 1, -(codes >> 1), codes >> 1).astype(np.int16)


def _decode_slice(bits: _Bits, layout: _Slice, values: Array) -> Array:
    weight_chunks, run_chunks = _find_chunks(bits, layout)
    slots, starts, counts = np.array(weight_chunks).reshape(-1, 3).T
    indices = _remainders(bits, starts, counts, layout.weight_bits, layout.weights)
    if not layout.raw:
        flags, ranks = _flag_tables()
        extra = (slots >> _CHUNK).astype(np.uint16)[:, None] >> ranks[slots & 0xFFF]
        steps = (flags[slots & 0xFFF] << (extra & 1)).ravel()
        quotients = steps if layout.truncated else _between(steps, steps < 2)
        indices += quotients[: layout.weights].astype(np.int64) << layout.weight_bits
    weights: Array = values[indices]
    if not layout.runs:
        return weights
    slots, starts, counts = np.array(run_chunks).reshape(-1, 3).T
    steps = _flag_tables()[0][slots, : layout.run_slots].ravel()
    runs = _remainders(bits, starts, counts, layout.run_bits, layout.runs)
    runs += _between(steps, steps == 0)[: layout.runs] << layout.run_bits
    if layout.runs == layout.weights:  # only a slice with a new palette starts with zeros
        runs = np.concatenate([[0], runs])
    places = np.cumsum(runs + 1) - 1
    spread = np.zeros(places[-1], np.int16)
    spread[places[:-1]] = weights
    return spread


def _find_chunks(bits: _Bits, layout: _Slice) -> tuple[list[int], list[int]]:
    """Locate the chunks of a slice, and return one list for its weights and one for its runs.

    A list holds each chunk's quotient bits, and the position and number of its remainders.
    A chunk's remainders come at the end of the next chunk.
    """
    words, position = bits.words, bits.position
    weights, runs, raw, truncated = layout.weights, layout.runs, layout.raw, layout.truncated
    weight_bits, run_bits = layout.weight_bits, layout.run_bits
    run_slots, raw_slots = layout.run_slots, layout.raw_slots
    weight_chunks: list[int] = []
    run_chunks: list[int] = []
    weights_read = runs_read = weights_due = runs_due = 0
    weight_slots = run_flags = None
    while weights_read < weights or runs_read < runs or weights_due or runs_due:
        lead = weights_read - runs_read if runs else 0
        has_weights, has_runs = weights_read < weights and lead < 8, runs_read < runs and lead >= 0
        word = words[position >> 3] >> (position & 7)
        slots = flags = None
        new_weights = new_runs = 0
        if has_weights:
            slots, new_weights = 0, raw_slots
            if not raw:
                slots, word, position = word & 0xFFF, word >> _CHUNK, position + _CHUNK
        if has_runs:
            flags, word, position = (
                word & (1 << run_slots) - 1,
                word >> run_slots,
                position + run_slots,
            )
            new_runs = run_slots - flags.bit_count()
        if slots is not None and not raw:
            extra_bits = slots.bit_count()
            extra = word & (1 << extra_bits) - 1
            slots, position = slots | extra << _CHUNK, position + extra_bits
            new_weights = _CHUNK if truncated else _CHUNK - extra.bit_count()
        if weight_slots is not None:
            weight_chunks += weight_slots, position, weights_due
            position += weights_due * weight_bits
        if run_flags is not None:
            run_chunks += run_flags, position, runs_due
            position += runs_due * run_bits
        weight_slots, run_flags = slots, flags
        # Quotients beyond the slice's count have no remainder.
        weights_due = (
            new_weights if weights_read + new_weights <= weights else max(0, weights - weights_read)
        )
        runs_due = new_runs if runs_read + new_runs <= runs else max(0, runs - runs_read)
        weights_read, runs_read = weights_read + new_weights, runs_read + new_runs
    bits.position = position
    return weight_chunks, run_chunks


def _remainders(bits: _Bits, starts: Array, counts: Array, width: int, total: int) -> Array:
    before = np.cumsum(counts) - counts
    return bits.fields(np.repeat(starts - before * width, counts) + np.arange(total) * width, width)


def _between(steps: Array, completes: Array) -> Array:
    """Sum `steps` in groups, each of which ends with a step that completes a quotient."""
    totals: Array = np.cumsum(steps, dtype=np.int64)[completes]
    totals[1:] -= totals[:-1].copy()
    return totals


@cache
def _flag_tables() -> tuple[Array, Array]:
    """Tabulate every pattern of twelve flags: each flag, and how many before it are set."""
    flags = (np.arange(1 << _CHUNK)[:, None] >> np.arange(_CHUNK) & 1).astype(np.uint16)
    return flags, np.cumsum(flags, axis=1, dtype=np.uint16) - flags


def decode_fast(data: bytes) -> Array:
    """Decode the fast format, with the padding at its end.

    It holds plain bytes, or indices of 4 or 2 bits into a table.
    """
    if len(data) < _FAST_HEADER_BYTES:
        raise CorruptWeights("the stream is shorter than its header")
    header = int.from_bytes(data[:_FAST_HEADER_BYTES], "little")
    body = np.frombuffer(data, np.uint8, offset=_FAST_HEADER_BYTES)
    if header & 1:
        adjustment = int.from_bytes(data[13:14], signed=True)
        return body.view(np.int8).astype(np.int16) - adjustment
    table = _sign_and_magnitude(np.array([header >> 112 + 9 * n & 0x1FF for n in range(16)]))
    width = 2 if header & 2 else 4
    indices = body[:, None] >> np.arange(0, 8, width, dtype=np.uint8) & (1 << width) - 1
    weights: Array = table[indices.ravel()]
    return weights
