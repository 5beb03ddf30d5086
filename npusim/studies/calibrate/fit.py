"""Least squares over a few bounded parameters, keeping only those that the data determine.

Parameters and errors are both logarithms, and a parameter at 0 has its starting value.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Point: TypeAlias = Mapping[int, float]  # a parameter that is left out is not touched at all

_NOISE = 0.01  # the timing model is no better than this, however well it is fitted
_PRIOR_SPREAD = 3.0  # so wide that it only settles what the data leave open
LOOSEST_SPREAD = 0.4  # a factor of 1.5
_PROBE, _LONGEST_STEP = 0.15, 1.0
_MOST_STEPS, _MOST_TRIES = 12, 3


@dataclass(frozen=True)
class Fit:
    point: Point
    errors: Vector
    slopes: Mapping[int, Vector]  # of the errors, also for parameters that have been let go
    confirmed: frozenset[int] = frozenset()  # let go because the data agree with their start

    @property
    def misfit(self) -> float:
        return float(self.errors @ self.errors)

    @property
    def noise(self) -> float:
        spare = max(1, len(self.errors) - len(self.point))
        return max(_NOISE, float(np.sqrt(self.misfit / spare)))

    @property
    def matrix(self) -> Vector:
        columns = [self.slopes[n] for n in self.point]
        return np.array(columns, float).reshape(len(columns), len(self.errors)).T

    def spreads(self) -> dict[int, float]:
        """The standard deviation of each parameter, with the others free to make up for it."""
        variances = np.diag(np.linalg.inv(_normal(self.matrix, self.noise)))
        return dict(zip(self.point, map(float, np.sqrt(variances)), strict=True))

    def why_undetermined(self, parameter: int) -> str:
        effect = np.linalg.norm(self.slopes[parameter]) * LOOSEST_SPREAD
        if effect <= _NOISE:
            return "the rows hardly depend on it"
        if effect <= self.noise:
            return "the rows fit too poorly to show it"
        return "the rows cannot tell it from the others"

    def errors_if_left_out(self, rows: Sequence[int]) -> Vector:
        """To first order, after a fit to the other rows."""
        matrix, errors = np.delete(self.matrix, rows, 0), np.delete(self.errors, rows)
        step = np.linalg.solve(_normal(matrix, _NOISE), matrix.T @ errors / _NOISE**2)
        return np.asarray(self.errors[list(rows)] - self.matrix[list(rows)] @ step)


def fit_all(errors_at: Callable[[Point], Vector], bounds: Mapping[int, tuple[float, float]]) -> Fit:
    start = dict.fromkeys(bounds, 0.0)
    return _descend(errors_at, bounds, Fit(start, errors_at(start), {}))


def fit_few(errors_at: Callable[[Point], Vector], bounds: Mapping[int, tuple[float, float]]) -> Fit:
    """Fit everything. Then let go, loosest first, of each parameter that is not needed."""
    best = fit_all(errors_at, bounds)
    noise, needed, confirmed = best.noise, set[int](), set[int]()
    while doubtful := {
        n: spread
        for n, spread in best.spreads().items()
        # A false minimum can look firm, so the loosest is always tried until one is needed.
        if not needed
        or (n not in needed and (spread > LOOSEST_SPREAD or abs(best.point[n]) < 2 * spread))
    }:
        loosest = max(doubtful, key=lambda n: doubtful[n])
        rest = {n: position for n, position in best.point.items() if n != loosest}
        without = Fit(rest, errors_at(rest), best.slopes)
        if without.misfit > best.misfit + _NOISE**2 / 4:
            without = _descend(errors_at, bounds, without)
        # A parameter must earn its place by twice the noise's variance (Akaike's criterion).
        if without.misfit > best.misfit + 2 * noise**2:
            needed.add(loosest)
            continue
        best, noise = without, min(noise, without.noise)
        if doubtful[loosest] <= LOOSEST_SPREAD:
            confirmed.add(loosest)
    if len(best.point) < len(bounds):
        best = _descend(errors_at, bounds, best)
    return replace(best, confirmed=frozenset(confirmed))


def _descend(
    errors_at: Callable[[Point], Vector], bounds: Mapping[int, tuple[float, float]], best: Fit
) -> Fit:
    """Levenberg-Marquardt. The timing has steps and corners, so a slope spans a wide range."""
    lowest, highest = np.array([bounds[n] for n in best.point]).reshape(-1, 2).T
    probe = _PROBE
    for _ in range(_MOST_STEPS if best.point else 0):
        slopes = {n: _slope(errors_at, best, n, probe, bounds[n]) for n in best.point}
        best = Fit(best.point, best.errors, {**best.slopes, **slopes})
        here, before = np.array(list(best.point.values())), _cost(best)
        reach = _LONGEST_STEP
        for _ in range(_MOST_TRIES):
            step = _step(best, here, (lowest, highest), reach)
            there, reach = np.clip(here + step, lowest, highest), float(np.abs(step).max()) / 3
            point = dict(zip(best.point, map(float, there), strict=True))
            trial = Fit(point, errors_at(point), best.slopes)
            if _cost(trial) < before:
                best = trial
                break
        if before - _cost(best) < 0.02 + 0.03 * before:
            if probe < 0 or best.misfit < len(best.errors) * _NOISE**2:
                break
            probe = -_PROBE / 3  # at a corner, the other side slopes differently
    return best


def _slope(
    errors_at: Callable[[Point], Vector],
    at: Fit,
    number: int,
    probe: float,
    bounds: tuple[float, float],
) -> Vector:
    if not bounds[0] <= at.point[number] + probe <= bounds[1]:
        probe = -probe
    return (errors_at({**at.point, number: at.point[number] + probe}) - at.errors) / probe


def _step(at: Fit, here: Vector, bounds: tuple[Vector, Vector], reach: float) -> Vector:
    """Damped until no parameter moves further than `reach`."""
    normal = _normal(at.matrix, _NOISE)
    downhill = -at.matrix.T @ at.errors / _NOISE**2 - here / _PRIOR_SPREAD**2
    damping = 0.0
    while True:
        step = _free_step(normal + damping * np.eye(len(here)), downhill, here, bounds)
        if np.abs(step).max() <= reach + 1e-9:
            return step
        damping = max(1.5 * damping, 0.1)


def _free_step(
    normal: Vector, downhill: Vector, here: Vector, bounds: tuple[Vector, Vector]
) -> Vector:
    """A parameter that pushes against its bound stays where it is."""
    free = np.ones(len(here), bool)
    while True:
        step = np.zeros(len(here))
        step[free] = np.linalg.solve(normal[np.ix_(free, free)], downhill[free])
        blocked = ((here <= bounds[0]) & (step < 0)) | ((here >= bounds[1]) & (step > 0))
        if not blocked.any():
            return step
        free &= ~blocked


def _normal(matrix: Vector, noise: float) -> Vector:
    return np.asarray(matrix.T @ matrix / noise**2 + np.eye(matrix.shape[1]) / _PRIOR_SPREAD**2)


def _cost(at: Fit) -> float:
    prior = sum(position**2 for position in at.point.values()) / _PRIOR_SPREAD**2
    return at.misfit / _NOISE**2 + prior
