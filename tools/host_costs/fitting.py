"""Fit the instructions for each step of a kernel's loops to its counts."""

from collections.abc import Sequence

import numpy as np

from npusim.host.instructions import terms
from tools.host_costs.samples import Sample

_SAMPLES_PER_TERM = 3
_NEGLIGIBLE, _WORTH_A_TERM = (
    0.01,
    1.1,
)  # a relative error, and how much worse it may get without one
_OF_ANY_KERNEL = "call", "element", "pixel", "row", "run", "run_tail", "run_odd", "tail", "odd"
_OF_ANY_KERNEL += "side", "index"
_OF_KERNEL = {
    "SHAPE": ("call",),
    "SOFTMAX": ("call", "element", "pixel", "odd"),
    **dict.fromkeys(
        ("PAD", "PADV2"), ("call", "element", "pixel", "row", "run", "side", "window", "padding")
    ),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), (*_OF_ANY_KERNEL, "vector")),
}


def fit(samples: Sequence[Sample]) -> dict[str, float]:
    """Least squares of the relative error, with no term that is negative or explains little."""
    amounts, work = [terms(each.work) for each in samples], samples[0].work
    names = _OF_KERNEL.get(work.kind, _OF_ANY_KERNEL)
    if work.macs or work.kind.endswith("POOL_2D"):
        names = [name for name in amounts[0] if name not in ("run_tail", "run_odd", "index")]
    counts = np.array([each.instructions for each in samples], float)
    columns = {name: np.array([each[name] for each in amounts]) / counts for name in names}
    # Of terms that are in proportion on every sample, the first is the plainest.
    shapes = {name: np.round(each / each.max(), 6) for name, each in columns.items() if each.any()}
    names = list({each.tobytes(): name for name, each in reversed(shapes.items())}.values())

    def solved(chosen: Sequence[str]) -> tuple[float, dict[str, float]]:
        matrix = np.column_stack([columns[name] for name in chosen])
        steps = _non_negative_fit(matrix)
        error = float(np.sqrt(np.mean((matrix @ steps - 1) ** 2)))
        return error, {name: each for name, each in zip(chosen, steps, strict=True) if each > 0}

    error, steps = solved(names)
    while len(steps) > 1:
        trials = (solved([each for each in steps if each != name]) for name in steps)
        trial = min(trials, key=lambda each: each[0])
        is_too_many = len(steps) > max(2, len(samples) // _SAMPLES_PER_TERM)
        if not is_too_many and trial[0] > max(_NEGLIGIBLE, _WORTH_A_TERM * error):
            break
        error, steps = trial
    return {name: float(f"{steps[name]:.3g}") for name in amounts[0] if name in steps}


def _non_negative_fit(matrix: np.ndarray) -> np.ndarray:
    """The weights of the columns whose sum is nearest to 1, by Lawson and Hanson's method."""
    scales = np.linalg.norm(matrix, axis=0)
    matrix, target = matrix / scales, np.ones(len(matrix))
    weights, is_free = np.zeros(len(scales)), np.zeros(len(scales), bool)
    for _ in range(10 * len(scales)):
        slopes = np.where(is_free, 0, matrix.T @ (target - matrix @ weights))
        if slopes.max() < 1e-9:
            break
        is_free[slopes.argmax()] = True
        while True:
            trial = np.zeros(len(scales))
            trial[is_free] = np.linalg.lstsq(matrix[:, is_free], target, rcond=None)[0]
            if not (is_negative := trial < 0).any():
                break
            share = np.min(weights[is_negative] / (weights - trial)[is_negative])
            weights += share * (trial - weights)
            is_free &= weights > 1e-12
        weights = trial
    return weights / scales
