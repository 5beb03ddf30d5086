"""What a sweep counts as a cost, and the designs that it then recommends."""

import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import npusim
from benchmarks.doorbell_sweep import VARIED, work_of
from tests.firmware_model.tflm.graphs import single, tensor
from tests.support.builds import saved

MHZ = "platform.npu_mhz"
JOBS = """
[[jobs]]
name = "often"
model = "my model.tflite"
priority = 1
period_ms = 4
[[jobs]]
name = "seldom"
model = "my model.tflite"
period_ms = 8
"""
CHIP = """
[cores.a]
npu_mhz = 100
[cores.b]
preset = "b.toml"
[shared_memories.ext]
total_mb_s = 30
[shared_memories.sram]
[[masters]]
name = "camera"
memory = "ext"
read_mb_s = 0
[[masters]]
memory = "sram"
write_mb_s = 0
size_kib = 10
[[jobs]]
core = "b"
model = "my model.tflite"
after = "first"
[[jobs]]
name = "first"
core = "a"
model = "my model.tflite"
period_ms = 50
"""


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layers = [{"type": "conv", "filters": 16, "kernel": 3}]
    npusim.save_tflite(npusim.Network(input=[16, 16, 8], layers=layers), "my model.tflite")
    Path("jobs.toml").write_text(JOBS)
    return Path("my model.tflite")


def swept(target, **options):
    return npusim.sweep(target, jobs=1, **options).to_json()["points"]


def having(mark, points):
    return [tuple(point["settings"].values()) for point in points if point[mark]]


def test_the_smallest_design_has_no_clock_and_no_sram_to_spare(model):
    vary = {MHZ: [1, 100, 400], "platform.memories.sram.size_kib": [64, 2048]}
    options = {"memory_mode": "Sram_Only", "settings": {"platform.sram_budget_kib": 32}}
    points = swept(model, vary=vary, threshold_ms=1, **options)
    assert having("smallest", points) == [(100, 64)]
    assert having("pareto", points) == [(1, 64), (100, 64), (400, 64)]
    budgets = swept(model, vary={"platform.sram_budget_kib": [64, 32]}, threshold_ms=1)
    assert having("smallest", budgets) == [(32,)]


def test_energy_is_a_cost_and_a_rank_once_it_is_known(model):
    powers = {"platform.cpu_active_mw": 0, "platform.idle_mw": 0}
    vary = {"platform.npu_active_mw": [30, 10], MHZ: [100]}
    points = swept(model, settings=powers, vary=vary, threshold_ms=1, rank_by="energy_uj")
    assert having("smallest", points) == [(10, 100)]
    assert [point["rank"] for point in points] == [2, 1]
    assert points[1]["energy_uj"] == pytest.approx(10 * points[1]["npu_cycles"] / 100e3, rel=0.02)
    with pytest.raises(npusim.BadInput, match="npu_active_mw"):
        swept(model, vary={MHZ: [100]}, rank_by="energy_uj")


def test_a_limit_inside_the_range_is_too_close_to_call(model):
    [point] = swept(model, vary={MHZ: [100]})
    low, high = point["latency_range_ms"]
    limits = [0.99 * low, 1.001 * low, 0.999 * high, 1.01 * high]
    points = swept(model, vary={"threshold_ms": limits, MHZ: [100]})
    assert [point["too_close_to_call"] for point in points] == [False, True, True, False]
    assert [point["meets_threshold"] for point in points] == [False, False, True, True]


def test_the_least_clock_meets_every_deadline_and_the_next_does_not(cli):
    vary = {"jobs.often.period_ms": [2, 4]}
    points = swept("jobs.toml", least=MHZ, vary=vary)
    for point in points:
        command, search = shlex.split(point["command"])[1:], point["search"]
        run = cli(*command, "--json", "-")
        slacks = [job["deadline_ms"] - job["worst_case_ms"] for job in run.json["jobs"]]
        assert (run.status, min(slacks)) == (0, point["worst_slack_ms"])
        assert run.json["load"] == point["load"]
        assert search["fails_at"] > 0.99 * search["value"]
        assert cli(*command, f"--set={MHZ}={search['fails_at']}").status == 1
    # All time goes with the clock, and the frequent job must wait for the other at worst.
    assert points[0]["npu_mhz"] == pytest.approx(2 * points[1]["npu_mhz"], rel=0.02)
    safe = swept("jobs.toml", least=MHZ, vary=vary, margin=True)[0]
    assert (points[0]["too_close_to_call"], safe["too_close_to_call"]) == (True, False)
    done = cli("sweep", "jobs.toml", f"--least={MHZ}=1:2", "-j1")
    assert (done.status, "none of 9 values" in done.out) == (1, True)


