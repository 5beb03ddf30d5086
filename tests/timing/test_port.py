from dataclasses import replace
from math import inf

import pytest
import simpy

from npusim.timing.port import Flow, Port, PortTiming

BUS = PortTiming("memory", 0, 1.0, 24, 24, inf, inf, inf)


def flow(timing, writes=False, burst_beats=8, window_beats=inf, pace=inf):
    return Flow(timing, writes, burst_beats, window_beats, pace)


def ends(timing, *transfers, phase=0):
    """Each transfer is (start, flow, beats)."""
    env = simpy.Environment()
    port = Port(env, timing, phase)

    def move(start, its_flow, beats):
        yield env.timeout(start)
        yield port.transfer(its_flow, beats)
        return env.now

    processes = [env.process(move(*transfer)) for transfer in transfers]
    env.run()
    return pytest.approx([process.value for process in processes])


def test_a_free_bus_moves_a_beat_a_cycle_and_the_data_arrive_a_latency_later():
    assert ends(BUS, (10, flow(BUS), 100)) == [110]
    assert flow(BUS).tail_cycles(100) == 24


def test_two_reads_in_flight_move_two_bursts_in_a_round_trip():
    timing = replace(BUS, max_reads=2)
    assert ends(timing, (0, flow(timing), 160)) == [10 * (24 + 8)]


def test_a_single_burst_takes_one_latency_however_few_may_be_in_flight():
    for slots in (1, 2, 64):
        timing = replace(BUS, max_reads=slots)
        served = 8 / flow(timing).limit
        assert served + flow(timing).tail_cycles(8) == pytest.approx(24 + 8)


def test_a_channel_has_no_more_in_flight_than_its_buffer_holds():
    assert ends(BUS, (0, flow(BUS, window_beats=8), 80)) == [10 * (24 + 8)]


@pytest.mark.parametrize(("beats", "waves", "last_wave"), [(16, 1, 16), (20, 2, 4), (48, 3, 16)])
def test_the_last_wave_of_requests_takes_a_whole_round_trip(beats, waves, last_wave):
    narrow = flow(replace(BUS, read_latency=996), burst_beats=4, window_beats=16)
    arrival = beats / narrow.limit + narrow.tail_cycles(beats)
    assert arrival == pytest.approx((waves - 1) * 1000 + 996 + last_wave, abs=12)


@pytest.mark.parametrize("writes", [False, True])
def test_flows_take_turns_burst_by_burst(writes):
    long_bursts, short_bursts = (flow(BUS, writes, burst_beats) for burst_beats in (6, 2))
    assert ends(BUS, (0, long_bursts, 60), (0, short_bursts, 60)) == [80, 120]


def test_a_small_buffer_waits_behind_a_large_one_on_a_full_read_bus():
    large, small = flow(BUS, window_beats=240), flow(BUS, window_beats=16)
    assert ends(BUS, (0, large, 2400), (0, small, 160)) == [10 * 256, 10 * 256]


def test_reads_and_writes_take_turns_at_a_single_bank():
    timing = replace(BUS, total_beats_per_cycle=1)
    both = (0, flow(timing), 100), (0, flow(timing, writes=True), 50)
    assert ends(timing, *both) == [150, 100]


def test_what_a_slow_unit_leaves_goes_to_the_other():
    assert ends(BUS, (0, flow(BUS, pace=0.25), 100), (0, flow(BUS), 75)) == [400, 100]


def test_a_late_transfer_slows_the_one_under_way():
    assert ends(BUS, (0, flow(BUS), 100), (50, flow(BUS), 100)) == [150, 200]


def test_reads_and_writes_have_a_bus_each():
    assert ends(BUS, (0, flow(BUS), 100), (0, flow(BUS, writes=True), 100)) == [100, 100]


def test_reads_and_writes_share_a_common_limit_of_transfers():
    timing = replace(BUS, max_transfers=2)
    both = (0, flow(timing), 80), (0, flow(timing, writes=True), 80)
    assert ends(timing, *both) == [320, 320]


def test_reads_and_writes_share_the_budget_of_a_period():
    timing = replace(BUS, period=400, open_cycles=400, budget_beats=100)
    both = (0, flow(timing), 70), (0, flow(timing, writes=True), 70)
    assert ends(timing, *both) == [420, 420]


@pytest.mark.parametrize(
    ("start", "beats", "phase", "end"),
    [(0, 80, 0, 80), (0, 81, 0, 101), (90, 5, 0, 105), (0, 40, 0.5, 60), (1270, 200, 0, 1530)],
)
def test_nothing_moves_while_the_pulse_is_off(start, beats, phase, end):
    timing = replace(BUS, period=100, open_cycles=80)
    assert ends(timing, (start, flow(timing), beats), phase=phase) == [end]


def test_a_billion_periods_pass_at_once():
    timing = replace(BUS, period=2, open_cycles=1)
    both = (0, flow(timing), 1e9), (1e9, flow(timing), 1e9)
    assert ends(timing, *both) == [3e9, 4e9]


def test_an_empty_transfer_takes_no_time_even_in_a_pause():
    timing = replace(BUS, period=100, open_cycles=80)
    assert ends(timing, (90, flow(timing), 0)) == [90]
