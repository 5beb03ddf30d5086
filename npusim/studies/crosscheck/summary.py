"""Sum a log's comparisons up in bounded memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from firmware_model.findings import (
    Finding,
    Kind,
    verdict,
)
from npusim.studies.crosscheck.records import Comparison, Diagnosed, counted
from npusim.studies.crosscheck.twin import Twin

_MOST_LISTED = 10  # inferences: the first so many, and as many more that fail
_MOST_FINDINGS = 20
_MOST_NOTES = 20


class Tally(NamedTuple):
    first: Comparison
    times: int


@dataclass
class Summary:
    count: int = 0
    failed: int = 0
    listed: list[Comparison] = field(default_factory=list)
    findings: dict[Diagnosed, Tally] = field(default_factory=dict)
    ruled_out: dict[str, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    _with_evidence: int = 0
    _awaited: str = ""  # what shows that the log should have had more inferences
    _checks: dict[str, tuple[Finding, Comparison]] = field(default_factory=dict)
    _failures: Counter[str] = field(default_factory=Counter)

    def add(self, found: Comparison) -> None:
        self.count += 1
        self.failed += not found.passed
        self._with_evidence += found.has_evidence
        if self.count <= _MOST_LISTED or (not found.passed and self.failed <= _MOST_LISTED):
            self.listed.append(found)
        for check in found.checks:
            if not self._failures[check.name] and (
                not check.passed or check.name not in self._checks
            ):
                self._checks[check.name] = check, found
            self._failures[check.name] += not check.passed
        for finding in dict.fromkeys(found.findings):
            if finding in self.findings or len(self.findings) < _MOST_FINDINGS:
                first, times = self.findings.get(finding, (found, 0))
                self.findings[finding] = Tally(first, times + 1)
            else:
                self.notes[f"only the first {_MOST_FINDINGS} diagnoses are listed"] = None
        self.ruled_out |= dict.fromkeys(found.ruled_out)
        if len(self.notes) < _MOST_NOTES:
            self.notes |= dict.fromkeys(found.notes)

    def finish(self, twins: Sequence[Twin], asked_for: int | None) -> None:
        """A log that is cut between two inferences shows only against what was awaited."""
        if asked_for is not None:
            self._awaited = f"{asked_for:,} were asked for" * (self.count < asked_for)
        elif len(twins) > 1 and (unseen := [t for t in twins if not t.turns and not t.failure]):
            self._awaited = f"none is of {unseen[0].workload.name}"
        elif short := [t for t in twins if 1 < len(t.given) > t.turns and not t.failure]:
            self._awaited = f"{short[0].workload.name} has inputs for {len(short[0].given)}"

    @property
    def checks(self) -> list[Finding]:
        """Each passes if it does for every inference, and otherwise tells of its first failure."""
        checks = []
        for name, (check, found) in self._checks.items():
            where = f"inference {found.number:,} (line {found.logged.line:,})"
            if self.count == 1:
                checks.append(check)
            elif check.passed:
                is_particular = name == "cycles"
                checks.append(replace(check, detail=f"{where}: " * is_particular + check.detail))
            else:
                others = f" and {self._failures[name] - 1:,} more" * (self._failures[name] > 1)
                checks.append(replace(check, detail=f"{where}{others}: {check.detail}"))
        return [self._log_check(), *checks]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def _log_check(self) -> Finding:
        if not self.count:
            detail = "nothing to compare: no inference is in it. Check the baud rate and log level"
            return verdict(Kind.LOG, False, detail)
        read = counted(self.count, "inference")
        if self._awaited:
            return verdict(Kind.LOG, False, f"cut short: it has {read}, but {self._awaited}")
        if self._with_evidence or self.failed:
            bare = self.count - self._with_evidence
            is_mixed = bare and not self.failed
            return verdict(
                Kind.LOG, True, read + f", {bare:,} with nothing to compare" * bool(is_mixed)
            )
        return verdict(
            Kind.LOG, False, f"{read}, but nothing to compare: no outputs and no NPU counts"
        )
