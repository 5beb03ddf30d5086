"""Seeded arguments for every portable operator of ExecuTorch. Trailing defaults are left out."""

from itertools import product
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    name: str
    arguments: tuple
    dtype: str | None  # the output's, where the inputs do not decide it
    as_in_torch: bool  # false where ExecuTorch's result is not PyTorch's
    in_runtime: bool  # false where ExecuTorch's runtime for a PC stops or is plainly wrong


CASES: list[Case] = []
_random = np.random.default_rng(14)


def add(names, *argument_lists, dtype=None, as_in_torch=True, in_runtime=True):
    for name, arguments in product(names.split(), argument_lists):
        full_name = name if "::" in name else f"aten::{name}"
        CASES.append(Case(full_name, arguments, dtype, as_in_torch, in_runtime))


def floats(*shape, dtype="float32"):
    return np.asarray(_random.normal(size=shape), dtype)


def ints(*shape, low=-9, high=10, dtype="int64"):
    return np.asarray(_random.integers(low, high, shape), dtype)


def indices(size, *shape):
    return ints(*shape, low=0, high=size)


def mask(*shape):
    return ints(*shape) > 0


def outs(names):
    return " ".join(f"{name}.out" for name in names.split())


X, Y, ROW, ONE = floats(2, 3, 4, 5), floats(2, 3, 4, 5), floats(5), floats()
IMAGE, MATRIX, EMPTY = floats(2, 4, 7, 9), floats(4, 5), floats(2, 0, 3)
I8, U8 = ints(2, 3, 4, 5, low=-128, high=128, dtype="int8"), ints(5, low=1, high=256, dtype="uint8")
I32, I64, SMALL = ints(2, 3, 4, 5, dtype="int32"), ints(4, 5), ints(5, low=1, high=4)
DIVISORS = np.array([3, -3, 2, -7, 1], "int32")
B, C = mask(2, 3, 4, 5), mask(2, 3, 4, 5)
HALF, DOUBLE = floats(4, 5, dtype="float16"), floats(4, 5, dtype="float64")
ODD = np.array([[0, -0.0, 0.5, 1.5, -2.5], [np.inf, 1, np.nan, -np.inf, np.nan]], "float32")
TIED = ints(2, 3, 6, 7, low=0, high=3, dtype="float32")
PAIRS = (X, Y), (X, ROW), (X, ONE), (I32, ROW), (I8, U8), (I32, DIVISORS), (HALF, ROW), (DOUBLE, U8)
WITH_NUMBERS = (X, 0.3), (X, -2), (I32, 3), (I32, -2.5), (I8, 7), (HALF, 1.5), (ONE, 2)
COMPLEX = (MATRIX + 1j * floats(4, 5)).astype("complex64")

# Arithmetic
add(outs("add sub mul div maximum minimum atan2"), *PAIRS, (ODD, ROW), (EMPTY, ONE))
add(outs("add mul maximum minimum"), (B, C), (B, X))
add(outs("add sub"), (X, Y, 0.5), (I32, DIVISORS, -3))
add("sub.Scalar_out rsub.Scalar_out mul.Scalar_out div.Scalar_out", *WITH_NUMBERS)
add("add.Scalar_out", (X, 0.3), (X, -2), (I8, 7), (HALF, 1.5), (ONE, 2))
add("add.Scalar_out", (I32, -2.5), in_runtime=False)
add("add.Scalar_out sub.Scalar_out rsub.Scalar_out", (X, 2, 0.5), (I32, 2, 3))
add("div.Scalar_out", (I8, 255), (U8, 255.0), (X, 0))
for rounding in (None, "floor", "trunc"):
    add("div.out_mode", *[(*pair, rounding) for pair in PAIRS])
    add("div.Scalar_mode_out", *[(*pair, rounding) for pair in WITH_NUMBERS])
