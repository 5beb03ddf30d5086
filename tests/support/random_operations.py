"""Single operations with everything chosen at random, also what no compiler would choose."""

from random import Random

import numpy as np
from ethosu import mlw_codec

from npusim.program import operations as op
from npusim.program.operands import BRICK_DEPTH, FeatureMap, Scalar, Span, Tile
from npusim.program.registers import value_range, windowed_shape

CONSTANTS, ARENA = 0, 1
REGION_BYTES = 1 << 16
_WEIGHTS, _RECORDS = Span(CONSTANTS, 0, 1 << 15), Span(CONSTANTS, 1 << 15, 1024)
_TABLE_OFFSET = 40_000
_TYPES = [np.dtype(name) for name in ("i1", "i1", "i1", "u1", "i2", "i2", "i4", "u2")]


class RandomOperation:
    """Its feature maps may overlap, run backwards, and start or end where the arena does."""

    def __init__(self, seed):
        self._random = random = Random(seed)
        depth = random.choice([1, 2, 3, 8, 15, 16, 17, 32, 37])
        self._shape = random.randint(1, 10), random.randint(1, 9), depth
        self._weight_count = 0
        make = random.choice([self._convolution, self._pooling, self._elementwise])
        compute, ifm, ifm2 = make()
        ofm = self._map(self._shape, random.choice(_TYPES))
        blocking = op.Blocking(self._shape, (1, 1, 1), 16, 0, False)
        self.kernel = op.Kernel(
            0, compute, self._shape, ifm, ifm2, ofm, self._output(ofm), blocking
        )

    def constants(self):
        """Weights, scale records and a table. Each call gives others."""
        random = np.random.default_rng(self._random.getrandbits(32))
        memory = random.integers(0, 256, REGION_BYTES, np.uint8)
        memory[: _WEIGHTS.end] = 0xFF
        if self._weight_count:
            stream = mlw_codec.encode(random.integers(-255, 256, self._weight_count).tolist())
            memory[: len(stream)] = np.frombuffer(stream, np.uint8)
        records = b""
        bits, bias_bits = random.choice([8, 15, 31, 31, 32]), random.choice([12, 12, 12, 39])
        for _ in range(self._shape[2]):
            records += int(random.integers(-1 << bias_bits, 1 << bias_bits)).to_bytes(
                5, "little", signed=True
            )
            records += int(random.integers(1 << bits)).to_bytes(4, "little")
            records += bytes([bits + random.integers(1, 14)])
        memory[_RECORDS.offset :][: len(records)] = np.frombuffer(records, np.uint8)
        return memory

    def _convolution(self):
        random, window = self._random, self._window()
        is_depthwise = random.random() < 0.5
        depth = self._shape[2] if is_depthwise else random.choice([1, 3, 4, 16, 19])
        taps = window.y.taps * window.x.taps
        self._weight_count = self._shape[2] * taps * (1 if is_depthwise else depth)
        weights = op.Weights((_WEIGHTS,), 1, op.WeightOrder(1, 1, 1))
        traversal = op.Traversal.DEPTHWISE if is_depthwise else op.Traversal.DEPTH_FIRST
        ifm = self._map(windowed_shape(window, self._shape, depth), random.choice(_TYPES[:6]))
        return op.Convolution(window, traversal, weights), ifm, None

    def _pooling(self):
        random, window = self._random, self._window()
        mode = op.PoolingMode[random.choice(["MAX", "MIN", "SUM", "AVERAGE", "REDUCE_SUM"])]
        depth = random.randint(1, 20) if mode is op.PoolingMode.REDUCE_SUM else self._shape[2]
        ifm = self._map(windowed_shape(window, self._shape, depth), random.choice(_TYPES))
        return op.Pooling(window, mode), ifm, None

    def _elementwise(self):
        random, modes = self._random, list(op.ElementwiseMode)
        mode = random.choice(random.choice([modes, modes[:10], modes[:10]]))
        scales = tuple(random.choice([op.Scale(), self._scale()]) for _ in range(2))
        ifm2 = None if mode.is_unary else self._operand()
        return op.Elementwise(mode, scales), self._operand(), ifm2

    def _operand(self):
        random, dtype = self._random, self._random.choice(_TYPES)
        if random.random() < 0.15:
            return Scalar(dtype, self._zero_point(dtype), random.randint(*value_range(dtype)))
        return self._map(tuple(random.choice([n, n, n, 1]) for n in self._shape), dtype)

    def _window(self):
        random = self._random

        def axis():
            taps, stride, dilation = (random.randint(1, most) for most in (4, 3, 2))
            return op.Axis(taps, stride, dilation, *(random.randrange(taps) for _ in range(2)))

        return op.Window(axis(), axis(), random.choice([op.Upscale.NONE] * 3 + [*op.Upscale]))

    def _scale(self):
        random = self._random
        bits = random.choice([1, 8, 16, 31, 32])
        shift = random.choice([bits, bits + random.randint(0, 8), random.randrange(64)])
        rounding = random.choice([op.Rounding.NATURAL] * 2 + [*op.Rounding])
        return op.Scale(random.getrandbits(bits), shift, rounding, random.choice([0, 0, 15, 20]))

    def _zero_point(self, dtype):
        lowest, highest = value_range(dtype)
        usual = self._random.randint(max(lowest, -200), min(highest, 200))
        return self._random.choice([0, usual, usual, usual, self._random.randint(0, 1000)])

    def _output(self, ofm):
        random, whole = self._random, value_range(ofm.dtype)
        clamp = random.choice([whole, whole, None, (ofm.zero_point, whole[1]), (5, 90), (9, 3)])
        entries = Span(CONSTANTS, _TABLE_OFFSET, 256 * ofm.dtype.itemsize)
        table = random.choice([None] * 4 + [op.Table(op.TableKind.DIRECT, entries, -128)])
        records = op.ScaleRecords((_RECORDS,), 5, 4) if self._weight_count else None
        scale = self._scale() if records else random.choice([op.Scale(), self._scale()])
        return op.OutputStage(scale, records, ofm.zero_point, clamp, table)

    def _map(self, shape, dtype):
        random, (height, width, depth) = self._random, shape
        if random.random() < 0.5:
            across = depth * dtype.itemsize
            strides = [width * across, across, None]
        else:
            across = BRICK_DEPTH * dtype.itemsize
            strides = [width * across * -(-depth // BRICK_DEPTH), across, width * across]
        for axis, stride in enumerate(strides):
            if stride and random.random() < 0.15:
                strides[axis] = random.choice([-stride, -stride, stride + 3, 0, 5])
        top = random.choice([height, height, random.randint(0, height)])
        left = random.choice([width] * 4 + [random.randint(0, width)])
        rows, columns = ((0, top), (top, height - top)), ((0, left), (left, width - left))
        tiles = [Tile(0, y, x, h, w) for y, h in rows for x, w in columns if h and w]
        placed, description = [], (shape, dtype, self._zero_point(dtype), ARENA)
        for tile, span in zip(
            tiles, FeatureMap(*description, tiles, *strides).spans(), strict=True
        ):
            room = REGION_BYTES - span.size_bytes
            start = random.choice([0, room, random.randint(0, max(0, room))])
            placed.append(Tile(start - span.offset, tile.y, tile.x, tile.height, tile.width))
        return FeatureMap(*description, tuple(placed), *strides)
