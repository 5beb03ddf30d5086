"""Graphs that reach what a TFLite model cannot. Each fills a `Graph` and returns its results."""

from itertools import permutations

import numpy as np

from tests.support.tosa import typed

_PROPAGATE = "nan_mode = #tosa.nan_mode<PROPAGATE>"


def wrapping_casts(g):
    x, y = g.input("1x5x7x19xi32"), g.input("1x5x7x19xi16")
    casts = (x, "i8"), (x, "i16"), (y, "i8"), (y, "i32")
    return [g.op("cast", [value], typed(value.shape, to)) for value, to in casts]


def shifts(g):
    results = []
    for element, width in (("i8", 8), ("i16", 16), ("i32", 32)):
        type = f"1x3x5x18x{element}"
        x, by = g.input(type), g.input(type, 0, width - 1)
        results += [g.op(f"logical_{side}_shift", [x, by], type) for side in ("left", "right")]
        results.append(g.op("arithmetic_right_shift", [x, by], type, "round = true"))
    return results


def truncating_shift(g):
    x, by = g.input("1x3x5x18xi32"), g.input("1x3x5x18xi32", 0, 31)
    return [g.op("arithmetic_right_shift", [x, by], x.type, "round = false")]


def bitwise(g):
    x, y = g.input("1x4x3x21xi16"), g.input("1x4x1x21xi16")
    results = [g.op(f"bitwise_{name}", [x, y], x.type) for name in ("and", "or", "xor")]
    return [*results, g.op("bitwise_not", [x], x.type)]


def arithmetic_32(g):
    x, y = g.input("1x4x6x9xi32", -40_000, 40_000), g.input("1x1x6x9xi32", -40_000, 40_000)
    results = [g.op(name, [y, x], x.type) for name in ("add", "sub")]
    results += [g.op(name, [x, y], x.type, _PROPAGATE) for name in ("maximum", "minimum")]
    results += [g.op(name, [x], x.type) for name in ("abs", "clz")]
    return results + [g.op("mul", [x, y, g.const("1xi8", shift)], x.type) for shift in (0, 9)]


def division(g):
    x, y = g.input("1x4x6x9xi32"), g.input("1x4x6x9xi32", -999, 999)
    g.inputs[1][g.inputs[1] == 0] = 1
    return [g.op("intdiv", [x, y], x.type)]


def comparisons(g):
    x, y = g.input("1x4x6x9xi32", -3, 3), g.input("1x4x6x9xi32", -3, 3)
    return [g.op(name, [x, y], "1x4x6x9xi1") for name in ("equal", "greater", "greater_equal")]


def select(g):
    x, y, flags = (
        g.input("1x4x6x9xi32", -3, 3),
        g.input("1x4x6x9xi32", -3, 3),
        g.input("1x4x6x9xi1"),
    )
    either = g.op("logical_xor", [g.op("greater", [x, y], flags.type), flags], flags.type)
    return [g.op("select", [g.op("logical_not", [either], flags.type), x, y], x.type)]


def rescales(g):
    x, small = g.input("1x5x5x20xi32", -(1 << 20), 1 << 20), g.input("1x5x5x20xi8")
    multipliers = g.values("20xi32", 1 << 30)
    return [
        g.rescale(x, "i8", 1518500250, 44, "DOUBLE_ROUND", (0, -7)),
        g.rescale(x, "i16", multipliers, g.values("20xi8", 34, 39)),
        g.rescale(small, "i32", 1518500250, 20, zero_points=(5, 0)),
        g.rescale(small, "i8", multipliers, [31] * 20, "DOUBLE_ROUND", (-3, 9)),
    ]


def rescales_fused_into_operands(g):
    x, y, results = g.input("1x5x5x20xi8"), g.input("1x5x5x20xi8"), []
    for name in ("abs", "clz", "bitwise_not", "add", "maximum", "bitwise_xor"):
        operands = [g.rescale(x, "i32", 1518500250, 24, zero_points=(5, 0))]
        if name in ("add", "maximum", "bitwise_xor"):
            operands.append(g.rescale(y, "i32", 1234567890, 25, zero_points=(-9, 0)))
        results.append(g.op(name, operands, operands[0].type, _PROPAGATE * (name == "maximum")))
    return results


