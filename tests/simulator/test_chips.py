"""Whole chips, against times that follow from each job's time alone."""

import json
import runpy
from pathlib import Path
from random import Random
from statistics import median

import pytest

import npusim
from npusim import BadInput, Simulator
from npusim.findings import Kind
from tests.support.scenarios import LARGE, SMALL, write_scenario

HP, HE = {"preset": "alif-ensemble-hp"}, {"preset": "alif-ensemble-he"}
MRAM_MB_S = 0.968 * 400
# It waits for its weights nearly all the time.
DENSE = {"input": [256], "layers": [{"type": "fully_connected", "units": 256}] * 2}
CONTENTION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "contention.py"))


def job(name, core=None, network=DENSE, **keys):
    return {"name": name, "network": network, **({"core": core} if core else {}), **keys}


@pytest.fixture
def chip(tmp_path):
    def simulator(*jobs, **keys):
        return Simulator(write_scenario(tmp_path / "chip.toml", *jobs, **keys))

    return simulator


def responses(result):
    return [each.worst_response_ms for each in result.jobs]


def npu_ms(each):
    return each.alone.npu.active_cycles / each.alone.platform.npu_mhz / 1e3


def test_one_named_core_is_a_platform(chip):
    jobs = job("a", period_ms=1, priority=1), job("b", network=SMALL, period_ms=0.7)
    plain, named = chip(*jobs, platform=HP).run(), chip(*jobs, cores={"hp": HP}).run()
    assert (responses(named), named.load, named.uart) == (responses(plain), plain.load, plain.uart)


def test_cores_that_share_nothing_run_as_they_do_apart(chip):
    first = job("a", "hp", period_ms=1, priority=1), job("b", "hp", SMALL, period_ms=0.7)
    second = job("c", "he", period_ms=1.3), job("d", "he", SMALL, period_ms=2, preprocess_ms=0.2)
    together = chip(*first, *second, cores={"hp": HP, "he": HE}, duration_ms=20).estimate()
    apart = [
        chip(*jobs, cores={name: core}, duration_ms=20).estimate()
        for jobs, name, core in ((first, "hp", HP), (second, "he", HE))
    ]
    for figure in "worst_response_ms", "median_response_ms", "worst_case_ms":
        expected = [getattr(each, figure) for result in apart for each in result.jobs]
        assert [getattr(each, figure) for each in together.jobs] == expected
    assert not any("unmeasured: no board" in note for note in together.notes)


def test_two_streams_that_fill_one_memory_take_twice_as_long(chip):
    cores, shared = {"x": HP, "y": HP}, {"mram": {}}
    result = chip(job("a", "x"), job("b", "y"), cores=cores, shared_memories=shared).estimate()
    for each, other in zip(result.jobs, "ba", strict=True):
        [delay] = each.worst_release.delays
        assert (delay.waited_for, delay.held_by) == ("mram", (other,))
        assert delay.time_ms == pytest.approx(npu_ms(each), rel=0.1)
        assert each.worst_response_ms == pytest.approx(each.alone.latency_ms + delay.time_ms)
        assert each.worst_response_ms <= each.worst_case_ms < 1.12 * each.worst_response_ms
    assert any("unmeasured" in note for note in result.notes)


def test_the_worst_case_covers_streams_that_this_schedule_keeps_apart(chip):
    jobs = job("a", "x", period_ms=10, deadline_ms=0.6), job("b", "y", period_ms=10, offset_ms=5)
    simulator = chip(*jobs, cores={"x": HP, "y": HP}, shared_memories={"mram": {}})
    result = simulator.estimate()
    assert result.jobs[0].worst_response_ms == result.latency_ms < 0.6
    words = result.failure(Kind.DEADLINE).commands[0].split()[1::2]
    settings = {key: float(value) for key, value in (word.split("=") for word in words)}
    assert simulator.with_settings(settings).estimate().jobs[0].missed
    assert simulator.with_settings({"phasing": "fixed"}).estimate().passed


