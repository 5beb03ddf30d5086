import multiprocessing
import os
import threading
import time

import pytest

from npusim import BadInput
from npusim.parallel import Task, open_workers, pool
from tests.support.workers import start


def run(items, jobs=None):
    with open_workers(jobs) as workers:
        tasks = (Task(number, start, item) for number, item in enumerate(items))
        return [result for _, result in sorted(workers.run(tasks, len(items)))]


def test_tiny_work_starts_no_process():
    assert run([("echo", n) for n in range(500)]) == [(os.getpid(), n) for n in range(500)]


@pytest.mark.skipif(pool._cores() < 2, reason="needs two cores")
def test_long_work_moves_to_a_pool():
    processes = [pid for pid, _ in run([("sleep", 0.4)] + [("sleep", 0.001)] * 20)]
    assert processes[0] == os.getpid()
    assert os.getpid() not in processes[1:]


def test_a_worker_has_one_blas_thread_before_it_imports_numpy(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    [(_, found)] = run([("environment", "OPENBLAS_NUM_THREADS")], jobs=2)
    assert found == (False, "1")


def test_the_task_of_a_dead_worker_is_done_again(tmp_path):
    items = [("echo", 0), ("die once", str(tmp_path / "died")), ("echo", 2), ("echo", 3)]
    assert [value for _, value in run(items, jobs=2)] == [value for _, value in items]
    assert (tmp_path / "died").exists()


def test_a_task_that_kills_every_worker_ends_in_an_error():
    with pytest.raises(BadInput, match="3 worker processes died"):
        run([("die", None)], jobs=2)


def test_an_error_ends_busy_workers_at_once():
    began, others = time.monotonic(), set(multiprocessing.active_children())
    with pytest.raises(BadInput, match="wrong"):
        run([("sleep", 600), ("raise", BadInput("wrong"))], jobs=2)
    assert time.monotonic() - began < 60
    assert set(multiprocessing.active_children()) <= others


def test_more_pipes_are_awaited_than_windows_takes_in_one_wait():
    readers, writers = zip(*(multiprocessing.Pipe(duplex=False) for _ in range(130)), strict=True)
    threading.Timer(0.02, writers[129].send, [0]).start()
    assert pool._readable(list(readers)) == [readers[129]]
    writers[3].close()
    assert pool._readable(list(readers)) == [readers[3], readers[129]]
