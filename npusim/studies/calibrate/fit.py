"""Least squares over a few bounded parameters, keeping only those that the data determine.

Parameters and errors are both logarithms, and a parameter at 0 has its starting value.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Point: TypeAlias = Mapping[int, float]  # a parameter that is left out is not touched at all
Errors: TypeAlias = Callable[[Point], Vector]
Bounds: TypeAlias = Mapping[int, tuple[float, float]]

_NOISE = 0.01  # the timing model is no better than this, however well it is fitted
_PRIOR_SPREAD = 3.0  # so wide that it only settles what the data leave open
LOOSEST_SPREAD = 0.4  # a factor of 1.5
_PROBE, _LONGEST_STEP, _TIGHTER = 0.15, 1.0, 0.7
_MOST_STEPS, _MOST_TRIES = 12, 3
_FAR_NOISES, _CREEPING_SHARE = 3, 0.8


@dataclass(frozen=True)
class Fit:
    point: Point
    errors: Vector
    slopes: Mapping[int, Vector]  # of the errors, also for parameters that have been let go
    confirmed: frozenset[int] = frozenset()  # let go because the data agree with their start
    stand_ins: Mapping[int, int] = field(default_factory=dict)  # which fit as well in their place

    @property
    def misfit(self) -> float:
        return float(self.errors @ self.errors)

    @property
    def noise(self) -> float:
        spare = max(1, len(self.errors) - len(self.point))
        return max(_NOISE, float(np.sqrt(self.misfit / spare)))

    @property
    def is_close(self) -> bool:
        return self.misfit < len(self.errors) * _NOISE**2

    @property
    def matrix(self) -> Vector:
        columns = [self.slopes[n] for n in self.point]
        return np.array(columns, float).reshape(len(columns), len(self.errors)).T

    def is_worse(self, other: "Fit", noise: float) -> bool:
        """A parameter must earn its place by twice the noise's variance (Akaike's criterion)."""
        return self.misfit > other.misfit + 2 * noise**2

    def spreads(self) -> dict[int, float]:
        """The standard deviation of each parameter, with the others free to make up for it."""
        variances = np.diag(np.linalg.inv(_normal(self.matrix, self.noise)))
        return dict(zip(self.point, map(float, np.sqrt(variances)), strict=True))

    def why_undetermined(self, parameter: int) -> str:
        effect = np.linalg.norm(self.slopes[parameter]) * LOOSEST_SPREAD
        if parameter in self.stand_ins.values():
            return "the rows cannot tell it from the others"
        if effect <= _NOISE:
            return "the rows hardly depend on it"
        if effect <= self.noise:
            return "the rows fit too poorly to show it"
        return "the rows cannot tell it from the others"

    def errors_if_left_out(self, rows: Sequence[int]) -> Vector:
        """Estimate these rows' errors after a fit to the other rows, to first order."""
        matrix, errors = np.delete(self.matrix, rows, 0), np.delete(self.errors, rows)
        step = np.linalg.solve(_normal(matrix, _NOISE), matrix.T @ errors / _NOISE**2)
        return np.asarray(self.errors[list(rows)] - self.matrix[list(rows)] @ step)


def fit_few(errors_at: Errors, bounds: Bounds, rivals: Mapping[int, int] | None = None) -> Fit:
    """Fit everything, and keep only the parameters that are needed.

    `rivals` can stand in for each other at a false minimum that looks firm, so no slope is trusted
    for them. Each comes with the sign of the change that makes the errors larger.
    """
    start = dict.fromkeys(bounds, 0.0)
    best = _descend(errors_at, bounds, Fit(start, errors_at(start), {}))
    rivals = {n: sign for n, sign in (rivals or {}).items() if n in bounds}
    best = _pruned(errors_at, bounds, best, rivals)
    for number, sign in rivals.items():
        if number not in best.point and not best.is_close:
            wider = _with_limit(errors_at, bounds, best, number, sign)
            if best.is_worse(wider, wider.noise):
                best = _pruned(errors_at, bounds, wider, rivals)
    return _after_swaps(errors_at, bounds, best, rivals)


