"""Each unit's own cycles, derived by hand from its step rule."""

import pytest

from npusim.timing.stream_timing import MACS, OUTPUT_UNIT, WEIGHT_DECODER
from tests.support.timing import Kernels

SPARSE, FAST_FORMAT = 1 << 4, 1


def u55():
    return Kernels("ethos-u55-128")  # microblocks of 1x2x8


def u85():
    return Kernels("ethos-u85-1024").microblock(2, 4)  # 2x4x16


def busy(stream, unit):
    return sum(step.busy_cycles[unit] for step in stream.timing().steps)


@pytest.mark.parametrize(
    ("layer", "cycles"),
    [
        ({"depth": 64}, 4 + 4),
        ({"depth": 40}, 4 + 4),  # a short slice takes a whole step
        ({"depth": 32, "kernel": (3, 3)}, 9 * 4),
        ({"depth": 32, "kernel": (3, 3), "stride": 2, "dilation": 2}, 9 * 4),
        ({"depth": 32, "dtype": "int16"}, 4 + 4),
        ({"depth": 3, "kernel": (3, 3), "part_kernel": True}, 3 * 4),
        ({"depth": 24, "kernel": (1, 10), "part_kernel": True}, 3 * (2 + 1) * 4),
        ({"depth": 8, "kernel": (3, 3), "part_kernel": True, "dtype": "int16"}, 5 * 4),
        ({"kernel": (3, 3)}, 3 * 4),
        ({"kernel": (3, 3), "dtype": "int16"}, 3 * 8),
    ],
)
def test_u55_takes_four_cycles_a_step_for_each_microblock(layer, cycles):
    assert busy(u55().conv((3, 3, 20), **layer), MACS) == 3 * 2 * 3 * cycles


@pytest.mark.parametrize(
    ("layer", "cycles"),
    [
        ({"depth": 128}, 8 + 8),
        ({"depth": 112}, 8 + 6),
        ({"depth": 104}, 8 + 6),  # whole bricks
        ({"depth": 72}, 8 + 4),  # no step is shorter
        ({"depth": 64, "dtype": "int16"}, 16),
        ({"depth": 32, "part_kernel": True}, 4 + 4),
        ({"depth": 16, "kernel": (3, 3), "part_kernel": True}, 10 + 8),
        ({"depth": 3, "kernel": (3, 3), "part_kernel": True}, 5 + 4),
        ({"depth": 16, "kernel": (1, 11), "part_kernel": True}, (10 + 6) + 6),
        ({"kernel": (3, 3)}, 9),
        ({"kernel": (5, 5)}, 25),
        ({"kernel": (1, 12)}, 8 + 4),
    ],
)
def test_u85_steps_last_as_long_as_their_taps_and_channels(layer, cycles):
    assert busy(u85().conv((3, 5, 20), **layer), MACS) == 2 * 2 * 2 * cycles


def test_sparse_weights_halve_the_time():
    dense, sparse = (u85().set(WEIGHT_FORMAT=f).conv((2, 4, 16), 256) for f in (0, SPARSE))
    assert (busy(dense, MACS), busy(sparse, MACS)) == (32, 16)


@pytest.mark.parametrize(("kernel", "cycles"), [((1, 1), 4), ((3, 3), 9), ((9, 9), 64 + 8 + 8 + 4)])
def test_pooling_takes_a_cycle_a_tap_and_four_at_least(kernel, cycles):
    assert busy(u85().pool((2, 4, 16), kernel), MACS) == cycles


def test_a_square_microblock_lies_flat_on_one_row():
    def cycles(shape):
        return busy(Kernels("ethos-u55-256").conv(shape, 32), MACS)

    assert (cycles((1, 16, 8)), cycles((16, 1, 8))) == (4 * 4, 8 * 4)


def test_two_cores_halve_the_channels():
    one, two = (Kernels(f"ethos-u65-{macs}").conv((2, 2, 64), 32) for macs in (256, 512))
    assert (busy(one, MACS), busy(two, MACS)) == (8 * 4, 4 * 4)


def test_u55_decodes_eight_weights_a_cycle_padding_included():
    assert busy(u55().conv((1, 1, 60), 250), WEIGHT_DECODER) == 64 * 256 / 8


@pytest.mark.parametrize(
    ("weight_format", "weight_bytes", "cycles"),
    [
        (0, 16384, 16384 / (4 * 8)),
        (0, 8192, 16384 / (4 * 8)),
        (0, 7168, 16384 / (4 * 11.75)),  # Vela's rate for 56.25% of zeros
        (0, 1024, 16384 / 64),
        (FAST_FORMAT, 16384, 16384 / 32),
        (FAST_FORMAT, 8192, 16384 / 64),
    ],
)
def test_u85_decodes_short_streams_faster(weight_format, weight_bytes, cycles):
    stream = u85().set(WEIGHT_FORMAT=weight_format).conv((1, 1, 64), 256, weight_bytes=weight_bytes)
    assert busy(stream, WEIGHT_DECODER) == pytest.approx(cycles)


def test_the_output_unit_works_on_whole_microblocks_after_the_macs():
    assert busy(u55().conv((3, 3, 20), 8), OUTPUT_UNIT) == 3 * 4 * 24 * 0.5
    assert busy(u55().pool((3, 3, 20)), OUTPUT_UNIT) == 3 * 4 * 24 * 0.25
    assert busy(u55().add((3, 3, 20)), OUTPUT_UNIT) == 3 * 3 * 24 * 1


def test_a_large_u85_outputs_a_brick_a_cycle_and_pixels_in_pairs():
    assert busy(u85().conv((3, 5, 20), 8), OUTPUT_UNIT) == 3 * 6 * 2
    assert busy(u85().add((3, 5, 20)), OUTPUT_UNIT) == 3 * 5 * 2
