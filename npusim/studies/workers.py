"""Compile models on the workers of a pool or a cluster."""

from collections.abc import Callable, Iterator, Sequence

from npusim.errors import NpusimError
from npusim.models.fitting import Build, compile_to_fit
from npusim.models.vela import Compiled
from npusim.parallel.tasks import Task, Workers


def compile_all(
    workers: Workers, builds: Sequence[Build]
) -> Iterator[tuple[Build, Compiled | NpusimError]]:
    tasks = (Task(number, _compiler, build) for number, build in enumerate(builds))
    for number, outcome in workers.run(tasks, len(builds)):
        yield builds[number], outcome


def _compiler() -> Callable[[Build], Compiled | NpusimError]:
    def compile_one(build: Build) -> Compiled | NpusimError:
        try:
            return compile_to_fit(build)
        except NpusimError as error:
            return error

    return compile_one
