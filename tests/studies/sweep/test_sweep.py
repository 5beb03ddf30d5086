import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import npusim
from npusim.simulator.target import Target
from npusim.studies.sweep.axes import grid_of
from npusim.studies.sweep.journal import Journal
from tests.firmware_model.tflm.graphs import single, tensor
from tests.support.builds import saved

LATENCY = "platform.memories.ext.read_latency_cycles"


def save(path, filters=16):
    layers = [{"type": "conv", "filters": filters, "kernel": 3}]
    npusim.save_tflite(npusim.Network(input=[16, 16, 8], layers=layers), path)
    return path


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save(Path("model.tflite"))


@pytest.fixture
def sweep(cli):
    def points(target, *varied, options=(), status=0):
        done = cli("sweep", target, *(f"--vary={each}" for each in varied), *options, "--json", "-")
        assert (done.status, done.err) == (status, "")
        return done.json["points"]

    return points


def test_each_point_equals_the_single_run(cli, sweep, model):
    varied = "platform.npu=ethos-u55-128,ethos-u85-256,none", "platform.npu_mhz=100,400"
    points = sweep(model, *varied, "platform.npu_timing.max_reads=1,8", options=["--jobs", 2])
    assert len(points) == 12
    for point in points:
        changes = [f"--set={key}={value}" for key, value in point["settings"].items()]
        single = cli("run", model, *changes, "--timing-only", "--json", "-").json
        assert point["latency_ms"] == single["latency_ms"]
        assert point["npu_cycles"] == single["npu"]["active_cycles"]
        assert point["caveats"] == single["confidence"]["caveats"]
    assert "hypothetical" in " ".join(points[0]["caveats"])


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME")
def test_workers_compile_each_set_of_options_once_even_with_no_cache(cli, model, monkeypatch):
    Path("sitecustomize.py").write_text(
        "import sys\n"
        "if '--enable-debug-db' in sys.orig_argv:\n"
        f"    with open({str(Path('compiles').absolute())!r}, 'a') as file: file.write('x')\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(model.absolute()))
    varied = "--vary=platform.npu_mhz=100:400:100", "--vary=platform.optimise=Size,Performance"
    document = cli("sweep", model, *varied, "--jobs", 2, "--json", "-").json
    assert len(Path("compiles").read_text()) == document["compiles"] == 2
    assert "cannot be written" in document["notes"][0]


@pytest.mark.parametrize(
    ("varied", "message"),
    [
        ("platform.npu_mzh=1:900", "did you mean 'npu_mhz'"),
        ("platform.npu=ethos-u55-128,ethos-u55-100", "there is no 'ethos-u55-100'"),
        ("platform.npu_mhz=100,fast", "not 'fast'"),
        ("platform.preset=corstone-300,corstone-399", "no platform or file"),
        ("jobs.0.model=model.tflite,gone.tflite", "no such file: gone.tflite"),
    ],
)
def test_a_mistake_is_one_usage_error(cli, model, varied, message):
    done = cli("sweep", model, "--vary", varied, "--vary", f"{LATENCY}=1:50")
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


@pytest.mark.parametrize(
    ("varied", "reason"),
    [
        ("platform.memories.sram.size_kib=64,1", "do not fit in sram"),
        ("platform.sram_budget_kib=64,1", "do not fit the budget of 1,024"),
        ("platform.memory_mode=Shared_Sram,Dedicated_Sram", "external RAM"),
        ("jobs.0.model=model.tflite,damaged.tflite", "damaged.tflite"),
        ("jobs.0.period_ms=10,0.001", "misses 10 of 10 deadlines"),
    ],
)
def test_a_point_that_cannot_work_is_a_row_with_its_reason(sweep, model, varied, reason):
    Path("damaged.tflite").write_bytes(model.read_bytes()[:200])
    good, bad = sweep(model, varied)
    assert (good["feasible"], good["pareto"], good["reason"]) == (True, True, None)
    assert (bad["feasible"], bad["pareto"]) == (False, False)
    assert reason in bad["reason"]


def test_a_compiled_model_is_only_re_timed(sweep, model):
    Path("vela.tflite").write_bytes(npusim.Simulator(model).workloads[0].binary)
    varied = "platform.npu=ethos-u55-128,ethos-u55-64", f"{LATENCY}=8,800"
    fast, slow, other, _ = sweep("vela.tflite", *varied)
    assert fast["latency_ms"] < slow["latency_ms"]
    assert other["latency_ms"] is None
    assert "compiled for ethos-u55-128" in other["reason"]


def test_a_model_that_vela_refuses_fails_every_point(sweep, model):
    Path("bad.tosa").write_bytes(b"\x08\0\0\0TOSA" + bytes(64))
    points = sweep("bad.tosa", "platform.npu_mhz=1,2", status=1)
    assert all("Vela" in point["reason"] and point["latency_ms"] is None for point in points)


def test_bandwidth_is_a_cost_and_the_threshold_names_the_smallest(sweep, model):
    varied = "platform.memories.ext.bandwidth_cap_beats=16,32,64", f"{LATENCY}=500,10"
    points = sweep(model, *varied)
    # 16 beats of 8 bytes in 400 cycles, at 500 MHz
    assert [point["bandwidth_mb_s"] for point in points[::2]] == [160, 320, 640]
    assert [point["pareto"] for point in points[:4]] == [False, True, False, True]
    limit = points[3]["latency_ms"]
    points = sweep(model, *varied, options=["--threshold-ms", limit])
    assert [n for n, point in enumerate(points) if point["meets_threshold"]] == [3, 5]
    assert [n for n, point in enumerate(points) if point["smallest"]] == [3]
    sweep(model, *varied, options=["--threshold-ms", limit / 100], status=1)


def test_paths_in_a_sweep_table_start_from_the_scenario(sweep, model):
    Path("my models").mkdir()
    save("my models/a.tflite")
    Path("my models/b.toml").write_text('preset = "corstone-300"\nnpu_mhz = 250')
    Path("my models/s.toml").write_text(
        '[[jobs]]\nmodel = "a.tflite"\n[sweep]\n"jobs.0.model" = ["a.tflite"]\n'
        'platform.preset = ["corstone-300", "b.toml"]'
    )
    fast, slow = sweep("my models/s.toml")
    assert slow["settings"] == {"jobs.0.model": "a.tflite", "platform.preset": "b.toml"}
    assert slow["latency_ms"] == pytest.approx(2 * fast["latency_ms"])


def test_users_text_stays_text_in_every_report(cli, model):
    pytest.importorskip("matplotlib")
    files = "--csv", "s.csv", "--plot", "s.png", "--html", "s.html"
    done = cli("sweep", model, "--vary", "jobs.0.name==1+1,[red]x[/],<script>y", *files)
    assert done.status == 0
    assert "[red]x[/]" in done.out
    rows = list(csv.DictReader(Path("s.csv").read_text().splitlines()))
    assert [row["jobs.0.name"] for row in rows] == ["'=1+1", "[red]x[/]", "<script>y"]
    assert "<script>y" not in Path("s.html").read_text(encoding="utf-8")
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")


def test_a_plot_without_matplotlib_is_refused_before_any_work(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    done = cli("sweep", "absent.tflite", "--plot", "s.png")
    assert done.status == 2
    assert "npusim[plot]" in done.err


def test_a_long_sweep_is_abridged_to_80_columns(cli, model):
    lines = cli("sweep", model, "--vary", "platform.npu_mhz=101:200").out.splitlines()
    assert lines[:4] == ["The fastest design is #100:", "npu_mhz=200.", "", "Points (40 of 100)"]
    assert max(map(len, lines)) <= 80


def resumed(cli, *arguments):
    lines = cli("sweep", *arguments).out.splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith("resumed")), 0)


