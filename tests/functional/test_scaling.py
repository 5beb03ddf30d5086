import numpy as np
import pytest

from npusim.functional.recipe import Recipe, Workspace
from npusim.functional.scaling import apply_scale
from npusim.program.operations import Rounding, Scale

EDGES = sorted(
    {sign * (1 << n) + step for n in range(31) for sign in (1, -1) for step in (-1, 0, 1)}
)


def scaled(values, scale):
    recipe, array = Recipe(Workspace({})), np.array(values, np.int64)
    apply_scale(recipe, array, scale)
    for call in recipe.calls:
        call()
    return array.tolist()


def as_tflite(x, multiplier, shift):
    """A rounding doubling high multiply, then a shift that rounds halves away from zero."""
    high = (x * multiplier + (1 << 30)) >> 31
    half = (1 << shift - 31) >> 1
    return (high + half) >> shift - 31 if high >= 0 else -((half - high) >> shift - 31)


def in_python(x, multiplier, shift, rounding):
    quotient, remainder = divmod(x * multiplier, 1 << shift)
    twice, whole = 2 * remainder, 1 << shift
    return (
        quotient
        + {
            Rounding.FLOOR: False,
            Rounding.TOWARD_ZERO: x < 0 < remainder,
            Rounding.NATURAL: twice >= whole,
            Rounding.SYMMETRIC: twice > whole or (twice == whole and x > 0),
        }[rounding]
    )


@pytest.mark.parametrize("shift", [31, 32, 33, 38, 47, 62])
@pytest.mark.parametrize("multiplier", [1 << 30, (1 << 31) - 1, 1518500250, 3 << 29])
def test_double_rounding_is_tflites(multiplier, shift):
    values = EDGES + np.random.default_rng(shift).integers(-(1 << 20), 1 << 20, 500).tolist()
    expected = [as_tflite(x, multiplier, shift) for x in values]
    assert scaled(values, Scale(multiplier, shift, Rounding.DOUBLE_SYMMETRIC)) == expected


@pytest.mark.parametrize(("left_shift", "largest"), [(20, 255), (15, 32767)])
def test_a_pre_shift_moves_the_first_rounding_as_tflites_add_does(left_shift, largest):
    values = list(range(-largest, largest + 1, largest // 255))
    for multiplier in np.random.default_rng(0).integers(1 << 30, 1 << 31, 20).tolist():
        for shift in (31, 32, 35):
            scale = Scale(multiplier, shift - left_shift, Rounding.DOUBLE_SYMMETRIC, left_shift)
            expected = [as_tflite(x << left_shift, multiplier, shift) for x in values]
            assert scaled(values, scale) == expected


@pytest.mark.parametrize(
    "rounding", [Rounding.FLOOR, Rounding.TOWARD_ZERO, Rounding.NATURAL, Rounding.SYMMETRIC]
)
def test_single_roundings_equal_plain_integers(rounding):
    for multiplier in (0, 1, 3, 48, 1 << 30, 1518500249):
        for shift in (0, 1, 4, 31, 45):
            expected = [in_python(x, multiplier, shift, rounding) for x in EDGES]
            assert scaled(EDGES, Scale(multiplier, shift, rounding)) == expected
