"""Run tasks on this computer: in this process while that is quick, and then in a pool.

The standard library's pools do not serve. One hangs when a worker dies, the other gives up all
its tasks, and both leave their workers behind if the parent is killed.
"""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from multiprocessing import current_process, get_context
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Any

from npusim.errors import BadInput
from npusim.parallel.tasks import Start, Task

_TRIAL_SECONDS = 0.3  # of work in this process, to tell how long the rest will take
_WORTH_A_POOL_SECONDS = 2  # a worker takes about half a second to start
_ATTEMPTS = 3
_GRACE_SECONDS = 2
_MOST_HANDLES = 60  # before Python 3.13, Windows waits on at most 63 at once
_TURN_SECONDS = 0.002
_BLAS_THREADS = "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"
_STARTING = threading.Lock()


class Pool:
    """Without `jobs`, a pool uses every core, but only once the work proves long enough."""

    def __init__(self, jobs: int | None) -> None:
        jobs = 1 if current_process().daemon else jobs  # another pool's worker may start none
        self._size, self._is_needed = jobs or _cores(), (jobs or 0) > 1
        self._workers: list[_Worker] = []
        self._spent_seconds = 0.0

    def run(self, tasks: Iterable[Task], count: int) -> Iterator[tuple[int, Any]]:
        tasks = iter(tasks)
        if not self._is_needed:
            yield from self._run_here(tasks, count)
        yield from self._run_in_workers(tasks)

    def close(self) -> None:
        for worker in self._workers:
            worker.process.terminate()
        while self._workers:
            self._workers.pop().close()

    def _run_here(self, tasks: Iterator[Task], count: int) -> Iterator[tuple[int, Any]]:
        """Run tasks in this process, and stop early if workers would finish the rest sooner."""
        start, seconds = None, 0.0
        for done, task in enumerate(tasks, 1):
            began = time.monotonic()
            if task.start is not start:
                start, work = task.start, task.start()
            result = work(task.item)
            seconds += (took := time.monotonic() - began)
            self._spent_seconds += took
            yield task.number, result
            left_seconds = seconds / done * (count - done)
            is_long = self._spent_seconds > _TRIAL_SECONDS and left_seconds > _WORTH_A_POOL_SECONDS
            if is_long and min(self._size, count - done) > 1:
                self._is_needed = True
                return

    def _run_in_workers(self, tasks: Iterator[Task]) -> Iterator[tuple[int, Any]]:
        busy: dict[_Worker, Task] = {}
        deaths: Counter[int] = Counter()
        while True:
            drawn = list(islice(tasks, self._size - len(busy)))
            # All start together, as a large task cannot be given until its worker is up.
            while len(self._workers) < len(busy) + len(drawn):
                self._workers.append(_Worker())
            idle = [worker for worker in self._workers if worker not in busy]
            for worker, task in zip(idle, drawn, strict=False):
                busy[worker] = task
                worker.give(task)
            if not busy:
                return
            ready = _readable([worker.pipe for worker in busy])
            for worker in [each for each in busy if each.pipe in ready]:
                task = busy.pop(worker)
                try:
                    succeeded, result = worker.pipe.recv()
                except (EOFError, OSError):
                    self._workers.remove(worker)
                    worker.close()
                    deaths[task.number] += 1
                    if deaths[task.number] == _ATTEMPTS:
                        raise BadInput(
                            f"{_ATTEMPTS} worker processes died on the same piece of work; "
                            "if memory ran out, use fewer --jobs"
                        ) from None
                    tasks = chain([task], tasks)
                    continue
                if not succeeded:
                    raise result
                yield task.number, result


class _Worker:
    def __init__(self) -> None:
        context = get_context("spawn")
        self.pipe, its_end = context.Pipe()
        self.process = context.Process(
            target=_serve, args=(its_end, gc.get_threshold()), daemon=True
        )
        self._start: Start | None = None
        # The worker inherits the ignoring of Ctrl-C, so it is deaf from its first moment.
        with _ignoring_ctrl_c(), _hiding_main():
            self.process.start()
        its_end.close()

    def give(self, task: Task) -> None:
        with suppress(OSError):  # a death shows when the result is awaited
            self.pipe.send((None if task.start is self._start else task.start, task.item))
        self._start = task.start

    def close(self) -> None:
        self.pipe.close()
        self.process.join(_GRACE_SECONDS)
        self.process.kill()
        self.process.join()


def _readable(pipes: list[Connection]) -> list[Any]:
    """Wait until some can be read. If there are too many for one wait, groups take turns."""
    groups = [pipes[first : first + _MOST_HANDLES] for first in range(0, len(pipes), _MOST_HANDLES)]
    timeout = _TURN_SECONDS if len(groups) > 1 else None
    while not (ready := [pipe for group in groups for pipe in wait(group, timeout)]):
        pass
    return ready


def _serve(pipe: Connection, gc_thresholds: tuple[int, int, int]) -> None:
    """Do a worker's tasks, until the parent ends this process or is gone itself."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _leave)
    gc.set_threshold(*gc_thresholds)
    atexit.register(gc.freeze)  # so that leaving does not look through every object
    for name in _BLAS_THREADS:  # before numpy is imported; the other workers need the other cores
        os.environ.setdefault(name, "1")
    work: Callable[[Any], Any] | None = None
    with suppress(EOFError, OSError):
        while True:
            start, item = pipe.recv()
            try:
                work = start() if start else work
                assert work
                reply = True, work(item)
            except Exception as error:
                reply = False, error
            pipe.send(reply)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _leave(*_: object) -> None:
    """Leaving by an exception ends Vela too, and removes its temporary folder."""
    sys.stderr = io.StringIO()  # A library that is being imported turns it into an error.
    sys.exit()


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


@contextmanager
def _hiding_main() -> Iterator[None]:
    """Keep a new worker from running the user's script again, of which no task needs anything."""
    with _STARTING:
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
