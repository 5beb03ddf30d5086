"""Find the least or the most value of a key at which a design works, by trying few values.

Bisection alone assumes that a design which works goes on working as the value gets easier. Vela's
plans and a schedule's blocking break that, so values on both sides of the answer are tried too.
"""

import re
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from math import sqrt
from typing import Any, Literal

from npusim.errors import BadInput
from npusim.studies.sweep.axes import NUMBER

_BOUNDS = re.compile(rf"{NUMBER}(?:\.\.|:){NUMBER}(?::{NUMBER})?")
_DOUBLINGS = 8  # that are tried towards easier values
_HALVINGS = 16  # towards harder ones, for as long as they work
_RUNGS = 8  # across a range that the user gave
_WHOLE_FROM = 100  # smaller values have three significant figures
_HARDER = 0.97, 0.9, 0.75, 0.5, 0.25  # the values that test an answer, in proportion to it
_EASIER = 1.03, 1.1, 1.5, 2
_HARDER_IF_NONE_WORKS = 4


@dataclass(frozen=True)
class Goal:
    key: str
    direction: Literal["least", "most"]
    bounds: tuple[float, float] | None = None
    step: float | None = None
    margin: bool = False  # whether a value that is too close to call counts as failing


def goal_of(least: str | None, most: str | None, *, margin: bool = False) -> Goal | None:
    """Each is KEY, KEY=LOW:HIGH or KEY=LOW:HIGH:STEP."""
    if least is not None and most is not None:
        raise BadInput("give either --least or --most, as a search is for one key")
    if (text := most if least is None else least) is None:
        if margin:
            raise BadInput("--margin is for a search; give --least or --most")
        return None
    direction: Literal["least", "most"] = "most" if least is None else "least"
    key, equals, bounds = (each.strip() for each in text.partition("="))
    if not equals:
        return Goal(key, direction, margin=margin)
    if match := _BOUNDS.fullmatch(bounds):
        low, high, step = (float(each) if each else None for each in match.groups())
        if low is not None and high is not None and 0 <= low < high and (step is None or step > 0):
            return Goal(key, direction, (low, high), step, margin)
    raise BadInput(f"--{direction} {text}: write KEY, KEY=LOW:HIGH or KEY=LOW:HIGH:STEP")


@dataclass
class Search:
    """One search. Its caller tries the values that `rounds` yields, and notes them in `tried`."""

    goal: Goal
    start: float  # where to begin if there are no bounds
    is_whole: bool
    is_valid: Callable[[float], bool]
    tried: dict[float, bool] = field(default_factory=dict)

    @property
    def answer(self) -> float | None:
        return next((value for value in self._hardest_first(self.tried) if self.tried[value]), None)

    @property
    def nearest_failure(self) -> float | None:
        """The value that was tried next beyond the answer."""
        order, answer = self._hardest_first(self.tried), self.answer
        return None if answer is None or answer == order[0] else order[order.index(answer) - 1]

    @property
    def exceptions(self) -> list[float]:
        """The values that should be easier than the answer, and that fail."""
        order, answer = self._hardest_first(self.tried), self.answer
        easier = [] if answer is None else order[order.index(answer) :]
        return [value for value in easier if not self.tried[value]]

    def rounds(self) -> Generator[list[float], None, None]:
        yield from self._find_one_that_works()
        while self.answer is not None:
            yield from self._bisect()
            answer = self.answer or 0
            factors = _HARDER + _EASIER
            is_least = self.goal.direction == "least"
            yield self._new(answer * f if is_least else answer / f for f in factors)
            if self.answer == answer and not self._between():
                return

    def to_json(self) -> dict[str, Any]:
        return {
            "value": self.answer,
            "fails_at": self.nearest_failure,
            "monotonic": not self.exceptions,
            "exceptions": self.exceptions,
            "tried": [{"value": value, "met": met} for value, met in sorted(self.tried.items())],
        }

    def _find_one_that_works(self) -> Generator[list[float], None, None]:
        if self.goal.bounds:
            easier, harder = [], self._ladder(*self.goal.bounds)
        else:
            factor = 2 if self.goal.direction == "least" else 0.5
            easier = [self.start * factor**n for n in range(_DOUBLINGS + 1)]
            harder = [self.start / factor**n for n in range(1, _HARDER_IF_NONE_WORKS + 1)]
            easier += [0] * (self.goal.direction == "most")
        for value in (*easier, *harder):
            if self.answer is None:
                yield self._new([value])

    def _ladder(self, low: float, high: float) -> list[float]:
        """Return values across a range, with the easiest first."""
        shares = (n / _RUNGS for n in range(_RUNGS + 1))
        rungs = (low * (high / low) ** share if low else high * share for share in shares)
        return self._hardest_first(rungs)[::-1]

    def _bisect(self) -> Generator[list[float], None, None]:
        for value in self._ever_harder():
            if self.nearest_failure is None:
                yield self._new([value])
        while values := self._between():
            yield values

    def _ever_harder(self) -> list[float]:
        if self.goal.bounds:
            return self._ladder(*self.goal.bounds)[::2]
        answer = self.answer or 1
        if self.goal.direction == "most":
            return [answer * 2**n for n in range(_HALVINGS + 1)]
        return [*(answer / 2**n for n in range(_HALVINGS + 1)), 0]

    def _between(self) -> list[float]:
        """A value between the answer and the nearest failure, until they are neighbours."""
        answer, failure = self.answer, self.nearest_failure
        if answer is None or failure is None:
            return []
        low, high = sorted((answer, failure))
        middles = self._new([sqrt(low * high), (low + high) / 2]) if low or high > 1e-3 else []
        return [value for value in middles if low < value < high][:1]

    def _new(self, values: Iterable[float]) -> list[float]:
        low, high = self.goal.bounds or (0, float("inf"))
        rounded = dict.fromkeys(map(self._rounded, values))
        untried = (value for value in rounded if value not in self.tried and low <= value <= high)
        return list(filter(self.is_valid, untried))

    def _rounded(self, value: float) -> float:
        low, high = self.goal.bounds or (0, float("inf"))
        if step := self.goal.step:
            most_steps = (high - low + step * 1e-9) // step
            value = round(low + min(round((value - low) / step), most_steps) * step, 12)
        elif (exact := round(value, 9)) in (low, high) and not self.is_whole:
            value = exact
        else:
            value = round(value) if self.is_whole or value >= _WHOLE_FROM else float(f"{value:.3g}")
        return int(value) if value == int(value) else value

    def _hardest_first(self, values: Iterable[float]) -> list[float]:
        return sorted(values, reverse=self.goal.direction == "most")
