"""The usual ways in which a board frames, resizes and scales a picture for its model."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.inputs.fit import quantise, usable_quantization
from npusim.inputs.image import NORMALISATIONS, decode_image, fit_image, layout_of, on_white
from npusim.studies.crosscheck.records import Cause, Diagnosis
from npusim.studies.crosscheck.resizing import FILTERS, Filter, Size

Framing: TypeAlias = Callable[[Image.Image, Size, Filter], Image.Image]

_SAID = "The board's outputs are those of the picture"
_LESS_128 = "less 128, and not quantised"
_ONLY_ROUNDING = (
    "That is within one step of npusim's input, so it is no fault. To check the board, give the "
    "input as the board quantises it."
)
_SAME_AS_TRAINING = (
    "That is no fault if the model was trained on such pictures. To check the board, give the "
    "picture as the board prepares it."
)


class Preparation(NamedTuple):
    name: str  # for the list of what was ruled out
    diagnosis: Diagnosis
    array: Array


def _stretched(image: Image.Image, size: Size, resize: Filter) -> Image.Image:
    return resize(image, size)


def _centre(image: Image.Image, size: Size) -> Image.Image:
    left, top = (image.width - size[0]) // 2, (image.height - size[1]) // 2
    return image.crop((left, top, left + size[0], top + size[1]))


def _cropped_first(image: Image.Image, size: Size, resize: Filter) -> Image.Image:
    width, height = size
    kept = (
        min(image.width, width * image.height // height),
        min(image.height, height * image.width // width),
    )
    return resize(_centre(image, (max(kept[0], 1), max(kept[1], 1))), size)


def _cropped_last(image: Image.Image, size: Size, resize: Filter) -> Image.Image:
    """As the script of Arm's evaluation kit does, which leaves Pillow to round half pixels."""
    ratio = max(size) / min(image.size)
    if ratio * max(image.size) > 16 * max(size):  # a sliver would be blown up to no purpose
        return _cropped_first(image, size, resize)
    width, height = int(image.width * ratio), int(image.height * ratio)
    left, top = (width - size[0]) / 2, (height - size[1]) / 2
    return resize(image, (width, height)).crop((left, top, width - left, height - top)).resize(size)


