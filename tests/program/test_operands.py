import numpy as np
import pytest

from npusim.program.operands import BRICK_DEPTH, FeatureMap, Tile


@pytest.mark.parametrize("depth", [1, 16, 17, 32, 37])
@pytest.mark.parametrize("stride_brick", [96, -96, 0, -5])
def test_a_span_runs_from_the_lowest_byte_to_the_highest(depth, stride_brick):
    tile = Tile(5000, 0, 0, 2, 3)
    fm = FeatureMap((2, 3, depth), np.dtype("i2"), 0, 1, (tile,), -300, 32, stride_brick)
    y, x, channel = np.indices(fm.shape)
    starts = 5000 - 300 * y + 32 * x + channel // BRICK_DEPTH * stride_brick
    starts += 2 * (channel % BRICK_DEPTH)
    [span] = fm.spans()
    assert (span.offset, span.end) == (starts.min(), starts.max() + 2)
