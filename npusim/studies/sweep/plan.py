"""Settle a sweep's points, and tell a mistake in the command from a point that cannot work."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from npusim.config.platform_files import platform_path
from npusim.errors import NpusimError
from npusim.simulator.cache import Cache
from npusim.simulator.loader import Setup, settle
from npusim.studies.sweep.axes import Grid

_PROBES = 40


class PointSettler:
    """It keeps no point's `Setup`, which is large and quick to make again."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self._cache = grid, Cache()
        self._ever_works = cache(self._probe)
        for axis in grid.axes:  # a missing file is always a mistake
            for value in map(axis.setting, axis.values):
                if axis.key == "platform.preset":
                    platform_path(str(value))
                elif axis.key.endswith(".model") and isinstance(value, str):
                    target = grid.base.with_settings({axis.key: value})
                    target.check_paths(target.scenario())

    def setup(self, number: int) -> Setup | NpusimError:
        """The error is raised if no point works, or if it blames a value that works at none."""
        positions = self.grid.positions(number)
        outcome = self._settle(positions)
        if isinstance(outcome, NpusimError):
            blamed = [
                (n, positions[n])
                for n, axis in enumerate(self.grid.axes)
                if axis.key.rpartition(".")[2] in outcome.keys
            ]
            if not self._ever_works() or not all(self._ever_works(*each) for each in blamed):
                raise outcome
        return outcome

    def _settle(self, positions: Sequence[int]) -> Setup | NpusimError:
        try:
            return settle(self.grid.target(positions), self._cache)
        except NpusimError as error:
            return error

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
