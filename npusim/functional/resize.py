"""The U85's resize. A bilinear result is left undivided, for the output scale to divide."""

from functools import partial

import numpy as np

from npusim.arrays import Array
from npusim.functional.feature_maps import load
from npusim.functional.output_stage import OutputWriter
from npusim.functional.recipe import Recipe
from npusim.program.operations import Kernel, Resize, ResizeAxis

Taps = list[tuple[Array, Array]]  # the inputs that each output draws on, and their weights


def resize(recipe: Recipe, kernel: Kernel, how: Resize, writer: OutputWriter) -> None:
    assert kernel.ifm
    source = load(recipe, kernel.ifm, "ifm")
    down = _taps(how.y, kernel.shape[0], source.shape[0], how.bilinear)
    across = _taps(how.x, kernel.shape[1], source.shape[1], how.bilinear)
    for rows, values in writer.bands():
        band = [(inputs[rows], weights[rows]) for inputs, weights in down]
        recipe.compute(values, partial(_blend, source, kernel.ifm.zero_point, band, across))


def _taps(axis: ResizeAxis, outputs: int, inputs: int, bilinear: bool) -> Taps:
    before, fraction = np.divmod(np.arange(outputs) * axis.step + axis.offset, axis.unit)
    if bilinear:
        taps = [(before, axis.unit - fraction), (before + 1, fraction)]
    else:
        taps = [(before + (2 * fraction >= axis.unit), np.ones(outputs, np.int64))]
    return [(positions.clip(0, inputs - 1), weights) for positions, weights in taps]


def _blend(source: Array, zero_point: int, down: Taps, across: Taps) -> Array:
    rows = np.sum([(source[y] - np.int64(zero_point)) * w[:, None, None] for y, w in down], axis=0)
    blended: Array = np.sum([rows[:, x] * w[:, None] for x, w in across], axis=0)
    return blended
