"""Run tasks on a Dask cluster, which gives a dead worker's tasks to another."""

import asyncio
import logging
import pickle
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Any

from npusim.errors import BadInput, NpusimError
from npusim.parallel.software import software
from npusim.parallel.tasks import Task
from npusim.progress import Progress, no_progress

_LOG = logging.getLogger(__name__)
_POLL_SECONDS = 1
_TASKS_PER_THREAD = 2
# An adaptive cluster grows with the work that it can see, so more is sent while it is small.
_BACKLOG_TASKS, _BACKLOG_BYTES = 2000, 64 << 20

# Dask's threads outlive a task, and must not share a simulator.
_latest = threading.local()
# A worker goes on running the sources that it has imported, whatever is installed later.
_loaded_software = cache(software)


class Cluster:
    def __init__(
        self, address: str, progress: Progress = no_progress, patience_seconds: float = 10
    ) -> None:
        """Wait `patience_seconds` for the scheduler. A worker is awaited as long as it takes."""
        try:
            from distributed import Client
        except ImportError:
            raise BadInput("--scheduler needs Dask: pip install 'npusim[dask]'") from None
        if not address.strip():  # Dask would start a cluster of its own
            raise BadInput("--scheduler needs an address, such as tcp://HOST:8786")
        self._address, self._progress, self._is_waiting = address, progress, False
        self._log = logging.getLogger("distributed.client")
        self._was_quiet = self._log.disabled
        try:
            with warnings.catch_warnings(action="ignore"):
                _check_version(address, patience_seconds)
                self._log.disabled = True  # it logs tracebacks
                self._client = Client(address, timeout=patience_seconds, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError, LookupError):
            self._log.disabled = self._was_quiet
            raise BadInput(
                f"no Dask scheduler answers at {address}; give its address as tcp://HOST:PORT"
            ) from None

    def run(self, tasks: Iterable[Task], count: int) -> Iterator[tuple[int, Any]]:
        submitted = self._submitted(tasks)
        pending: dict[Any, tuple[int, int]] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        threads, counted_at, pending_bytes, done = 0, float("-inf"), 0, 0
        while True:
            if time.monotonic() - counted_at >= _POLL_SECONDS:
                threads, counted_at = self._threads(), time.monotonic()
                self._tell_of_waiting(bool(pending) and not threads, done, count)
            while _has_room(len(pending), pending_bytes, threads) and (
                entry := next(submitted, None)
            ):
                future, number, size_bytes = entry
                pending[future], pending_bytes = (number, size_bytes), pending_bytes + size_bytes
                future.add_done_callback(finished.put)
            if not pending:
                return
            with suppress(Empty):
                future = finished.get(timeout=_POLL_SECONDS)
                number, size_bytes = pending.pop(future)
                pending_bytes, done = pending_bytes - size_bytes, done + 1
                yield number, self._ask(future.result)

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=2)
        self._log.disabled = self._was_quiet

    def _submitted(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, int, int]]:
        """Yield each task's future, its number and the bytes that were sent for it.

        Arguments go as bytes, since Dask looks inside tuples for tasks of its own.
        """
        start, submit, wanted = None, self._client.submit, software()
        for task in tasks:
            item, packed = pickle.dumps(task.item), b""
            if task.start is not start:
                # Unlike scattered data, a task's result is made again if its worker dies.
                start, packed = task.start, pickle.dumps(task.start)
                sent = self._ask(submit, bytes, packed)
            arguments = wanted, f"start {sent.key}", sent, item
            future = self._ask(submit, _perform, *arguments, pure=False)
            yield future, task.number, len(item) + len(packed)

    def _threads(self) -> int:
        self._check_connected()
        return sum(self._ask(self._client.nthreads).values())

    def _tell_of_waiting(self, is_waiting: bool, done: int, count: int) -> None:
        """The line in the log is for a user whose output is no terminal, and so has no progress."""
        if is_waiting and not self._is_waiting:
            _LOG.warning(
                "The Dask cluster has no worker, so npusim waits until one comes or you press "
                "Ctrl-C.\nTo start one: dask worker %s",
                self._address,
            )
        if is_waiting:
            self._progress("waiting for a Dask worker", done, count)
        self._is_waiting = is_waiting

    def _check_connected(self) -> None:
        if self._client.status != "running":
            raise BadInput(f"the Dask scheduler at {self._address} is gone") from None

    def _ask(self, method: Any, *arguments: Any, **options: Any) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):  # that a model makes a large task
                return method(*arguments, **options)
        except NpusimError:
            raise
        except Exception as error:
            self._check_connected()
            cause = error.__cause__ or error
            reason = f"{type(cause).__name__}: {' '.join(str(cause).split()):.200}"
            if isinstance(cause, ImportError):
                reason += "; install npusim for the scheduler and every worker"
            raise BadInput(f"the Dask cluster at {self._address} failed: {reason}") from None


def _check_version(address: str, seconds: float) -> None:
    """Ask without a client, since a client's greeting already differs between releases."""
    from distributed import Security, rpc

    async def ask() -> Any:
        arguments = Security().get_connection_args("client")
        async with rpc(address, connection_args=arguments, timeout=seconds) as scheduler:
            return await asyncio.wait_for(scheduler.versions(), seconds)

    with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
        theirs = thread.submit(asyncio.run, ask()).result()["packages"]["distributed"]
    if theirs != (ours := version("distributed")):
        raise BadInput(
            f"the Dask scheduler at {address} has distributed {theirs}, and this computer has "
            f"{ours}; install one version on both, and on the workers"
        )


def _has_room(tasks: int, size_bytes: int, threads: int) -> bool:
    backlog = tasks - _TASKS_PER_THREAD * max(threads, 1)
    return backlog < 0 or (backlog < _BACKLOG_TASKS and size_bytes < _BACKLOG_BYTES)


def _perform(wanted: str, key: str, start: bytes, item: bytes) -> Any:
    if getattr(_latest, "key", None) != (wanted, key):
        if other := {_loaded_software(), software()} - {wanted}:
            raise BadInput(
                f"a Dask worker has {min(other)}; install {wanted} there, as here, and restart it"
            )
        _latest.work, _latest.key = pickle.loads(start)(), (wanted, key)
    return _latest.work(pickle.loads(item))
