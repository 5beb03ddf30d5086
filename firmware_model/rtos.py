"""What a task asks of the RTOS. Its releases and its priority are the schedule's business."""

from firmware_model.hal import Lock, Task, Unlock


def holding(mutex: str, task: Task[None]) -> Task[None]:
    yield Lock(mutex)
    yield from task
    yield Unlock(mutex)
