"""Jobs on the whole chip, against schedules worked out by hand from each job's time alone.

The driver is free here, so that an inference is `short` or `long` ms on the NPU and nothing else.
"""

import json
import tracemalloc
from pathlib import Path

import pytest
from pytest import approx

from npusim import Simulator
from npusim.errors import BadInput
from npusim.findings import Kind
from npusim.studies.advice import advise
from tests.support.scenarios import HOSTED, LARGE, SMALL, write_scenario

SHIPPED = Path(__file__).parents[2] / "scenarios" / "wake_word_and_person.toml"
FREE = dict.fromkeys(("setup_cycles", "start_cycles", "interrupt_cycles", "cache_cycles"), 0)
PLATFORM = {"npu_mhz": 10, "driver": FREE}


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    jobs = {"name": "high", "network": SMALL, "priority": 2}, {"name": "low", "network": LARGE}
    path = tmp_path_factory.mktemp("jobs") / "two.toml"
    return Simulator(write_scenario(path, *jobs, platform=PLATFORM))


@pytest.fixture(scope="module")
def short(simulator):
    return simulator.estimate().jobs[0].alone.latency_ms


@pytest.fixture(scope="module")
def long(simulator, short):
    long = simulator.estimate().jobs[1].alone.latency_ms
    assert 0.5 < short < 2 and 5 < long < 20  # the schedules below rely on this
    return long


def changed(simulator, high=None, low=None, **settings):
    for name, keys in (("high", high), ("low", low)):
        settings |= {f"jobs.{name}.{key}": value for key, value in (keys or {}).items()}
    return simulator.with_settings(settings)


def worst(simulator, *jobs, **settings):
    return [job.worst_response_ms for job in changed(simulator, *jobs, **settings).estimate().jobs]


def test_released_together_the_higher_priority_goes_first(simulator, short, long):
    assert worst(simulator) == approx([short, short + long])
    assert worst(simulator, {"priority": -1}) == approx([long + short, long])


def test_equal_priorities_go_in_the_order_of_the_file(simulator, short, long):
    assert worst(simulator, {"priority": 0}) == approx([short, short + long])


def test_a_stream_that_has_begun_blocks_a_higher_priority_to_its_end(simulator, short, long):
    assert worst(simulator, {"offset_ms": 0.001}) == approx([long - 0.001 + short, long])


def test_host_work_is_preempted(simulator, short, long):
    high, low = {"offset_ms": 1, "preprocess_ms": 2, "postprocess_ms": 3}, {"preprocess_ms": 10}
    assert worst(simulator, high, low) == approx([2 + short + 3, 10 + 2 + 3 + long])


def test_host_work_overlaps_another_jobs_stream(simulator, short, long):
    high = {"preprocess_ms": 30, "offset_ms": 1}
    assert worst(simulator, high) == approx([30 + short, 31])  # low waits for the CPU to finish
    assert worst(simulator, {"priority": -1, "preprocess_ms": 4}) == approx([long + short, long])


def test_a_host_operator_is_preempted_and_leaves_the_npu_free(simulator, short):
    low = {"network": HOSTED}
    alone = changed(simulator, None, low).estimate().jobs[1].alone
    on_npu, on_host = (layer.time_ms for layer in alone.layers)
    assert on_host > 3 + short
    high = {"offset_ms": on_npu + 1, "preprocess_ms": 2}
    assert worst(simulator, high, low) == approx([2 + short, on_npu + on_host + 2])


def test_the_drivers_time_is_part_of_the_blocking(simulator, short, long):
    driver = {"platform.driver.setup_cycles": 10_000, "platform.driver.interrupt_cycles": 5_000}
    expected = [long + 1.5 - 0.25 + short + 1.5, long + 1.5]
    assert worst(simulator, {"offset_ms": 0.25}, **driver) == approx(expected)


def test_a_shared_arena_saves_memory_and_forbids_overlap(simulator, short, long):
    jobs = {"offset_ms": 1, "preprocess_ms": 2}, {"preprocess_ms": 10, "postprocess_ms": 1}
    assert worst(simulator, *jobs, arenas="shared") == approx([10 + long + 2 + short, 11 + long])
    separate, shared = (
        changed(simulator, arenas=arenas).estimate().memory[1].used_bytes
        for arenas in ("separate", "shared")
    )
    assert separate / 2 < shared < separate


def test_percentiles_and_misses_count_every_release(simulator, short, long):
    """Of 200 releases, the first is blocked by a whole stream."""
    high = {"period_ms": 50, "offset_ms": 0.5, "deadline_ms": 3}
    result = changed(simulator, high, duration_ms=10_000).estimate()
    job = result.jobs[0]
    assert (job.released, job.missed, result.passed) == (200, 1, False)
    figures = job.median_response_ms, job.p99_response_ms, job.worst_response_ms
    assert figures == approx((short, short, long - 0.5 + short))


def test_a_response_equal_to_the_deadline_is_no_miss(simulator, short):
    assert changed(simulator, {"deadline_ms": short}, phasing="fixed").estimate().passed
    assert not changed(simulator, {"deadline_ms": short - 1e-6}, phasing="fixed").estimate().passed


