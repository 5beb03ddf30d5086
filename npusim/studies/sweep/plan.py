"""Settle a sweep's points, and tell a mistake in the command from a point that cannot work."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from npusim.config.base import Settings
from npusim.config.platform_files import platform_path
from npusim.errors import BadInput, NpusimError, blaming
from npusim.simulator.cache import Cache
from npusim.simulator.loader import Setup, settle
from npusim.studies.sweep.axes import Grid
from npusim.studies.sweep.command import run_command
from npusim.studies.sweep.search import Goal, Search

_PROBES = 40
_USUAL_START = 256  # of a search for a key that has no value of its own


class Place(NamedTuple):
    number: int  # in the grid
    value: float | None = None  # of the key that is searched for


class PointSettler:
    """Gives each point its `Setup`. None is kept, as it is large and quick to make again."""

    def __init__(self, grid: Grid, goal: Goal | None) -> None:
        self.grid, self._goal, self._cache = grid, goal, Cache()
        self._ever_works = cache(self._probe)
        for axis in grid.axes:  # a missing file is always a mistake
            for value in map(axis.setting, axis.values):
                if axis.is_preset:
                    platform_path(str(value))
                elif axis.key.endswith(".model") and isinstance(value, str):
                    target = grid.base.with_settings({axis.key: value})
                    target.check_paths(target.scenario())

    def settings(self, place: Place) -> dict[str, Any]:
        return self.grid.settings(self.grid.positions(place.number)) | self._searched(place)

    def command(self, place: Place) -> str | None:
        own = self.grid.changes(self.grid.positions(place.number)) | self._searched(place)
        own = {key: value for key, value in own.items() if value is not None}
        fixed = {key: value for key, value in self.grid.fixed.items() if key not in own}
        return run_command(self.grid.base.name, fixed | own) if self.grid.is_file else None

    def models(self, number: int) -> object:
        setup = self.setup(Place(number))
        return setup.files if isinstance(setup, Setup) else None

    def searches(self) -> list[Search]:
        """One for each point of the grid. The key must take a number at some point."""
        goal = self._goal
        assert goal
        searches = [self._search(goal, number) for number in range(self.grid.size)]
        errors = []
        for number, search in enumerate(searches):
            outcomes = [self.setup(Place(number, each)) for each in goal.bounds or [search.start]]
            if any(isinstance(each, Setup) for each in outcomes):
                return searches
            errors += [each for each in outcomes if isinstance(each, NpusimError)]
        with blaming(f"--{goal.direction} {goal.key}"):
            raise errors[0]

    def _search(self, goal: Goal, number: int) -> Search:
        def is_valid(value: float) -> bool:
            return isinstance(self.setup(Place(number, value)), Setup)

        setup = self.setup(Place(number))
        own = _value_of(goal.key, setup) if isinstance(setup, Setup) else None
        if isinstance(own, str | bool):
            raise BadInput(f"--{goal.direction} {goal.key}: it is no number; list it with --vary")
        start = own if isinstance(own, int | float) and own > 0 else _USUAL_START
        start = max(filter(is_valid, goal.bounds or ()), default=start)
        is_whole = not (is_valid(int(start) + 0.5) or is_valid(int(start) - 0.5))
        return Search(goal, start, is_whole, is_valid)

    def _searched(self, place: Place) -> dict[str, Any]:
        if not self._goal or place.value is None:
            return {}
        return {self._goal.key: int(place.value) if place.value % 1 == 0 else place.value}

    def setup(self, place: Place) -> Setup | NpusimError:
        """The error is raised if no point works, or if it blames a value that works at none."""
        positions = self.grid.positions(place.number)
        if searched := self._searched(place):
            return self._settle(positions, searched)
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

    def _settle(
        self, positions: Sequence[int], more: Mapping[str, Any] = {}
    ) -> Setup | NpusimError:
        try:
            target = self.grid.base.with_settings({**self.grid.changes(positions), **more})
            return settle(target, self._cache)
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


def _value_of(key: str, setup: Setup) -> Any:
    """What a key is set to, even if that comes from a preset."""
    node: Any = dict(setup.scenario) | {"platform": setup.platform, "cores": setup.cores}
    for part in key.split("."):
        if isinstance(node, list | tuple):
            named = (each for n, each in enumerate(node) if part in (str(n), _name_of(each)))
            node = next(named, None)
        else:
            node = dict(node).get(part) if isinstance(node, Mapping | Settings) else None
    return node


def _name_of(entry: Any) -> Any:
    return dict(entry).get("name") if isinstance(entry, Mapping | Settings) else None
