"""Weights and biases: read from a user's values, or drawn from a seed."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from math import pi, prod, sqrt
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.config import layers
from npusim.config.limits import Limits
from npusim.errors import BadInput, blaming
from npusim.formats.numpy_files import read_npy
from npusim.network.probes import FITTED, NOISE, Probe
from npusim.network.shapes import Shape

INT8_PEAK = 127  # TFLite's weights are symmetric
INT32_PEAK = (1 << 31) - 1
NPU_BIAS_PEAK = (1 << 39) - 1  # with int16 activations

# A rectifier that cuts at the mean amplifies large inputs more than small ones, so in a deep
# network some explode and the rest fade. Cutting this many deviations lower evens them out.
_RECTIFIER_LIFT = 0.5
_RECTIFIERS = ("relu", "relu6", "leaky_relu", "hard_swish")


@dataclass(frozen=True)
class Source:
    """Where a network's weights come from."""

    network: layers.Network
    base_dir: Path
    limits: Limits

    def random(self, name: str) -> np.random.RandomState:
        # Keyed by name, so that adding a layer leaves the others' weights alone. Unlike
        # `Generator`, `RandomState` promises the same numbers in every release of numpy.
        return np.random.RandomState([self.network.seed, zlib.crc32(name.encode())])

    def read(self, values: float | str | list[Any], key: str) -> NDArray[Any]:
        """Finite numbers, from a `.npy` file or written in place."""
        if isinstance(values, str):
            path = self.base_dir / values.replace("\\", "/")
            data = self.limits.read(path)
            key = f"{key} in {path}"
            if not data.startswith(np.lib.format.MAGIC_PREFIX):
                raise BadInput(f"{key}: not a .npy file; write one array with numpy.save")
            with blaming(key):
                array = read_npy(data)
        else:
            try:
                array = np.array(values)
            except ValueError:
                raise BadInput(f"{key}: the rows differ in length") from None
        if array.dtype.kind not in "iuf" or not array.size or not np.isfinite(array).all():
            raise BadInput(f"{key}: must hold real, finite numbers")
        return array

    def shaped(self, values: str | list[Any], key: str, shape: Shape) -> NDArray[Any]:
        """Axes of length 1 may be left out or added; any other difference could be a transpose."""
        array = self.read(values, key)
        if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
            where = f" in {values}" if isinstance(values, str) else ""
            raise BadInput(
                f"{key}{where}: the shape is {list(array.shape)}, "
                f"and should be {list(shape)} (TFLite's layout)"
            )
        return array.reshape(shape)

    def draw(
        self, name: str, shape: Shape, sparsity: float | None, spread: float, peak: int
    ) -> Probe:
        """Whole numbers from the long-tailed logistic distribution, with exactly so many zeros."""
        random = self.random(name)
        drawn = random.logistic(0, spread * sqrt(3) / pi, prod(shape))
        weights = np.copysign(np.clip(np.rint(np.abs(drawn)), 1, peak), drawn)
        share = self.network.sparsity if sparsity is None else sparsity
        # Rounding must not empty a very small layer.
        if zeros := min(round(share * weights.size), weights.size - (share < 1)):
            weights[random.permutation(weights.size)[:zeros]] = 0
        return weights.reshape(shape)

    def seeded_bias(self, name: str, sums: Probe, activation: str) -> Probe:
        """Centres each channel, as a folded batch normalisation does.

        Without that, a deep random network gives the same output for every input.
        """
        mean = sums[FITTED].reshape(-1, sums.shape[-1]).mean(0)
        offsets = self.random(f"{name}/bias").uniform(-0.25, 0.25, mean.shape)
        if activation in _RECTIFIERS:
            offsets += _RECTIFIER_LIFT
        bias: Probe = np.rint(offsets * (sums[NOISE] - mean).std() - mean)
        return bias


@dataclass(frozen=True)
class Trained:
    """The whole-number weights and bias of a layer, and the probe of its real result."""

    weights: Probe
    weight_scales: Probe  # one, or one for each output channel
    bias: Probe
    real: Probe


def train(
    source: Source,
    name: str,
    layer: layers.Weighted,
    shape: Shape,
    input_scale: float,
    accumulate: Callable[[Probe], Probe],
    peak: float | None,
    rms: float,
) -> Trained:
    """Seeded weights are scaled so that the result reaches `peak`, or else has that `rms`."""
    axis = 3 if isinstance(layer, layers.Depthwise) else 0
    others = tuple(n for n in range(len(shape)) if n != axis)
    per_channel = not isinstance(layer, layers.FullyConnected)
    if layer.weights is None:
        spread = layer.spread or source.network.spread
        weights = source.draw(name, shape, layer.sparsity, spread, INT8_PEAK)
        sums = accumulate(weights)
        seeded = source.seeded_bias(name, sums, layer.activation) * (layer.bias is True)
        norms = np.sqrt(np.square(weights).sum(others)) if per_channel else np.ones(1)
        gains = 1 / np.maximum(norms, 1)
        result = (sums + seeded) * gains
        size = np.abs(result).max() / peak if peak else np.sqrt(np.square(result).mean()) / rms
        scales = gains / ((size or 1) * input_scale)
    else:
        given = source.shaped(layer.weights, "weights", shape)
        weights, scales = _quantised(given, layer, others if per_channel else None, shape[axis])
        sums, seeded = accumulate(weights), np.zeros(shape[axis])
    scales = scales.astype(np.float32).astype(np.float64)
    bias_peak = NPU_BIAS_PEAK if source.network.dtype == "int16" else INT32_PEAK
    if isinstance(layer.bias, bool):
        bias = np.clip(seeded, -bias_peak, bias_peak)
    else:
        given = source.shaped(layer.bias, "bias", (shape[axis],))
        bias = whole_steps(given, input_scale * scales, "bias", bias_peak)
    return Trained(weights, scales, bias, (sums + bias) * (input_scale * scales))


def whole_steps(given: NDArray[Any], step: float | Probe, key: str, peak: int) -> Probe:
    """Integers as they are; real numbers to the nearest step."""
    steps = given.astype(np.float64)
    if given.dtype.kind == "f":
        steps = np.floor(steps / step + 0.5)
    if steps.min() < -peak - 1 or steps.max() > peak:
        raise BadInput(
            f"{key}: {steps.min():.0f} to {steps.max():.0f} steps "
            f"do not fit {peak.bit_length() + 1} signed bits"
        )
    return steps


def _quantised(
    given: NDArray[Any], layer: layers.Weighted, others: Shape | None, channels: int
) -> tuple[Probe, Probe]:
    if given.dtype.kind != "f":
        if len(layer.weight_scale) not in (1, channels):
            raise BadInput(
                f"weight_scale has {len(layer.weight_scale)} values, not 1 or {channels}"
            )
        return whole_steps(given, 1.0, "weights", INT8_PEAK), np.array(layer.weight_scale)
    if layer.weight_scale != (1.0,):
        raise BadInput("weight_scale is for integer weights, and these are real; leave it out")
    real = given.astype(np.float64)
    peaks = np.abs(real).max(others, keepdims=True)
    if peaks.max() > 1e20:
        raise BadInput(f"weights: {peaks.max():g} is too large to quantise")
    # A channel that training has all but emptied still needs a step that can express its bias.
    scales = np.maximum(peaks, max(peaks.max(), 1e-12) / 1024 if peaks.any() else 1) / INT8_PEAK
    return np.rint(real / scales), scales.ravel()
