"""What a scenario says of a whole chip, beside its cores: shared memories and other bus masters."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from npusim.config.base import Settings
from npusim.config.values import Budget, Rate

Duration = Annotated[float, Field(ge=0, le=1e9)]
Interval = Annotated[float, Field(ge=1e-6, le=1e9)]
_Demand = Annotated[float, Field(ge=0, le=1e9)]


class SharedMemory(Settings):
    """One memory, which every core that has a memory of this name uses."""

    total_mb_s: Rate | None = None
    """What it delivers to all together. Without it, the fastest rate at which a core reaches it."""
    size_kib: Budget | None = None
    """What all may use together. Without it, the largest size that a core gives it."""


class Master(Settings):
    """A camera, a display or a DMA that uses a memory."""

    name: str = ""
    """What reports call it."""
    memory: str
    """The name of the memory."""
    read_mb_s: _Demand = 0
    """What it reads while it is active."""
    write_mb_s: _Demand = 0
    """What it writes while it is active."""
    period_ms: Interval | None = None
    """The time between its bursts. Without one, it is always active."""
    active_ms: Interval | None = None
    """The length of a burst."""
    offset_ms: Duration = 0
    """When the first burst starts."""
    has_priority: bool = False
    """Whether the memory serves it before the NPUs. Otherwise all get a fair share."""
    size_kib: Annotated[int, Field(ge=0, le=1 << 30)] = 0
    """The room that its buffers take in that memory."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.model_fields_set & {"read_mb_s", "write_mb_s"}:
            raise ValueError("give read_mb_s or write_mb_s")
        if (self.period_ms is None) != (self.active_ms is None):
            raise ValueError("bursts need both period_ms and active_ms")
        if self.period_ms and self.active_ms and self.active_ms > self.period_ms:
            raise ValueError("active_ms is longer than period_ms")
        return self

    @property
    def duty(self) -> float:
        """The share of the time for which it is active."""
        return self.active_ms / self.period_ms if self.active_ms and self.period_ms else 1