def _padded(image: Image.Image, size: Size, resize: Filter, *, is_centred: bool) -> Image.Image:
    width, height = size
    inner = (
        min(width, image.width * height // image.height),
        min(height, image.height * width // image.width),
    )
    inner = max(inner[0], 1), max(inner[1], 1)
    frame = Image.new(image.mode, size)
    corner = ((width - inner[0]) // 2, (height - inner[1]) // 2) if is_centred else (0, 0)
    frame.paste(resize(image, inner), corner)
    return frame


_FRAMINGS: dict[str, Framing] = {
    "resized": _stretched,
    "cropped to its centre and then resized": _cropped_first,
    "resized and then cropped to its centre": _cropped_last,
    "letterboxed between black bars, and resized": partial(_padded, is_centred=True),
    "padded with black at the right or the bottom, and resized": partial(_padded, is_centred=False),
}


def _geometries(image: Image.Image, size: Size) -> Iterator[tuple[str, Image.Image]]:
    if image.size != size:
        is_same_shape = image.width * size[1] == image.height * size[0]
        for framing, frame in list(_FRAMINGS.items())[: 1 if is_same_shape else None]:
            for name, resize in FILTERS.items():
                yield f"{framing} by {name}", frame(image, size, resize)
        yield "cropped to its centre without resizing", _centre(image, size)
        yield "cropped to its top left corner without resizing", image.crop((0, 0, *size))
    usual = image.resize(size, Image.Resampling.BILINEAR)
    yield "mirrored", ImageOps.mirror(usual)
    yield "upside down, as a BMP stores its rows", ImageOps.flip(usual)
    yield "turned by 180 degrees", usual.rotate(180)


def _colours(image: Image.Image, is_grey: bool) -> Iterator[tuple[str, Image.Image]]:
    if image.mode != "RGB":
        return
    pixels = np.asarray(image)
    if is_grey:
        mean = (pixels.sum(axis=2) // 3).astype(np.uint8)
        yield "made grey by the mean of its channels", Image.fromarray(mean)
        yield "made grey by its green channel alone", image.getchannel("G")
    else:
        kept = pixels & np.array([0xF8, 0xFC, 0xF8], np.uint8)
        yield "passed through RGB565", Image.fromarray(kept)
        filled = kept | kept >> np.array([5, 6, 5], np.uint8)
        yield "passed through RGB565", Image.fromarray(filled)


def _scalings(pixels: Array, tensor: Tensor) -> Iterator[tuple[str, Array]]:
    quantization = usable_quantization(tensor)
    if tensor.dtype.itemsize == 1:
        yield _LESS_128, (pixels ^ 0x80).view(tensor.dtype)
    elif tensor.dtype.kind in "iu":
        yield "as they are, and not quantised", pixels.astype(tensor.dtype)
    for name, (mean, deviation) in NORMALISATIONS.items():
        if np.size(mean) not in (1, pixels.shape[-1]):
            continue
        real = (pixels.astype(np.float32) - np.float32(mean)) / np.float32(deviation)
        if tensor.dtype.kind == "f":
            yield f"scaled to {name}", real.astype(tensor.dtype)
        elif quantization and len(quantization.scales) == 1:
            yield (
                f"scaled to {name}, and quantised",
                quantise(real, quantization, tensor.dtype).array,
            )
            # A C cast drops the fraction, and keeps only the low bits of what is too large.
            steps = real / np.float32(quantization.scale) + np.float32(quantization.zero_point)
            cast = np.clip(steps, -(2**30), 2**30).astype(np.int32).astype(tensor.dtype)
            yield f"scaled to {name}, and quantised by a cast that does not round", cast


def preparations(path: Path, tensor: Tensor, limits: Limits) -> Iterator[Preparation]:
    """Each differs from npusim's own in one step: the geometry, the colours or the scale."""
    image, size = _opened(path, tensor, limits)
    for how, framed in _framings(image, size, tensor):
        diagnosis = Diagnosis(Cause.PICTURE_RESIZE, f"{_SAID} {how}. {_SAME_AS_TRAINING}")
        yield Preparation("other resizes and crops", diagnosis, fit_image(framed, tensor).array)
    usual, is_grey = image.resize(size, Image.Resampling.BILINEAR), layout_of(tensor, image)[2] == 1
    for how, coloured in _colours(usual, is_grey):
        diagnosis = Diagnosis(Cause.PIXEL_SCALE, f"{_SAID} {how}. {_SAME_AS_TRAINING}")
        yield Preparation("other pixel formats", diagnosis, fit_image(coloured, tensor).array)
    if is_grey:
        usual = image.convert("L").resize(size, Image.Resampling.BILINEAR)
    for how, array, is_near in _scaled(usual, tensor):
        advice = _ONLY_ROUNDING if is_near else "Scale them as the model's training did."
        diagnosis = Diagnosis(Cause.PIXEL_SCALE, f"{_SAID} with its pixels {how}. {advice}")
        yield Preparation("other pixel ranges", diagnosis, array)


def rescaled_framings(path: Path, tensor: Tensor, limits: Limits) -> Iterator[Preparation]:
    """Firmware that has its own resize often rounds in its own way too, or just subtracts 128."""
    for framing, framed in _framings(*_opened(path, tensor, limits), tensor):
        for how, array, is_near in _scaled(framed, tensor):
            if is_near or how == _LESS_128:
                detail = f"{_SAID} {framing}, with its pixels {how}. {_SAME_AS_TRAINING}"
                diagnosis = Diagnosis(Cause.PICTURE_RESIZE, detail)
                yield Preparation("other resizes and crops", diagnosis, array)


def _opened(path: Path, tensor: Tensor, limits: Limits) -> tuple[Image.Image, Size]:
    """The picture, and the size that the tensor takes."""
    image = decode_image(limits.read(path), limits)
    height, width, channels, _ = layout_of(tensor, image)
    image = image if channels == 4 else on_white(image).convert("L" if image.mode == "L" else "RGB")
    return image, (width, height)


def _framings(image: Image.Image, size: Size, tensor: Tensor) -> Iterator[tuple[str, Image.Image]]:
    """Firmware may make a picture grey before it resizes it, or after."""
    yield from _geometries(image, size)
    if layout_of(tensor, image)[2] == 1 and image.mode != "L":
        yield from _geometries(image.convert("L"), size)


def _scaled(image: Image.Image, tensor: Tensor) -> Iterator[tuple[str, Array, bool]]:
    """Each way to scale a picture of the right size, and whether it is within a step of ours."""
    *_, channels, is_planar = layout_of(tensor, image)
    pixels = np.asarray(image.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels]))
    ours = fit_image(image, tensor).array
    for how, scaled in _scalings(np.atleast_3d(pixels), tensor):
        array = (scaled.transpose(2, 0, 1) if is_planar else scaled).reshape(tensor.shape)
        is_near = tensor.dtype.kind in "iu" and np.abs(array.astype(int) - ours).max() <= 1
        yield how, array, bool(is_near)
