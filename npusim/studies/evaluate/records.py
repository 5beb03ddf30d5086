"""What `evaluate` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from npusim.findings import Finding, Judged
from npusim.studies.document import Rows, document_of


@dataclass(frozen=True)
class Evaluated(Judged):
    totals: dict[str, Any]  # with the JSON's keys
    first_samples: list[dict[str, Any]]
    samples: Rows
    findings: Sequence[Finding]

    def outline(self) -> dict[str, Any]:
        return document_of({"samples": [], **self.totals}, self.findings)

    def to_json(self) -> dict[str, Any]:
        return self.samples.fill(self.outline())
