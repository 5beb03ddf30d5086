"""The progress bar of `sweep` and `eval`: on standard error, and only on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from npusim.parallel import Progress, no_progress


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
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    line = bar.add_task("starting", total=None)

    def advance(stage: str, done: int, total: int) -> None:
        change = bar.update if stage == bar.tasks[0].description else bar.reset
        change(line, description=stage, completed=done, total=total)
        # It must be gone before a result is written to the same terminal.
        (bar.start if done < total else bar.stop)()

    with bar:
        yield advance
