"""Turn accumulators into the OFM: bias, scale, zero point, clamp, table, reorder and store."""

from collections.abc import Iterator
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from npusim.arrays import Array
from npusim.functional.fast_numpy import clip
from npusim.functional.feature_maps import direct_view, load, scatter
from npusim.functional.float_scaling import (
    FloatFactors,
    apply_float_factors,
    float_factors,
    in_rows,
)
from npusim.functional.recipe import Recipe
from npusim.functional.scaling import Factors, apply_factors, factors_of, simplified
from npusim.functional.tables import Lookup
from npusim.program.operations import Accumulators, Kernel, PoolingMode
from npusim.program.weights import ChannelScales

_BAND_ELEMENTS = 1 << 16  # so that a band's 64-bit values stay in the processor's cache
_SHORT_ROW = 512  # numpy is slow along fewer elements than this


def output_factors(kernel: Kernel, channels: ChannelScales | None) -> Factors:
    output = kernel.output
    factors = factors_of(output.scale, channels)
    if output.clamp and output.clamp[0] >= output.zero_point:
        # The clamp catches every negative value, so their rounding does not matter.
        return factors._replace(negative_change=np.zeros(1, np.int64))
    return factors


class OutputWriter:
    """Takes an operation's values band by band, and then stores them."""

    def __init__(
        self, recipe: Recipe, kernel: Kernel, channels: ChannelScales | None, lookup: Lookup | None
    ) -> None:
        self._recipe, self._kernel, self._lookup = recipe, kernel, lookup
        self._factors = output_factors(kernel, channels)
        self._initial = self._initial_accumulators()
        self._bias_now = np.zeros(1, np.int64)
        self._result, self._is_stored = self._destination()

    def add_bias(self, bias: Array) -> None:
        """Add one value for each channel to all of that channel's accumulators."""
        if self._kernel.ofm:
            self._factors = self._factors._replace(bias=self._factors.bias + bias)
        else:
            self._bias_now = bias

    def bands(
        self, dtype: DTypeLike = np.int64, elements_per_output: float = 1
    ) -> Iterator[tuple[slice, Array]]:
        """Yield each band's rows, and an array that the caller fills with their accumulators."""
        recipe, (height, width, depth) = self._recipe, self._kernel.shape
        step = max(1, int(_BAND_ELEMENTS / (width * depth * max(1, elements_per_output))))
        repeats = width if depth < _SHORT_ROW else 1
        fast = self._float_factors(repeats) if dtype == np.float32 else None
        factors = self._factors if fast else simplified(self._factors, repeats)
        for top in range(0, height, step):
            rows = slice(top, min(top + step, height))
            shape, result = (rows.stop - top, width, depth), self._result[rows]
            values = recipe.scratch("values", shape, np.int64)
            sums = values if dtype == np.int64 else recipe.scratch("sums", shape, dtype)
            yield rows, sums
            if fast:
                self._narrow_floats(sums.reshape(-1, repeats * depth), fast, result)
                continue
            if sums is not values:
                recipe.copy(values, sums)
            self._accumulate(rows, values)
            if self._kernel.ofm:
                apply_factors(recipe, values.reshape(-1, repeats * depth), factors)
                self._narrow(values, result)
            else:
                recipe.copy(result, values)
        self._store()

    def _float_factors(self, repeats: int) -> FloatFactors | None:
        output, ofm = self._kernel.output, self._kernel.ofm
        if not (ofm and output.clamp) or ofm.dtype.itemsize > 1 or self._initial is not None:
            return None
        if self._lookup and self._lookup.first_input > output.clamp[0]:
            return None
        low, high = (end - output.zero_point for end in output.clamp)
        factors = float_factors(self._factors, low, high)
        return in_rows(factors, repeats) if factors else None

    def _narrow_floats(self, sums: Array, factors: FloatFactors, result: Array) -> None:
        recipe, clamp = self._recipe, self._kernel.output.clamp
        assert clamp
        if self._lookup:
            steps = recipe.scratch("steps", result.shape, np.intp)
            apply_float_factors(recipe, sums, factors, steps)
            first = min(clamp[0] - self._lookup.first_input, len(self._lookup.results) - 1)
            recipe.call(self._lookup.results[first:].take, steps, None, result, "clip")
        else:
            apply_float_factors(recipe, sums, factors, result.view(np.uint8))
            recipe.update(result.view(np.uint8), np.add, clamp[0] % 256)

    def _initial_accumulators(self) -> Array | None:
        kernel = self._kernel
        if kernel.accumulators is Accumulators.KEPT:
            return self._recipe.workspace.kept("accumulators", kernel.shape, np.int64)
        if kernel.accumulators is Accumulators.IFM2 and kernel.ifm2:
            return load(self._recipe, kernel.ifm2, "ifm2")
        return None

    def _accumulate(self, rows: slice, values: Array) -> None:
        if self._bias_now.any():
            self._recipe.update(values, np.add, self._bias_now)
        if self._initial is not None:
            extremes = {PoolingMode.MAX: np.maximum, PoolingMode.MIN: np.minimum}
            combine = extremes.get(getattr(self._kernel.compute, "mode", PoolingMode.SUM), np.add)
            self._recipe.call(combine, values, self._initial[rows], out=values)

    def _destination(self) -> tuple[Array, bool]:
        """Return the array that the bands are written to, and whether it is their final place."""
        kernel, workspace = self._kernel, self._recipe.workspace
        if kernel.ofm is None:
            return workspace.kept("accumulators", kernel.shape, np.int64), True
        view = direct_view(workspace, kernel.ofm)
        is_one_band = prod(kernel.shape) <= _BAND_ELEMENTS
        # Only a single band is written in place: it could overwrite a later band's input.
        if (
            view is not None
            and view.flags.c_contiguous
            and is_one_band
            and not kernel.output.reorders
        ):
            return view, True
        return self._recipe.scratch("result", kernel.shape, kernel.ofm.dtype), False

    def _narrow(self, values: Array, result: Array) -> None:
        recipe, output = self._recipe, self._kernel.output
        if output.clamp:
            low, high = (np.array(end - output.zero_point) for end in output.clamp)
            recipe.call(clip, values, low, high, values)
        if self._lookup:
            recipe.update(values, np.add, output.zero_point - self._lookup.first_input)
            recipe.call(self._lookup.results.take, values, None, result, "clip")
            return
        recipe.copy(result, values)
        if output.zero_point:  # last, where it is cheapest; the low bits come out the same
            recipe.update(result, np.add, np.array(output.zero_point).astype(result.dtype))

    def _store(self) -> None:
        ofm, output, result = self._kernel.ofm, self._kernel.output, self._result
        if self._is_stored or ofm is None:
            return
        if output.reorders:
            flipped = (
                result if output.reversed_axis is None else np.flip(result, output.reversed_axis)
            )
            result = self._recipe.scratch("reordered", ofm.shape, ofm.dtype)
            self._recipe.copy(result, flipped.transpose(output.axes))
        scatter(self._recipe, ofm, result)
