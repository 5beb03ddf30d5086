import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.program.operands import FeatureMap, Span, Tile
from npusim.simulator.findings.footprint import overlap
from npusim.simulator.findings.hazards import hazards_in
from tests.support.streams import Stream

SHAPE, TABLES = (2, 2, 16), 0x103


def pool(stream, source, target):
    return stream.feature_map("IFM", SHAPE, source).feature_map("OFM", SHAPE, target).op("POOL")


def fetch(stream, target):
    return stream.dma((0, 0), (1, target), 64)


def races(stream):
    return [hazard.how.split()[0] for hazard in hazards_in(stream.stop().program())]


def test_a_kernel_must_wait_for_the_dma_that_feeds_it():
    assert races(pool(fetch(Stream(), 0), 0, 64)) == ["reads"]
    assert races(pool(fetch(Stream(), 0).op("DMA_WAIT"), 0, 64)) == []
    assert races(pool(fetch(Stream(), 128), 0, 64)) == []


@pytest.mark.parametrize("target", [0, 64])
def test_a_dma_must_wait_for_the_kernel_whose_memory_it_overwrites(target):
    assert races(fetch(pool(Stream(), 0, 64), target)) == ["overwrites"]
    assert races(fetch(pool(Stream(), 0, 64).op("KERNEL_WAIT"), target)) == []


def test_a_dma_must_wait_for_the_kernel_whose_result_it_copies():
    assert races(pool(Stream(), 0, 64).dma((1, 64), (1, 128), 64)) == ["reads"]
    assert races(pool(Stream(), 0, 64).dma((1, 0), (1, 128), 64)) == []


@pytest.mark.parametrize(
    ("npu", "depth"), [("ethos-u55-128", 1), ("ethos-u65-256", 2), ("ethos-u85-256", 4)]
)
def test_a_full_queue_retires_its_oldest_dma(npu, depth):
    def after(later_dmas, wait=None):
        stream = fetch(Stream(npu), 0)
        for _ in range(later_dmas):
            fetch(stream, 128)
        return races(pool(stream if wait is None else stream.op("DMA_WAIT", wait), 0, 64))

    assert (after(depth - 1), after(depth)) == (["reads"], [])
    assert after(depth - 1, wait=depth - 1) == []


def test_only_the_last_two_kernels_can_be_running():
    assert races(fetch(pool(pool(Stream(), 0, 64), 128, 192), 0)) == ["overwrites"]
    assert races(fetch(pool(pool(Stream(), 0, 64), 128, 192).op("KERNEL_WAIT", 1), 0)) == []
    assert races(fetch(pool(pool(pool(Stream(), 0, 64), 128, 192), 128, 192), 0)) == []


def test_a_chain_counts_as_one_kernel():
    stream, chained = pool(Stream("ethos-u85-256"), 0, 64), 2 << 14
    stream.feature_map("IFM", SHAPE, 128).feature_map("OFM", SHAPE, 0, flags=chained).op("POOL")
    stream.feature_map("IFM", SHAPE, 0, flags=chained).feature_map("OFM", SHAPE, 192)
    assert races(fetch(stream.op("ELEMENTWISE", 6), 0)) == ["overwrites"]


def test_a_table_is_not_replaced_while_it_is_in_use():
    def reloading(slot):
        stream = pool(Stream().set(ACTIVATION=16), 0, 64)
        return races(stream.dma((0, 0), (TABLES, stream.spec.table_offset + 256 * slot), 256))

    assert (reloading(0), reloading(1)) == (["overwrites"], [])


@pytest.mark.parametrize(("npu", "found"), [("ethos-u55-64", 1), ("ethos-u55-128", 0)])
def test_small_npus_keep_their_buffers_where_the_tables_go(npu, found):
    stream = pool(Stream(npu), 0, 64)
    assert len(races(stream.dma((0, 0), (TABLES, stream.spec.table_offset), 256))) == found


def test_a_race_across_a_loops_back_edge_is_found():
    stream = fetch(pool(Stream("ethos-u85-256"), 0, 64).op("KERNEL_WAIT"), 0)
    assert races(stream.emit("OP_BRANCH", 1 << 32)) == ["reads"]


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 20)),
    st.tuples(st.integers(-60, 60), st.integers(-40, 40), st.none() | st.integers(0, 90)),
    st.integers(150, 500),
    st.integers(1, 8),
)
def test_overlap_is_exact_for_any_strides(shape, strides, offset, size):
    feature_map = FeatureMap(shape, np.dtype("i1"), 0, 1, (Tile(300, 0, 0, *shape[:2]),), *strides)
    down, across, brick = strides
    touched = {
        300 + y * down + x * across + (c if brick is None else c // 16 * brick + c % 16)
        for y, x, c in np.ndindex(shape)
    }
    expected = bool(touched.intersection(range(offset, offset + size)))
    span = Span(1, offset, size)
    assert overlap(feature_map, span) == overlap(span, feature_map) == expected
