from itertools import groupby, product
from random import Random

import numpy as np
import pytest

from npusim.program.operands import FeatureMap, Tile
from npusim.timing.traffic import Box, TrafficMeter
from tests.support.timing import Kernels


def beats(timing, port=0, writes=False):
    return timing.traffic[port, writes].beats


def counted_byte_by_byte(fm, box, unit_bytes):
    size = fm.dtype.itemsize
    rows, columns = range(box.top, box.bottom), range(box.left, box.right)
    if fm.stride_brick:
        bricks = range(box.front // 16, (box.back + 15) // 16)
        starts = [y * fm.stride_y + z * fm.stride_brick for y, z in product(rows, bricks)]
        runs = [(start + box.left * fm.stride_x, len(columns) * 16 * size) for start in starts]
    elif box.back - box.front == fm.shape[2]:
        runs = [
            (y * fm.stride_y + box.left * fm.stride_x, len(columns) * fm.stride_x) for y in rows
        ]
    else:
        starts = [y * fm.stride_y + x * fm.stride_x for y, x in product(rows, columns)]
        runs = [(start + box.front * size, (box.back - box.front) * size) for start in starts]
    addresses = (range(fm.tiles[0].base + at, fm.tiles[0].base + at + n) for at, n in runs)
    return sum(len(list(groupby(byte // unit_bytes for byte in run))) for run in addresses)


@pytest.mark.parametrize("seed", range(60))
def test_a_run_costs_every_beat_and_burst_that_it_touches(seed):
    random = Random(seed)
    shape = height, width, depth = [
        random.randint(1, 9),
        random.randint(1, 9),
        random.randint(1, 50),
    ]
    dtype = np.dtype(random.choice(["i1", "i2"]))
    brick, bricks = 16 * dtype.itemsize, (depth + 15) // 16
    strides = random.choice(
        [
            (width * depth * dtype.itemsize, depth * dtype.itemsize, None),
            (width * brick * bricks, brick, width * brick),
        ]
    )
    tiles = (Tile(random.randrange(300), 0, 0, height, width),)
    fm = FeatureMap(tuple(shape), dtype, 0, 1, tiles, *strides)
    box = Box(*(edge for size in shape for edge in sorted(random.sample(range(size + 1), 2))))
    expected = tuple(counted_byte_by_byte(fm, box, unit_bytes) for unit_bytes in (16, 128))
    assert TrafficMeter(fm, 16, 128).measure(box) == expected


def test_every_block_reads_its_halo():
    timing = Kernels().pool((4, 4, 16), kernel=(3, 3), block=(2, 2, 16)).timing()
    assert beats(timing) == 4 * (4 * 4 * 16) // 8
    assert beats(timing, writes=True) == 4 * 4 * 16 // 8


def test_weights_and_scales_are_read_again_at_every_position():
    def constants(block):
        stream = Kernels().conv((4, 4, 32), 32, block=block, weight_bytes=800, scale_bytes=320)
        return beats(stream.timing(), port=1) - (stream.words + 2) // 2

    assert constants((4, 4, 16)) == 100 + 40
    assert constants((2, 2, 16)) == 4 * (100 + 40)


@pytest.mark.parametrize(("depth", "kernel", "reads"), [(64, 1, 1), (96, 1, 3), (32, 9, 3)])
def test_u55_keeps_two_slices_of_one_subkernel_for_the_next_channels(depth, kernel, reads):
    timing = Kernels().conv((1, 1, 48), depth, (1, kernel), block=(1, 2, 16)).timing()
    assert beats(timing) == reads * kernel * depth // 8


def test_u85_turns_round_and_finds_its_last_four_slices():
    stream = Kernels("ethos-u85-256").microblock(2, 2).conv((1, 1, 48), 384, block=(2, 2, 16))
    assert beats(stream.timing()) == (6 + 2 + 2) * 64 // 16


def test_u85_keeps_only_the_slices_that_fit():
    stream = Kernels("ethos-u85-256").microblock(2, 2).conv((10, 10, 32), 256, block=(10, 10, 16))
    assert beats(stream.timing()) == (4 + 2) * 6400 // 16  # 16 KiB hold two


@pytest.mark.parametrize(("npu", "rows"), [("ethos-u65-256", 11 + 5), ("ethos-u85-128", 13)])
def test_only_u85_reads_the_rows_of_two_subkernels_once(npu, rows):
    stream = Kernels(npu).pool((4, 1, 16), kernel=(10, 1))
    assert beats(stream.timing()) == rows