@pytest.mark.parametrize("seed", range(6))
def test_no_offsets_of_a_random_chip_exceed_its_worst_cases(chip, seed):
    random = Random(seed)
    cores = {name: random.choice((HP, HE)) for name in "xyz"[: random.randint(2, 3)]}
    jobs = [
        job(name, core, random.choice((DENSE, SMALL, LARGE)), period_ms=random.uniform(6, 12))
        | {"weights_in": random.choice(("mram", "sram")), "priority": random.randint(0, 2)}
        for name, core in zip("abcd", [*cores, "x"], strict=False)
    ]
    masters = [
        {"memory": memory, "read_mb_s": random.uniform(20, 250), "has_priority": seed % 3 == 0}
        | random.choice(({}, {"period_ms": 3, "active_ms": 0.5}))
        for memory in random.sample(("mram", "sram"), random.randint(0, 2))
    ]
    shared = {"mram": {}, "sram": {}}
    simulator = chip(*jobs, cores=cores, shared_memories=shared, masters=masters, duration_ms=40)
    bounds = [each.worst_case_ms for each in simulator.estimate().jobs]
    assert all(bounds)
    for _ in range(4):
        offsets = {f"jobs.{n}.offset_ms": random.uniform(0, 0.3) for n in range(len(jobs))}
        found = responses(simulator.with_settings(offsets).estimate())
        assert all(ms <= bound for ms, bound in zip(found, bounds, strict=True))


def test_a_total_below_the_cores_own_rate_slows_even_a_lone_stream(chip):
    fast, slow = (
        chip(job("a", period_ms=9), platform=HP, shared_memories={"mram": keys}).estimate().jobs[0]
        for keys in ({}, {"total_mb_s": MRAM_MB_S / 4})
    )
    assert npu_ms(slow) == pytest.approx(4 * npu_ms(fast), rel=0.1)


@pytest.mark.parametrize(
    ("keys", "slowing"),
    [
        ({"read_mb_s": MRAM_MB_S / 4}, 4 / 3),
        ({"write_mb_s": MRAM_MB_S / 4}, 4 / 3),
        ({"read_mb_s": MRAM_MB_S * 0.75}, 2),
        ({"read_mb_s": MRAM_MB_S * 0.75, "has_priority": True}, 4),
    ],
)
def test_a_steady_master_takes_its_rate_or_its_fair_share(chip, keys, slowing):
    master = {"name": "display", "memory": "mram", **keys}
    result = chip(job("a"), platform=HP, masters=[master], threshold_ms=9).estimate()
    [each] = result.jobs
    slowed_ms = npu_ms(each) + each.worst_response_ms - each.alone.latency_ms
    assert slowed_ms == pytest.approx(slowing * npu_ms(each), rel=0.15)
    assert each.worst_release.delays[0].held_by == ("display",)
    assert any("display can get as little as" in note for note in result.notes) == (slowing == 2)
    [threshold] = (check for check in result.checks if check.kind is Kind.THRESHOLD)
    assert threshold.detail.startswith(f"{each.worst_case_ms:.4g} ms with the other masters")


def test_bursts_slow_only_the_releases_that_meet_them(chip):
    camera = {"memory": "mram", "read_mb_s": MRAM_MB_S / 2, "period_ms": 20, "active_ms": 2}
    [each] = chip(job("a", period_ms=5), platform=HP, masters=[camera]).estimate().jobs
    assert each.median_response_ms == each.alone.latency_ms
    assert each.worst_response_ms - each.alone.latency_ms == pytest.approx(npu_ms(each), rel=0.1)


def test_masters_that_ask_for_more_than_a_memory_has_fail(chip):
    masters = [{"memory": "mram", "read_mb_s": 0.6 * MRAM_MB_S}] * 2
    failure = chip(job("a"), platform=HP, masters=masters).estimate().failure(Kind.LOAD)
    assert "120.0% of the rate of mram" in failure.detail


def test_a_shared_memory_must_hold_all_who_use_it(chip, tmp_path):
    cores, jobs = {"x": HP, "y": HP}, (job("a", "x"), job("b", "y"))
    each_kib = chip(*jobs, cores=cores).estimate().memory[0].needed_bytes // 1024 + 1
    for size_kib, buffer_kib, fits in (2 * each_kib, 0, True), (2 * each_kib, 9, False):
        master = {"memory": "mram", "read_mb_s": 1, "size_kib": buffer_kib}
        shared = {"mram": {"size_kib": size_kib}}
        result = chip(*jobs, cores=cores, shared_memories=shared, masters=[master]).estimate()
        assert result.passed == npusim.check(tmp_path / "chip.toml").passed == fits
        assert [use.fits for use in result.memory if use.memory == "mram"] == [fits] * 2


