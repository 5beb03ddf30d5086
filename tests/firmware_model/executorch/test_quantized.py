"""The `quantized_decomposed` and `cortex_m` kernels, on worked values and on damaged arguments."""

import numpy as np
import pytest

from firmware_model.executorch.operators import cortex_m, kernel_for, quantized
from firmware_model.executorch.operators.kernel import Effort
from tests.firmware_model.executorch.quantized_cases import (
    CORTEX_M,
    QUANTIZED,
    SCRATCH,
    Draw,
    cases,
    channels_last,
    linear,
)

HALF = 2**30  # a multiplier of one half
LIBRARIES = ("quantized_decomposed", "cortex_m")


def int8(values):
    return np.array(values, np.int8)


def int32(*values):
    return np.array(values, np.int32)


def image(*shape):
    return channels_last(np.zeros(shape, np.int8))


def run(name, *arguments):
    library = "" if "::" in name else "cortex_m::"
    kernel_for(f"{library}{name}.out").compute(*arguments)
    return arguments[-1].tolist()


def test_every_kernel_has_seeded_cases():
    assert set(quantized.KERNELS) == set(QUANTIZED)
    assert set(cortex_m.KERNELS) == set(CORTEX_M)


@pytest.mark.parametrize("library", LIBRARIES)
def test_quantising_rounds_halves_to_even_and_saturates(library):
    real = np.array([0.25, 0.75, -0.25, -0.75, 1e30, -np.inf, np.nan], np.float32)
    steps = run(f"{library}::quantize_per_tensor", real, 0.5, 3, -127, 127, 1, int8([0] * 7))
    assert steps == [3, 5, 3, 1, 127, -127, 3]


def test_quantising_saturates_at_the_ends_of_int32():
    real, limits = np.array([3e9, -3e9], np.float32), [2**31 - 1, -(2**31)]
    name = "quantized_decomposed::quantize_per_tensor"
    assert run(name, real, 1.0, 0, *limits[::-1], 3, int32(0, 0)) == limits


@pytest.mark.parametrize("library", LIBRARIES)
def test_dequantising_does_not_wrap(library):
    arguments = int8([-128, 127]), 0.5, 100, -128, 127, 1, np.zeros(2, np.float32)
    assert run(f"{library}::dequantize_per_tensor", *arguments) == [-114, 13.5]


@pytest.mark.parametrize(("bits", "expected"), [("4bit", [3, -2]), ("2bit", [-1, -0.5, 0, 0.5])])
def test_an_embedding_unpacks_a_byte(bits, expected):
    table, scales = np.array([[0], [0b11100100]], np.uint8), np.array([9, 0.5], np.float32)
    out = np.zeros((1, len(expected)), np.float32)
    name = f"quantized_decomposed::embedding_{bits}"
    assert run(name, table, scales, None, -8, 7, np.array([1]), out) == [expected]
    with pytest.raises(ValueError, match="outside its table"):
        run(name, table, scales, None, -8, 7, np.array([-1]), out)


def test_chosen_parameters_spread_the_range_over_the_integers():
    scale, zero_point = np.zeros(1), np.zeros(1, np.int64)
    kernel = kernel_for("quantized_decomposed::choose_qparams.Tensor_out")
    kernel.compute(np.array([-10, 500], np.float32), -128, 127, 1e-5, 1, scale, zero_point)
    assert (scale.item(), zero_point.item()) == (2, -123)


def test_a_product_is_rounded_twice():
    """A quarter of 5 becomes 2.5, then 3, then 1.5 and at last 2."""
    a, b = int8([5, -5, 127]), int8([1, 1, 127])
    assert run("quantized_mul", a, 0, b, 0, 0, HALF, -1, a * 0) == [2, -1, 127]


def test_a_quotient_rounds_halves_away_from_zero_and_is_zero_without_a_divisor():
    a, b = int8([5, -5, 9]), int8([3, 3, 1])
    assert run("quantized_div", a, 0, b, 1, 10, 1.0, a * 0) == [13, 7, 10]


def test_softmax_equals_cmsis_nn():
    """The expected values are those of `arm_softmax_s8`, built for a Cortex-M55."""
    logits = int8([[-128, -20, 0, 37, 90, 127], [5, 5, 4, 3, -60, 6]])
    assert run("softmax", logits, -1, 0, -128, 1717986918, 21, -992, logits * 0) == [
        [-128, -124, -121, -111, -63, 35],
        [-78, -78, -80, -81, -118, -77],
    ]
    assert run("softmax", logits, -1, 0, -128, 1717986918, 25, -62, logits * 0) == [
        [-128, -128, -128, -128, -128, 127],
        [-72, -72, -91, -103, -128, -45],
    ]


def test_an_average_leaves_the_padding_out_and_rounds_halves_away_from_zero():
    row = int8([[[[2, 3, -2, -3, 7]]]])
    settings = [1, 2], [1, 2]
    unused = 1, HALF, 0, SCRATCH
    pool = "quantized_avg_pool2d"
    assert run(pool, row, *settings, [0, 0], True, *unused, image(1, 1, 1, 3)) == [[[[3, -3, 7]]]]
    assert run(pool, row, *settings, [0, 1], False, *unused, image(1, 1, 1, 3)) == [[[[2, 1, 2]]]]


