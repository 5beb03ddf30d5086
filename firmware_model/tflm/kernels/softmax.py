"""SOFTMAX of int16. TFLite Micro builds its two tables in float32, and LiteRT in float64."""

from collections.abc import Callable

import numpy as np

from firmware_model.runtime.arithmetic import Multiplier, round_half_away, saturate
from firmware_model.runtime.node import Kernel, Node
from npusim.arrays import Array

_STEPS = np.float32(65535)
_SEGMENTS = 512


def softmax(node: Node) -> Kernel:
    source, output = node.inputs[0], node.outputs[0].reshape(node.inputs[0].shape)
    exp = _table(10 / _STEPS, 32767, lambda x: np.exp(x, dtype=np.float64).astype(np.float32))
    reciprocal = _table(1 / _STEPS, -32768, lambda x: 1 / (1 + x))
    to_table = Multiplier.of(node.input_quantization().scale * node.operator.options.beta * 6553.5)

    def kernel() -> None:
        below_peak = source.astype(np.int64) - source.max(axis=-1, keepdims=True)
        powers = _look_up(exp, to_table.round_twice(below_peak) + 32767)
        total = powers.sum(axis=-1, keepdims=True)
        bits = np.frexp(total)[1].astype(np.int64)
        mantissa = ((total << 31 - bits) + (1 << 13)) >> 14  # in [1, 2), with 16 fraction bits
        shares = powers * _look_up(reciprocal, mantissa - (3 << 15))
        output[...] = np.clip((shares + (1 << bits - 2)) >> bits - 1, 0, 32767)

    return kernel


def _table(scale: np.float32, zero_point: int, function: Callable[[Array], Array]) -> Array:
    """Tabulate a function in Q0.15 at the segments' ends, shifted to halve the error between."""
    low, high = scale * np.float32(-32768 - zero_point), scale * np.float32(32767 - zero_point)
    step = (high - low) / _SEGMENTS
    gain = 65536 / (2 / _STEPS * 32767 + 2 / _STEPS * 32768)
    points = low + np.arange(_SEGMENTS + 1, dtype=np.float32) * step
    values = function(points) * gain
    starts = round_half_away(values[:-1]).astype(np.float32)
    middles = round_half_away(function(points[:-1] + step / 2) * gain)
    errors = round_half_away((values[1:] + starts) / 2) - middles
    last = round_half_away(function(np.array([high])) * gain)
    entries = np.append(starts - round_half_away(errors / 2), last)
    return saturate(entries, np.int16).astype(np.int64)


def _look_up(table: Array, values: Array) -> Array:
    segment, fraction = np.divmod(saturate(values, np.int16) + 32768, 128)
    rise = (table[segment + 1] - table[segment]) * fraction
    return np.asarray(table[segment] + ((rise + 64) >> 7))
