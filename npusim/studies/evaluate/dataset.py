"""A data set: samples in a fixed order, read one at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from npusim.config.limits import Limits


class File(NamedTuple):
    data: bytes
    suffix: str


# A part for each input tensor, or one file that feeds them all.
Sample: TypeAlias = Sequence[File | NDArray[Any]]


class Clips(StrEnum):
    """How long a model's state lasts. Scripts rely on these names."""

    NONE = "none"  # a sample is one inference, which starts afresh
    EACH = "each"  # a sample is a clip of many steps
    ONE = "one"  # the samples are the steps of one clip


@dataclass(frozen=True)
class Labels:
    values: Sequence[str]  # for each sample, a class's number or name
    source: str


@dataclass(frozen=True)
class Dataset:
    count: int
    samples: Callable[[], Iterator[Sample]]
    names: Sequence[str] = ()  # without them, samples are numbered from 0
    labels: Labels | None = None
    folders: Labels | None = None  # each sample's subfolder, which may be its class
    unused: Sequence[str] = ()  # arrays with a row for each sample, which may be the labels
    clips: Clips = Clips.NONE

    def name(self, number: int) -> str:
        return self.names[number] if self.names else str(number)


def check_count(samples: int, source: object, limits: Limits) -> None:
    if samples > limits.samples:  # a small archive can declare billions
        raise limits.exceeded("samples", f"{source}: {samples:,} samples")


def natural(name: str) -> tuple[list[str | int], str]:
    """A key that sorts img2 before img10, alike on every system."""
    pieces = re.split("([0-9]{1,18})", name.lower())
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], name
