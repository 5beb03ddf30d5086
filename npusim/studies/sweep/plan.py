"""Settle a sweep's points, and tell a mistake in the command from a point that cannot work."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from firmware_model.errors import NpusimError, Unsupported
from npusim.studies.sweep.axes import Grid
from npusim.workload.loader import Loader, Setup

_PROBES = 40


class Refusal(NamedTuple):
    error: NpusimError
    blames_model: bool = False  # and not the settings


class Plan:
    """It keeps no point's `Setup`, which is large and quick to make again."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self._loader = grid, Loader()
        self._ever_works = cache(self._probe)

    def setup(self, number: int) -> Setup | Refusal:
        """A key or value that works at no point is a mistake, and raises its error."""
        positions = self.grid.positions(number)
        outcome = self._settle(positions)
        if isinstance(outcome, Refusal):
            suspects = [] if outcome.blames_model else enumerate(positions)
            if not self._ever_works() or not all(self._ever_works(*each) for each in suspects):
                raise outcome.error
        return outcome

    def _settle(self, positions: Sequence[int]) -> Setup | Refusal:
        try:
            target = self.grid.target(positions)
            scenario = target.scenario()
            target.check_paths(scenario)
        except NpusimError as error:
            return Refusal(error)
        try:
            for job in scenario.jobs:
                self._loader.read(job, target, scenario.limits)
        except NpusimError as error:
            return Refusal(error, blames_model=True)
        try:
            return self._loader.settle(target, scenario)
        except NpusimError as error:
            return Refusal(error, blames_model=isinstance(error, Unsupported))

    def _probe(self, axis: int | None = None, position: int = 0) -> bool:
        """Whether some point settles, among all or among those with one value."""
        return any(isinstance(self._settle(each), Setup) for each in self._sample(axis, position))

    def _sample(self, axis: int | None, position: int) -> Iterator[list[int]]:
        axes = list(self.grid.axes)
        if axis is not None:
            axes[axis] = replace(axes[axis], values=[None])
        others = replace(self.grid, axes=axes)
        for number in random.Random(0).sample(range(others.size), min(others.size, _PROBES)):
            positions = others.positions(number)
            if axis is not None:
                positions[axis] = position
            yield positions