add("floor_divide.out fmod.Tensor_out", *PAIRS)
add("floor_divide.out", (ODD[0], np.zeros(5, "float32")), as_in_torch=False)
add("fmod.Scalar_out", *WITH_NUMBERS, (I32 * 100_000_001, 7))
add("remainder.Tensor_out", (X, Y), (I32, ROW), (abs(I32), SMALL))
add("remainder.Scalar_out", (X, 0.3), (X, -2), (abs(I32), 3))
add("remainder.Tensor_out", (I32, DIVISORS), as_in_torch=False)
add("remainder.Scalar_out", (I32, 4), (I32, -4), as_in_torch=False)
add("pow.Tensor_Tensor_out", (abs(X), Y), (X, SMALL), (I64, SMALL), (ODD, ROW))
add("pow.Tensor_Scalar_out", (X, 2), (X, 0.5), (X, -1), (I32, 9), (I32, 1.5))
add("pow.Scalar_out", (2, X), (0.5, I32), (3, SMALL))
add("clamp.out", (X, -0.5, 0.5), (X, None, 0), (I8, 3), (I32, -1.5, 2), (X, 1, -1), (ODD, 0, 1))
add("clamp.Tensor_out", (X, Y, ROW), (X, None, Y), (I32, ROW), (ODD, ROW, ONE))
add(
    outs("""acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p log2 sin sinh
    tan tanh sqrt rsqrt reciprocal sigmoid isinf isnan logical_not"""),
    *[(x,) for x in (X, I32, B, ODD, HALF, ONE)],
)
add(outs("abs neg ceil floor round trunc relu"), (X * 3,), (I8,), (ODD,), (ONE,), (EMPTY,))
add("sign.out", (X,), (I8,), (B,))
add("sign.out", (ODD,), as_in_torch=False)
add("abs.out _conj_physical.out view_as_real_copy.out", (COMPLEX,))
add("bitwise_not.out", (I8,), (U8,), (B,))
for operation in ("and", "or", "xor"):
    add(f"bitwise_{operation}.Tensor_out", (I8, U8), (B, C), (I32, I64))
    add(f"bitwise_{operation}.Scalar_out", (I8, 15), (B, True), (B, 3))
for side in ("left", "right"):
    add(f"bitwise_{side}_shift.Tensor_out", (I32, SMALL), (I8, SMALL.astype("int8")))
    add(f"bitwise_{side}_shift.Tensor_Scalar_out", (I32, 4), (U8, 3))

# Comparison
for relation in ("eq", "ne", "lt", "le", "gt", "ge"):
    add(f"{relation}.Tensor_out", *PAIRS, (ODD, ODD), (B, C))
    add(f"{relation}.Scalar_out", *WITH_NUMBERS, (np.array([0.1, 0.2], "float32"), 0.1))
add(outs("logical_and logical_or logical_xor"), (B, C), (I32, ODD[0]))
add("where.self_out", (B, X, Y), (B, ONE, ROW), (mask(5), I32, X), (B, I8, U8))
add("masked_fill.Scalar_out", (X, B, -np.inf), (I8, mask(5), 3), (B, C, True))

# Activation
add("hardtanh.out", (X,), (X * 5, 0.0, 6.0), (I8, -3, 100), (ODD,))
add("leaky_relu.out", (X,), (ODD, 0.2), (X, 2))
add("elu.out", (X,), (X, 1.67, 1.05, 0.5), (ODD,))
add("gelu.out", (X,), (X, "tanh"), (DOUBLE,))
add("glu.out", (IMAGE, 1), (X, -2))
add("logit.out", (abs(X) / 2,), (X, 0.01))
for dim in (0, 1, -1):
    add(outs("_softmax _log_softmax"), (X * 30, dim, False), (ODD, dim, False))
add(outs("_softmax _log_softmax"), (ONE, 0, False))

# Reduction
for dims, keep in product(([1], [-1, -2], [0, 3], []), (False, True)):
    add("sum.IntList_out amax.out amin.out any.dims_out", (X, dims, keep), (I8, dims, keep))
    add("mean.out", (X, dims, keep))
    add("var.out", (X, dims, True, keep), (X, dims, False, keep))
    add("var.correction_out var_mean.correction_out", (X, dims, None, keep), (X, dims, 0.5, keep))
