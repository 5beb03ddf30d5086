"""The Pareto front: the rows that no other row beats in one column and matches in the rest."""

from collections.abc import Mapping, Sequence
from operator import le


def undominated(rows: Mapping[int, Sequence[float]]) -> set[int]:
    """Less is better. Equal rows stand or fall together."""
    front = set()
    # In order, only an earlier row can beat a later one, and it is no worse in the first column.
    # So the best of the other columns are all that is kept, and they are few.
    best: list[tuple[float, ...]] = []
    for row in sorted(set(map(tuple, rows.values()))):
        rest = row[1:]
        if not any(all(map(le, other, rest)) for other in best):
            front.add(row)
            best = [other for other in best if not all(map(le, rest, other))] + [rest]
    return {number for number, row in rows.items() if tuple(row) in front}
