"""Seeded arguments for every `quantized_decomposed` and `cortex_m` kernel, with empty outputs."""

from functools import partial

import numpy as np

SCALAR_TYPES = {
    "uint8": 0, "int8": 1, "int16": 2, "int32": 3, "int64": 4, "float16": 5, "float32": 6,
    "float64": 7, "uint16": 27,
}  # fmt: skip
SCRATCH = np.zeros(16, np.uint8)


def channels_last(array):
    return np.ascontiguousarray(array.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def one_of(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def shape(self, least_rank=1):
        return self.ints(self.int(least_rank, 4), 1, 6)

    def steps(self, shape, dtype="int8"):
        limits = np.iinfo(dtype)
        return np.asarray(self.rng.integers(limits.min, limits.max, shape, endpoint=True), dtype)

    def int8(self, *shape):
        return self.rng.integers(-128, 128, shape, np.int8)

    def int32(self, count, low, high):
        return np.array(self.ints(count, low, high), np.int32)

    def reals(self, shape, dtype="float32"):
        """Eighths fall on halves of a step when the scale is a quarter."""
        values = self.rng.normal(0, 20, shape)
        return np.asarray(self.one_of(values, np.round(values * 8) / 8), dtype)

    def scale(self):
        return self.one_of(0.25, self.rng.uniform(0.001, 0.5))

    def scales(self, shape, dtype="float64"):
        return self.rng.uniform(0.01, 0.5, shape).astype(dtype)

    def zero_point(self):
        return self.int(-127, 127)

    def multiplier(self):
        return self.one_of(2**30, self.int(2**30, 2**31 - 1))

    def activation(self):
        return self.one_of((-128, 127), (self.int(-128, 0), self.int(0, 127)))

    def in_any_order(self, array):
        return channels_last(array) if array.ndim == 4 and self.int(0, 1) else array


def conversion(draw, quantizes, by):
    small = by == "cortex_m"
    integer = draw.one_of("int8", "int16", *(() if small else ("uint8", "uint16", "int32")))
    real = "float32" if small else draw.one_of("float32", "float32", "float64", "float16")
    shape = draw.shape(2 if by in ("channel", "token") else 0)
    source = draw.reals(shape, real) if quantizes else draw.steps(shape, integer)
    # In release 1.4, dequantising a channels-last tensor by channel writes outside the output.
    if by != "token" and (quantizes or by != "channel"):
        source = draw.in_any_order(source)
    axis = draw.int(-len(shape), len(shape) - 1) if by == "channel" else None
    if by in ("channel", "token"):
        counts = [shape[axis]] if by == "channel" else [*shape[:-1], 1]
        scale_type = "float64" if quantizes else draw.one_of("float32", "float64")
        settings = [draw.scales(counts, scale_type), draw.rng.integers(0, 100, counts)]
        if by == "channel":
            settings = [settings[0], settings[1] if quantizes or draw.int(0, 2) else None, axis]
    else:
        settings = [draw.scale(), draw.int(0, 100)]
        settings = [np.array([value]) for value in settings] if by == "tensors" else settings
    limits = np.iinfo(integer)
    settings += [limits.min + draw.int(0, 1) * (limits.min < 0), limits.max, SCALAR_TYPES[integer]]
    if not quantizes and not small:
        settings.append(SCALAR_TYPES[real])
    return [source, *settings, np.zeros_like(source, integer if quantizes else real)]


def choose_qparams(draw, per_token):
    real = draw.reals(draw.shape()) * np.float32(draw.one_of(1, 1, 1e-5, 1e-5, 0))
    real = draw.one_of(real, real, abs(real), -abs(real))
    shape = (*real.shape[:-1], 1) if per_token else (1,)
    settings = [] if per_token else [*draw.one_of((-128, 127), (0, 255), (-127, 127)), 1e-5]
    return [real, *settings, 1, np.zeros(shape), np.zeros(shape, np.int64)]


def float_add(draw):
    shape = draw.shape()
    a, b = draw.steps((2, *shape), "uint8")
    left, right, result = ([draw.scale(), draw.int(0, 255), 0, 255] for _ in range(3))
    return [a, *left, b, *right, *result, np.zeros_like(a)]


def embedding(draw, bits, typed):
    rows, groups, width = draw.int(1, 9), draw.one_of(1, 2, 4), 8 * draw.int(1, 3)
    stored = draw.one_of("uint8", "int8") if bits == 8 else "uint8"
    table = draw.steps((rows, width * bits // 8), stored)
    dtype = draw.one_of("float32", "float16")
    scales = draw.scales((rows, groups) if groups > 1 else rows, dtype)
    zero_points = draw.one_of(None, draw.reals(scales.shape, dtype))
    if typed and zero_points is None:
        dtype = draw.one_of("float32", "float16")
    indices = draw.rng.integers(0, rows, draw.ints(draw.int(1, 2), 1, 4))
    indices = indices.astype(draw.one_of("int64", "int32") if bits < 8 else "int64")
    out = np.zeros((*indices.shape, width), dtype)
    return [table, scales, zero_points, -2, 1, indices, *[SCALAR_TYPES[dtype]] * typed, out]


def mixed(draw, linear):
    rows, depth, channels = draw.ints(3, 1, 12)
    real, out = draw.reals((rows, depth)) / 1000, np.zeros((rows, channels), np.float32)
    if not linear:
        return [real, draw.int8(depth, channels), draw.scales(depth, "float32"), None, out]
    scales = draw.scales(draw.one_of(channels, (channels, draw.int(1, depth))), "float32")
    return [real, draw.int8(channels, depth), scales, None, draw.one_of(None, 6), out]


def operands(draw):
    if draw.int(0, 1):
        shape = draw.shape()
        return draw.int8(*shape), draw.int8(*shape), np.zeros(shape, np.int8)
    image = channels_last(draw.int8(*draw.ints(4, 2, 6)))
    pair = image, draw.int8(1, image.shape[1], 1, 1)
    return *draw.one_of(pair, pair[::-1]), np.zeros_like(image)


def add(draw):
    a, b, out = operands(draw)
    left, right = ([draw.zero_point(), draw.multiplier(), draw.int(-3, 0)] for _ in "ab")
    scaling = [draw.zero_point(), draw.multiplier(), draw.int(-20, -18)]
    return [a, *left, b, *right, *scaling, *draw.activation(), out]


def mul(draw):
    a, b, out = operands(draw)
    scaling = [draw.zero_point(), draw.multiplier(), draw.int(-8, -5)]
    return [a, draw.zero_point(), b, draw.zero_point(), *scaling, out]


def div(draw):
    a, b = draw.steps((2, *draw.shape()), draw.one_of("int8", "int16"))
    b_zero_point = int(b.flat[0])
    return [a, draw.zero_point(), b, b_zero_point, draw.zero_point(), 40 * draw.scale(), a * 0]


def activation(draw):
    steps = draw.in_any_order(draw.int8(*draw.shape()))
    return [steps, draw.int8(256), np.zeros_like(steps)]


def extreme(draw):
    shape = draw.ints(draw.int(1, 4), 2, 6)
    a, b = (draw.int8(*(draw.one_of(size, 1) for size in shape[:-1]), shape[-1]) for _ in "ab")
    b = draw.one_of(b, b, draw.int8(1))
    b = b[0] if b.ndim > 1 and draw.int(0, 1) else b
    return [a, b, np.zeros(np.broadcast_shapes(a.shape, b.shape), np.int8)]


def softmax(draw):
    logits, shift = draw.int8(*draw.ints(draw.int(0, 2), 1, 4), draw.int(1, 40)), draw.int(18, 26)
    scaling = [draw.multiplier(), shift, -((31 << 26) >> shift)]
    return [logits, -1, draw.zero_point(), -128, *scaling, np.zeros_like(logits)]


def transpose(draw):
    source = draw.int8(*draw.shape())
    axes = draw.rng.permutation(source.ndim).tolist()
    axes = axes[::-1] if axes == sorted(axes) else axes
    return [source, axes, np.zeros(source.transpose(axes).shape, np.int8)]


def pad(draw):
    shape = draw.ints(draw.int(1, 4), 2, 5)
    margins = np.array([draw.ints(len(shape), 0, 2) for _ in "ab"])
    source, out = draw.int8(*shape), np.zeros(shape + margins.sum(0), np.int8)
    if len(shape) == 4 and draw.int(0, 1):
        source, out, margins = channels_last(source), channels_last(out), margins[:, (0, 2, 3, 1)]
    before, after = ([0] * (4 - len(shape)) + row for row in margins.tolist())
    return [source, before, after, draw.zero_point(), out]


def linear(draw, helium=None):
    depth, channels = draw.int(1, 40), draw.int(1, 9)
    rows = draw.int8(*draw.ints(draw.int(0, 2), 1, 3), depth)
    weights, bias = draw.int8(channels, depth), draw.one_of(None, draw.int32(channels, -9999, 9999))
    offsets = [draw.zero_point(), draw.one_of(0, draw.zero_point()), draw.zero_point()]
    sums = [bias, None]
    if draw.int(0, 1) if helium is None else helium:
        share = (weights.astype(np.int32) + offsets[1]).sum(1, np.int32) * offsets[0]
        sums = [None, (share if bias is None else share + bias)[None]]
    scaling = [[draw.multiplier()], [draw.int(-11, -8)], *draw.activation()[::-1]]
    out = np.zeros((*rows.shape[:-1], channels), np.int8)
    return [rows, weights, *sums, *offsets, *scaling, out]


def batch_matmul(draw):
    batch, rows, depth, columns = draw.ints(4, 1, 9)
    left, right = draw.int8(batch, rows, depth), draw.int8(batch, columns, depth)
    scaling = [draw.zero_point(), draw.multiplier(), draw.int(-10, -7)]
    out = np.zeros((batch, rows, columns), np.int8)
    return [left, draw.zero_point(), right, draw.zero_point(), *scaling, SCRATCH, out]


def convolution(draw, kind):
    batch, depth, channels, groups = draw.int(1, 2), draw.int(1, 20), draw.int(1, 6), 1
    kernel, stride, dilation = (np.array(draw.ints(2, 1, most)) for most in (4, 3, 2))
    padding = np.array([draw.int(0, taps - 1) for taps in kernel])
    if kind == "transpose":
        dilation, stride = np.ones(2, int), np.minimum(stride, kernel)
        padding, size = np.minimum(padding, kernel - stride), draw.ints(2, 4, 7)
        out_size, middle = (np.array(size) - 1) * stride + kernel - 2 * padding, [[0, 0], [1, 1]]
    else:
        size = (kernel - 1) * dilation + draw.ints(2, 1, 7)
        out_size = (size + 2 * padding - (kernel - 1) * dilation - 1) // stride + 1
        groups, middle = draw.one_of(1, 1, 2), [dilation.tolist()]
    if kind == "depthwise":
        batch, groups, depth, channels = 1, depth, 1, draw.one_of(1, 1, 2, 4)
        weights, middle = draw.int8(1, *kernel, channels * groups), [*middle, channels]
    else:
        weights = draw.int8(channels * groups, *kernel, depth)
    channels *= groups
    image = channels_last(draw.int8(batch, depth * groups, *size))
    needs_bias = kind == "plain" and groups > 1
    bias = draw.int32(channels, -9999, 9999) if needs_bias or draw.int(0, 1) else None
    scaling = [draw.int32(channels, 2**30, 2**31 - 1), draw.int32(channels, -11, -8)]
    settings = [stride.tolist(), padding.tolist(), *middle, draw.zero_point(), draw.zero_point()]
    scratch = [SCRATCH] * (2 if kind == "transpose" else 1)
    out = channels_last(np.zeros((batch, channels, *out_size), np.int8))
    return [image, weights, bias, *settings, *scaling, *draw.activation(), *scratch, out]


def pool(draw, averages):
    kernel, stride = draw.ints(2, 1, 4), draw.ints(2, 1, 3)
    padding = [draw.int(0, taps // 2) for taps in kernel]
    size = np.add(kernel, draw.ints(2, 0, 6))
    image = channels_last(draw.int8(draw.int(1, 2), draw.int(1, 20), *size))
    out_size = (size + 2 * np.array(padding) - kernel) // stride + 1
    zero_point = draw.zero_point()
    if averages:
        settings = [zero_point, 2**30, 0, SCRATCH]
    else:
        settings = [[1, 1], False, zero_point, zero_point, *draw.activation()]
    out = channels_last(np.zeros((*image.shape[:2], *out_size), np.int8))
    return [image, kernel, stride, padding, *settings, out]


_QUANTIZED = {
    **{
        f"{verb}_per_{name}": partial(conversion, quantizes=verb == "quantize", by=by)
        for verb in ("quantize", "dequantize")
        for name, by in (
            ("tensor.out", "numbers"),
            ("tensor.Tensor_out", "tensors"),
            ("channel.out", "channel"),
            ("token.out", "token"),
        )
    },
    **{
        f"embedding_{name}.{overload}": partial(embedding, bits=bits, typed=overload != "out")
        for name, bits in (("byte", 8), ("4bit", 4), ("2bit", 2))
        for overload in ("out", "dtype_out")
    },
    "choose_qparams.Tensor_out": partial(choose_qparams, per_token=False),
    "choose_qparams_per_token_asymmetric.out": partial(choose_qparams, per_token=True),
    "add.out": float_add,
    "mixed_mm.out": partial(mixed, linear=False),
    "mixed_linear.out": partial(mixed, linear=True),
}
_CORTEX_M = {
    "quantize_per_tensor": partial(conversion, quantizes=True, by="cortex_m"),
    "dequantize_per_tensor": partial(conversion, quantizes=False, by="cortex_m"),
    "quantized_add": add,
    "quantized_mul": mul,
    "quantized_div": div,
    "quantized_activation": activation,
    "minimum": extreme,
    "maximum": extreme,
    "softmax": softmax,
    "transpose": transpose,
    "pad": pad,
    "quantized_linear": linear,
    "quantized_batch_matmul": batch_matmul,
    "quantized_conv2d": partial(convolution, kind="plain"),
    "quantized_depthwise_conv2d": partial(convolution, kind="depthwise"),
    "quantized_transpose_conv2d": partial(convolution, kind="transpose"),
    "quantized_avg_pool2d": partial(pool, averages=True),
    "quantized_max_pool2d": partial(pool, averages=False),
}
QUANTIZED = {f"quantized_decomposed::{name}": make for name, make in _QUANTIZED.items()}
CORTEX_M = {f"cortex_m::{name}.out": make for name, make in _CORTEX_M.items()}


def cases(name, count):
    return [(QUANTIZED | CORTEX_M)[name](Draw(seed)) for seed in range(count)]
