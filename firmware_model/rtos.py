"""Periodic tasks. The CPU that runs them decides, by priority, which one goes next."""

from collections.abc import Callable, Iterable

from firmware_model.hal import Hal, Lock, SleepUntil, Task, Unlock


def periodic(
    hal: Hal, releases_ps: Iterable[int], body: Callable[[], Task[None]]
) -> Task[list[int]]:
    """Run `body` for each release, late if need be, and return the response times."""
    responses_ps = []
    for release_ps in releases_ps:
        yield SleepUntil(release_ps)
        yield from body()
        responses_ps.append(hal.time_ps() - release_ps)
    return responses_ps


def holding(mutex: str, task: Task[None]) -> Task[None]:
    yield Lock(mutex)
    yield from task
    yield Unlock(mutex)