def tables(g):
    narrow, wide = g.input("1x6x6x17xi8"), g.input("1x6x6x17xi16")
    curve = (30_000 * np.sin(np.linspace(-3, 3, 513))).astype(int)
    return [
        g.op("table", [narrow, g.const("256xi8")], narrow.type),
        g.op("table", [wide, g.const("513xi16", curve)], "1x6x6x17xi32"),
    ]


def transposes(g):
    results = []
    for element in ("i8", "i16", "i32"):
        x = g.input(f"1x5x19x21x{element}")
        for order in list(permutations((1, 2, 3)))[1:]:
            type = typed([1, *(x.shape[axis] for axis in order)], element)
            results.append(
                g.op("transpose", [x], type, "perms = array<i32: 0, {}, {}, {}>".format(*order))
            )
    return results


def reverses(g):
    x = g.input("1x5x19x35xi8")
    return [g.op("reverse", [x], x.type, f"axis = {axis} : i32") for axis in (1, 2, 3)]


def reductions(g):
    x, wide, results = g.input("1x7x300x21xi8"), g.input("1x7x9x150xi32", -99_999, 99_999), []
    for axis in (1, 2, 3):
        for name, value in (("max", x), ("min", x), ("sum", wide)):
            shape = [1 if n == axis else size for n, size in enumerate(value.shape)]
            attributes = f"axis = {axis} : i32" + f", {_PROPAGATE}" * (name != "sum")
            results.append(g.op(f"reduce_{name}", [value], typed(shape, value.element), attributes))
    return results


def argmax(g):
    x, results = g.input("1x7x40x21xi8", -9, 9), []
    for axis in (1, 2, 3):
        type = typed([size for n, size in enumerate(x.shape) if n != axis], "i32")
        results.append(g.op("argmax", [x], type, f"axis = {axis} : i32, {_PROPAGATE}"))
    return results


def matmul(g):
    a, b = g.input("2x9x70xi8"), g.input("2x70x21xi8")
    return [g.op("matmul", [a, b, g.const("1xi8", 3), g.const("1xi8", -11)], "2x9x21xi32")]


def matmul_16(g):
    a, b, zero = g.input("1x9x70xi16"), g.input("1x70x21xi16"), g.const("1xi16", 0)
    return [g.rescale(g.op("matmul", [a, b, zero, zero], "1x9x21xi48"), "i16", 20_000, 33)]


def _convolve(g, name, x, weights, shape, stride=1):
    dimensions = len(shape) - 2
    ones = ", ".join(["1"] * dimensions)
    strides = ", ".join([str(stride)] * dimensions)
    attributes = (
        f"pad = array<i64: {', '.join(['0'] * 2 * dimensions)}>, stride = array<i64: {strides}>, "
        f"dilation = array<i64: {ones}>, acc_type = i32"
    )
    operands = [x, weights, g.const(f"{shape[-1]}xi32", low=-999, high=999)]
    zero_points = [g.const("1xi8", 5), g.const("1xi8", 0)]
    return g.op(name, operands + zero_points, typed(shape, "i32"), attributes)


def convolution_3d(g):
    x, weights = g.input("1x4x6x6x10xi8"), g.const("7x3x3x3x10xi8", low=-127)
    return [_convolve(g, "conv3d", x, weights, [1, 2, 4, 4, 7])]


def huge_kernel(g):
    x, weights = g.input("1x70x70x3xi8"), g.const("5x67x68x3xi8", low=-127)
    return [g.rescale(_convolve(g, "conv2d", x, weights, [1, 4, 3, 5]), "i8", 1 << 30, 44)]


