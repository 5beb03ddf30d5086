"""The one record of what npusim has found out, which every command and result carries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any


class Severity(StrEnum):
    PASS = "pass"
    NOTE = "note"  # worth knowing, and no reason to doubt that the model works
    UNCHECKED = "unchecked"  # a check that was not made, so that a pass proves less
    FAIL = "fail"


class Kind(StrEnum):
    """What a finding is about. Scripts rely on these names."""

    # The build of a model.
    NPU = "npu"
    PAYLOAD = "payload"
    MEMORY_MODE = "memory mode"
    OPERATORS = "operators"
    HOST = "host"
    CMSIS_NN = "cmsis-nn"
    ALIGNMENT = "alignment"
    COMMANDS = "commands"
    REGIONS = "regions"
    WEIGHTS = "weights"
    HAZARDS = "hazards"
    PLAN = "plan"
    STATE = "state"
    COMPILER = "compiler"
    MISCOMPILE = "miscompile"
    LAYERS = "layers"
    # Its memories.
    FLASH = "flash"
    ARENA = "arena"
    FAST_SCRATCH = "fast scratch"
    IO = "inputs and outputs"
    SIZES = "sizes"
    BUDGET = "budget"
    # A run.
    FIRMWARE = "firmware"
    ENDED = "ended"
    EARLY_ACCESS = "early access"
    SEMIHOSTING = "semihosting"
    EXPECTED = "expected"
    THRESHOLD = "threshold"
    BASELINE = "baseline"
    TIMING = "timing"
    ENERGY = "energy"
    PLATFORM = "platform"
    SETTINGS = "settings"
    # Several jobs.
    DEADLINE = "deadline"
    LOAD = "load"
    # A board's log.
    LOG = "log"
    COMPLETE = "complete"
    CAPTURE = "capture"
    SIMULATION = "simulation"
    INPUTS = "inputs"
    OUTPUTS = "outputs"
    CYCLES = "cycles"
    BEATS = "beats"
    # Sweeps, data sets and calibration.
    FEASIBLE = "feasible"
    LABELS = "labels"
    ACCURACY = "accuracy"
    FIT = "fit"
    MEASUREMENTS = "measurements"


@dataclass(frozen=True)
class Finding:
    kind: Kind
    severity: Severity
    detail: str
    fix: str = ""  # one that passed may still leave something to do
    commands: tuple[str, ...] = ()  # lines to copy, for a shell or the firmware
    job: str = ""  # which of several jobs it is about
    item: str = ""  # a closer name than the kind, such as "expected output 1"
    is_close: bool = False  # its limit lies within the estimate's range, so a board may differ

    @property
    def name(self) -> str:
        return f"{self.job}: " * bool(self.job) + (self.item or self.kind.value)

    @property
    def passed(self) -> bool:
        return self.severity is not Severity.FAIL

    @property
    def is_check(self) -> bool:
        return self.severity in (Severity.PASS, Severity.FAIL)

    @property
    def text(self) -> str:
        """The detail together with the fix."""
        fix = ": ".join(filter(None, [self.fix, " ".join(self.commands)]))
        return f"{self.detail}. {'To do' if self.passed else 'Fix'}: {fix}" if fix else self.detail

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "passed": self.passed,
            "detail": self.text,
            "kind": self.kind.value,
            "severity": self.severity.value,
            "fix": self.fix or None,
            "commands": list(self.commands),
            "too_close_to_call": self.is_close,
        }


class Judged:
    """The base of a result that has findings."""

    findings: Sequence[Finding]

    @property
    def checks(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_check]

    @property
    def notes(self) -> list[str]:
        return notes_of(self.findings)

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)

    def failure(self, *kinds: Kind) -> Finding | None:
        """The first failed check, of these kinds if any are given."""
        failed = (finding for finding in self.findings if not finding.passed)
        return next((each for each in failed if not kinds or each.kind in kinds), None)


def verdict(
    kind: Kind, passed: bool, detail: str, fix: str = "", *commands: str, item: str = ""
) -> Finding:
    severity = Severity.PASS if passed else Severity.FAIL
    return Finding(kind, severity, detail, fix, commands, item=item)


def note(kind: Kind, detail: str, fix: str = "") -> Finding:
    return Finding(kind, Severity.NOTE, detail, fix)


def unchecked(kind: Kind, detail: str, fix: str = "", *, item: str = "") -> Finding:
    return Finding(kind, Severity.UNCHECKED, detail, fix, item=item)


def of_job(job: str, findings: Iterable[Finding]) -> list[Finding]:
    return [replace(finding, job=job) for finding in findings]


def notes_of(findings: Iterable[Finding]) -> list[str]:
    texts = (f"{f.job}: " * bool(f.job) + f.text for f in findings if not f.is_check)
    return list(dict.fromkeys(texts))


def findings_json(findings: Sequence[Finding]) -> dict[str, Any]:
    """The keys that every command's JSON has. `notes` and `checks` are views of `findings`."""
    return {
        "notes": notes_of(findings),
        "checks": [finding.to_json() for finding in findings if finding.is_check],
        "findings": [finding.to_json() for finding in findings],
    }
