"""Run tasks on a Dask cluster, which gives a dead worker's tasks to another."""

import logging
import pickle
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

from npusim.errors import BadInput, NpusimError
from npusim.parallel.software import software
from npusim.parallel.tasks import Task

_POLL_SECONDS = 1
_TASKS_PER_THREAD = 2

# Dask's threads outlive a task, and must not share a simulator.
_latest = threading.local()
# A worker goes on running the sources that it has imported, whatever is installed later.
_loaded_software = cache(software)


class Cluster:
    def __init__(self, address: str, patience_seconds: float = 20) -> None:
        """It waits `patience_seconds` for a worker, and half as long for the scheduler."""
        try:
            from distributed import Client
        except ImportError:
            raise BadInput("--scheduler needs Dask: pip install 'npusim[dask]'") from None
        if not address.strip():  # Dask would start a cluster of its own
            raise BadInput("--scheduler needs an address, such as tcp://HOST:8786")
        self._address, self._patience_seconds = address, patience_seconds
        self._log = logging.getLogger("distributed.client")
        self._was_quiet, self._log.disabled = self._log.disabled, True  # it logs tracebacks
        try:
            with warnings.catch_warnings(action="ignore"):
                self._client = Client(address, timeout=patience_seconds / 2, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError):
            self._log.disabled = self._was_quiet
            raise BadInput(
                f"no Dask scheduler answers at {address}; give its address as tcp://HOST:PORT"
            ) from None
        self._staffed_at = time.monotonic()

    def run(self, tasks: Iterable[Task], count: int) -> Iterator[tuple[int, Any]]:
        submitted = self._submitted(tasks)
        pending: dict[Any, int] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        room, counted_at = 0, float("-inf")
        while True:
            if time.monotonic() - counted_at >= _POLL_SECONDS:
                room, counted_at = _TASKS_PER_THREAD * max(self._threads(), 1), time.monotonic()
            while len(pending) < room and (entry := next(submitted, None)):
                future, pending[future] = entry
                future.add_done_callback(finished.put)
            if not pending:
                return
            with suppress(Empty):
                future = finished.get(timeout=_POLL_SECONDS)
                yield pending.pop(future), self._ask(future.result)

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=2)
        self._log.disabled = self._was_quiet

    def _submitted(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, int]]:
        """Arguments go as bytes, since Dask looks inside tuples for tasks of its own."""
        start, submit, wanted = None, self._client.submit, software()
        for task in tasks:
            if task.start is not start:
                # Unlike scattered data, a task's result is made again if its worker dies.
                start, sent = task.start, self._ask(submit, bytes, pickle.dumps(task.start))
            arguments = wanted, f"start {sent.key}", sent, pickle.dumps(task.item)
            yield self._ask(submit, _perform, *arguments, pure=False), task.number

    def _threads(self) -> int:
        self._check_connected()
        threads: int = sum(self._ask(self._client.nthreads).values())
        if threads:
            self._staffed_at = time.monotonic()
        elif time.monotonic() - self._staffed_at > self._patience_seconds:
            raise BadInput(
                f"the Dask cluster at {self._address} has had no worker for "
                f"{self._patience_seconds:g} s; start one with: dask worker {self._address}"
            )
        return threads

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


def _perform(wanted: str, key: str, start: bytes, item: bytes) -> Any:
    if getattr(_latest, "key", None) != (wanted, key):
        if other := {_loaded_software(), software()} - {wanted}:
            raise BadInput(
                f"a Dask worker has {min(other)}; install {wanted} there, as here, and restart it"
            )
        _latest.work, _latest.key = pickle.loads(start)(), (wanted, key)
    return _latest.work(pickle.loads(item))
