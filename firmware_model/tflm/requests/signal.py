"""The requests of the signal library's kernels, which an audio front end uses.

These kernels find an option by its place among the sorted names, and so does this file.
"""

from collections.abc import Callable

from firmware_model.runtime.arena import align
from firmware_model.tflm.requests.request import WORD_BYTES, Layer, Request, elements

_RING_BYTES = 24  # CircularBuffer
_FFT_BYTES = 12 + 264  # kiss_fftr_state, and kiss_fft_state without its twiddle factors


def _ring_bytes(samples: int) -> int:
    """A circular buffer holds each int16 sample twice."""
    return _RING_BYTES + 4 * samples


def _ring_for_each_row(layer: Layer, samples: int) -> Request:
    rows = elements(layer.input()) // layer.input().shape[-1]
    kept = WORD_BYTES * rows, WORD_BYTES * rows, rows * align(_ring_bytes(samples))
    return Request(at_prepare=kept, opened=layer.operands)


def _delay(layer: Layer) -> Request:
    return _ring_for_each_row(layer, layer.input().shape[-1] + layer.setting(0))


def _framer(layer: Layer) -> Request:
    size, step = layer.setting(0), layer.setting(1)
    return _ring_for_each_row(layer, size + -size % step)


def _stacker(layer: Layer) -> Request:
    channels, before, after = map(layer.setting, range(3))
    return Request(at_init=(_ring_bytes(channels * (before + after + 1)),), opened=layer.operands)


def _overlap_add(layer: Layer) -> Request:
    source = layer.input()
    *_, frames, size = source.shape
    rows = elements(source) // (frames * size)
    kept = WORD_BYTES * rows, rows * align(size * source.dtype.itemsize)
    return Request(at_prepare=kept, opened=layer.operands)


def _filter_bank(layer: Layer) -> Request:
    return Request(at_init=(8 * (layer.setting(0) + 1),), opened=layer.operands)


def _spectral_subtraction(layer: Layer) -> Request:
    return Request(at_init=(WORD_BYTES * layer.setting(4),), opened=layer.operands)


def _fft_bytes(layer: Layer) -> int:
    """KISS FFT keeps twiddle factors and a buffer for a complex transform of half the length."""
    half = layer.setting(1) // 2
    return _FFT_BYTES + 2 * layer.input().dtype.itemsize * (half + half * 3 // 2)


def _rfft(layer: Layer) -> Request:
    scratch = (layer.setting(1) * layer.input().dtype.itemsize,)
    return Request(at_init=(_fft_bytes(layer),), scratch=scratch, opened=layer.operands)


def _irfft(layer: Layer) -> Request:
    header_bytes = 2 * WORD_BYTES if layer.input().dtype == "float32" else 0
    return Request(at_init=(header_bytes + _fft_bytes(layer),), opened=layer.operands)


KERNELS: dict[str, Callable[[Layer], Request]] = {
    "SignalDelay": _delay,
    "SignalFilterBank": _filter_bank,
    "SignalFilterBankSpectralSubtraction": _spectral_subtraction,
    "SignalFramer": _framer,
    "SignalIrfft": _irfft,
    "SignalOverlapAdd": _overlap_add,
    "SignalRfft": _rfft,
    "SignalStacker": _stacker,
}