def test_an_overloaded_job_falls_further_behind(simulator, long):
    result = changed(simulator, {"offset_ms": 1000}, {"period_ms": 4}, duration_ms=20).estimate()
    assert (result.jobs[1].released, result.jobs[1].missed) == (5, 5)
    assert result.jobs[1].worst_response_ms == approx(5 * long - 16)


def test_load_is_busy_time_over_the_duration(simulator, short, long):
    jobs = {"period_ms": 50, "preprocess_ms": 5}, {"period_ms": 100, "postprocess_ms": 2}
    load = changed(simulator, *jobs).estimate().load
    assert (load["cpu"], load["npu"]) == approx((0.12, short / 50 + long / 100), abs=1e-6)
    assert 0 < load["sram"] <= load["npu"] and 0 < load["ext"] <= load["npu"]


@pytest.mark.parametrize("baud", [115_200, 921_600])
def test_printing_holds_the_cpu_for_as_long_as_the_log_takes(simulator, short, long, baud):
    printing = changed(simulator, {"prints": True}, **{"platform.uart_baud": baud})
    result = printing.run()
    printing_ms = len(result.uart) * 10 / baud * 1e3
    assert result.uart == result.jobs[0].alone.uart
    expected = short + printing_ms, short + printing_ms + long  # it takes the CPU to start the NPU
    assert [job.worst_response_ms for job in result.jobs] == approx(expected)
    timed = printing.estimate()
    assert (timed.jobs[0].worst_response_ms, timed.uart) == (result.jobs[0].worst_response_ms, "")


def test_another_bus_master_leaves_the_npu_the_rest(simulator):
    """The NPU needs more than this memory has, so it takes the bytes over what is left."""
    narrow = {"platform.memories.ext.bytes_per_cycle": 0.1}  # 1 MB/s
    quiet = worst(simulator, **narrow)[1]
    busy = worst(simulator, **narrow, **{"platform.memories.ext.other_traffic_mb_s": 0.5})[1]
    assert busy == approx(2 * quiet, rel=0.1)


def test_memory_grows_in_proportion_to_the_releases(simulator):
    def peak_bytes(releases):
        periodic = changed(simulator, {"period_ms": 10}, duration_ms=10 * releases)
        tracemalloc.start()
        result = periodic.estimate()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert result.jobs[0].released == releases
        return peak

    assert peak_bytes(600) - peak_bytes(100) < 500 * 1500


def test_too_many_releases_are_refused_at_once(simulator):
    with pytest.raises(BadInput, match=r"limits\.releases"):
        changed(simulator, {"period_ms": 1e-6}, duration_ms=1e9).estimate()


def test_the_shipped_scenario_meets_its_deadlines_until_the_arena_is_shared(cli):
    finished = cli("run", SHIPPED, "--json", "-")
    wake, person = finished.json["jobs"]
    assert (finished.status, wake["missed"], person["missed"]) == (0, 0, 0)
    alone_ms = 1.6 + wake["alone"]["latency_ms"]
    assert wake["median_response_ms"] == approx(alone_ms)
    assert alone_ms < wake["worst_response_ms"] <= alone_ms + person["alone"]["latency_ms"]
    assert cli("run", SHIPPED, "--timing-only", "--set", "arenas=shared").status == 1


def test_a_timing_only_run_prints_the_inputs_that_a_full_run_does(simulator):
    printing = changed(simulator, {"prints": True}, log_format="mlek")
    assert worst(printing) == [job.worst_response_ms for job in printing.run().jobs]


def test_a_job_that_is_released_late_still_meets_the_periodic_ones(simulator, short, long):
    late = worst(simulator, {"period_ms": 3}, {"offset_ms": 299})
    assert late[0] == approx(long - 1 + short)


@pytest.mark.parametrize(
    ("share", "part"), [(0.3, None), (0.6, "120.0% of the NPU's"), (1.5, "300.0% of the NPU's")]
)
def test_an_overload_fails_before_any_release_misses(simulator, short, long, share, part):
    jobs = ({"period_ms": own / share, "deadline_ms": 1e4} for own in (short, long))
    overloaded = changed(simulator, *jobs)
    failed = overloaded.estimate().failure(Kind.LOAD)
    assert part in failed.detail if part else not failed
    burst = overloaded.with_settings({"duration_ms": 50}).estimate()
    assert bool(burst.failure(Kind.LOAD)) == bool(part)


@pytest.mark.parametrize(("share", "passes"), [(1, True), (1.01, False)])
def test_a_job_may_fill_its_own_period_but_no_more(tmp_path, share, passes):
    job = {"network": SMALL, "preprocess_ms": 0.1, "deadline_ms": 1e4}
    once = Simulator(write_scenario(tmp_path / "one.toml", job))
    period_ms = once.estimate().jobs[0].worst_response_ms / share
    assert once.with_settings({"jobs.0.period_ms": period_ms}).estimate().passed == passes


def replayed(simulator, finding):
    """A run with the options that a failed deadline gives."""
    [words] = map(str.split, finding.commands)
    assert set(words[::2]) == {"--set"}
    pairs = (word.split("=") for word in words[1::2])
    return simulator.with_settings({key: json.loads(value) for key, value in pairs}).estimate()


