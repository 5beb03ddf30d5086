"""Find each item's partner in an earlier list: by equal keys, or by likeness and order."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Partners: TypeAlias = dict[int, int]  # from a position in the later list to one in the earlier
Positions: TypeAlias = NDArray[np.intp]

_LONGEST_STRETCH = 2000  # an alignment's time and memory grow with the square of its length


def by_keys(
    before: Sequence[T], after: Sequence[T], partners: Partners, *keys: Callable[[T], Hashable]
) -> Partners:
    """Add the items left over that have an equal key other than None. Keys are tried in turn."""
    partners = dict(partners)
    for key in keys:
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for number in _left_over(before, partners):
            waiting[key(before[number])].append(number)
        waiting.pop(None, None)
        for number, new in enumerate(after):
            if number not in partners and (equals := waiting.get(key(new))):
                partners[number] = equals.popleft()
    return partners


def by_order(
    before: Sequence[T],
    after: Sequence[T],
    partners: Partners,
    kinship: Sequence[tuple[int, Callable[[T], Hashable]]],
    traits: Sequence[tuple[int, Callable[[T], Hashable]]],
) -> Partners:
    """Add the pairs that keep the order of both lists and have the most in common.

    Each key has a weight, which a pair earns if that key is equal and not None. A pair must earn
    one for `kinship`. The given `partners` stay, and guide their neighbours.
    """
    old_ties, new_ties = np.full(len(before), -1), np.full(len(after), -1)
    old_ties[list(partners.values())] = new_ties[list(partners)] = list(partners)
    kin, alike = (
        [(weight, *_codes(before, after, key)) for weight, key in keys]
        for keys in (kinship, traits)
    )

    def likeness(olds: Positions, news: Positions) -> NDArray[np.int32]:
        related, shared = (
            sum(np.int32(weight) * (old[olds, None] == new[news]) for weight, old, new in codes)
            for codes in (kin, alike)
        )
        may_pair = (related > 0) & (old_ties[olds, None] == new_ties[news])
        return np.where(may_pair, related + shared, 0)

    partners = dict(partners)
    stretches = 1 + max(len(before), len(after)) // _LONGEST_STRETCH
    pieces = (np.array_split(np.arange(len(items)), stretches) for items in (before, after))
    for olds, news in zip(*pieces, strict=True):
        partners |= {int(news[j]): int(olds[i]) for i, j in _aligned(likeness(olds, news))}
    return partners


def pairs_of(
    before: Sequence[T], after: Sequence[T], partners: Partners
) -> list[tuple[T | None, T | None]]:
    """Every item of both lists, with None for a partner that it lacks."""
    return [
        *((before[partners[n]] if n in partners else None, new) for n, new in enumerate(after)),
        *((before[number], None) for number in _left_over(before, partners)),
    ]


def _left_over(before: Sequence[T], partners: Partners) -> list[int]:
    return sorted(set(range(len(before))) - set(partners.values()))


def _codes(
    before: Sequence[T], after: Sequence[T], key: Callable[[T], Hashable]
) -> tuple[Positions, Positions]:
    """Numbers that are equal where the keys are, except where those are None."""
    old = [key(item) for item in before]
    numbers = {value: number for number, value in enumerate(old) if value is not None}
    return (
        np.array([numbers.get(value, -1) for value in old], np.intp),
        np.array([numbers.get(key(item), -2) for item in after], np.intp),
    )


def _aligned(likeness: NDArray[np.int32]) -> Iterator[tuple[int, int]]:
    """The rising rows and columns with the greatest sum, as in Needleman and Wunsch's method."""
    row, column = likeness.shape
    best = np.zeros((row + 1, column + 1), np.int32)
    for number, gains in enumerate(likeness):
        paired = best[number, :-1] + gains
        best[number + 1, 1:] = np.maximum.accumulate(np.maximum(best[number, 1:], paired))
    while row and column:
        if best[row, column] == best[row - 1, column]:
            row -= 1
        elif best[row, column] == best[row, column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            yield row, column
