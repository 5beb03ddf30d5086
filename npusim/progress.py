"""Let long work say how far it is, without knowing whether anyone is watching."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

T = TypeVar("T")

# Told the stage of the work, how much of it is done, and how much there is.
Progress: TypeAlias = Callable[[str, int, int], None]

_REPORTS = 200  # in one stage
_watcher: ContextVar[Progress | None] = ContextVar("watcher", default=None)


def no_progress(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller that shows none."""


@contextmanager
def watched_by(progress: Progress) -> Iterator[None]:
    token = _watcher.set(progress)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def stage(name: str, total: int = 1) -> Iterator[Callable[[int], None]]:
    """Give a function that takes how much is done. The stage ends with the block."""
    progress = _watcher.get() or no_progress
    progress(name, 0, total)
    try:
        yield lambda done: progress(name, done, total)
    finally:
        progress(name, total, total)


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Name work of unknown length. The name shows whenever no stage inside it does."""
    progress = _watcher.get() or no_progress

    def between_stages(inner: str, done: int, total: int) -> None:
        progress(*((inner, done, total) if done < total else (name, 0, 1)))

    with stage(name), watched_by(between_stages):
        yield


def tracked(name: str, items: Sequence[T]) -> Iterable[T]:
    """Return the items, as a stage if anyone is watching."""
    return _in_parts(name, items) if _watcher.get() else items


def _in_parts(name: str, items: Sequence[T]) -> Iterator[T]:
    step = 1 + len(items) // _REPORTS
    with stage(name, len(items)) as advance:
        for done in range(0, len(items), step):
            advance(done)
            yield from items[done : done + step]
