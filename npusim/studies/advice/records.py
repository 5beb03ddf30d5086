"""A suggested change with its simulated gain, and a run's advice."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

WORTHWHILE_PERCENT = 1


@dataclass(frozen=True)
class Suggestion:
    change: str
    settings: Mapping[str, Any]  # for --set
    gain_percent: float | None = None  # of the time, as simulated; None if it was not
    time_ms: float | None = None
    note: str = ""
    of: Literal["hardware", "model"] = "hardware"
    layers: Sequence[str] = ()  # that a change to the model is about
    needs_training: bool = False

    @property
    def is_worthwhile(self) -> bool:
        return (self.gain_percent or 0) >= WORTHWHILE_PERCENT


@dataclass(frozen=True)
class Advice:
    measure: str  # the time that the gains are of
    changes: Sequence[Suggestion]  # the largest gain first, but on a given board the model's lead
    is_thorough: bool

    def to_json(self) -> dict[str, Any]:
        return {"measure": self.measure, "changes": [asdict(each) for each in self.changes]}
