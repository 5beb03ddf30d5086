"""Follow the noise in each band, take it away, and set the band's gain by it."""

import numpy as np

from firmware_model.runtime.node import Kernel, Node, require
from firmware_model.tflm.kernels.signal.options import options, require_shift
from npusim.arrays import Array

_SNR_BITS, _OUTPUT_BITS = 12, 6  # the fractions of PCAN's ratio and of its result


def spectral_subtraction(node: Node) -> Kernel:
    (source,), (output, reported) = node.inputs, node.outputs
    values = options(node.operator, 9)
    odd_keep, odd_take, clamps, least, bands, even_keep, even_take, extra_bits, bits = values
    fits = reported.size <= bands <= min(source.size, output.size)
    require(fits, "num_channels is not the length of its tensors")
    require_shift("smoothing_bits", extra_bits)
    require_shift("spectral_subtraction_bits", bits, np.uint64)
    keep, take = (
        np.resize(pair, bands).astype(np.uint32).astype(np.uint64)
        for pair in ([even_keep, odd_keep], [even_take, odd_take])
    )
    noise = np.zeros(bands, np.uint32)

    def kernel() -> None:
        signal = source.ravel()[:bands]
        raised = signal << extra_bits
        noise[:] = (raised * take + noise * keep) >> bits
        removed = np.minimum(noise, raised)
        if clamps:
            noise[:] = removed
        floor = (signal * np.uint64(least % 2**32) >> bits).astype(np.uint32)
        output.flat[:bands] = np.maximum((raised - removed) >> extra_bits, floor)
        reported.flat[:] = noise

    return kernel


def pcan(node: Node) -> Kernel:
    """Per-channel amplitude normalisation."""
    (source, noise, table), (output,) = node.inputs, node.outputs
    (shift,) = options(node.operator, 1)
    require_shift("snr_shift", shift, np.uint64)
    require(source.size == output.size <= noise.size, "its tensors differ in length")

    def kernel() -> None:
        gain = _gain(noise.ravel()[: source.size], table.ravel()).astype(np.uint32)
        snr = (source.ravel().astype(np.uint64) * gain >> shift).astype(np.uint32)
        squared = snr * snr >> 2 + 2 * _SNR_BITS - _OUTPUT_BITS
        linear = (snr >> _SNR_BITS - _OUTPUT_BITS) - (1 << _OUTPUT_BITS)
        output.flat[:] = np.where(snr < 2 << _SNR_BITS, squared, linear)

    return kernel


def _gain(noise: Array, table: Array) -> Array:
    """The table holds the gains for 0, 1 and 2, and then a parabola for each octave."""
    bits, is_listed = np.frexp(noise)[1], noise <= 2
    terms = np.where(is_listed, noise, 4 * bits - 6 + np.arange(3)[:, None])
    require(terms.max(initial=0) < table.size, "the noise is beyond the table of gains")
    constant, linear, square = table[terms].astype(np.int32)
    fraction = np.where(is_listed, 0, noise.astype(np.int64) << 11 >> bits & 1023).astype(np.int32)
    curve = ((square * fraction >> 5) + (linear << 5)) * fraction
    gain: Array = constant + (curve + (1 << 14) >> 15)
    return gain.astype(np.int16)
