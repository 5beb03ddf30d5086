"""The largest or smallest elements along an axis.

ExecuTorch leaves ties to `std::partial_sort`, `std::nth_element` and `std::sort`, which are not
stable. Dequantised scores often tie, so such rows go through the algorithms that GCC's C++ library
uses. Firmware that links another library may order them differently.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from firmware_model.executorch.operators.portable.tensors import (
    Tensor,
    axis_of,
    kernel,
    reads_input,
    store_all,
)
from firmware_model.runtime.node import require

_HEAP_RATIO = 64  # ExecuTorch uses a heap when a row is this many times as long as k.
_SHORT_SELECTION, _SHORT_SORT = 3, 16  # The library sorts parts of these lengths by insertion.


@dataclass(frozen=True, slots=True)
class _Entry:
    rank: int  # the lowest comes first in the result
    index: int

    def __lt__(self, other: "_Entry") -> bool:
        """Keep the worst entry at the top of a heap."""
        return self.rank > other.rank


def _by_insertion(row: list[_Entry]) -> list[_Entry]:
    return sorted(row, key=lambda entry: entry.rank)


def _heap_of_best(row: list[_Entry], k: int) -> list[_Entry]:
    heap = row[:k]
    heapq.heapify(heap)
    for entry in row[k:]:
        if entry.rank < heap[0].rank:
            heapq.heapreplace(heap, entry)
    return heap


def _by_heap(row: list[_Entry], k: int) -> list[_Entry]:
    heap = _heap_of_best(row, k)
    return [heapq.heappop(heap) for _ in range(k)][::-1]


def _partition(row: list[_Entry]) -> tuple[list[_Entry], list[_Entry]]:
    """Split the row in Hoare's way, around the median of its second, middle and last entries."""
    places = 1, len(row) // 2, len(row) - 1
    a, b, c = (row[place].rank for place in places)
    if a < b:
        median = places[1 if b < c else 2 if a < c else 0]
    else:
        median = places[0 if a < c else 2 if b < c else 1]
    row[0], row[median] = row[median], row[0]
    low, high = 1, len(row) - 1
    while True:
        while row[low].rank < row[0].rank:
            low += 1
        while row[high].rank > row[0].rank:
            high -= 1
        if low >= high:
            return row[:low], row[low:]
        row[low], row[high] = row[high], row[low]
        low, high = low + 1, high - 1


def _depth_limit(length: int) -> int:
    return 2 * (length.bit_length() - 1)


def _introselect(row: list[_Entry], k: int, depth: int) -> list[_Entry]:
    """Return the best k entries, with the worst of them last."""
    if len(row) <= _SHORT_SELECTION:
        return _by_insertion(row)[:k]
    if not depth:
        heap = _heap_of_best(row, k)
        heap[0], heap[-1] = heap[-1], heap[0]
        return heap
    left, right = _partition(row)
    if k <= len(left):
        return _introselect(left, k, depth - 1)
    return left + _introselect(right, k - len(left), depth - 1)


def _introsort(row: list[_Entry], depth: int) -> list[_Entry]:
    if len(row) <= _SHORT_SORT:
        return _by_insertion(row)
    if not depth:
        return _by_heap(row, len(row))
    return [entry for part in _partition(row) for entry in _introsort(part, depth - 1)]


def _best(ranks: list[int], k: int, ordered: bool) -> list[int]:
    row = [_Entry(rank, index) for index, rank in enumerate(ranks)]
    if k * _HEAP_RATIO <= len(row):
        best = _by_heap(row, k)
    else:
        best = _introselect(row, k, _depth_limit(len(row)))
        if ordered:
            best[:-1] = _introsort(best[:-1], _depth_limit(k - 1))
    return [entry.index for entry in best]


def _topk(x: Tensor, k: int, dim: int, largest: bool, ordered: bool, *outs: Tensor) -> None:
    axis = axis_of(dim, x.ndim)
    rows = np.moveaxis(np.atleast_1d(x), axis, -1)
    require(0 <= k <= rows.shape[-1], f"it cannot take {k} of {rows.shape[-1]} elements")
    ranks = np.unique(rows, return_inverse=True)[1].reshape(rows.shape)  # A NaN is the largest.
    ranks = -ranks if largest else ranks
    order = np.argsort(ranks)[..., : k + 1]
    tied = (np.diff(np.take_along_axis(ranks, order, -1)) == 0).any(-1)
    chosen = order[..., :k]
    for row in map(tuple, np.argwhere(tied | (k > 1 and not ordered))):
        chosen[row] = _best(ranks[row].tolist(), k, ordered)
    results = [np.moveaxis(r, -1, axis) for r in (np.take_along_axis(rows, chosen, -1), chosen)]
    store_all(outs, results if x.ndim else [x, 0])


KERNELS = {
    "topk.values": kernel(
        _topk, "REDUCE_MAX", reads_input, writes=(-2, -1), same=(), misread=(0, -2, -1)
    )
}