@pytest.fixture(scope="module")
def lucky(simulator):
    """Both are released together, so the high job never meets the low one's stream."""
    return changed(simulator, {"period_ms": 50, "deadline_ms": 3}, {"period_ms": 100})


def test_a_deadline_that_is_met_by_luck_fails_with_offsets_that_miss(lucky, short, long):
    result = lucky.estimate()
    high, failed = result.jobs[0], result.failure()
    assert (high.missed, failed.kind, failed.job) == (0, Kind.DEADLINE, "high")
    assert (high.worst_response_ms, high.worst_case_ms) == approx((short, short + long))
    assert replayed(lucky, failed).jobs[0].missed


def test_the_options_for_a_miss_can_be_pasted(cli):
    tight = "run", SHIPPED, "--timing-only", "--set", "jobs.0.deadline_ms=5.8", "--json", "-"
    first = cli(*tight)
    [[options]] = (check["commands"] for check in first.json["checks"] if not check["passed"])
    assert (first.status, first.json["jobs"][0]["missed"]) == (1, 0)
    assert cli(*tight, *options.split()).json["jobs"][0]["missed"]


def test_a_search_that_finds_no_miss_says_so(lucky, short, long):
    """The high job's own host work overlaps the stream that blocks it, which the bound ignores."""
    high = {"preprocess_ms": 2, "deadline_ms": short + long + 1}
    failed = changed(lucky, high).estimate().failure()
    assert f"found no miss (at worst {short + long:.4g} ms)" in failed.detail
    assert not failed.commands


def test_fixed_phasing_keeps_the_offsets(lucky, short):
    result = changed(lucky, phasing="fixed").estimate()
    assert result.passed and result.jobs[0].worst_case_ms == approx(short)


def test_fixed_phasing_looks_past_the_end_of_the_run(lucky):
    drifting = changed(lucky, None, {"period_ms": 99.9}, phasing="fixed", duration_ms=50)
    result = drifting.estimate()
    assert not result.jobs[0].missed and "does not repeat" not in " ".join(result.notes)
    again = replayed(drifting, result.failure(Kind.DEADLINE)).jobs[0]
    assert again.missed and again.worst_response_ms == result.jobs[0].worst_case_ms


def test_fixed_phasing_that_never_repeats_gets_the_bound_for_any(lucky, short, long):
    drifting = changed(lucky, None, {"period_ms": 99.899999}, phasing="fixed", duration_ms=50)
    result = drifting.estimate()
    assert result.jobs[0].worst_case_ms == approx(short + long)
    assert "does not repeat" in " ".join(result.notes)
    assert replayed(drifting, result.failure(Kind.DEADLINE)).jobs[0].missed


@pytest.mark.parametrize("phasing", ["free", "fixed"])
def test_a_short_run_hides_no_overload(tmp_path, phasing):
    job = {"network": SMALL, "preprocess_ms": 0.19, "period_ms": 0.1, "deadline_ms": 100}
    path = write_scenario(tmp_path / "one.toml", job, duration_ms=5, phasing=phasing)
    result = (overloaded := Simulator(path)).estimate()
    assert result.failure(Kind.LOAD) and not result.jobs[0].missed
    assert (
        json.loads(json.dumps(result.to_json(), allow_nan=False))["jobs"][0]["worst_case_ms"]
        is None
    )
    assert replayed(overloaded, result.failure(Kind.DEADLINE)).jobs[0].missed


@pytest.mark.parametrize("arenas", ["separate", "shared"])
def test_printing_and_host_operators_are_in_the_worst_case(simulator, arenas):
    high = {"period_ms": 400, "preprocess_ms": 1, "prints": True}
    low = {"period_ms": 900, "network": HOSTED, "postprocess_ms": 2}
    jobs = changed(simulator, high, low, arenas=arenas, duration_ms=900)
    limits = [job.worst_case_ms for job in jobs.estimate().jobs]
    found = [worst(jobs, {"offset_ms": offset_ms}) for offset_ms in (0, 0.001, 1, 3)]
    for limit, responses in zip(limits, zip(*found, strict=True), strict=True):
        assert 0.9 * limit < max(responses) <= limit


def test_advice_on_a_failed_deadline_is_about_the_worst_case(lucky):
    advice = advise(lucky, lucky.estimate(), thorough=False)
    change = advice.changes[0]
    assert advice.measure == "worst case of high" and change.gain_percent > 0
    assert change.time_ms == lucky.with_settings(change.settings).estimate().jobs[0].worst_case_ms


def test_a_sweep_recommends_no_design_that_works_by_luck(cli):
    varied = "--vary", "jobs.0.deadline_ms=5,8"
    tight, loose = cli("sweep", SHIPPED, *varied, "--json", "-").json["points"]
    assert (tight["feasible"], loose["feasible"], tight["jobs"][0]["missed"]) == (False, True, 0)
    assert "wake word fails its deadline" in tight["reason"]
    assert 5 < tight["jobs"][0]["worst_case_ms"] < 8