def test_each_job_has_its_own_placement_and_budget(chip):
    jobs = job("a", weights_in="sram"), job("b"), job("c", network=LARGE, sram_budget_kib=8)
    result = chip(*jobs, platform=HP).estimate()
    for each, keys in zip(
        result.jobs, ({"weights_in": "sram"}, {}, {"sram_budget_kib": 8}), strict=True
    ):
        network = LARGE if each.name == "c" else DENSE
        assert (
            each.alone.latency_ms
            == chip(job("z", network=network), platform=HP | keys).estimate().latency_ms
        )
    places = [(use.jobs, use.memory) for use in result.memory if use.area == "constants"]
    assert places == [(["a"], "sram"), (["b"], "mram"), (["c"], "mram")]


def test_jobs_that_are_placed_differently_still_share_their_cores_memory(chip):
    small = HP | {"memories": {"sram": {"size_kib": 200}}}
    jobs = job("a", weights_in="sram"), job("b", weights_in="sram", sram_budget_kib=64)
    assert chip(jobs[0], platform=small).estimate().passed
    assert chip(*jobs, platform=small).estimate().failure().name == "memory sram"


@pytest.mark.parametrize("core", ["x", "y"])
def test_a_chain_takes_the_sum_of_its_jobs(chip, core):
    jobs = (
        job("c", "x", SMALL, after="b", every=2, deadline_ms=5),
        job("a", "x", period_ms=10, priority=1),
        job("b", core, SMALL, after="a", every=3, preprocess_ms=1),
    )
    result = chip(*jobs, cores={"x": HP, "y": HE}, duration_ms=130).estimate()
    c, a, b = result.jobs
    assert [a.released, b.released, c.released] == [13, 4, 2]
    whole_ms = 1 + sum(each.alone.latency_ms for each in result.jobs)
    assert [c.worst_response_ms, c.worst_case_ms] == pytest.approx([whole_ms] * 2)
    assert c.worst_release.release_ms == 50
    assert sorted(delay.job for delay in c.worst_release.delays) == ["a", "b"]


def test_a_chained_job_runs_even_in_a_schedule_that_is_too_short(chip):
    jobs = job("a", period_ms=10), job("b", after="a", every=7)
    assert [j.released for j in chip(*jobs, duration_ms=1).estimate().jobs] == [7, 1]


def test_a_chained_job_that_cannot_keep_up_fails(chip):
    jobs = job("a", "x", period_ms=2), job("b", "y", after="a", every=2, preprocess_ms=5)
    result = chip(*jobs, cores={"x": HP, "y": HP}).estimate()
    assert "of the period of b" in result.failure(Kind.LOAD).detail
    assert [each.worst_case_ms is None for each in result.jobs] == [False, True]


def test_each_miss_says_when_it_was_and_who_held_what(chip):
    jobs = (
        job("low", period_ms=30),
        job("high", network=SMALL, period_ms=10, offset_ms=0.1, deadline_ms=0.3, priority=1),
        job("top", network=SMALL, offset_ms=20.05, preprocess_ms=1, priority=2),
    )
    result = chip(*jobs, platform=HP, duration_ms=40).estimate()
    low, high, _ = json.loads(json.dumps(result.to_json()))["jobs"]
    assert [miss["release_ms"] for miss in high["misses"]] == [0.1, 20.1, 30.1]
    blamed = [(m["delays"][0]["waited_for"], m["delays"][0]["held_by"]) for m in high["misses"]]
    assert blamed == [("npu", ["low"]), ("cpu", ["top"]), ("npu", ["low"])]
    assert high["worst_release"] == high["misses"][1] and not low["misses"]
    for miss in high["misses"]:
        delays_ms = sum(delay["time_ms"] for delay in miss["delays"])
        assert miss["response_ms"] == pytest.approx(high["alone"]["latency_ms"] + delays_ms)


