"""Whole streams, with cycles derived by hand. Every latency is 4 unless a test says otherwise."""

from dataclasses import replace

import pytest

from npusim.timing.stream_timing import MACS, OUTPUT_UNIT, WAITING, bound
from tests.support.timing import FAST, LATENCY, Kernels

CHAINED = 2 << 14
COMPLETION, BETWEEN_JOBS = 96, 8
# A 2x2 pool to 4x4x16 on U55-128: 50 beats in, 16 microblocks, and 256 elements at 4 a cycle.
READ, POOL, OUTPUT = 50 + LATENCY, 16 * 4 + BETWEEN_JOBS, 64
ONE_POOL = READ + POOL + OUTPUT + LATENCY + COMPLETION
SLOW = replace(FAST, memory="slow", axi_port=1, beats_per_cycle=1 / 8)


def issued(stream):
    """When the parser is through: the first word's latency, and a cycle a word."""
    return LATENCY + stream.words


def test_a_stream_that_only_stops_takes_one_fetch():
    assert Kernels().cycles() == LATENCY + 1


def test_a_dma_takes_its_beats_and_both_latencies():
    stream = Kernels().dma((0, 0), (1, 0), 800)
    assert stream.cycles() == issued(stream) + 100 + 2 * LATENCY


def test_a_dma_goes_at_the_pace_of_its_slower_end():
    stream = Kernels().dma((0, 0), (1, 0), 800)
    slow_arena = replace(SLOW, axi_port=0)
    assert stream.cycles(FAST, SLOW) == stream.cycles(slow_arena) == issued(stream) + 808


def test_a_block_passes_through_input_macs_and_output_in_turn():
    stream = Kernels().pool((4, 4, 16))
    assert stream.cycles() == issued(stream) + ONE_POOL


def test_blocks_overlap_so_that_the_slowest_unit_sets_the_pace():
    stream = Kernels().pool((40, 4, 16), block=(4, 4, 16))
    assert stream.cycles() == issued(stream) + ONE_POOL + 9 * POOL


def test_a_slow_output_unit_stalls_the_macs_on_their_accumulators():
    stream = Kernels().conv((40, 4, 16), 8, block=(4, 4, 16))
    timing, shorter = stream.timing(), Kernels().conv((36, 4, 16), 8, block=(4, 4, 16)).timing()
    assert timing.active_cycles - shorter.active_cycles == 256 * 0.5
    more_stalls = timing.stall_cycles["accumulators"] - shorter.stall_cycles["accumulators"]
    assert more_stalls == 256 * 0.5 - POOL
    assert bound(timing.steps[0].busy_cycles, timing.active_cycles) == OUTPUT_UNIT


def test_blockdep_0_waits_for_the_kernel_before_and_blockdep_1_does_not():
    start = issued(Kernels().pool((4, 4, 16)))
    waiting = Kernels().pool((4, 4, 16)).set(BLOCKDEP=0).op("POOL")
    following = Kernels().pool((4, 4, 16)).set(BLOCKDEP=1).op("POOL")
    assert waiting.cycles() == start + 2 * ONE_POOL
    assert waiting.timing().stall_cycles["blockdep"] == ONE_POOL - 50
    assert following.cycles() == start + ONE_POOL + POOL


@pytest.mark.parametrize(
    "hindrance",
    [lambda stream: stream.set(AB_START=4), lambda stream: stream.op("KERNEL_WAIT", 0)],
    ids=["a new buffer layout", "a wait"],
)
def test_the_pipeline_drains_whatever_blockdep_says(hindrance):
    start = issued(Kernels().pool((4, 4, 16)))
    stream = hindrance(Kernels().pool((4, 4, 16)).set(BLOCKDEP=3)).op("POOL")
    assert 0 <= stream.cycles() - (start + 2 * ONE_POOL) <= 1  # one more word to parse


