"""On a real cluster on loopback, whose workers start in another folder with another cache."""

import pickle
import re
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim import BadInput
from npusim.parallel import Task, cluster, open_workers
from npusim.parallel.software import software
from npusim.studies.sweep.journal import Journal
from tests.support.workers import start

distributed = pytest.importorskip("distributed")

SCENARIO = """
[platform]
preset = "board.toml"
[[jobs]]
network = { input = [16], layers = [{ type = "fully_connected", units = 4, weights = "w.npy" }] }
"""
CLUSTER = """
import sys
from distributed import LocalCluster
if __name__ == "__main__":
    with LocalCluster(
        n_workers=int(sys.argv[1]), threads_per_worker=2, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()
"""


def serve(folder, workers):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        command = [sys.executable, "-c", CLUSTER, str(workers)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command, cwd=folder, text=True, **pipes)
    with process:
        yield process.stdout.readline().strip()
        if not workers:  # a cluster whose scheduler is gone waits half a minute to close
            process.kill()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    yield from serve(tmp_path_factory.mktemp("cluster"), 2)


@pytest.fixture
def unstaffed(tmp_path):
    yield from serve(tmp_path, 0)


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    """Every path is relative, so no worker could open it."""
    monkeypatch.chdir(tmp_path)
    np.save("w.npy", np.random.default_rng(0).normal(size=(4, 16)))
    Path("board.toml").write_text('preset = "corstone-300"\nnpu_mhz = 123\n')
    Path("s.toml").write_text(SCENARIO)
    return "s.toml"


def test_a_sweep_on_a_cluster_equals_single_runs(cli, address, scenario):
    key = "platform.memories.ext.read_latency_cycles"
    swept = cli("sweep", scenario, "--vary", f"{key}=8,900", "--scheduler", address, "--json", "-")
    assert (swept.status, swept.err) == (0, "")
    single = [cli("run", scenario, "--set", f"{key}={n}", "--json", "-").json for n in (8, 900)]
    assert [p["latency_ms"] for p in swept.json["points"]] == [r["latency_ms"] for r in single]


def test_a_whole_chip_is_searched_on_a_cluster_as_it_is_here(cli, address, scenario):
    Path(scenario).write_text(
        SCENARIO.replace("[platform]", "[cores.a]")
        + 'core = "a"\nperiod_ms = 0.05\n[cores.b]\n[shared_memories.ext]\n'
        + '[[masters]]\nname = "dma"\nmemory = "ext"\nread_mb_s = 1\n'
    )
    options = "--vary=masters.dma.read_mb_s=1,50", "--vary=shared_memories.ext.total_mb_s=20"
    command = "sweep", scenario, *options, "--least=cores.a.npu_mhz=100:400:100", "--json", "-"
    remote = cli(*command, "--scheduler", address)
    Journal(Path(scenario)).path.unlink()
    assert remote.status == 0
    assert remote == cli(*command, "--jobs", 1)


def test_eval_on_a_cluster_equals_eval_here(cli, address, scenario):
    np.save("x.npy", np.random.default_rng(1).integers(-128, 128, (300, 16), np.int8))
    remote = cli("eval", scenario, "x.npy", "--scheduler", address, "--json", "-")
    assert remote.status == 0
    assert remote == cli("eval", scenario, "x.npy", "--json", "-")


def test_the_task_of_a_dead_worker_is_done_again(address, tmp_path):
    items = [("echo", 0), ("die once", str(tmp_path / "died")), ("echo", 2)]
    with open_workers(scheduler=address) as workers:
        results = dict(workers.run((Task(n, start, item) for n, item in enumerate(items)), 3))
    assert [results[n][1] for n in range(3)] == [value for _, value in items]


def test_an_empty_cluster_is_awaited_and_sees_enough_work_to_grow(unstaffed, caplog):
    """An adaptive cluster starts as many workers as the scheduler's target."""
    seen = []

    def stop_as_a_user_would(*progress):
        with distributed.Client(unstaffed) as other:
            seen.extend([progress, other.sync(other.scheduler.adaptive_target)])
            seen.append(other.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
        raise KeyboardInterrupt

    with (
        open_workers(scheduler=unstaffed, progress=stop_as_a_user_would) as workers,
        pytest.raises(KeyboardInterrupt),
    ):
        list(workers.run((Task(n, start, ("echo", n)) for n in range(100)), 100))
    progress, target, tasks = seen
    assert progress == ("waiting for a Dask worker", 0, 100) and target >= 1 and tasks > 100
    assert f"dask worker {unstaffed}" in caplog.text


def test_large_tasks_are_sent_only_as_fast_as_the_threads_take_them():
    assert cluster._has_room(7, 1 << 30, threads=4)
    assert not cluster._has_room(8, 1 << 30, threads=4)


def test_a_scheduler_of_another_version_is_named(unstaffed):
    def age(dask_scheduler):
        dask_scheduler.handlers["versions"] = lambda: {"packages": {"distributed": "2020.1"}}

    with distributed.Client(unstaffed) as other:
        other.run_on_scheduler(age)
    with pytest.raises(BadInput, match=f"2020.1, and this computer has {distributed.__version__}"):
        cluster.Cluster(unstaffed)


def test_a_scheduler_that_stops_during_the_work_is_one_line(unstaffed):
    def tasks():
        yield Task(0, start, ("echo", 0))
        with distributed.Client(unstaffed) as other:
            other.shutdown()

    with (
        closing(cluster.Cluster(unstaffed, patience_seconds=2)) as workers,
        pytest.raises(BadInput, match="is gone"),
    ):
        list(workers.run(tasks(), 1))


@pytest.fixture
def edited(tmp_path):
    """A cluster that imports a copy of npusim with the same version and one changed file."""
    copy = tmp_path / "worker" / "npusim"
    shutil.copytree(npusim.__path__[0], copy)
    with (copy / "timing" / "port.py").open("a") as file:
        file.write("EDITED = True\n")
    yield from serve(copy.parent, 1)


def test_a_worker_with_other_sources_is_refused(cli, edited, scenario):
    done = cli("sweep", scenario, "--vary", "platform.npu_mhz=1,2", "--scheduler", edited)
    assert done.status == 2 and len(set(re.findall(r"sources \w+", done.err))) == 2
    assert not Journal(Path(scenario)).path.exists()


def test_a_worker_checks_each_client_even_if_the_work_is_the_same():
    work = "key", pickle.dumps(start), pickle.dumps(("echo", 7))
    assert cluster._perform(software(), *work)[1] == 7
    with pytest.raises(BadInput, match="install npusim 0 there"):
        cluster._perform("npusim 0", *work)


def test_an_address_with_no_scheduler_is_one_line():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(BadInput, match="no Dask scheduler answers"):
            cluster.Cluster(f"tcp://127.0.0.1:{unused.getsockname()[1]}", patience_seconds=0.25)