def test_a_long_schedule_keeps_its_start_and_a_late_miss(chip):
    jobs = (
        job("a", network=SMALL, period_ms=1),
        job("b", offset_ms=15_999.5, preprocess_ms=2, priority=1),
    )
    result = chip(*jobs, platform=HP, duration_ms=20_000).estimate()
    timeline, [first, *_] = result.timeline, result.jobs[0].misses
    assert result.jobs[0].released == 20_000 and first.release_ms == 16_000
    assert timeline.whole_until_ps < 15e12 and len(timeline.npu) < 15_000
    assert any(span.task == "b" for span in timeline.cpu)


@pytest.mark.parametrize(
    ("jobs", "keys", "message"),
    [
        ([job("a", after="b"), job("b", after="a")], {}, "cycle: 'a' after 'b' after 'a'"),
        ([job("a", after="a")], {}, "cycle: 'a' after 'a'"),
        ([job("person"), job("b", after="persn")], {}, "no job 'persn'.*person"),
        ([job("a"), job("a"), job("b", after="a")], {}, "several jobs are called 'a'"),
        ([job("a"), job("b", after="a", period_ms=1)], {}, "no period_ms"),
        ([job("a"), job("b", after="a", every=2)], {}, "'a' runs only once"),
        ([job("a", every=2)], {}, "needs `after`"),
        ([job("a", "hq")], {"cores": {"hp": HP}}, "no core 'hq'"),
        ([job("a", "hp")], {}, r"add \[cores.hp\]"),
        ([job("a")], {"cores": {"hp": HP, "he": HE}}, "name one of hp, he"),
        ([job("a")], {"cores": {"hp": HP}, "platform": {"npu_mhz": 1}}, "cores.hp.npu_mhz"),
        ([job("a")], {"cores": {"hp": HP | {"npu_mz": 1}}}, "cores.hp.*npu_mz"),
        ([job("a", weights_in="rom")], {"platform": HP}, "no memory 'rom'"),
        ([job("a")], {"platform": HP, "shared_memories": {"mran": {}}}, "no memory 'mran'.*mram"),
        ([job("a")], {"masters": [{"memory": "sram", "read_mb_s": 1, "period_ms": 2}]}, "both"),
        (
            [job("a", "x")],
            {"cores": {"x": HP, "y": HE}, "masters": [{"memory": "sram", "read_mb_s": 1}]},
            r"x and y each have their own 'sram'; add \[shared_memories.sram\]",
        ),
    ],
)
def test_a_chip_that_is_not_whole_is_refused_by_name(chip, jobs, keys, message):
    with pytest.raises(BadInput, match=message):
        chip(*jobs, **keys)


@pytest.mark.parametrize("networks", [(DENSE, LARGE), (LARGE, LARGE)])
def test_two_streams_take_what_two_pipelines_on_the_same_ports_take(networks):
    jobs = [{"network": network} for network in networks]
    rows = CONTENTION["compared"](jobs, HP | {"weights_in": "mram"}, 0)
    assert max(plain / alone for alone, _, plain in rows) > 1.3
    assert [quick for _, quick, _ in rows] == pytest.approx([plain for *_, plain in rows], rel=0.1)


def test_pairs_of_real_networks_take_what_two_pipelines_take(corpus):
    errors = [abs(error) for *_, error in CONTENTION["seeded_pairs"](corpus, 72)]
    assert median(errors) < 5 and max(errors) < 15


def test_a_slip_in_a_cores_name_makes_no_new_core(chip):
    with pytest.raises(BadInput, match="no core 'hq'"):
        chip(job("a"), cores={"hp": HP}).with_settings({"cores.hq.npu_mhz": 1})


def test_advice_baselines_and_logs_follow_each_jobs_core(cli, tmp_path):
    jobs = job("a", "hp", SMALL, period_ms=9), job("b", "he", period_ms=1, input="random:1")
    path = write_scenario(tmp_path / "chip.toml", *jobs, cores={"hp": HP, "he": HE})
    saved, log = tmp_path / "chip.json", tmp_path / "chip.log"
    assert cli("run", path, "--json", saved, "--uart", log).status == 0
    changes = json.loads(saved.read_text())["advice"]["changes"]
    assert {key.split(".")[1] for each in changes for key in each["settings"]} == {"he"}
    assert cli("run", path, "--baseline", saved).status == 0
    assert cli("crosscheck", log, path).status == 0


