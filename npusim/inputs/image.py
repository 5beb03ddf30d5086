"""Fit an image to a tensor: its size, its channels, and the pixel range that it expects."""

import io
import warnings
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.inputs.fit import (
    Change,
    Input,
    describe,
    integer_range,
    long_axes,
    parameters,
    quantise,
    real_range,
    usable_quantization,
)

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_MODE_NAMES = {"L": "grey", "RGB": "RGB", "RGBA": "RGBA"}
_PNG_DEPTH_OFFSET = 24  # of the bits for each channel, in the header
_TURNS = {  # by EXIF's orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_IMAGENET = "ImageNet's mean and deviation"
# The usual ways to train on pixels: real = (pixel - mean) / deviation.
NORMALISATIONS: dict[str, tuple[Any, Any]] = {
    "0 to 1": (0.0, 255.0),
    "-1 to 1": (127.5, 127.5),
    "0 to 255": (0.0, 1.0),
    "-128 to 127": (128.0, 1.0),
    _IMAGENET: (255 * np.array([0.485, 0.456, 0.406]), 255 * np.array([0.229, 0.224, 0.225])),
}
# How far a tensor's range may lie from a normalisation's, as a share of the latter.
_SAME_RANGE, _SIMILAR_RANGE = 0.02, 0.25


def read_image(data: bytes, tensor: Tensor, limits: Limits) -> Input:
    return fit_image(decode_image(data, limits), tensor)


def on_white(image: Image.Image) -> Image.Image:
    """Dropping the alpha channel would show whatever colour lies under a clear pixel."""
    if image.mode != "RGBA":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def fit_image(image: Image.Image, tensor: Tensor) -> Input:
    height, width, channels, is_planar = layout_of(tensor, image)
    steps = {}
    if image.mode == "RGBA" != _MODES[channels] and np.asarray(image)[..., 3].min() < 255:
        image = on_white(image)
        steps[Change.ON_WHITE] = "transparent pixels laid on white"
    if image.mode != _MODES[channels]:
        image = image.convert(_MODES[channels])
        steps[Change.CHANNELS] = f"converted to {_MODE_NAMES[image.mode]}"
    if image.size != (width, height):
        steps[Change.RESIZED] = f"resized from {image.width}x{image.height} to {width}x{height}"
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    scaled = _scale(np.asarray(image).reshape(height, width, channels), tensor)
    array, notes = scaled.array, list(steps.values())
    if is_planar and channels > 1:
        array = array.transpose(2, 0, 1)
        notes.append("channels first")
    return Input(
        np.ascontiguousarray(array).reshape(tensor.shape),
        ", ".join([*notes, scaled.note]),
        changes=(*steps, Change.PIXELS, *scaled.changes),
    )


def decode_image(data: bytes, limits: Limits) -> Image.Image:
    too_large = limits.exceeded("file_mib", "the unpacked image")
    try:
        with warnings.catch_warnings(action="ignore"):
            image: Image.Image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "BMP"])
            if 4 * image.width * image.height > limits.file_bytes:
                raise too_large
            return _in_bytes(_upright(image), data)
    except BadInput:
        raise
    except Image.DecompressionBombError:
        raise BadInput("the image has too many pixels; scale it down") from None
    except Exception:  # Pillow's decoders fail in many ways
        raise BadInput("the image is damaged, or is not a PNG, JPEG or BMP") from None


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's own function also writes the tags again, which fails if any has the wrong type."""
    image.load()
    try:
        tag = image.getexif().get(ExifTags.Base.Orientation, 1)
        turn = _TURNS.get(tag[0] if isinstance(tag, bytes) else int(tag))
    except Exception:  # A viewer shows an image whose tags it cannot read as it is stored.
        return image
    return image if turn is None else image.transpose(turn)


def _in_bytes(image: Image.Image, data: bytes) -> Image.Image:
    """The image with a byte for each channel, and as RGBA if it can have transparent pixels."""
    if image.mode in ("P", "LA"):
        return image.convert("RGBA")
    alpha = _keyed_alpha(image, data[_PNG_DEPTH_OFFSET]) if "transparency" in image.info else None
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return Image.merge("RGBA", [*image.convert("RGB").split(), alpha]) if alpha else image


