"""One design of a sweep, judged against its deadlines, its threshold and its least accuracy."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

from npusim.studies.sweep.measure import PointOutcome


@dataclass(frozen=True)
class Limit:
    """A limit on one job, with the figure that it judges."""

    job: str
    kind: Literal["threshold", "deadline"]
    limit_ms: float
    time_ms: float | None  # the latency or the worst case; None if it has no bound
    range_ms: list[float] | None  # in which a board's time is expected

    @property
    def slack_ms(self) -> float | None:
        return None if self.time_ms is None else self.limit_ms - self.time_ms

    @property
    def is_met(self) -> bool:
        limit_ms = round(self.limit_ms, 9) if self.kind == "deadline" else self.limit_ms
        return self.time_ms is not None and self.time_ms <= limit_ms

    @property
    def is_too_close(self) -> bool:
        low, high = self.range_ms or (0, 0)
        return low <= self.limit_ms < high

    def to_json(self) -> dict[str, Any]:
        verdicts = {"met": self.is_met, "too_close_to_call": self.is_too_close}
        return {**asdict(self), "slack_ms": self.slack_ms, **verdicts}


@dataclass(frozen=True)
class Point:
    settings: Mapping[str, Any]
    command: str | None
    outcome: PointOutcome
    threshold_ms: float | None
    top1: float | None = None
    min_top1: float | None = None
    search: Mapping[str, Any] | None = None

    @cached_property
    def limits(self) -> list[Limit]:
        return list(self._limits())

    @property
    def reason(self) -> str | None:
        """Why the point is not feasible."""
        return "; ".join(filter(None, [self.outcome.reason, self._inaccuracy])) or None

    @property
    def works(self) -> bool:
        if self.search and self.search["value"] is None:
            return False
        return self.reason is None and all(limit.is_met for limit in self.limits)

    @property
    def is_too_close(self) -> bool:
        """Whether a board could give the other verdict. It could not if anything else fails."""
        is_sound = not (self.outcome.is_unsound or self._inaccuracy)
        is_open = is_sound and all(each.is_met or each.is_too_close for each in self.limits)
        return is_open and any(limit.is_too_close for limit in self.limits)

    @property
    def worst_slack_ms(self) -> float | None:
        """None if there is no deadline, or if a response has no bound."""
        slacks = [limit.slack_ms for limit in self.limits if limit.kind == "deadline"]
        known = [slack for slack in slacks if slack is not None]
        return min(known) if known and known == slacks else None

    @property
    def _inaccuracy(self) -> str:
        if self.top1 is None or self.min_top1 is None or self.top1 >= self.min_top1:
            return ""
        return f"its top-1 of {self.top1:.6g} is below {self.min_top1:g}"

    def _limits(self) -> Iterator[Limit]:
        for job in self.outcome.inferences if self.threshold_ms is not None else ():
            slowing_ms = job.get("worst_slowing_ms", 0)
            range_ms = [each + slowing_ms for each in job["latency_range_ms"] or ()] or None
            times = job["latency_ms"] + slowing_ms, range_ms
            yield Limit(job["name"], "threshold", self.threshold_ms or 0, *times)
        for job in (each for each in self.outcome.jobs if each["deadline_ms"]):
            times = job["worst_case_ms"], job["worst_case_range_ms"]
            yield Limit(job["name"], "deadline", job["deadline_ms"], *times)