def test_a_convolution_pads_with_the_zero_point():
    row, weights = int8([[[[11, 12, 13]]]]), int8([1, 10, 100]).reshape(1, 1, 3, 1)
    settings = [1, 1], [0, 1], [1, 1], -10, -100, int32(HALF), int32(0), -128, 127, SCRATCH
    arguments = row, weights, int32(2), *settings, image(1, 1, 1, 3)
    # The sums are 212, 323 and 34.
    assert run("quantized_conv2d", *arguments) == [[[[6, 62, -83]]]]
    assert kernel_for("cortex_m::quantized_conv2d.out").effort(*arguments) == Effort(3, 9, 3, 7)


def test_a_transposed_convolution_spreads_each_pixel_over_its_kernel():
    row, weights = int8([[[[2, 20]]]]), int8([1, 2, 3]).reshape(1, 1, 3, 1)
    settings = [1, 2], [0, 0], [0, 0], [1, 1], 0, 0, int32(HALF), int32(0), -128, 127
    arguments = row, weights, None, *settings, SCRATCH, SCRATCH, image(1, 1, 1, 5)
    assert run("quantized_transpose_conv2d", *arguments) == [[[[1, 2, 13, 20, 30]]]]


def test_a_linear_layer_is_the_same_in_the_exports_for_helium_and_for_other_cores():
    for seed in range(10):
        helium, plain = (run("quantized_linear", *linear(Draw(seed), h)) for h in (True, False))
        assert helium == plain


def test_a_kernel_that_ignores_dim_order_reads_the_bytes_as_they_lie():
    source = channels_last(int8(range(4)).reshape(1, 2, 1, 2))
    out = np.zeros(source.shape, np.float32)
    run("dequantize_per_tensor", source, 1.0, 0, -128, 127, 1, out)
    assert out.ravel().tolist() == [0, 2, 1, 3]


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("quantized_conv2d", 1),
        ("quantized_depthwise_conv2d", 1),
        ("quantized_transpose_conv2d", 2),
        ("quantized_avg_pool2d", 1),
        ("quantized_batch_matmul", 1),
        ("quantized_add", 2),
    ],
)
def test_the_shorter_argument_list_of_an_earlier_release_gives_the_same_values(name, left_out):
    ((*arguments, out),) = cases(f"cortex_m::{name}.out", 1)
    if name == "quantized_add":
        arguments[-2:] = -128, 127
    earlier = run(name, *arguments[:-left_out], np.zeros_like(out))
    assert earlier == run(name, *arguments, out)


_SCALING = 0, 0, int32(HALF, HALF), int32(0, 0), -128, 127, SCRATCH
_WINDOW = [1, 1], [0, 0], [1, 1]


@pytest.mark.parametrize(
    ("name", "arguments", "fault"),
    [
        ("minimum", (image(1, 2, 2, 2), image(1, 2, 1, 1), image(1, 2, 2, 2)), "misreads"),
        ("transpose", (int8([[1, 2]] * 2), [0, 1], int8([[0, 0]] * 2)), "swaps"),
        (
            "quantized_conv2d",
            (image(1, 2, 2, 2), int8([[[[1]]]] * 2), None, *_WINDOW, *_SCALING, image(1, 2, 2, 2)),
            "needs a bias",
        ),
        (
            "quantized_transpose_conv2d",
            (
                *(image(1, 1, 2, 2), image(2, 1, 1, 1), None, [2, 2], [0, 0], [0, 0], [1, 1]),
                *(*_SCALING, SCRATCH, image(1, 2, 3, 3)),
            ),
            "gets it wrong",
        ),
    ],
)
def test_what_cmsis_nn_gets_wrong_is_refused(name, arguments, fault):
    with pytest.raises(ValueError, match=fault):
        run(name, *arguments)


@pytest.mark.parametrize("name", QUANTIZED | CORTEX_M)
def test_an_unknown_argument_list_or_a_wrong_output_is_refused(name):
    kernel, ((*arguments, out),) = kernel_for(name), cases(name, 1)
    kernel.compute(*arguments, out)
    with pytest.raises(ValueError, match="arguments"):
        kernel.compute(*arguments, 0, 0, out)
    with pytest.raises(ValueError, match=r"shape|scales|channels-last"):
        kernel.compute(*arguments, np.concatenate([out] * 2, -1) if out.ndim else out[None])


@pytest.mark.parametrize("name", QUANTIZED | CORTEX_M)
def test_a_wild_argument_raises_nothing_but_a_value_error(name):
    most = 2**31 - 1
    wild = [None, "", 0, -1, most, -most, 2**62, np.nan, [], [0, 0], [most] * 2, [most] * 4]
    wild += [int8(1), int8([]), image(1, 0, 1, 1), np.ones((2, 2), np.float32), np.array([most])]
    kernel, (arguments,) = kernel_for(name), cases(name, 1)
    refused = 0
    for position in range(len(arguments)):
        for value in wild:
            damaged = [*arguments[:position], value, *arguments[position + 1 :]]
            try:
                if kernel.effort:
                    kernel.effort(*damaged)
                kernel.compute(*damaged)
            except ValueError:
                refused += 1
    assert refused > len(arguments) * len(wild) / 2
