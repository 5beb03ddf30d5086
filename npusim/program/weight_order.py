"""Put decoded weights back in the order output channel, row, column, input channel.

A stream holds them as the MAC array consumes them. Its loops, from the outermost:
blocks of output channels; slices of input channels; sub-kernels; `tap_depth` input channels;
microblocks of output channels; taps; runs of input channels; output channels; one run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from npusim.arrays import Array
from npusim.program.bitstream import CorruptWeights
from npusim.program.operations import Axis, Convolution, Kernel, Traversal, WeightOrder

_NO_TAP = -1
_INTERLEAVE = 4  # decoders that share a microblock take its channels in fours
_FAST_PADDING = 128  # weights, at most, that fill up the fast format's last 32 bytes


@dataclass(frozen=True)
class WeightLayout:
    """Everything that decides where a weight lies in its stream."""

    order: WeightOrder
    y: Axis
    x: Axis
    outputs: int
    inputs: int  # 1 for a depthwise convolution
    block_depth: int
    microblock_depth: int
    slice_depth: int
    serpentine: bool
    decoders: int
    fast_format: bool

    @classmethod
    def of(cls, kernel: Kernel, convolution: Convolution) -> "WeightLayout":
        weights, blocking = convolution.weights, kernel.blocking
        assert weights and kernel.ifm
        y, x = (
            Axis(axis.taps, axis.stride, axis.dilation, subkernel_span=axis.subkernel_span)
            for axis in (convolution.window.y, convolution.window.x)
        )
        inputs = 1 if convolution.traversal is Traversal.DEPTHWISE else kernel.ifm.shape[2]
        depths = blocking.block[2], blocking.microblock[2], blocking.slice_depth
        sharing = weights.decoders, weights.fast_format
        return cls(
            weights.order, y, x, kernel.shape[2], inputs, *depths, blocking.serpentine, *sharing
        )


def reorder(streams: Sequence[Array], layout: WeightLayout) -> Array:
    taps = layout.y.taps * layout.x.taps
    if sum(map(len, streams)) < layout.outputs * taps * layout.inputs:
        raise CorruptWeights("the stream holds fewer weights than the kernel has")
    # Padding lands in a spare tap and in spare channels, which are then cut off.
    spare_outputs = 2 * layout.microblock_depth * layout.decoders
    inputs = -(-layout.inputs // layout.order.tap_depth) * layout.order.tap_depth
    padded = np.zeros((layout.outputs + spare_outputs, taps + 1, inputs), np.int16)
    places = [_places(layout, decoder, padded.shape) for decoder in range(layout.decoders)]
    if layout.fast_format:
        places = [_interleaved(places, layout)]
    for stream, place in zip(streams, places, strict=True):
        if not 0 <= len(stream) - len(place) <= (_FAST_PADDING if layout.fast_format else 0):
            raise CorruptWeights(f"the stream holds {len(stream)} weights, not {len(place)}")
        padded.ravel()[place] = stream[: len(place)]
    shape = layout.outputs, layout.y.taps, layout.x.taps, layout.inputs
    weights: Array = padded[: layout.outputs, :taps, : layout.inputs].reshape(shape)
    return weights


def _interleaved(places: list[Array], layout: WeightLayout) -> Array:
    order = layout.order
    piece = layout.microblock_depth * order.tap_depth * order.tap_multiple // layout.decoders
    if any(len(place) != len(places[0]) or len(place) % piece for place in places):
        raise CorruptWeights("the fast format cannot hold this kernel")
    merged: Array = np.stack([place.reshape(-1, piece) for place in places], axis=1).ravel()
    return merged


def _places(layout: WeightLayout, decoder: int, shape: tuple[int, ...]) -> Array:
    """Return the index, in an array of `shape`, of each weight that one decoder delivers."""
    order, (_, taps, inputs) = layout.order, shape
    subkernels = [np.array(each) % taps * inputs for each in _subkernel_taps(layout)]

    @cache
    def slice_pattern(depth: int, slice_depth: int) -> Array:
        channels = _channels(layout, decoder, depth) * taps * inputs
        steps = np.arange(0, slice_depth, order.tap_depth)
        runs = np.arange(order.tap_depth).reshape(-1, order.run_depth)
        outer = steps[:, None, None, None, None, None] + channels[:, None, None, :, None]
        return np.concatenate(
            [(outer + (tap[:, None, None, None] + runs[:, None, :])).ravel() for tap in subkernels]
        )

    pieces = []
    for number, first in enumerate(range(0, layout.outputs, layout.block_depth)):
        depth = min(layout.block_depth, layout.outputs - first)
        fronts = range(0, layout.inputs, layout.slice_depth)
        for front in reversed(fronts) if layout.serpentine and number % 2 else fronts:
            pattern = slice_pattern(depth, min(layout.slice_depth, layout.inputs - front))
            pieces.append(pattern + (first * taps * inputs + front))
    return np.concatenate(pieces)


def _channels(layout: WeightLayout, decoder: int, depth: int) -> Array:
    """Return a decoder's output channels in a block of `depth`, with a row for each microblock."""
    size, decoders = layout.microblock_depth, layout.decoders
    if layout.order.splits_microblocks:
        channels = np.arange(-(-depth // size) * size).reshape(-1, size)
        return channels[:, np.arange(size) // _INTERLEAVE % decoders == decoder]
    own = len(range(decoder, depth, decoders))
    return decoder + decoders * np.arange(-(-own // size) * size).reshape(-1, size)


def _subkernel_taps(layout: WeightLayout) -> Iterator[list[int]]:
    order, rows, columns = layout.order, layout.y.subkernels(), layout.x.subkernels()
    pairs = [(y, x) for x in columns for y in rows] if layout.serpentine else product(rows, columns)
    for ys, xs in pairs:
        taps = list(_taps(layout, ys, xs))
        taps += [_NO_TAP] * (-len(taps) % order.tap_multiple)
        groups = (taps[n : n + order.tap_multiple] for n in range(0, len(taps), order.tap_multiple))
        yield [tap for group in groups for tap in group + [_NO_TAP] * order.idle_taps]


def _taps(layout: WeightLayout, ys: range, xs: range) -> Iterator[int]:
    phased = layout.order.groups_stride_phases
    stride_y, stride_x = (layout.y.stride, layout.x.stride) if phased else (1, 1)
    for phase_y, phase_x in product(range(stride_y), range(stride_x)):
        for row, y in enumerate(ys[phase_y::stride_y]):
            across = xs[phase_x::stride_x]
            for x in reversed(across) if layout.serpentine and row % 2 else across:
                yield y * layout.x.taps + x
