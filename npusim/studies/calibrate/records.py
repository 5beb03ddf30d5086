"""What a calibration finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log
from statistics import median
from typing import Any, NamedTuple

from npusim.arch.spec import NPUS
from npusim.arch.timing import timing_rules
from npusim.config.platform import Platform
from npusim.findings import Finding, Judged
from npusim.studies.calibrate.measurements import OF_THE_WHOLE, Measurement, Metric
from npusim.studies.calibrate.parameters import Parameter
from npusim.studies.document import document_of

_POOR_FIT_PERCENT = 10


@dataclass(frozen=True)
class FittedRow:
    measurement: Measurement
    npu: str
    before: float
    after: float

    def error_percent(self, estimate: float) -> float:
        return 100 * (estimate / self.measurement.value - 1)


@dataclass(frozen=True)
class FittedValue:
    parameter: Parameter
    value: float | None  # None if it was left alone
    remark: str
    determined: bool = True


class Claim(NamedTuple):
    error_percent: tuple[float, float]
    fitted_only: bool


@dataclass(frozen=True)
class SystemFit:
    """The fit for the NPUs that see the same memories and driver."""

    npus: Sequence[str]
    platform: Platform  # before the fit
    values: Sequence[FittedValue]
    changes: Mapping[tuple[str, ...], float]
    rows: Sequence[FittedRow]
    expected_error_percent: tuple[float, float] | None  # on other models: typical and worst
    has_rows_to_spare: bool  # without any, a fit is exact whatever the board does

    @property
    def judged_rows(self) -> list[FittedRow]:
        """Operators can be a small part of an inference, whose whole time has a row too."""
        rows = [row for row in self.rows if row.measurement.metric is not Metric.OPERATOR_CYCLES]
        return rows or list(self.rows)

    @property
    def error_after_percent(self) -> tuple[float, float]:
        return typical_and_worst([each.error_percent(each.after) for each in self.judged_rows])

    @property
    def has_latency(self) -> bool:
        return any(row.measurement.metric in OF_THE_WHOLE for row in self.rows)

    @property
    def claim(self) -> Claim | None:
        """The error that the platform file gives. Without one, a board counts as unmeasured."""
        if self.expected_error_percent:
            return Claim(self.expected_error_percent, fitted_only=not self.has_latency)
        has_several = len({row.measurement.model for row in self.rows}) > 1
        if has_several and self.has_rows_to_spare:
            error = at_least_the_npus(self.error_after_percent, self.platform)
            return Claim(error, fitted_only=True)
        return None

    @property
    def unexplained(self) -> Measurement | None:
        """If the fit is poor, the row that is farthest off."""
        if self.error_after_percent[1] <= _POOR_FIT_PERCENT:
            return None
        worst = max(self.judged_rows, key=lambda row: abs(log(row.after / row.measurement.value)))
        return worst.measurement


@dataclass(frozen=True)
class Calibration(Judged):
    source: str  # what to call the tables and logs
    preset: str  # the platform that it started from
    settings: Mapping[str, object]  # the user's changes to that
    systems: Sequence[SystemFit]
    findings: Sequence[Finding]
    platform_text: str | None = None  # the fitted platform file, unless a check failed
    platform_file: str | None = None  # where that was written

    @property
    def rows(self) -> list[FittedRow]:
        return [each for system in self.systems for each in system.rows]

    @property
    def _judged_rows(self) -> list[FittedRow]:
        return [each for system in self.systems for each in system.judged_rows]

    @property
    def error_before_percent(self) -> tuple[float, float]:
        return typical_and_worst([each.error_percent(each.before) for each in self._judged_rows])

    @property
    def error_after_percent(self) -> tuple[float, float]:
        return typical_and_worst([each.error_percent(each.after) for each in self._judged_rows])

    def to_json(self) -> dict[str, Any]:
        errors = {"before": self.error_before_percent, "after": self.error_after_percent}
        facts = {
            "platform_file": self.platform_file,
            "error_percent": {
                when: {"median": median, "worst": worst} for when, (median, worst) in errors.items()
            },
            "measurements": [
                {
                    "model": each.measurement.model.as_posix(),
                    "settings": dict(each.measurement.platform),
                    "metric": each.measurement.metric,
                    "measured": each.measurement.value,
                    "before": each.before,
                    "after": each.after,
                }
                for each in self.rows
            ],
            "parameters": [
                {
                    "name": each.parameter.name,
                    "npus": list(system.npus),
                    "unit": each.parameter.unit,
                    "determined": each.determined,
                    "before": each.parameter.start,
                    "after": each.parameter.start if each.value is None else each.value,
                    "detail": each.remark,
                }
                for system in self.systems
                for each in system.values
            ],
        }
        return document_of(facts, self.findings)


def typical_and_worst(errors: Sequence[float]) -> tuple[float, float]:
    sizes = [abs(error) for error in errors]
    return round(median(sizes), 1), round(max(sizes), 1)


def at_least_the_npus(error: tuple[float, float], platform: Platform) -> tuple[float, float]:
    rules = timing_rules(NPUS[platform.npu])
    return max(error[0], rules.typical_error_percent), max(error[1], rules.worst_error_percent)
