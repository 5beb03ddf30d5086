"""Custom operators for the fixed-point (Q-format) int16 layers that the NPU cannot run.

Every rounding is to the nearest, with a tie going up, and every result saturates to int16.
An operator's settings travel as JSON in its custom options.
"""

import json
from dataclasses import asdict, dataclass
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firmware_model.runtime.node import Kernel, Node, Resolver, require

CONVOLUTION = "FIXED_CONV"
NORMALISATION = "FIXED_LRN"

REASONS = {
    CONVOLUTION: "16-bit weights",
    NORMALISATION: "the NPU has no local response normalisation",
}

# A product is at most 2**30, so float64 holds the sum of this many exactly.
_EXACT_TERMS = 1 << 23
_MAX_EXTENT = 4096
_MAX_SHIFT = 31
_MISFIT = "its tensors have the wrong types or shapes"


@dataclass(frozen=True)
class Convolution:
    """The settings of a convolution of a feature map with OHWI weights and a bias.

    The bias is in the accumulator's format.
    """

    shift: int  # the accumulator's fraction bits less the output's
    stride: tuple[int, int]
    padding: tuple[tuple[int, int], tuple[int, int]]  # (above, below), (left, right)
    relu: bool
    pool: tuple[int, int]
    pool_stride: tuple[int, int]


@dataclass(frozen=True)
class Normalisation:
    input_fraction: int
    accumulator_fraction: int
    output_fraction: int
    size: int
    alpha: float
    beta: float
    k: float


Settings = TypeVar("Settings", Convolution, Normalisation)


def encode(settings: Convolution | Normalisation) -> bytes:
    return json.dumps(asdict(settings), separators=(",", ":")).encode()


def macs(node: Node) -> int:
    """Count the multiply-accumulates of one run. Those of a convolution come before its pool."""
    if node.operator.name == NORMALISATION:
        return node.outputs[0].size * _settings(Normalisation, node).size
    image, weights, _ = _operands(node)
    height, width = _convolved_size(image.shape, weights.shape, _settings(Convolution, node))
    return len(image) * height * width * weights.size


def convolve(
    image: NDArray[np.int16], weights: NDArray[np.int16], bias: NDArray[Any], settings: Convolution
) -> NDArray[np.int16]:
    height, width = _convolved_size(image.shape, weights.shape, settings)
    padded = np.pad(image, ((0, 0), *settings.padding, (0, 0))).astype(np.float64)
    windows = _windows(padded, weights.shape[1:3], settings.stride)
    total = np.zeros((len(image), height, width, len(weights)), np.int64) + bias
    for y, x in np.ndindex(weights.shape[1:3]):
        for start in range(0, weights.shape[3], _EXACT_TERMS):
            part = slice(start, start + _EXACT_TERMS)
            taps = weights[:, y, x, part].astype(np.float64)
            total += np.tensordot(windows[..., part, y, x], taps, (3, 1)).astype(np.int64)
    result = _saturate(_shift_right_half_up(total, settings.shift))
    if settings.relu:
        result = np.maximum(result, 0)
    pooled: NDArray[np.int16] = _windows(result, settings.pool, settings.pool_stride).max((4, 5))
    return pooled