def _keyed_alpha(image: Image.Image, depth_bits: int) -> Image.Image:
    """A PNG can name one colour as clear. Pillow rescales the pixels, but not that colour."""
    key, largest = np.asarray(image.info["transparency"]), (1 << depth_bits) - 1
    if depth_bits < 8:
        image, key = image.convert("L"), (key & largest) * (255 // largest)
    elif image.mode == "RGB":
        key >>= depth_bits - 8
    is_opaque = (np.atleast_3d(np.asarray(image)) != key).any(axis=2)
    return Image.fromarray(is_opaque).convert("L")


def layout_of(tensor: Tensor, image: Image.Image) -> tuple[int, int, int, bool]:
    """The tensor's height, width and channels, and whether channels come first."""
    match long_axes(tensor.shape):
        case _ if tensor.dtype.kind == "b" or not tensor.size_bytes:
            pass
        case [height, width, channels] if channels in _MODES:
            return height, width, channels, False
        case [channels, height, width] if channels in _MODES and tensor.shape[-1] != 1:
            return height, width, channels, True
        case [height, width]:
            return height, width, 1, False
        case [_] | []:  # flattened, so the image must have the right size already
            channels, rest = divmod(prod(tensor.shape), image.width * image.height)
            if channels in _MODES and not rest:
                return image.height, image.width, channels, False
    raise BadInput(
        f"got a {image.width}x{image.height} image, but {describe(tensor)}, "
        "which is not the shape of one grey or colour image"
    )


def _scale(pixels: NDArray[np.uint8], tensor: Tensor) -> Input:
    dtype = tensor.dtype
    if dtype.kind == "f":
        return Input((pixels / 255).astype(dtype), "pixels scaled to 0 to 1")
    quantization = usable_quantization(tensor)
    if quantization and len(quantization.scales) == 1:
        return _quantise(pixels, quantization, dtype)
    if dtype == np.int8:
        return Input((pixels ^ 0x80).view(dtype), "pixels less 128, as the tensor has no scale")
    return Input(pixels.astype(dtype), "pixels as they are, as the tensor has no scale")


def _quantise(pixels: NDArray[np.uint8], quantization: Quantization, dtype: np.dtype[Any]) -> Input:
    """A model does not record how its pixels were normalised, but its range gives it away."""
    lowest, highest = real_range(quantization, dtype)

    def distance(name: str) -> float:
        mean, deviation = NORMALISATIONS[name]
        black, white = float(np.min(-mean / deviation)), float(np.max((255 - mean) / deviation))
        # A symmetric range, as every int16 tensor has, says nothing about where black is.
        is_symmetric = dtype.kind == "i" and quantization.zero_point == 0
        below = 0.0 if is_symmetric and dtype.itemsize > 1 else abs(lowest - black)
        return max(below, abs(highest - white)) / (white if below == 0 else white - black)

    names = [name for name in NORMALISATIONS if name != _IMAGENET or pixels.shape[-1] == 3]
    name = min(names, key=distance)
    is_same = dtype.itemsize == 1 and name != _IMAGENET and distance(name) < _SAME_RANGE
    if is_same or distance(name) > _SIMILAR_RANGE:
        # One step for each pixel level, as firmware does it; dividing would only add ties.
        first, last = integer_range(dtype)
        stored = pixels.astype(np.uint64) * np.uint64((last - first) // 255)
        span = name if is_same else f"the tensor's whole range, {lowest:.4g} to {highest:.4g}"
        note = f"pixels scaled to {span}, quantised with {parameters(quantization)}"
        return Input(stored.astype(dtype) + dtype.type(first), note)
    mean, deviation = NORMALISATIONS[name]
    quantised = quantise((pixels - mean) / deviation, quantization, dtype)
    return quantised.after(f"pixels scaled to {name}, ")
