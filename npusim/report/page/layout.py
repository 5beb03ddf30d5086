"""Lay a network out on a grid, from the top down.

The longest path runs straight down the first column. An edge that skips rows runs in the gutter
beside its source, where no node can be.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple


class Place(NamedTuple):
    row: int
    column: int
    lane: int  # of the gutter, for its edges that skip rows


def laid_out(parents: Sequence[Sequence[int]]) -> list[Place]:
    """`parents` has the parents of each node, which all come before it."""
    rows, children = _rows(parents)
    below = [0] * len(parents)  # the length of the longest path from each node
    for node in reversed(range(len(parents))):
        below[node] = max((below[child] + 1 for child in children[node]), default=0)
    places: dict[int, Place] = {}
    taken: set[tuple[int, int]] = set()
    lane_ends: defaultdict[tuple[int, int], int] = defaultdict(int)
    for node in sorted(range(len(parents)), key=lambda each: (rows[each], -below[each])):
        row = rows[node]
        nearest = (places[each].column for each in parents[node] if rows[each] == row - 1)
        column = next(each for each in count(min(nearest, default=0)) if (row, each) not in taken)
        taken.add((row, column))
        lane, last = 0, max((rows[child] for child in children[node]), default=row)
        if last > row + 1:
            lane = next(each for each in count() if lane_ends[column, each] <= row)
            lane_ends[column, lane] = last
        places[node] = Place(row, column, lane)
    return [places[node] for node in range(len(parents))]


def _rows(parents: Sequence[Sequence[int]]) -> tuple[list[int], list[list[int]]]:
    """A node lies below all its parents. One that has none lies just above its first child."""
    rows: list[int] = []
    children: list[list[int]] = [[] for _ in parents]
    for node, own in enumerate(parents):
        rows.append(max((rows[parent] + 1 for parent in own), default=0))
        for parent in own:
            children[parent].append(node)
    for node, own in enumerate(parents):
        if children[node] and not own:
            rows[node] = min(rows[child] for child in children[node]) - 1
    return rows, children
