"""What an application and a board need of a runtime, such as TFLite Micro or ExecuTorch."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from firmware_model.driver.ethosu import Failure, Hooks
from firmware_model.hal import Task
from firmware_model.runtime.tensor import Slot


class ProfilerEvent(NamedTuple):
    operator: str
    cpu_cycles: int


class Runtime(Protocol):
    @property
    def inputs(self) -> Sequence[Slot]: ...

    @property
    def outputs(self) -> Sequence[Slot]: ...

    @property
    def events(self) -> Sequence[ProfilerEvent]:
        """The operators of the main subgraph in the last invocation, with their times."""

    @property
    def notes(self) -> Sequence[str]:
        """The caveats that a reader of the timing should know."""

    def invoke(self, hooks: Hooks) -> Task[Failure | None]: ...

    def reset(self) -> None:
        """Put the state that is kept between inferences back to its start."""

    def close(self) -> None: ...