def weights_of_every_format(g):
    """Wide values, tables of 16 and of 4, and two zeros in every four."""
    x, results = g.input("1x1x1x256xi8"), []
    for values in (np.arange(-127, 128), np.arange(-7, 8) * 9, [-50, 0, 3, 90]):
        weights = g.random.choice(values, (96, 1, 1, 256))
        for kept in (1, np.tile([1, 0, 0, 1], 64)):
            constant = g.const("96x1x1x256xi8", weights * kept)
            results.append(_convolve(g, "conv2d", x, constant, [1, 1, 1, 96]))
    return results


def sparse_convolutions(g):
    results = []
    for depth, stride in ((8, 2), (136, 1)):
        x = g.input(f"1x13x13x{depth}xi8")
        weights = g.values(f"40x3x3x{depth}xi8", low=-127) * np.tile([0, 1, 1, 0], depth // 4)
        size, constant = 10 // stride + 1, g.const(f"40x3x3x{depth}xi8", weights)
        results.append(_convolve(g, "conv2d", x, constant, [1, size, size, 40], stride))
    return results


def pools(g):
    x, zero_points = g.input("1x14x14x19xi8"), [g.const("1xi8", 4), g.const("1xi8", -9)]
    results = []
    for kernel, pad in ((3, 1), (4, 0), (11, 0)):
        window = (
            f"kernel = array<i64: {kernel}, {kernel}>, stride = array<i64: 1, 1>, "
            f"pad = array<i64: {pad}, {pad}, {pad}, {pad}>"
        )
        type = "1x{0}x{0}x19xi8".format(15 + 2 * pad - kernel)
        results.append(g.op("avg_pool2d", [x, *zero_points], type, f"{window}, acc_type = i32"))
        results.append(g.op("max_pool2d", [x], type, f"{window}, {_PROPAGATE}"))
    return results


def resizes(g):
    x = g.input("1x5x6x18xi8")
    where = [g.shape(8, 2, 6, 2), g.shape(-3, -2), g.shape(3, 2)]
    return [
        g.op("resize", [x, *where], f"1x20x18x18x{element}", f"mode = #tosa.resize_mode<{mode}>")
        for mode, element in (("BILINEAR", "i32"), ("NEAREST_NEIGHBOR", "i8"))
    ]


def gather(g):
    return [g.op("gather", [g.input("2x11x19xi16"), g.input("2x7xi32", 0, 10)], "2x7x19xi16")]


def scatter(g):
    values, rows = g.input("2x11x19xi8"), g.input("2x3xi32", values=[[4, 0, 10], [7, 8, 1]])
    return [g.op("scatter", [values, rows, g.input("2x3x19xi8")], values.type)]


def copies(g):
    x = g.input("2x3x5x7xi16")
    return [
        g.op("tile", [x, g.shape(1, 2, 3, 2)], "2x6x15x14xi16"),
        g.op("slice", [x, g.shape(1, 1, 2, 3), g.shape(1, 2, 2, 3)], "1x2x2x3xi16"),
        g.op("pad", [x, g.shape(0, 0, 1, 2, 0, 1, 3, 0), g.const("1xi16", 77)], "2x6x6x10xi16"),
    ]


def _branch(g, condition):
    flag, x, y = g.input("1xi1", values=[condition]), *(g.input("1x4x9xi32", -99, 99) for _ in "xy")
    arms = [lambda a, b, name=name: [g.op(name, [a, b], a.type)] for name in ("add", "sub")]
    return g.op("cond_if", [flag, x, y], [x.type], regions=arms)


def branch_taken(g):
    return _branch(g, True)


def branch_not_taken(g):
    return _branch(g, False)


def loop(g, times=5):
    count, x = g.input("1xi32", values=[times]), g.input("1x4x9xi32", -99, 99)

    def condition(count, x):
        return [g.op("greater", [count, g.const("1xi32", 0)], "1xi1")]

    def body(count, x):
        return [g.op("sub", [count, g.const("1xi32", 1)], count.type), g.op("add", [x, x], x.type)]

    return g.op("while_loop", [count, x], [count.type, x.type], regions=[condition, body])