def test_a_dma_runs_beside_a_kernel_until_a_wait():
    def stream():
        return Kernels().dma((0, 0), (1, 1 << 18), 8000)

    beside, after = stream().pool((4, 4, 16)), stream().op("DMA_WAIT", 0).pool((4, 4, 16))
    assert beside.cycles(FAST, SLOW) == stream().cycles(FAST, SLOW)
    setup = Kernels().pool((4, 4, 16)).words
    assert after.cycles(FAST, SLOW) == stream().cycles(FAST, SLOW) + setup + ONE_POOL


def test_a_kernel_holds_up_later_commands_until_the_one_before_has_begun_its_last_job():
    def dma_start(rows):
        stream = Kernels().pool((rows, 4, 16), block=(4, 4, 16)).op("POOL")
        activities = stream.dma((0, 0), (1, 1 << 18), 80).timing().activities()
        return next(each.start for each in activities if each.name == "dma read")

    assert dma_start(80) - dma_start(40) == 10 * POOL


def test_weights_from_a_slow_memory_set_the_pace():
    stream = Kernels().conv((1, 1, 64), 1024, weight_bytes=65536, scale_bytes=0)
    timing = stream.timing(FAST, SLOW)
    output = 2 * 64 * 0.5
    assert timing.active_cycles == issued(stream) + 65536 + output + 2 * LATENCY + COMPLETION
    assert bound(timing.steps[0].busy_cycles, timing.active_cycles) == "slow"


def test_a_distant_memory_delivers_one_weight_buffer_in_a_round_trip():
    distant = replace(FAST, memory="distant", read_latency=992)

    def cycles(buffers):
        stream = Kernels().conv((1, 1, 8), 32, weight_bytes=2048 * buffers, scale_bytes=0)
        return stream.cycles(FAST, distant, weight_buffer_bytes=2048)

    assert cycles(30) - cycles(20) == 10 * (992 + 8)


def test_u85_starts_its_output_once_the_first_microblocks_have_left_the_macs():
    def cycles(streams_microblocks):
        stream = Kernels("ethos-u85-256").microblock(2, 2).pool((16, 4, 16), kernel=(4, 4))
        return stream.cycles(streams_microblocks=streams_microblocks)

    output = 16 * 4 * 16 // 4
    assert cycles(False) - cycles(True) == output * 15 / 16  # 8 rows of 2 microblocks in depth


def test_u85_fetches_a_fully_connected_layers_scales_beside_its_weights():
    distant = replace(FAST, memory="distant", read_latency=1000)

    def round_trips(**rules):
        stream = Kernels("ethos-u85-256").microblock(1, 4)
        stream.conv((1, 1, 256), 64, weight_bytes=8 * 2048, scale_bytes=10 * 256)
        return stream.cycles(FAST, distant, **rules) // 1000

    assert (round_trips(), round_trips(streams_microblocks=False)) == (10, 8 + 9)


def test_a_chain_is_one_step_whose_links_add_up_and_write_once():
    stream = Kernels("ethos-u85-256").add((8, 8, 16), ofm_flags=CHAINED)
    timing = stream.add((8, 8, 16), ifm_flags=CHAINED).timing()
    (step,) = timing.steps
    assert step.busy_cycles[OUTPUT_UNIT] == 2 * 1024 / 4
    assert [timing.traffic[0, writes].beats for writes in (False, True)] == [3 * 64, 64]


def test_a_short_run_does_not_depend_on_meeting_the_adapter_at_its_best():
    pulsed = replace(FAST, memory="pulsed", period=1000, open_cycles=600)
    stream = Kernels().dma((0, 0), (1, 0), 8 * 500)
    assert stream.cycles(FAST, pulsed) - stream.cycles() > 200


def test_the_busiest_unit_is_the_bound_unless_all_are_mostly_idle():
    assert bound({MACS: 60, OUTPUT_UNIT: 50}, 100) == MACS
    assert bound({MACS: 40, OUTPUT_UNIT: 30}, 100) == WAITING
