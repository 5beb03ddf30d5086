"""A data set of noisy drawings, and a classifier that is trained on others like them.

The classifier's one convolution finds strokes in four directions. Its last layer is fitted to their
strengths by least squares, which takes milliseconds and needs no training framework.
"""

import io
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from npusim.arrays import Array
from npusim.config.layers import Network

_CLASSES = "cross", "plus", "ring", "square"  # sorted, as `eval` numbers the folders
_SIDE, _KERNEL, _POOL = 24, 5, 10
_TRAINING_SEED, _TEST_SEED = 1, 2
_TRAINED_ON, _TESTED_ON = 150, 25  # drawings of each class
_NOISE = 0.17  # enough for a few mistakes
_FAINTEST_STROKE = 0.15  # a weaker response is taken for noise
_RIDGE = 0.02
_SHARPNESS = 6  # turns a fit to 0 and 1 into logits


def shapes_pictures() -> Iterator[tuple[str, bytes]]:
    """Yield the name and the PNG file of each test drawing. None of them is trained on."""
    for number, (label, pixels) in enumerate(_drawings(_TEST_SEED, _TESTED_ON)):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        yield f"{_CLASSES[label]}/{number % _TESTED_ON:02}.png", file.getvalue()


def shapes_model() -> Network:
    labels, drawings = zip(*_drawings(_TRAINING_SEED, _TRAINED_ON), strict=True)
    filters = _stroke_filters()
    windows = sliding_window_view(np.array(drawings) / 255, (1, _KERNEL, _KERNEL))
    strokes = np.maximum(np.einsum("nyxcij,fij->nyxf", windows, filters) - _FAINTEST_STROKE, 0)
    cells = strokes.shape[1] // _POOL
    pooled = strokes.reshape(len(labels), cells, _POOL, cells, _POOL, -1).max(axis=(2, 4))
    features = np.c_[pooled.reshape(len(labels), -1), np.ones(len(labels))]
    wanted = _SHARPNESS * np.eye(len(_CLASSES))[list(labels)]
    normal = features.T @ features + _RIDGE * np.eye(features.shape[1])
    # Rounding hides the last bits, in which linear algebra libraries differ.
    fitted = np.linalg.solve(normal, features.T @ wanted).round(3)
    return Network(
        input={"name": "picture", "shape": [_SIDE, _SIDE, 1], "scale": 1 / 255, "zero_point": -128},
        layers=[
            {"type": "conv", "name": "strokes", "filters": len(filters), "kernel": _KERNEL}
            | {"padding": "valid", "activation": "relu", "scale": 1 / 255, "zero_point": -128}
            | {"weights": filters[..., None], "bias": [-_FAINTEST_STROKE] * len(filters)},
            {"type": "max_pool", "name": "pool", "kernel": _POOL},
            {"type": "fully_connected", "name": "logits", "units": len(_CLASSES)}
            | {"weights": fitted[:-1].T, "bias": fitted[-1], "scale": 0.1, "zero_point": 0},
            {"type": "softmax", "name": "shape"},
        ],
    )


def _stroke_filters() -> Array:
    """Each gives the mean along a line through its centre, less the mean beside that line."""
    y, x = np.indices((_KERNEL, _KERNEL)) - _KERNEL // 2
    lines = y == 0, x == 0, x == y, x == -y
    return np.array([line / line.sum() - ~line / (~line).sum() for line in lines])


def _drawings(seed: int, count: int) -> Iterator[tuple[int, Array]]:
    random = np.random.RandomState(seed)  # its numbers are the same in every release of numpy
    for label in np.repeat(range(len(_CLASSES)), count):
        centre = (_SIDE - 1) / 2 + random.uniform(-2, 2, (2, 1, 1))
        y, x = abs(np.indices((_SIDE, _SIDE)) - centre)
        radius = random.uniform(5, 8)
        outside = np.maximum(x, y) - radius
        distances = {
            "cross": np.maximum(abs(x - y) / np.sqrt(2), outside),
            "plus": np.maximum(np.minimum(x, y), outside),
            "ring": abs(np.hypot(x, y) - radius),
            "square": abs(outside),
        }
        ink = random.uniform(0.5, 0.8) * np.clip(1.3 - distances[_CLASSES[label]], 0, 1)
        brightness = 0.2 + ink + random.normal(0, _NOISE, ink.shape)
        yield int(label), (255 * np.clip(brightness, 0, 1)).round().astype(np.uint8)
