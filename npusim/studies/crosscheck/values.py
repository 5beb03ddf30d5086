"""The inputs and outputs of an inference, as the simulation has them."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from npusim.arrays import Array
from npusim.logs import LoggedInference


@dataclass(frozen=True, eq=False)
class Values:
    """An array for each of a model's inputs, or for each of its outputs."""

    arrays: Sequence[Array]
    note: str = ""
    pictures: Mapping[int, Path] = field(default_factory=dict)  # the files of inputs that are such
    is_resized: bool = False

    @cached_property
    def data(self) -> tuple[bytes, ...]:
        return tuple(array.tobytes() for array in self.arrays)

    @cached_property
    def crc32(self) -> tuple[int, ...]:
        return tuple(map(zlib.crc32, self.data))


@dataclass(frozen=True)
class Turn:
    """One inference of the twin."""

    inputs: Values
    outputs: Values
    earlier: Sequence[Values] | None = field(repr=False)  # inputs so far; None if too many to keep


class Seen(NamedTuple):
    """An inference as the board really ran it, as far as that is known."""

    turn: Turn
    logged: LoggedInference
    inputs: Values | None = None  # that reached the network
    outputs: Values | None = None
    is_unwritten: bool = False