POWERS = {"npu_active_mw": 60, "cpu_active_mw": 20, "idle_mw": 2}


def test_masters_of_one_name_each_take_their_room(chip):
    camera = {"name": "camera", "memory": "sram", "write_mb_s": 1, "size_kib": 60}
    keys = {"platform": HP, "shared_memories": {"sram": {"size_kib": 100}}}
    assert chip(job("a"), masters=[camera], **keys).estimate().passed
    assert not chip(job("a"), masters=[camera, camera], **keys).estimate().passed


@pytest.mark.parametrize(("offset_ms", "duration_ms"), [(0, 100), (900, 1000), (0, 1), (0, 11)])
def test_the_mean_power_is_that_of_a_period_however_long_the_run(chip, offset_ms, duration_ms):
    periodic = job("a", period_ms=10, offset_ms=offset_ms)
    result = chip(periodic, platform=HP | POWERS, duration_ms=duration_ms).estimate()
    energy_uj = result.energy_uj + 2 * (10 - result.latency_ms)
    assert result.mean_power_mw == pytest.approx(energy_uj / 10, rel=1e-3)


def test_a_sweep_of_work_that_is_done_once_costs_its_energy(tmp_path):
    once = job("a", deadline_ms=50, preprocess_ms=1)
    path = write_scenario(tmp_path / "once.toml", once, platform=HP | POWERS)
    found = npusim.sweep(path, vary={"platform.npu_mhz": [400]}).to_json()
    assert found["costs"][-1] == "energy_uj"
    alone_uj = Simulator(path).estimate().energy_uj
    assert found["points"][0]["energy_uj"] == pytest.approx(alone_uj + 20, rel=1e-3)


def test_a_chain_is_as_unsure_as_the_jobs_that_it_waits_for(chip):
    cores = {"board": HP | {"npu_mhz": 10}, "fvp": {"preset": "corstone-300"}}
    jobs = job("a", "board"), job("b", "fvp", SMALL, after="a")
    first, second = chip(*jobs, cores=cores).estimate().jobs
    ends = zip(first.alone.latency_range_ms, second.alone.latency_range_ms, strict=True)
    assert second.worst_case_range_ms == pytest.approx(tuple(map(sum, ends)))


def test_a_stream_that_a_burst_starves_is_not_bounded_by_later_bursts(chip):
    burst = {"memory": "mram", "read_mb_s": 400, "period_ms": 10, "active_ms": 1}
    [found] = chip(job("a"), platform=HP, masters=[burst | {"has_priority": True}]).estimate().jobs
    burst_ms = 400 / MRAM_MB_S
    assert found.worst_case_ms == pytest.approx(found.alone.latency_ms + burst_ms, rel=0.05)


def test_a_core_without_an_npu_reads_no_faster_than_a_shared_memory_gives(chip):
    shared = {"mram": {"total_mb_s": 5}}
    result = chip(job("a", period_ms=50), platform=HP | {"npu": "none"}, shared_memories=shared)
    result = result.estimate()
    assert result.latency_ms > 2 * 256 * 256 / 5e3
    assert any("competition for mram is not modelled" in note for note in result.notes)


def test_a_wrong_placement_is_blamed_on_its_job(chip):
    with pytest.raises(BadInput, match=r"jobs\.1: weights_in"):
        chip(job("a"), job("b", weights_in="nowhere"), platform=HP)


def test_a_search_for_a_key_that_is_no_number_is_refused(tmp_path):
    with pytest.raises(BadInput, match="no number"):
        npusim.sweep(write_scenario(tmp_path / "s.toml", job("a")), least="platform.npu")


def test_advice_tries_the_total_of_a_shared_memory_that_holds_a_job_back(cli, tmp_path):
    keys = {"platform": HP, "shared_memories": {"mram": {"total_mb_s": 20}}}
    path = write_scenario(tmp_path / "s.toml", job("a", period_ms=20), **keys)
    done = cli("run", path, "--timing-only", "--advise", "--json", "-")
    changes = [each["settings"] for each in done.json["advice"]["changes"]]
    assert {"shared_memories.mram.total_mb_s": 40} in changes
