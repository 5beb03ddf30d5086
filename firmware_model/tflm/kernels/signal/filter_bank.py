"""Sum a spectrum's energies into bands, and take the bands' roots and logarithms."""

from math import isqrt

import numpy as np

from firmware_model.runtime.node import Kernel, Node, require
from firmware_model.tflm.kernels.signal.options import options, require_shift
from npusim.arrays import Array

_ONE = 1 << 16  # logarithms have 16 bits of fraction
_SEGMENTS = 128
_KNOTS = np.arange(_SEGMENTS + 1) / _SEGMENTS
_LOG2_ABOVE_CHORD = np.round(_ONE * (np.log2(1 + _KNOTS) - _KNOTS)).astype(np.int64)
_LN_2 = round(_ONE * np.log(2))


def filter_bank(node: Node) -> Kernel:
    """A band is a triangle: it rises over one span of bins, and falls over the next."""
    (source, *tables), (output,), (bands,) = node.inputs, node.outputs, options(node.operator, 1)
    require(output.size <= bands, "the output is longer than num_channels")
    require(min(each.size for each in tables[2:]) > bands, "a table is too short for num_channels")
    is_constant = all(node.input_tensor(1 + n).data for n in range(len(tables)))
    fixed = _spans(tables, bands, source.size) if is_constant else None

    def kernel() -> None:
        bins, weights, spans = fixed or _spans(tables, bands, source.size)
        sums = np.zeros((bands + 1, 2), np.uint64)
        np.add.at(sums, spans, source.ravel()[bins, None] * weights)
        output.flat[:] = (sums[1:, 0] + sums[:-1, 1])[: output.size]

    return kernel


def _spans(tables: list[Array], bands: int, bin_count: int) -> tuple[Array, Array, Array]:
    """Return, for each product, its bin, its falling and rising weights, and its span."""
    falling, rising = (each.ravel() for each in tables[:2])
    first_bin, first_weight, widths = (each.ravel()[: bands + 1].astype(int) for each in tables[2:])
    widths, weight_count = widths.clip(0), min(falling.size, rising.size)
    inside = (first_weight >= 0) & (first_weight + widths <= weight_count) | (widths == 0)
    require(inside.all(), "a channel lies outside the weights")
    require(widths.sum() <= 1 << 24, "the channels are too wide")
    spans = np.repeat(np.arange(bands + 1), widths)
    within = np.arange(spans.size) - (widths.cumsum() - widths)[spans]
    bins, places = first_bin[spans] + within, first_weight[spans] + within
    weights = np.stack([falling[places], rising[places]], axis=1)
    used = weights.any(axis=1)  # a span is padded with zeros, which may reach past the spectrum
    require(((bins >= 0) & (bins < bin_count))[used].all(), "a channel lies outside the input")
    return bins[used], weights[used].astype(np.uint64), spans[used]


def square_root(node: Node) -> Kernel:
    (source, scale_bits), (output,) = node.inputs, node.outputs
    require(source.size <= output.size, "the output is shorter than the input")

    def kernel() -> None:
        require_shift("the scale", bits := scale_bits.item())
        output.flat[: source.size] = [_nearest_root(n) >> bits for n in source.ravel().tolist()]

    return kernel


def _nearest_root(number: int) -> int:
    """The root of a number of 32 bits saturates at 16 bits, and any other at 32."""
    return min((isqrt(4 * number) + 1) // 2, 2**16 - 1 if number < 2**32 else 2**32 - 1)


def logarithm(node: Node) -> Kernel:
    (source,), (output,), (bits, scale) = node.inputs, node.outputs, options(node.operator, 2)
    require_shift("input_correction_bits", bits)
    require(source.size <= output.size, "the output is shorter than the input")

    def kernel() -> None:
        natural = (_LN_2 * _log2((source.ravel() << bits).clip(1)) + _ONE // 2) // _ONE
        scaled = (scale * natural + _ONE // 2).astype(np.uint32) // _ONE
        output.flat[: source.size] = np.minimum(scaled, 2**15 - 1)

    return kernel


def _log2(numbers: Array) -> Array:
    whole = np.frexp(numbers)[1].astype(np.int64) - 1
    fraction = (numbers.astype(np.int64) * _ONE >> whole) - _ONE
    segment, offset = np.divmod(fraction, _ONE // _SEGMENTS)
    low, high = _LOG2_ABOVE_CHORD[segment], _LOG2_ABOVE_CHORD[segment + 1]
    # TFLite Micro divides the slope by the whole range, and not by the segment's.
    result: Array = whole * _ONE + fraction + low + (high - low) * offset // _ONE
    return result