add("sum.IntList_out mean.out any.dims_out", (X, None), (EMPTY, [1]), (ODD, [0]))
add("mean.out any.dims_out", (ONE, [0]))
add("sum.IntList_out", (ONE, [0]), in_runtime=False)
add("sum.IntList_out", (B, [1]))
add("sum.IntList_out", (X * 4, [1], False, 3), dtype="int32")
add("mean.out", (I32, [1], False, 6), dtype="float32")
add("amax.out amin.out", (ODD, [1]), (B, [0]))
add("var.correction_out", (X, [0], 3), as_in_torch=False)
add("mean.dtype_out prod.out max.unary_out min.unary_out any.all_out", (X,), (ODD,), (ONE,))
add("prod.out max.unary_out min.unary_out any.all_out", (SMALL,), (U8,), (B,))
for dim, keep in product((0, 1, -1), (False, True)):
    add("argmax.out argmin.out max.dim_max min.dim_min", *[(x, dim, keep) for x in (TIED, ODD, I8)])
    add("prod.int_out any.out", (X, dim, keep), (I32, dim, keep), (B, dim, keep))
add("argmax.out argmin.out", (TIED,), (TIED, None, True), (ONE,), (ONE, 0))
add("max.dim_max min.dim_min cumsum.out", (B, 1), (X, -1), (X, 0), (I8, 2))
add("max.dim_max min.dim_min", (ONE, 0))

