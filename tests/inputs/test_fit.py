import numpy as np
import pytest

from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.errors import BadInput
from npusim.inputs import fit_array

TENSOR = Tensor("x", (1, 2, 3, 1), np.dtype("int8"), Quantization((0.5,), (-3,)))
STORED = np.int8([[-128, -1, 0], [1, 2, 127]])


def test_a_matching_array_is_returned_as_it_is():
    array = STORED.reshape(TENSOR.shape)
    assert fit_array(array, TENSOR) is array


@pytest.mark.parametrize("given", [STORED, STORED.ravel(), STORED.tolist(), STORED.astype(">i4")])
def test_axes_of_one_flat_arrays_and_wider_integers_are_accepted(given):
    np.testing.assert_array_equal(
        fit_array(given, TENSOR), STORED.reshape(TENSOR.shape), strict=True
    )


def test_floats_round_halves_away_from_zero_and_saturate():
    real = [0.25, -0.25, 1.25, 0.2, 1e300, -1e300]
    assert fit_array(real, TENSOR).ravel().tolist() == [-2, -4, 0, -3, 127, -128]


def test_per_axis_parameters_follow_their_axis():
    tensor = Tensor("x", (2, 2), np.dtype("int16"), Quantization((1.0, 0.5), (0, 10), axis=0))
    assert fit_array(np.full((2, 2), 4.0), tensor).tolist() == [[4, 4], [18, 18]]


def test_scalars_and_booleans_fit():
    assert fit_array(2.0, Tensor("x", (), np.dtype("int8"), TENSOR.quantization)) == 1
    assert fit_array([0, 1], Tensor("x", (2,), np.dtype("bool"))).tolist() == [False, True]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((2, 4), np.int8), r"int8 \[2, 4\].*'x' is int8 \[1, 2, 3, 1\]"),
        (STORED.T, r"int8 \[3, 2\].*\[1, 2, 3, 1\]; transpose"),
        (np.zeros(6, np.uint8), r"uint8 \[6\].*int8 \[1, 2, 3, 1\]"),
        (np.arange(6) * 40, "0 to 200 do not fit -128 to 127"),
        (np.full(6, np.nan), "NaN"),
        (np.full(6, -np.inf), "infinity"),
        (np.zeros(6, complex), "complex128"),
        ([[1], [2, 3]], "no regular array"),
        (None, "got NoneType"),
    ],
)
def test_a_wrong_shape_or_type_is_named(given, message):
    with pytest.raises(BadInput, match=message):
        fit_array(given, TENSOR)


def test_fractions_are_refused_where_there_is_no_scale():
    with pytest.raises(BadInput, match="no scale"):
        fit_array([0.5], Tensor("x", (1,), np.dtype("int8")))
