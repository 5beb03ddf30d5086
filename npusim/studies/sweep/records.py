"""What `sweep` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from npusim.findings import Finding, Judged
from npusim.studies.document import document_of

PointRow = dict[str, Any]  # a point, with the JSON's keys


@dataclass(frozen=True)
class Sweep(Judged):
    name: str
    varied: list[str]
    threshold_ms: float | None  # None also if the points have different ones
    costs: list[str]  # the keys of a point that count as its costs
    search: dict[str, Any] | None
    rank_by: str | None
    points: list[PointRow]
    findings: Sequence[Finding]
    compiles: int  # the different ones that its points need
    resumed: int  # the points that an earlier sweep had finished

    def to_json(self) -> dict[str, Any]:
        keys = "name", "varied", "threshold_ms", "compiles", "costs", "search", "rank_by", "points"
        return document_of({key: getattr(self, key) for key in keys}, self.findings)
