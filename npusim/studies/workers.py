"""Compile models on the workers of a pool or a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from npusim.errors import NpusimError
from npusim.models.fitting import Build, compile_to_fit
from npusim.models.vela import Compiled
from npusim.parallel.tasks import Task, Workers
from npusim.progress import Progress, no_progress
from npusim.simulator.loader import ModelFile


def builds_of(files: Iterable[ModelFile]) -> list[Build]:
    """Return what Vela must build for these files. A file that came compiled needs nothing."""
    return [file.build for file in files if file.build]


def compile_all(
    workers: Workers, builds: Sequence[Build], progress: Progress = no_progress
) -> Iterator[tuple[Build, Compiled | NpusimError]]:
    """Yield each build with its compiled model or its error, in the order that they finish."""
    if builds:
        progress("compiling", 0, len(builds))
    tasks = (Task(number, _compiler, build) for number, build in enumerate(builds))
    for done, (number, outcome) in enumerate(workers.run(tasks, len(builds)), 1):
        progress("compiling", done, len(builds))
        yield builds[number], outcome


def _compiler() -> Callable[[Build], Compiled | NpusimError]:
    def compile_one(build: Build) -> Compiled | NpusimError:
        try:
            return compile_to_fit(build)
        except NpusimError as error:
            return error

    return compile_one
