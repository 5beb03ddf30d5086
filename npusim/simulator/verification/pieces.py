"""Find a source layer's result, by its values, among what the NPU's kernels wrote and read.

A compiled file does not say which kernel belongs to which layer, and Vela cuts a layer into
stripes of rows and slices of channels. The pieces come in that order, so they are laid like bricks.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import islice

import numpy as np

from npusim.arrays import Array
from npusim.program.operations import Convolution, Kernel, Pooling

_GUESSES = 2  # tried by their place in the stream, for a layer whose values are all wrong
_DOUBT = 1e-9  # a share of wrong values that only an exact match beats
_NEXT_PIECES = 32  # of one kind, among which a layer's next piece must be


@dataclass(frozen=True, eq=False)
class Piece:
    kernel: Kernel
    is_written: bool  # or read
    values: Array  # by run, row, column and channel

    @property
    def kind(self) -> tuple[object, ...]:
        """What all the pieces of one layer have in common."""
        kernel, compute = self.kernel, self.kernel.compute
        window = compute.window if isinstance(compute, Convolution | Pooling) else None
        taps = (window.y.taps, window.x.taps) if window else None
        return self.is_written, kernel.name, taps, self.values.shape[2], kernel.output.zero_point


@dataclass(frozen=True)
class Sighting:
    values: Array  # in the shape of the source's tensor
    pieces: tuple[int, ...]


class Pieces:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._pieces = pieces
        self._kinds = [piece.kind for piece in pieces]

    def closest(self, expected: Array, taken: Set[int]) -> Sighting | None:
        rows = _as_rows(expected)
        first = self._best(self._starts(expected, taken), rows, 0, 0)
        return None if first is None else self._complete(first, expected, taken)

    def next_in_stream(self, expected: Array, taken: Set[int], after: int) -> Iterator[Sighting]:
        """Whatever their values, the first results of this shape that follow piece `after`."""
        starts = (number for number in self._starts(expected, taken) if number > after)
        found = (self._complete(number, expected, taken) for number in islice(starts, _NEXT_PIECES))
        return islice(filter(None, found), _GUESSES)

    def _starts(self, expected: Array, taken: Set[int]) -> Iterator[int]:
        _, pixels, depth = _as_rows(expected).shape
        for number, piece in enumerate(self._pieces):
            if number in taken or piece.values.dtype != expected.dtype:
                continue
            _, height, width, channels = piece.values.shape
            is_part = piece.is_written and channels <= depth and height * width <= pixels
            has_width = expected.ndim != 5 or width == expected.shape[3] or height * width == pixels
            if piece.values.size == expected.size or (is_part and has_width):
                yield number

    def _complete(self, first: int, expected: Array, taken: Set[int]) -> Sighting | None:
        if (values := self._pieces[first].values).size == expected.size:
            return Sighting(values.reshape(expected.shape), (first,))
        rows = _as_rows(expected)
        result, filled = np.empty_like(rows), np.zeros(rows.shape[2], int)
        alike = [n for n, kind in enumerate(self._kinds) if kind == self._kinds[first]]
        used: list[int] = []
        number: int | None = first
        row = column = 0
        while number is not None:
            used.append(number)
            block = _as_rows(self._pieces[number].values)
            result[:, row : row + block.shape[1], column : column + block.shape[2]] = block
            filled[column : column + block.shape[2]] += block.shape[1]
            row, column = int(filled.min()), int(filled.argmin())
            if row == rows.shape[1]:
                return Sighting(result.reshape(expected.shape), tuple(used))
            room = rows.shape[1] - row, int(np.append(filled[column:] != row, True).argmax())
            later = (n for n in alike if n > used[-1] and n not in taken and self._fits(n, *room))
            number = self._best(islice(later, _NEXT_PIECES), rows, row, column)
        return None

    def _fits(self, number: int, pixels: int, depth: int) -> bool:
        _, height, width, channels = self._pieces[number].values.shape
        return bool(height * width <= pixels and channels <= depth)

    def _best(self, numbers: Iterator[int], rows: Array, row: int, column: int) -> int | None:
        """The piece that agrees most with `rows` from here on, and the earliest of equals."""
        best, least = None, np.inf
        for number in numbers:
            block = _as_rows(self._pieces[number].values)
            if block.size == rows.size:
                block = block.reshape(rows.shape)
            wanted = rows[:, row : row + block.shape[1], column : column + block.shape[2]]
            share = np.count_nonzero(block != wanted) / block.size
            # A flat corner of a result would agree with many a small piece.
            if not share and block.size < rows.size and block.min() == block.max() and not row:
                share = _DOUBT
            if share < least:
                best, least = number, share
            if not share:
                break
        return best


def _as_rows(array: Array) -> Array:
    """By run, pixel and channel."""
    return array.reshape(len(array), -1, array.shape[-1] if array.ndim > 1 else 1)
