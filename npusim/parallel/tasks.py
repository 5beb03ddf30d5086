"""The work that is handed to workers. It names no file, so a worker needs no shared file system."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

Start: TypeAlias = Callable[[], Callable[[Any], Any]]


class Task(NamedTuple):
    """Its result is `start()(item)`.

    `start` holds what is large or slow, such as a compiled model. While tasks in a row have the
    same one, it is sent to each worker once, and called there once.
    """

    number: int
    start: Start
    item: Any


class Workers(Protocol):
    """A pool of processes on this computer, or a Dask cluster."""

    def run(self, tasks: Iterable[Task], count: int) -> Iterator[tuple[int, Any]]:
        """Each task's number and result, as they finish. The tasks drawn ahead are bounded."""

    def close(self) -> None: ...
