import numpy as np
import pytest

from npusim.functional.float_scaling import LARGEST_SUM, apply_float_factors, float_factors
from npusim.functional.recipe import Recipe, Workspace
from npusim.functional.scaling import Factors, apply_factors, apply_scale, factors_of
from npusim.program.operations import Rounding, Scale
from npusim.program.weights import ChannelScales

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


@pytest.mark.parametrize("low", [0, -128, -37])
@pytest.mark.parametrize("shifts", [(20, 36), (36, 43), (43, 63)])
def test_the_float_shortcut_equals_the_integers_around_every_step(shifts, low):
    random = np.random.default_rng(shifts[0] - low)
    channels = ChannelScales(
        random.integers(-(1 << 22), 1 << 22, 64),
        random.integers(1 << 30, 1 << 31, 64),
        random.integers(*shifts, 64),
    )
    factors = factors_of(Scale(rounding=Rounding.DOUBLE_SYMMETRIC), channels)
    halves = np.arange(low - 2, low + 258)[:, None] - 0.5
    steps = np.rint(halves * 2.0**channels.shift / channels.multiplier) - channels.bias
    nudge = np.rint(2.0**30 / channels.multiplier)
    near = [steps + side * nudge + by for side in (-1, 1) for by in (-1, 0, 1)]
    sums = np.concatenate(near).clip(-LARGEST_SUM, LARGEST_SUM)
    recipe = Recipe(Workspace({}))
    integers, floats = sums.astype(np.int64), np.zeros(sums.shape, np.uint8)
    apply_factors(recipe, integers, factors)
    apply_float_factors(
        recipe, sums.astype(np.float32), float_factors(factors, low, low + 255), floats
    )
    for call in recipe.calls:
        call()
    np.testing.assert_array_equal(floats, (integers - low).clip(0, 255))


def test_the_float_shortcut_is_declined_where_it_would_round_the_wrong_way():
    # x * multiplier is one short of a step, and that last bit is the 55th.
    x, shift = (1 << 24) - 1, 48
    multiplier = (1 << 30) + 1
    offset = (1 << shift) - 1 - x * multiplier % (1 << shift)
    factors = Factors(*np.array([[0], [multiplier], [shift], [offset], [0]]))
    assert float_factors(factors, 0, 255) is None