@pytest.mark.parametrize("key", ["platform.npu_mzh", "platform.npu", "jobs.gone.period_ms"])
def test_only_a_numeric_key_can_be_searched(cli, key):
    done = cli("sweep", "jobs.toml", "--least", key)
    assert (done.status, done.err.count("\n"), key in done.err) == (2, 1, True)


def test_a_command_repeats_its_point_exactly(cli, model):
    fixed = {"platform.cpu_mhz": 1234.56789, "jobs.0.name": "12", MHZ: 1}
    vary = {"platform.memories.mram": [{"bytes_per_cycle": 1 / 3}], MHZ: [200]}
    vary["jobs.0.name"] = ["it's $HOME", "12"]
    for point in swept(model, platform="alif-ensemble-hp", npu="none", settings=fixed, vary=vary):
        run = cli(*shlex.split(point["command"])[1:], "--json", "-").json
        assert run["latency_ms"] == point["latency_ms"]
        assert run["name"] == point["settings"]["jobs.0.name"]


def test_a_whole_chip_sums_its_cores_and_counts_a_shared_memory_once(cli, model):
    Path("chip.toml").write_text(CHIP)
    Path("b.toml").write_text('preset = "corstone-300"\nnpu_mhz = 50')
    vary = {"masters.camera.read_mb_s": [0, 25]}
    quiet, busy = swept("chip.toml", vary=vary)
    [alone] = swept(model, vary={MHZ: [100]})
    assert (quiet["macs"], quiet["npu_mhz"], quiet["bandwidth_mb_s"]) == (256, 150, 30)
    assert quiet["fitted_sram_bytes"] == 2 * alone["fitted_sram_bytes"] + 10 * 1024
    # The threshold counts what the camera adds, as it does in a run.
    points = swept(
        "chip.toml", vary=vary, threshold_ms=(quiet["slowest_ms"] + busy["slowest_ms"]) / 2
    )
    assert [point["meets_threshold"] for point in points] == [True, False]
    assert [cli(*shlex.split(point["command"])[1:]).status for point in points] == [0, 1]
    Path("b.toml").write_text('preset = "corstone-300"\nnpu_mhz = 60')
    sizes = swept("chip.toml", vary={"shared_memories.sram.size_kib": [12, 64, 128]})
    assert (having("smallest", sizes), sizes[1]["npu_mhz"]) == ([(64,)], 160)
    assert "no core 'c'" in cli("sweep", "chip.toml", "--vary=cores.c.npu_mhz=1,2").err


def test_an_overflow_gives_the_whole_need(model):
    vary = {"platform.memories.ext.size_kib": [1]}
    [point] = swept("jobs.toml", platform="corstone-300", npu="none", vary=vary)
    [flash] = [need for need in point["memory"] if not need["fits"]]
    assert (flash["needed_bytes"], flash["size_bytes"]) == (2 * model.stat().st_size, 1024)
    assert f"{flash['needed_bytes']:,}" in point["reason"]


def test_accuracy_keeps_a_costlier_model_on_the_front(tmp_path):
    for name, dtype in ("coarse", "int8"), ("exact", "float32"):
        values = tensor((1, 50), dtype, 0.25)
        saved(tmp_path, single("RELU", [values], [values]), f"{name}.tflite")
    x = np.random.default_rng(0).uniform(0, 1, (50, 50)).astype(np.float32) + 0.3 * np.eye(50)
    np.savez("set.npz", x=x, y=x.argmax(1))
    Path("names.txt").write_text("\n".join(f"class{n}" for n in range(50)))
    options = {"npu": "none", "vary": {"jobs.0.model": ["coarse.tflite", "exact.tflite"]}}
    options |= {"dataset": "set.npz", "classes": "names.txt"}
    points = swept("exact.tflite", **options)
    right = np.mean(np.round(x / 0.25).argmax(1) == x.argmax(1))
    assert [(point["top1"], point["pareto"]) for point in points] == [(right, True), (1, True)]
    assert having("smallest", swept("exact.tflite", min_top1=1, **options)) == [("exact.tflite",)]
    np.savez("set.npz", x=np.int8(x / 0.25), y=x.argmax(1))
    with pytest.raises(npusim.BadInput, match="different scales"):
        swept("exact.tflite", **options)


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME")
def test_36_points_compile_9_builds_and_compute_tensors_only_for_accuracy(model, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(model.absolute()))  # which cannot be written
    assert work_of(Path("jobs.toml"), vary=VARIED) == (36, 9, 0)
    network = npusim.Network(input=[8], layers=[{"type": "fully_connected", "units": 3}])
    np.savez("set.npz", x=np.zeros((5, 8), np.int8), y=np.arange(5) % 3)
    assert work_of(network, vary={MHZ: [100, 200]}, dataset="set.npz") == (2, 1, 5)
