"""The portable operators on values that are worked out by hand, which needs no PyTorch."""

import numpy as np
import pytest

import npusim
from firmware_model.executorch.operators.kernel import Effort
from firmware_model.executorch.operators.portable import KERNELS
from tests.support.portable_cases import CASES
from tests.support.pte import Pte


def f32(values):
    return np.array(values, "float32")


def i32(values):
    return np.array(values, "int32")


def run(name, *arguments):
    KERNELS[f"aten::{name}"].compute(*arguments)


SQUARE = f32([[[[1, 2, 3], [4, 5, 6], [7, 8, 9]]]])
LINE, TAPS = f32([[[1, 2, 3]]]), f32([[[1, 10]]])
WORKED = [
    ("add.out", (np.int8([127, 1]), np.int8([1]), 2), np.int8([-127, 3])),
    ("mul.Scalar_out", (i32([1, 3]), 0.5), f32([0.5, 1.5])),
    ("div.out_mode", (i32([7, -7]), i32(2), "floor"), i32([3, -4])),
    ("div.out_mode", (i32([7, -7]), i32(2), "trunc"), i32([3, -3])),
    ("remainder.Scalar_out", (f32([7, -7]), 3), f32([1, 2])),
    ("remainder.Scalar_out", (i32([7, -7]), 3), i32([1, -1])),
    ("eq.Scalar_out", (f32([0.1, 0.2]), 0.1), np.array([True, False])),
    ("round.out", (f32([0.5, 1.5, -2.5]),), f32([0, 2, -2])),
    ("_softmax.out", (f32([1000, 1000, -np.inf]), -1, False), f32([0.5, 0.5, 0])),
    ("argmax.out", (f32([[1, 5, 5], [2, np.nan, 9]]), -1, False), np.int64([1, 1])),
    ("mean.out", (SQUARE, [], False, None), f32(5)),
    ("addmm.out", (f32([1]), f32([[1, 2]]), f32([[3], [4]]), 2, 10), f32([[112]])),
    ("convolution.out", (LINE, TAPS, None, [2], [1], [1], False, [0], 1), f32([[[10, 32]]])),
    ("convolution.out", (LINE, TAPS, None, [2], [1], [1], True, [0], 1), f32([[[10, 2, 20, 3]]])),
    ("avg_pool2d.out", (SQUARE, [2], [], [0], True, True, None), f32([[[[3, 4.5], [7.5, 9]]]])),
    ("upsample_bilinear2d.vec_out", (TAPS[None], [1, 4], True, None), f32([[[[1, 4, 7, 10]]]])),
    ("reflection_pad1d.out", (LINE, [2, 1]), f32([[[3, 2, 1, 2, 3, 2]]])),
    ("gather.out", (SQUARE[0, 0], 1, np.int64([[2], [0]]), False), f32([[3], [4]])),
]


def test_every_kernel_has_a_case():
    assert {case.name for case in CASES} == set(KERNELS)


@pytest.mark.parametrize(("name", "inputs", "expected"), WORKED)
def test_worked_values_reach_a_strided_output(name, inputs, expected):
    out = np.zeros((*expected.shape, 2), expected.dtype)[..., 0]
    run(name, *inputs, out)
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@pytest.mark.parametrize(("name", "inputs", "expected"), WORKED)
def test_a_result_is_not_broadcast_to_its_output(name, inputs, expected):
    with pytest.raises(ValueError):
        run(name, *inputs, np.stack([expected, expected]))


def test_outputs_may_lie_over_the_input():
    memory = np.arange(8, dtype="float32")
    run("split_copy.Tensor_out", memory, 4, 0, [memory[4:], memory[:4]])
    assert memory.tolist() == [4, 5, 6, 7, 0, 1, 2, 3]
    run("slice_copy.Tensor_out", memory, 0, None, None, 2, memory[2:6])
    assert memory[2:6].tolist() == [4, 6, 0, 2]


def test_a_max_pool_points_at_the_first_of_equal_elements():
    out, indices = np.zeros((1, 1, 2), "float32"), np.zeros((1, 1, 2), "int64")
    x = f32([[[0, 7, 1], [7, 2, 8]]])
    run("max_pool2d_with_indices.out", x, [2], [1], [0], [1], False, out, indices)
    assert (out.tolist(), indices.tolist()) == ([[[7, 8]]], [[[1, 5]]])


def test_topk_counts_nan_as_the_largest():
    values, indices = np.zeros(3, "float32"), np.zeros(3, "int64")
    run("topk.values", f32([1, np.nan, 3, np.inf]), 3, -1, True, True, values, indices)
    assert indices.tolist() == [1, 3, 2]


@pytest.mark.parametrize(
    ("name", "inputs", "complaint"),
    [
        ("index_select.out", (SQUARE, 3, np.int64([0, 1, 3])), "index 3 is outside"),
        ("index_select.out", (SQUARE, 3, np.int64([0, 1, -1])), "index -1 is outside"),
        ("floor_divide.out", (SQUARE.astype(int), np.array(0)), "by zero"),
        ("constant_pad_nd.out", (SQUARE, [2**40, 0], 0), "shape"),
        ("repeat.out", (SQUARE, [2**30] * 4), "shape"),
        ("as_strided_copy.out", (SQUARE, [1, 1, 3, 3], [0, 0, 2**40, 1], 0), "outside its input"),
        ("avg_pool2d.out", (SQUARE, [2**30], [1], [2**29], False, True, None), "windows"),
        ("_softmax.out", (SQUARE, None, False), "do not fit"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(name, inputs, complaint):
    with pytest.raises(ValueError, match=complaint):
        run(name, *inputs, np.zeros_like(SQUARE))


def test_a_convolution_counts_the_macs_of_one_group():
    x, weight, out = np.zeros((1, 4, 5, 5)), np.zeros((6, 2, 3, 3), "f"), np.zeros((1, 6, 3, 3))
    effort = KERNELS["aten::convolution.out"].effort(x, weight, None, [1], [0], [1], 0, [0], 2, out)
    assert effort == Effort(54, macs=54 * 18, window=9, weight_bytes=432)


@pytest.mark.parametrize(
    ("shape", "dim", "is_wrong"),
    [((2, 3, 4, 5), 1, True), ((2, 3, 4, 5), 0, False), ((2, 3, 1, 1), 1, False)],
)
def test_check_fails_where_executorch_misreads_channels_last(tmp_path, shape, dim, is_wrong):
    pte = Pte()
    x, y = (pte.tensor(shape, "float32", (0, 2, 3, 1)) for _ in range(2))
    pte.call("aten::_softmax.out", x, pte.number(dim), pte.number(False), y)
    path = tmp_path / "softmax.pte"
    path.write_bytes(pte.write([x], [y]))
    checked = npusim.check(path, npu="none")
    assert checked.passed != is_wrong
    assert any("gives wrong values" in f.detail for f in checked.findings) == is_wrong