# Sorting
add("topk.values", (X, 2), (X, 3, 1, False), (X, 0), (ONE, 1), (floats(2, 300), 3), (ROW, 5))
for length, k in (5, 2), (10, 3), (10, 10), (100, 1), (100, 40), (100, 99), (1000, 5), (1000, 15):
    scores = ints(8, length, low=0, high=max(3, length // 8), dtype="float32")
    options = product((True, False), repeat=2)
    add("topk.values", *[(scores, k, -1, *option) for option in options], as_in_torch=False)
add("topk.values", (ODD, 3), (ODD, 4, 1, False), (floats(50), 9, 0, True, False), as_in_torch=False)

# Casts and creation
for dtype in ("float32", "float16", "int32", "bool"):
    add("_to_copy.out dim_order_ops::_to_dim_order_copy.out", (X * 9,), (U8,), (B,), dtype=dtype)
    add("full.out", ([2, 3], 2.5), ([], True), dtype=dtype)
    add("full_like.out", (X, 7), dtype=dtype)
    add("zeros.out ones.out", ([2, 3],), dtype=dtype)
    add("scalar_tensor.out", (1,), dtype=dtype)
add(
    outs("clone alias_copy detach_copy lift_fresh_copy dim_order_ops::_clone_dim_order"), (X,), (B,)
)
add("copy.out copy_", (X, Y), (X, ROW), (I32, I32 + 1), (ONE, floats()))
add("fill.Scalar_out", (X, -np.inf), (I8, -3), (B, True))
add("fill.Tensor_out", (X, ONE), (I32, ints()))
add("empty.out", ([2, 0],))
add("dim_order_ops::_empty_dim_order.out", ([2, 0], [0, 1]))
add("arange.out", (5,), (4.5,))
add("arange.start_out", (2, 11, 3), (5, -5, -2), (0.5, 2, 0.1), (3, 3))

# Shape
add("view_copy.out", (X, [6, -1]), (X, [1, 6, 4, 5]), (ONE, [1, 1]), (EMPTY, [0, 6]))
add("squeeze_copy.dim_out", (X[:1], 0), (X, 1), (X[..., :1], -1), (ONE, 0))
add("squeeze_copy.dims_out", (X[:1, :, :1], [0, 1, -2]), (X[:1], []))
add("unsqueeze_copy.out", (X, 0), (X, -1), (X, 2), (ONE, 0))
add("permute_copy.out", (X, [0, 2, 3, 1]), (I8, [-1, 0, -2, 1]), (ONE, []))
add("transpose_copy.int_out", (X, 1, -1), (X, 2, 2), (ONE, 0, -1))
add("t_copy.out", (MATRIX,), (ROW,), (ONE,))
add("flip.out", (X, [0, -1]), (X, []))
add("roll.out", (X, [1, -7], [1, -1]), (X, [1, 2], [2, 2]))
add("expand_copy.out", (ROW, [3, -1]), (X[:, :1], [2, 3, -1, 5]), (ONE, [2, 2]))
add("repeat.out", (MATRIX, [2, 1, 3]), (X, [1, 2, 1, 1]), (ROW, [0]), (ONE, [3]))
add("as_strided_copy.out", (X, [3, 4], [7, 2], 5), (X, [2, 1, 2, 2], [0, 1, 1, 9]))
add("diagonal_copy.out", (MATRIX,), (X, 1, -1, 1), (X, -2, 2, 3), (MATRIX, 9))
add("unfold_copy.out", (IMAGE, -1, 3, 2), (X, 1, 2, 1))
add("tril.out", (X,), (MATRIX, -1), (I64, 2), (B, 99))
add("pixel_shuffle.out", (floats(2, 8, 3, 2), 2), (floats(9, 2, 2), 3))
add("pixel_unshuffle.out", (floats(2, 2, 4, 6), 2), (floats(1, 3, 6), 3))
add("cat.out", ([X, Y],), ([X, Y[:, :1], X], -3), ([X, floats(0)], 1), ([I8, X], 3))
add("cat.out", ([I32, X], 3), ([EMPTY],), in_runtime=False)
add("stack.out", ([X, Y],), ([ROW, ROW], -1), ([ONE, ONE],), ([X[0], Y[0]], 1))
add("split_copy.Tensor_out", (X, 2, -1), (X, 1), (X, 9, 1))
add("split_with_sizes_copy.out", (X, [1, 0, 4], -1), (X, [3], 1))
add("unbind_copy.int_out", (X,), (X, -2), (ROW,))
add("constant_pad_nd.out", (X, [1, 2]), (X, [0, 1, 2, 0, 1, 1], -1.5), (I8, [1, 1, 0, 3], -128))
for style in ("reflection", "replication"):
    add(f"{style}_pad1d.out", (X[0], [4, 2]), (MATRIX, [0, 1]))
    add(f"{style}_pad2d.out", (X, [1, 2, 3, 0]), (X[0], [2, 2, 1, 1]), (X, [-1, 2, 1, -1]))
    add(f"{style}_pad3d.out", (X, [1, 2, 3, 0, 2, 1]), (X[None], [1] * 6))

# Indexing
add("select_copy.int_out", (X, 1, -1), (X, -1, 2), (ROW, 0, 4), (X[None], 0, 0))
add("slice_copy.Tensor_out", (X,), (X, -1, 1, 2**63 - 1, 2), (X, 2, -3, -1), (X, 1, 2, 1))
add("narrow_copy.out", (X, 3, 1, 3), (X, 0, 1, 1))
add("select_scatter.out", (X, Y[:, 0], 1, -1), (ROW, ONE, 0, 2))
add("slice_scatter.out", (X, Y[..., :2], 3, 1, None, 2), (X, Y))
add("index_select.out", (X, -1, indices(5, 7)), (I8, 1, indices(3, 2).astype("int32")))
add("index_select.out", (X, 0, indices(2)), (ONE, 0, indices(1, 1)))
add(
    "embedding.out", (MATRIX, indices(4, 2, 3)), (MATRIX, indices(4)), (MATRIX, indices(4, 1, 2, 3))
)
add("gather.out", (X, 1, indices(3, 2, 6, 3, 2)), (I64, -1, indices(5, 4, 1)), (ROW, 0, indices(5)))
add("scatter.src_out scatter_add.out", (X, 1, indices(3, 2, 3, 3, 2), Y), (ROW, -1, SMALL, -ROW))
add("scatter.value_out", (X, -1, indices(5, 2, 3, 4, 2), 1.5), (I64, 0, indices(4, 1, 5), 7))
for subscript, values in (
    ([indices(2, 3)], ROW),
    ([None, indices(3, 2, 1), indices(4, 3) - 4], ONE),
    ([indices(2, 3), None, indices(4, 3).astype("int32")], floats(3, 3, 5)),
    ([None, None, mask(4)], ROW),
    ([B], ONE),
):
    add("index.Tensor_out", (X, subscript))
    add("index_put.out", (X, subscript, values), (X, subscript, values, True))
add("index_put_", (X, [None, None, np.array([3, 1])], Y[:, :, :2]))
add("masked_scatter.out", (X, B, Y), (MATRIX, mask(5), X))
add("repeat_interleave.Tensor_out", (SMALL,), (np.array([2, 0, 1]), 3))

# Matrix products
add("mm.out", (MATRIX, floats(5, 3)), (I64, ints(5, 2)))
add("mm.out", (floats(2, 0), floats(0, 3)), in_runtime=False)
add("bmm.out", (X[0], floats(3, 5, 2)), (I32[0], ints(3, 5, 2, dtype="int32")))
add("addmm.out", (ROW, floats(3, 4), MATRIX), (floats(3, 1), floats(3, 4), MATRIX, 0.5, -2))
for p in (0.0, 1.0, 2.0, 2.5, np.inf):
    add("_cdist_forward.out", (X, floats(3, 2, 5), p, None))
    add("_pdist_forward.out", (MATRIX, p))

# Convolution and pooling
for groups, stride, padding, dilation in product((1, 2, 4), (1, 2, 3), (0, 2), (1, 2)):
    for x, window in (IMAGE, (3, 2)), (IMAGE[:, :, 0], (4,)):
        rank = len(window)
        steps = [stride, 2][:rank], [padding, 1][:rank], [dilation] * rank
        forward, backward = floats(8, 4 // groups, *window), floats(4, 3, *window)
        add(
            "convolution.out",
            (x, forward, floats(8) if padding else None, *steps, False, [0] * rank, groups),
            (x, backward, floats(3 * groups), *steps, True, [stride - 1, 1][:rank], groups),
        )
add("convolution.out", (IMAGE, floats(2, 4, 1, 1), None, [2], [3], [1], False, [0], 1))
for window, stride, padding, ceil in product(
    ([2, 2], [3, 4]), ([], [2, 3]), ([0, 0], [1, 1]), (0, 1)
):
    geometry = window, stride, padding
    add("avg_pool2d.out", *[(IMAGE, *geometry, bool(ceil), count) for count in (False, True)])
    add("max_pool2d_with_indices.out", (TIED, *geometry, [1, 1], bool(ceil)))
    add("max_pool2d_with_indices.out", (IMAGE[0], *geometry, [2, 1], bool(ceil)))
add("avg_pool2d.out", (IMAGE[0], [3], [2], [1], False, True, 5), (I64[None], [2, 2]))
add("max_pool2d_with_indices.out", (I8, [3], [1], [1]))
add("max_pool2d_with_indices.out", (ODD[None, ::-1], [2, 2], [1, 1]), as_in_torch=False)
add("_adaptive_avg_pool2d.out", (IMAGE, [1, 1]), (IMAGE, [3, 4]), (X[0], [6, 7]))

# Normalisation
for weight, bias in (floats(4), floats(4)), (None, None):
    for x in IMAGE, IMAGE[:, :, 0], IMAGE[0, :, :, 0].T:
        known = x, weight, bias, floats(4), abs(floats(4)) + 0.1
        add("_native_batch_norm_legit_no_training.out", (*known, 0.1, 1e-5))
        add("_native_batch_norm_legit.out", (*known, False, 0.1, 1e-3))
        add("_native_batch_norm_legit.no_stats_out", (x, weight, bias, True, 0.1, 1e-5))
    add("native_group_norm.out", *[(IMAGE, weight, bias, 2, 4, 63, n, 1e-5) for n in (1, 2, 4)])
add("native_layer_norm.out", (X, [5], ROW, -ROW, 1e-5), (X, [4, 5], MATRIX, None, 1e-3))

# Resizing
for size, factors in (
    *[(size, None) for size in ([14, 18], [10, 13], [3, 4], [1, 1], [7, 20], [21, 33])],
    *[(None, factors) for factors in ([2.0, 2.0], [1.7, 0.6])],
):
    add("upsample_nearest2d.vec_out", (IMAGE, size, factors))
    for align in (False, True):
        add("upsample_bilinear2d.vec_out", (IMAGE, size, align, factors))
        add("_upsample_bilinear2d_aa.out", (IMAGE, size or [11, 5], align, *(factors or [])))
add("upsample_nearest2d.vec_out", (I8.view("uint8"), [8, 7], None))
add("upsample_bilinear2d.vec_out", (I8.view("uint8"), [8, 10], False, None), as_in_torch=False)
for options in product(range(3), range(3), (False, True)):
    add("grid_sampler_2d.out", (IMAGE, floats(2, 5, 6, 2), *options))