def _with_limit(errors_at: Errors, bounds: Bounds, best: Fit, number: int, sign: int) -> Fit:
    """A limit that nothing reaches has no slope. Tighten it until it shows, and fit from there."""
    farthest = abs(bounds[number][sign > 0])
    for distance in np.arange(_TIGHTER, farthest, _TIGHTER):
        point = {**best.point, number: sign * float(distance)}
        errors = errors_at(point)
        if np.linalg.norm(errors - best.errors) > best.noise:
            return _descend(errors_at, bounds, Fit(point, errors, best.slopes), best)
    return best


def _pruned(errors_at: Errors, bounds: Bounds, best: Fit, rivals: Collection[int]) -> Fit:
    """Let go, loosest first, of each parameter that is not needed."""
    noise, needed, confirmed = best.noise, set[int](), set[int]()
    while doubtful := {
        n: spread
        for n, spread in best.spreads().items()
        if n not in needed
        and (n in rivals or spread > LOOSEST_SPREAD or abs(best.point[n]) < 2 * spread)
    }:
        loosest = max(doubtful, key=lambda n: doubtful[n])
        rest = {n: position for n, position in best.point.items() if n != loosest}
        without = Fit(rest, errors_at(rest), best.slopes)
        if without.misfit > best.misfit + _NOISE**2 / 4:
            without = _descend(errors_at, bounds, without, best)
        if without.is_worse(best, noise):
            needed.add(loosest)
            continue
        if doubtful[loosest] <= LOOSEST_SPREAD and abs(best.point[loosest]) <= LOOSEST_SPREAD:
            confirmed.add(loosest)
        best, noise = without, min(noise, without.noise)
    if len(best.point) < len(bounds):
        best = _descend(errors_at, bounds, best)
    return replace(best, confirmed=frozenset(confirmed))


def _after_swaps(errors_at: Errors, bounds: Bounds, best: Fit, rivals: Mapping[int, int]) -> Fit:
    """Try each rival that was let go in the place of each that was kept, and take the best."""
    confirmed, stand_ins = best.confirmed, dict[int, int]()
    for kept in [n for n in best.point if n in rivals]:
        rest = {n: position for n, position in best.point.items() if n != kept}
        fits = {kept: best}
        for other in (n for n in rivals if n not in best.point):
            position = best.point[kept] * rivals[kept] * rivals[other]
            point = rest | {other: float(np.clip(position, *bounds[other]))}
            swapped = Fit(point, errors_at(point), best.slopes)
            fits[other] = _descend(errors_at, bounds, swapped, best)
        winner, *others = sorted(fits, key=lambda n: _cost(fits[n]))
        best = fits[winner]
        if equals := [n for n in others if not fits[n].is_worse(best, best.noise)]:
            stand_ins[winner] = equals[0]
            confirmed -= set(equals)
    return replace(best, confirmed=confirmed - set(best.point), stand_ins=stand_ins)


def _descend(errors_at: Errors, bounds: Bounds, best: Fit, to_beat: Fit | None = None) -> Fit:
    """Levenberg-Marquardt. The timing has steps and corners, so a slope spans a wide range.

    It gives up once it only creeps, far behind the fit that it has `to_beat`.
    """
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
        is_far = to_beat and best.is_worse(to_beat, _FAR_NOISES * to_beat.noise)
        if is_far and _cost(best) > _CREEPING_SHARE * before:
            break
        if before - _cost(best) < 0.02 + 0.03 * before:
            if probe < 0 or best.is_close:
                break
            probe = -_PROBE / 3  # at a corner, the other side slopes differently
    return best


def _slope(
    errors_at: Errors, at: Fit, number: int, probe: float, bounds: tuple[float, float]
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
