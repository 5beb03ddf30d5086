"""From a frame of samples to its spectrum, and back."""

import numpy as np

from firmware_model.runtime.node import Kernel, Node, require
from firmware_model.tflm.kernels.signal import fft
from firmware_model.tflm.kernels.signal.options import options, require_shift, typed_option


def window(node: Node) -> Kernel:
    (source, weights), (output,), (shift,) = node.inputs, node.outputs, options(node.operator, 1)
    require_shift("shift", shift)
    require(weights.size and source.size % weights.size == 0, "the input is not whole windows")
    require(source.size == output.size, "the input and the output differ in size")

    def kernel() -> None:
        products = source.reshape(-1, weights.size).astype(np.int32) * weights.ravel()
        output.flat[:] = np.clip(products >> shift, -(2**15), 2**15 - 1)

    return kernel


def auto_scale(node: Node) -> Kernel:
    (source,), (output, scale_bits) = node.inputs, node.outputs
    require(source.size >= output.size, "the output is longer than the input")

    def kernel() -> None:
        samples = source.ravel()[: output.size]
        peak = _peak(samples.tolist())
        bits = 15 - peak.bit_length() if peak > 0 else 0
        output.flat[:] = samples << bits
        scale_bits.fill(bits)

    return kernel


def _peak(samples: list[int]) -> int:
    """The largest magnitude is kept in an int16, so -32768 wraps and the search starts again."""
    peak = 0
    for sample in samples:
        if sample > peak:
            peak = sample
        elif -sample > peak:
            peak = sample if sample == -(2**15) else -sample
    return peak


def rfft(node: Node) -> Kernel:
    (source,), (output,), length = node.inputs, node.outputs, _fft_length(node)
    given, rows = source.shape[-1], source.size // source.shape[-1]
    require(given <= length, "the input's rows are longer than fft_length")
    fits = (output.shape[-1], output.size) == (length + 2, rows * (length + 2))
    require(fits, "the output does not have fft_length + 2 values for each row")

    def kernel() -> None:
        padded = np.zeros((rows, length), source.dtype)
        padded[:, :given] = source.reshape(rows, given)
        output.flat[:] = fft.forward(padded)

    return kernel


def irfft(node: Node) -> Kernel:
    (source,), (output,), length = node.inputs, node.outputs, _fft_length(node)
    given, rows = source.shape[-1], source.size // source.shape[-1]
    require(given >= length + 2 and given % 2 == 0, "the input's rows are not fft_length + 2 long")
    fits = (output.shape[-1], output.size) == (length, rows * length)
    require(fits, "the output does not have fft_length values for each row")

    def kernel() -> None:
        output.flat[:] = fft.inverse(source.reshape(rows, given)[:, : length + 2])

    return kernel


def _fft_length(node: Node) -> int:
    length = typed_option(node)
    rule = "must be even, at least 4, and have no prime factor above 5"
    require(fft.takes_length(length), f"fft_length is {length}, and {rule}")
    return length


def energy(node: Node) -> Kernel:
    (source,), (output,), (end, start) = node.inputs, node.outputs, options(node.operator, 2)
    inside = start >= 0 and end <= min(source.size // 2, output.size)
    require(inside, "start_index or end_index is outside the tensors")
    end = max(start, end)

    def kernel() -> None:
        pairs = source.ravel()[2 * start : 2 * end].reshape(-1, 2).astype(np.int64)
        output.flat[start:end] = (pairs * pairs).sum(axis=1)

    return kernel
