"""Sample inputs that flow through a network as it is built, so that scales can fit real values.

A probe is an array [sample, *shape] of which only a corner is kept; past the corner it repeats.
So the work follows the number of weights, and not the size of the feature maps. Products are of
whole numbers far below 2**53, so they are exact and no BLAS can change the built file.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from npusim.network.shapes import Shape, Slide

Probe = NDArray[np.float64]
Indices = NDArray[np.int64]

SAMPLES = 16
# Most samples are uniform noise. The rest lie near one level in each channel, as pictures can.
NOISE, FLAT = slice(0, 12), slice(12, None)
# Biases are fitted to some of the noise, so that the rest shows how far an unseen input reaches.
FITTED = slice(0, 8)
# Primes, so that a stride does not meet the same few values again and again.
_KEPT_POSITIONS, _KEPT_CHANNELS = 11, 4099
_FEW_VALUES = 4


def corner(shape: Shape) -> Shape:
    return (*(min(n, _KEPT_POSITIONS) for n in shape[:-1]), min(shape[-1], _KEPT_CHANNELS))


def working_bytes(result: Shape, weights: Shape) -> int:
    """The size of the largest array that building a layer needs."""
    row_of_taps = prod(weights[2:])
    probe = SAMPLES * prod(corner(result)[:-1]) * max(result[-1], row_of_taps)
    return max(probe, prod(weights)) * np.dtype(np.float64).itemsize


def cropped(probe: Probe) -> Probe:
    return probe[:, *(slice(n) for n in corner(probe.shape[1:]))]


def with_rank(probe: Probe, rank: int) -> Probe:
    """Axes of length 1 are added after the samples, so that probes broadcast as tensors do."""
    return np.expand_dims(probe, tuple(range(1, rank + 2 - probe.ndim)))


def inputs(random: np.random.RandomState, shape: Shape, low: int, high: int) -> Probe:
    probe = random.uniform(low, high, (SAMPLES, *corner(shape)))
    flat = probe[FLAT]
    levels = random.uniform(low, high, (len(flat), *[1] * (len(shape) - 1), flat.shape[-1]))
    flat += 0.75 * (levels - flat)
    if prod(shape) < _FEW_VALUES:  # so few random ones can miss a whole end of the range
        flat[0], flat[1] = low, high
    return np.rint(probe)


def take(probe: Probe, axis: int, indices: Indices, size: int, fill: float = 0.0) -> Probe:
    """The values at `indices` of an axis of length `size`, and `fill` outside it."""
    taken = probe.take(indices, axis + 1, mode="wrap")
    taken[*[slice(None)] * (axis + 1), (indices < 0) | (indices >= size)] = fill
    return taken


def convolve(probe: Probe, weights: Probe, window: Sequence[Slide], depthwise: bool) -> Probe:
    rows, columns = (_taps(axis) for axis in window)
    return _accumulate(probe, weights, rows, columns, [axis.size for axis in window], depthwise)


def convolve_transposed(probe: Probe, weights: Probe, window: Sequence[Slide]) -> Probe:
    def taps(axis: Slide) -> Indices:
        outputs = np.arange(min(axis.size, _KEPT_POSITIONS))[:, None]
        source, between = np.divmod(outputs + axis.before - np.arange(axis.kernel), axis.stride)
        return np.where(between, -1, source)

    sizes = [axis.positions for axis in window]
    return _accumulate(probe, weights, taps(window[0]), taps(window[1]), sizes, depthwise=False)


def depthwise_input(probe: Probe, channels: int, multiplier: int) -> Probe:
    """Each channel once for every output that it feeds."""
    return probe.take(np.arange(channels * multiplier) // multiplier, -1, mode="wrap")


def fully_connect(probe: Probe, weights: Probe, shape: Shape) -> Probe:
    everywhere = np.ix_(
        *(np.arange(n) % kept for n, kept in zip(shape, corner(shape), strict=True))
    )
    return np.stack([weights @ sample[everywhere].ravel() for sample in probe])


def pool(probe: Probe, window: Sequence[Slide], maximum: bool) -> Probe:
    """Padding is left out of both the maximum and the average."""
    for number, axis in enumerate(window):
        parts = []
        for taps in _taps(axis):
            inside = taps[(taps >= 0) & (taps < axis.size)]
            # The probe repeats, so one period of a long window says it all.
            values = probe.take(inside[:_KEPT_POSITIONS], number + 1, mode="wrap")
            parts.append(values.max(number + 1) if maximum else values.mean(number + 1))
        probe = np.stack(parts, number + 1)
    return probe


def pad(probe: Probe, shape: Shape, margins: Sequence[tuple[int, int]]) -> Probe:
    padded = tuple(n + sum(margin) for n, margin in zip(shape, margins, strict=True))
    for axis, kept in enumerate(corner(padded)):
        # A wide margin would fill the whole corner, so it is narrowed to keep some values in view.
        before = margins[axis][0] if kept == padded[axis] else min(margins[axis][0], kept // 4)
        probe = take(probe, axis, np.arange(kept) - before, shape[axis])
    return probe


def resize(probe: Probe, shape: Shape, resized: Shape) -> Probe:
    """Nearest neighbours, whose range also holds any interpolation's."""
    for axis, kept in enumerate(corner(resized)[:2]):
        indices = np.arange(kept) * shape[axis] // resized[axis]
        probe = take(probe, axis, indices, shape[axis])
    return probe


def reshape(probe: Probe, shape: Shape, reshaped: Shape) -> Probe:
    kept = corner(reshaped)
    flat = np.ravel_multi_index(np.unravel_index(np.arange(prod(kept)), kept), reshaped)
    indices = (at % n for at, n in zip(np.unravel_index(flat, shape), corner(shape), strict=True))
    return probe[:, *indices].reshape(-1, *kept)


def concatenate(parts: Sequence[Probe], axis: int, joined: Shape) -> Probe:
    """Where the corner cannot hold every part, it takes evenly from all of them."""
    probe = np.concatenate(parts, axis + 1)
    kept = corner(joined)[axis]
    indices: Indices = np.arange(kept) * probe.shape[axis + 1] // kept
    return probe.take(indices, axis + 1)


def _taps(axis: Slide) -> Indices:
    """[output, tap]: where the window reads."""
    starts = np.arange(min(axis.positions, _KEPT_POSITIONS)) * axis.stride - axis.before
    # As in `pad`: padding wider than the kernel must not hide the input.
    starts += max(0, axis.before - axis.span + 1)
    taps: Indices = starts[:, None] + np.arange(axis.kernel) * axis.dilation
    return taps


def _accumulate(
    probe: Probe, weights: Probe, rows: Indices, columns: Indices, sizes: list[int], depthwise: bool
) -> Probe:
    if probe.shape[-1] < weights.shape[-1]:
        probe = probe.take(np.arange(weights.shape[-1]), -1, mode="wrap")
    channels = weights.shape[-1 if depthwise else 0]
    total = np.zeros((SAMPLES, len(rows), len(columns), channels))
    for y, row in enumerate(rows.T):
        if ((row < 0) | (row >= sizes[0])).all():
            continue
        patches = take(take(probe, 0, row, sizes[0]), 1, columns, sizes[1])
        if depthwise:
            total += np.einsum("nyxkc,kc->nyxc", patches, weights[0, y])
        else:
            total += np.tensordot(patches, weights[:, y], ((3, 4), (1, 2)))
    return total
