"""Outputs that are right but for some of the CPU's cache lines."""

from collections.abc import Iterator, Sequence

import numpy as np

from npusim.arch.areas import CACHE_LINE_BYTES
from npusim.arrays import Array
from npusim.counts import counted
from npusim.logs import LoggedTensor
from npusim.studies.crosscheck.records import Cause, Diagnosis
from npusim.studies.crosscheck.values import Values

_LEAST_BYTES = 8  # that must be right, and that must be wrong, for the pattern to mean anything
_SHARED = (
    "which the output shares with its neighbour in memory. The CPU has used that neighbour, so "
    "its cached copy hides or overwrites what the NPU wrote. Align the arena and the NPU's buffers "
    "to 32 bytes, round their sizes up to 32, and invalidate the cache after Invoke."
)
_WHOLE = "which still hold old bytes. Invalidate all of the output's lines after Invoke."


def _lines(logged: LoggedTensor, size_bytes: int) -> Iterator[Array]:
    """Each byte's line, for each place in a line at which the tensor may start."""
    for start in (0, 16) if logged.address is None else (logged.address % CACHE_LINE_BYTES,):
        yield (start + np.arange(size_bytes)) // CACHE_LINE_BYTES


def _shared(lines: Array) -> list[int]:
    ends = dict.fromkeys((int(lines[0]), int(lines[-1])))
    return [line for line in ends if np.count_nonzero(lines == line) < CACHE_LINE_BYTES]


def _diagnosis(index: int, lines: Array, stale: Sequence[int]) -> Diagnosis:
    offsets = np.flatnonzero(np.isin(lines, stale))
    which = (
        "one 32-byte cache line" if len(stale) == 1 else counted(len(stale), "32-byte cache line")
    )
    span = f" (bytes {offsets[0]:,} to {offsets[-1]:,})" * (len(stale) == 1)
    why = _SHARED if set(stale) <= set(_shared(lines)) else _WHOLE
    detail = f"All the differences in output {index} lie in {which}{span}, {why}"
    return Diagnosis(Cause.STALE_OUTPUT, detail)


def with_stale_lines(
    logged: Sequence[LoggedTensor], right: Values, olds: Sequence[Values]
) -> Iterator[tuple[Diagnosis, Values]]:
    """Versions of the right outputs in which some lines of one tensor hold other bytes."""
    for index, tensor in enumerate(logged):
        array, good = right.arrays[index], np.frombuffer(right.data[index], np.uint8)
        old = [np.frombuffer(each.data[index], np.uint8) for each in olds]
        for lines in _lines(tensor, good.size) if good.size else ():
            for stale, source in _suspects(tensor, lines, good, old):
                is_stale = np.isin(lines, stale)
                if min(is_stale.sum(), good.size - is_stale.sum()) >= _LEAST_BYTES:
                    arrays = list(right.arrays)
                    mixed = np.where(is_stale, source, good)
                    arrays[index] = mixed.view(array.dtype).reshape(array.shape)
                    yield _diagnosis(index, lines, stale), Values(arrays)


def _suspects(
    tensor: LoggedTensor, lines: Array, good: Array, olds: Sequence[Array]
) -> Iterator[tuple[list[int], Array]]:
    """The lines that may be stale, with the bytes that they would then hold."""
    shared = _shared(lines)
    for stale in (*([line] for line in shared), shared):
        yield from ((stale, old) for old in olds)
    if not tensor.data:
        return
    board = good.copy()
    board[: len(tensor.data)] = np.frombuffer(tensor.data, np.uint8)
    stale = np.unique(lines[board != good]).tolist()
    yield from ((stale, old) for old in olds)
    # Shared lines, or any one line, may hold anything. Rounding would not change most of their
    # bytes and no others.
    may_hold_anything = len(stale) == 1 or set(stale) <= set(shared)
    if may_hold_anything and 2 * np.sum(board != good) > np.isin(lines, stale).sum():
        yield stale, board