def test_only_unchanged_points_are_resumed(cli, model, monkeypatch):
    Path("board.toml").write_text('preset = "corstone-300"')
    command = model, "--platform", "board.toml", "--vary", f"{LATENCY}=1,2"
    assert resumed(cli, *command) == 0
    assert resumed(cli, *command, "--vary", f"{LATENCY}=3", "--threshold-ms", 1) == 2
    Path("board.toml").write_text('preset = "corstone-300"\ncpu_mhz = 100')
    assert resumed(cli, *command) == 0
    save(model, filters=8)
    assert resumed(cli, *command) == 0
    monkeypatch.setattr(npusim, "__version__", "99")
    assert resumed(cli, *command) == 0


def test_a_torn_or_altered_record_is_timed_again(cli, sweep, model):
    points, journal = sweep(model, f"{LATENCY}=1:4"), Journal(model).path
    journal.write_bytes(
        journal.read_bytes().replace(b'"latency_ms": 0', b'"latency_ms": 7', 1)[:-9]
    )
    assert resumed(cli, model, "--vary", f"{LATENCY}=1:4") == 2
    assert resumed(cli, model, "--vary", f"{LATENCY}=1:4") == 4
    assert sweep(model, f"{LATENCY}=1:4") == points


@pytest.mark.skipif(os.name != "posix", reason="signals a group of processes")
@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
def test_a_stopped_sweep_ends_quietly_and_keeps_its_points(cli, model, how):
    command = "sweep", model, "--vary", f"{LATENCY}=1:600", "--jobs", "2", "--json", "s.json"
    journal, deadline = Journal(model).path, time.monotonic() + 120
    with subprocess.Popen(
        [sys.executable, "-m", "npusim", *command],
        stderr=subprocess.PIPE,
        start_new_session=True,
        # Tests that a shell started in the background would pass on their deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not journal.exists() or journal.read_bytes().count(b"\n") < 8:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT) if how == "Ctrl-C" else process.kill()
        _, complaints = process.communicate(timeout=60)  # which waits for the workers too
    assert b"Traceback" not in complaints
    assert process.returncode == (130 if how == "Ctrl-C" else -signal.SIGKILL)
    assert not Path("s.json").exists()
    finished = journal.read_bytes().count(b"\n")
    assert resumed(cli, model, "--vary", f"{LATENCY}=1:{min(finished + 1, 600)}") >= 7


def test_the_shipped_sweep_has_three_axes():
    path = Path(__file__).parents[3] / "scenarios" / "design_sweep.toml"
    assert [len(axis.values) for axis in grid_of(Target.of(path), {}, {}).axes] == [4, 3, 3]


def test_an_option_that_a_varied_key_overrides_is_named(cli, model):
    done = cli("sweep", model, "--npu=ethos-u55-64", "--vary=platform.npu=none", "--json", "-")
    assert [point["npu"] for point in done.json["points"]] == ["none"]
    assert "platform.npu is varied" in done.json["notes"][0]


def test_the_summary_gives_every_jobs_latency(cli, model):
    jobs = (f"[[jobs]]\nname = '{name}'\nmodel = '{model}'\nperiod_ms = 5\n" for name in "ab")
    Path("two.toml").write_text("".join(jobs))
    shown = cli("sweep", "two.toml", "--vary=platform.npu_mhz=100,400").out
    assert re.search(r"fastest +a [\d.]+ ms, b [\d.]+ ms with npu_mhz=400", shown)


@pytest.fixture
def trouble(model, monkeypatch):
    """Have each Vela process run a statement as it starts, until `times` are used up."""

    def arrange(statement, times):
        Path("times").write_text(str(times))
        Path("sitecustomize.py").write_text(
            "import os, pathlib, signal, sys, time\n"
            f"times = pathlib.Path({str(Path('times').absolute())!r})\n"
            "if 'ethos-u55-64' in sys.orig_argv and '--enable-debug-db' in sys.orig_argv:\n"
            "    if left := int(times.read_text()):\n"
            f"        times.write_text(str(left - 1)); {statement}\n"
        )

    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    return arrange


KILL = "os.kill(os.getpid(), signal.SIGKILL)"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses signals and XDG_CACHE_HOME")


@on_linux
def test_a_point_whose_vela_is_killed_is_tried_again_and_never_infeasible(cli, model, trouble):
    command = model, "--vary=platform.npu=ethos-u55-64,none", "--threshold-ms=1000"
    trouble(KILL, times=3)
    done = cli("sweep", *command, "--json", "s.json")
    assert (done.status, Path("s.json").exists()) == (2, False)
    assert "1 of 2 points could not be worked out, such as platform.npu=ethos-u55-64" in done.err
    shown = cli("sweep", *command).out
    assert "2 feasible" in shown and re.search("resumed +1 ", shown)


@on_linux
@pytest.mark.parametrize(
    ("command", "statement", "message"),
    [
        (["run"], KILL, "was killed"),
        (["check"], "os.kill(os.getpid(), signal.SIGTERM)", "was killed"),
        (["eval", "."], "os.write(2, b'std::bad_alloc\\n'); os.abort()", "out of memory"),
        (
            ["sweep", "--vary=platform.npu_mhz=1,2", "--set=limits.compile_seconds=1"],
            "time.sleep(60)",
            "raise limits.compile_seconds",
        ),
    ],
)
def test_no_command_blames_the_model_for_the_computer(
    cli, model, trouble, command, statement, message
):
    trouble(statement, times=2)
    done = cli(command[0], model, *command[1:], "--npu=ethos-u55-64")
    assert (done.status, done.out) == (2, "")
    assert message in done.err and "damaged" not in done.err


def test_a_point_past_a_limit_is_not_infeasible(cli, model):
    done = cli("sweep", model, "--vary=limits.block_jobs=1,100000")
    assert done.status == 2 and "1 of 2 points could not be worked out" in done.err


def test_points_carry_the_findings_of_a_run(cli, model, tmp_path):
    values = tensor((1, 8), "int8", 0.1)
    saved(tmp_path, single("SQRT", [values], [values]), "sqrt.tflite")
    Path("odd.toml").write_text('preset = "corstone-300"\nremarks = ["an odd board"]')
    varied = (
        "--vary=jobs.0.model=model.tflite,sqrt.tflite",
        "--vary=platform.preset=odd.toml,corstone-300",
    )
    for _ in "timed", "resumed":
        done = cli("sweep", model, *varied, "--json", "s.json", "--csv", "s.csv")
        points = json.loads(Path("s.json").read_text())["points"]
        assert [point["feasible"] for point in points] == [True, True, False, False]
        assert ["an odd board" in point["notes"] for point in points] == [True, False] * 2
        failed = [each["kind"] for each in points[3]["findings"] if not each["passed"]]
        assert failed == ["operators"] and "SQRT" in points[3]["reason"]
        assert re.search("1, 3 +an odd board", done.out)
        assert Path("s.csv").read_text().count("an odd board") == 2
