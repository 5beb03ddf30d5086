"""Where a study's work runs: in this process, in a pool of processes or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from npusim.errors import BadInput
from npusim.parallel.pool import Pool
from npusim.parallel.tasks import Task, Workers
from npusim.progress import Progress, no_progress

__all__ = ["Progress", "Task", "Workers", "no_progress", "open_workers"]


@contextmanager
def open_workers(
    jobs: int | None = None, scheduler: str | None = None, progress: Progress = no_progress
) -> Iterator[Workers]:
    if scheduler is None:
        with closing(Pool(jobs)) as pool:
            yield pool
        return
    if jobs:
        raise BadInput("--jobs counts this computer's processes; leave it out with --scheduler")
    from npusim.parallel.cluster import Cluster

    with closing(Cluster(scheduler, progress)) as cluster:
        yield cluster
