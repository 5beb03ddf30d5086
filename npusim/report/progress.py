"""Progress bars: on standard error, and only on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from threading import Lock, Timer

from npusim.progress import Progress, no_progress, watched_by

_PATIENCE_S = 2


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    line = bar.add_task("starting", total=None)

    def advance(stage: str, done: int, total: int) -> None:
        goes_on = stage == bar.tasks[0].description and not bar.tasks[0].finished
        (bar.update if goes_on else bar.reset)(line, description=stage, completed=done, total=total)
        # It must be gone before a result is written to the same terminal.
        (bar.start if done < total else bar.stop)()

    with bar:
        yield advance


@contextmanager
def bar_for_long_work() -> Iterator[None]:
    """Show the stages of the work in this block, once it has lasted two seconds."""
    if not sys.stderr.isatty():
        yield
        return
    with closing(_LateBar()) as bar, watched_by(bar.advance):
        yield


class _LateBar:
    """A timer brings it up, since a stage such as Vela's run has nothing to report on the way."""

    def __init__(self) -> None:
        self._lock, self._opened = Lock(), ExitStack()
        self._latest, self._is_late = ("", 0, 0), False
        self._bar: Progress | None = None
        self._timer = Timer(_PATIENCE_S, self._run_out_of_patience)
        self._timer.start()

    def advance(self, stage: str, done: int, total: int) -> None:
        with self._lock:
            self._latest = stage, done, total
            self._draw()

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()
        self._is_late = False  # a stage that an error has cut short may still report its end
        self._opened.close()

    def _run_out_of_patience(self) -> None:
        with self._lock:
            self._is_late = True
            self._draw()

    def _draw(self) -> None:
        _, done, total = self._latest
        if self._is_late and (self._bar or done < total):
            self._bar = self._bar or self._opened.enter_context(progress_bar())
            self._bar(*self._latest)
