"""What `boards` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from npusim.findings import Finding, Judged, Kind, findings_json
from npusim.models.needs import MemoryUse
from npusim.result.records import Confidence
from npusim.studies.document import document_of

OF_TIME = Kind.THRESHOLD, Kind.DEADLINE, Kind.LOAD


@dataclass(frozen=True)
class BoardRow(Judged):
    """A preset with one of its NPUs. It has figures only if the model fits."""

    platform: str
    npu: str
    is_reference: bool  # one of Arm's models, and not a board that can be bought
    findings: Sequence[Finding] = ()
    error: str = ""  # why it could not be worked out
    settings: Mapping[str, str] = field(default_factory=dict)  # without which it does not fit
    usual_faults: Sequence[Finding] = ()  # what fails without those settings
    memory: Sequence[MemoryUse] = ()
    latency_ms: float | None = None  # of the slowest job, with the chip to itself
    latency_range_ms: tuple[float, float] | None = None
    confidence: Confidence | None = None

    @property
    def faults(self) -> list[Finding]:
        return [each for each in self.findings if not each.passed and each.kind not in OF_TIME]

    @property
    def fits(self) -> bool:
        return not (self.error or self.faults)

    @property
    def passed(self) -> bool:
        return not self.error and super().passed

    @property
    def time_checks(self) -> list[Finding]:
        return [each for each in self.checks if each.kind in OF_TIME]

    @property
    def is_too_close(self) -> bool:
        """One clear failure settles it."""
        deciding = [each for each in self.time_checks if not each.passed]
        if deciding:
            return all(each.is_close for each in deciding)
        return any(each.is_close for each in self.time_checks)

    @property
    def set_options(self) -> str:
        return " ".join(f"--set {key}={value}" for key, value in self.settings.items())

    def to_json(self) -> dict[str, Any]:
        reasons = [self.error] if self.error else [each.detail for each in self.faults]
        return {
            "platform": self.platform,
            "npu": self.npu,
            "reference_system": self.is_reference,
            "passed": self.passed,
            "fits": None if self.error else self.fits,
            "reason": "; ".join(reasons) or None,
            "settings": dict(self.settings),
            "reason_for_settings": "; ".join(each.detail for each in self.usual_faults) or None,
            "options": f"--platform {self.platform} --npu {self.npu} {self.set_options}".strip(),
            "latency_ms": self.latency_ms,
            "latency_range_ms": self.latency_range_ms,
            "confidence": self.confidence and asdict(self.confidence),
            "in_time": self.passed if self.time_checks else None,
            "too_close_to_call": self.is_too_close,
            "memory": [asdict(use) for use in self.memory],
            **findings_json(self.findings),
        }


@dataclass(frozen=True)
class Boards(Judged):
    name: str
    threshold_ms: float | None
    rows: Sequence[BoardRow]  # the boards, fastest first, and then the reference systems
    findings: Sequence[Finding]
    compiled_for: str | None = None  # the NPU, if the model came compiled

    def to_json(self) -> dict[str, Any]:
        rows = [row.to_json() for row in self.rows]
        facts = {"name": self.name, "threshold_ms": self.threshold_ms, "boards": rows}
        return document_of(facts, self.findings)
