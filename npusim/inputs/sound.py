"""Fit a sound to a tensor that takes samples, and refuse one that takes features.

A model records neither which of the two it takes nor its sampling rate. So the tensor's shape,
range and length must all speak for samples, and nothing is ever cut or resampled.
"""

import numpy as np
from numpy.typing import NDArray

from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.formats.wav import Sound, read_wav
from npusim.inputs.fit import (
    Change,
    Input,
    describe,
    long_axes,
    quantise,
    real_range,
    usable_quantization,
)

# What full scale was in training: as librosa and TensorFlow read a file, or as scipy does.
_FULL_SCALES = 1, 1 << 15
# A range that was calibrated on quiet sound is narrower than full scale, and some have headroom.
_NARROWEST, _WIDEST = 1 / 16, 2.05
_MOST_LOPSIDED = 2
_AS_PCM = {
    "int16": Quantization((2**-15,), (0,)),
    "int8": Quantization((2**-7,), (0,)),
    "uint8": Quantization((2**-7,), (128,)),
}
_FEATURES = "compute them as in training, and give a .npy file"


def read_sound(data: bytes, tensor: Tensor, limits: Limits) -> Input:
    sound = read_wav(data, limits)
    frames, channels = sound.samples.shape
    if np.abs(sound.samples).max() > _WIDEST:
        raise BadInput("its float samples lie far outside -1 to 1; scale them, or give a .npy file")
    length, is_mixed, is_planar = _layout(tensor, channels)
    full_scale = _full_scale(tensor)
    _check_length(sound, length, tensor)
    samples, steps = sound.samples, {}
    if is_mixed:
        samples = samples.mean(axis=1, keepdims=True)
        steps[Change.MIXED] = f"{channels} channels averaged"
    if frames < length:
        samples = np.pad(samples, ((0, length - frames), (0, 0)))
        steps[Change.PADDED] = f"padded with silence to {length:,}"
    stored = _stored((samples.T if is_planar else samples) * full_scale, tensor, full_scale)
    notes = f"{frames:,} samples at {sound.rate_hz:,} Hz", *steps.values(), ""
    return stored.after(", ".join(notes), Change.SAMPLES, *steps)


def _layout(tensor: Tensor, channels: int) -> tuple[int, bool, bool]:
    """The samples in each channel, whether channels are mixed, and whether they come first."""
    match long_axes(tensor.shape):
        case [length]:
            return length, channels > 1, False
        case [length, last] if last == channels < length:
            return length, False, False
        case [first, length] if first == channels < length:
            return length, False, True
    raise BadInput(
        f"got sound in {channels} channel{'s' * (channels > 1)}, but {describe(tensor)}, which is "
        f"not the shape of its samples. For features such as a spectrogram, {_FEATURES}"
    )


def _full_scale(tensor: Tensor) -> int:
    quantization = usable_quantization(tensor)
    if tensor.dtype.kind == "f" or (not quantization and tensor.dtype.name in _AS_PCM):
        return 1
    if not quantization or len(quantization.scales) > 1:
        raise BadInput(f"got sound, but {describe(tensor)}, with no one scale; give a .npy file")
    lowest, highest = real_range(quantization, tensor.dtype)
    nearer, further = sorted((-lowest, highest))
    for full_scale in _FULL_SCALES if further <= _MOST_LOPSIDED * nearer else ():
        if _NARROWEST <= further / full_scale <= _WIDEST:
            return full_scale
    raise BadInput(
        f"got sound, but {describe(tensor)} from {lowest:.4g} to {highest:.4g}, which is a range "
        f"of features and not of samples; {_FEATURES}"
    )


def _check_length(sound: Sound, length: int, tensor: Tensor) -> None:
    """A clip is padded only where the tensor's length is a round time at the clip's own rate."""
    frames, rate_hz = len(sound.samples), sound.rate_hz
    # A clip that fills only half of a longer window is likelier to have half the model's rate.
    is_window = length == rate_hz or (2 * length % rate_hz == 0 and 2 * frames > length)
    if frames != length and not (frames < length and is_window):
        raise BadInput(
            f"got {frames:,} samples at {rate_hz:,} Hz, but {describe(tensor)}. If it takes "
            f"samples, give {length:,} at the model's own rate. If it takes features, {_FEATURES}"
        )


def _stored(real: NDArray[np.float64], tensor: Tensor, full_scale: int) -> Input:
    real, scaled = real.reshape(tensor.shape), f"scaled to -{full_scale} to {full_scale}"
    if tensor.dtype.kind == "f":
        return Input(real.astype(tensor.dtype), scaled)
    if quantization := usable_quantization(tensor):
        return quantise(real, quantization, tensor.dtype).after(f"{scaled}, ")
    as_pcm = quantise(real, _AS_PCM[tensor.dtype.name], tensor.dtype)
    return Input(as_pcm.array, f"as {tensor.dtype} PCM, since the tensor has no scale")