def normalise(values: NDArray[np.int16], settings: Normalisation) -> NDArray[np.int16]:
    """x / (k + alpha * sum) ** beta, where only the sum of squares and the result are rounded."""
    margins = [(0, 0)] * (values.ndim - 1) + [((settings.size - 1) // 2, settings.size // 2)]
    squares = np.pad(np.square(values, dtype=np.int64), margins)
    total = sliding_window_view(squares, settings.size, -1).sum(-1)
    fraction = min(settings.accumulator_fraction, 2 * settings.input_fraction)
    total = _shift_right_half_up(total, 2 * settings.input_fraction - fraction)
    divisor = (settings.k + settings.alpha * (total * 2.0**-fraction)) ** settings.beta
    steps = values * 2.0 ** (settings.output_fraction - settings.input_fraction) / divisor
    return _saturate(np.floor(steps + 0.5))


def _prepare_convolution(node: Node) -> Kernel:
    settings = _settings(Convolution, node)
    image, weights, bias = _operands(node)
    sizes = _convolved_size(image.shape, weights.shape, settings)
    moves = zip(sizes, settings.pool, settings.pool_stride, strict=True)
    shape = (len(image), *((n - pool) // step + 1 for n, pool, step in moves), len(weights))
    require([output.shape for output in node.outputs] == [shape] and prod(shape) > 0, _MISFIT)

    def run() -> None:
        node.outputs[0][...] = convolve(image, weights, bias, settings)

    return run


def _prepare_normalisation(node: Node) -> Kernel:
    settings = _settings(Normalisation, node)
    (values,) = _operands(node)
    require([output.shape for output in node.outputs] == [values.shape], _MISFIT)

    def run() -> None:
        node.outputs[0][...] = normalise(values, settings)

    return run


KERNELS: dict[str, Resolver] = {
    CONVOLUTION: _prepare_convolution,
    NORMALISATION: _prepare_normalisation,
}


def _shift_right_half_up(values: NDArray[np.int64], shift: int) -> NDArray[np.int64]:
    return (values + (1 << shift >> 1)) >> shift


def _saturate(values: NDArray[Any]) -> NDArray[np.int16]:
    return np.clip(values, -32768, 32767).astype(np.int16)


def _windows(image: NDArray[Any], size: tuple[int, ...], stride: tuple[int, int]) -> NDArray[Any]:
    """Return the windows, indexed by batch, y, x, channel, window row and window column."""
    rows = sliding_window_view(image, size[0], 1)[:, :: stride[0]]
    return sliding_window_view(rows, size[1], 2)[:, :, :: stride[1]]


def _convolved_size(
    image: tuple[int, ...], weights: tuple[int, ...], settings: Convolution
) -> list[int]:
    axes = zip(image[1:3], weights[1:3], settings.padding, settings.stride, strict=True)
    return [(size + sum(margins) - taps) // step + 1 for size, taps, margins, step in axes]


def _operands(node: Node) -> list[NDArray[Any]]:
    arrays = [array for array in node.inputs if array.size]
    kinds = [(array.dtype.name, array.ndim) for array in arrays]
    if node.operator.name == CONVOLUTION:
        require(kinds == [("int16", 4), ("int16", 4), ("int32", 1)], _MISFIT)
        image, weights, bias = arrays
        require((weights.shape[3], len(weights)) == (image.shape[3], len(bias)), _MISFIT)
    else:
        require(len(kinds) == 1 and kinds[0][0] == "int16" and kinds[0][1] > 0, _MISFIT)
    return arrays


def _settings(kind: type[Settings], node: Node) -> Settings:
    try:
        settings = kind(**json.loads(node.operator.custom_options))
        valid = _in_range(settings)
    except (ValueError, TypeError, RecursionError):
        valid = False
    require(valid, "its options are damaged")
    return settings


def _in_range(settings: Convolution | Normalisation) -> bool:
    def whole(values: Any, shape: tuple[int, ...], least: int, most: int) -> bool:
        array = np.array(values)
        is_whole = array.dtype.kind == "i" and array.shape == shape
        return is_whole and bool(((least <= array) & (array <= most)).all())

    if isinstance(settings, Convolution):
        moves = (settings.stride, settings.pool, settings.pool_stride)
        return (
            whole(settings.shift, (), 0, _MAX_SHIFT)
            and whole(moves, (3, 2), 1, _MAX_EXTENT)
            and whole(settings.padding, (2, 2), 0, _MAX_EXTENT)
        )
    fractions = (settings.input_fraction, settings.accumulator_fraction, settings.output_fraction)
    return (
        whole(fractions, (3,), 0, _MAX_SHIFT)
        and whole(settings.size, (), 1, _MAX_EXTENT)
        and min(settings.alpha, settings.beta) >= 0 < settings.k
    )
