"""Which settings differ between two runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from npusim.config.tables import flattened
from npusim.studies.baseline.recorded import RecordedJob, RecordedRun

_JOB_SETTINGS = {"priority", "period_ms", "deadline_ms"}


@dataclass(frozen=True)
class SettingChange:
    key: str
    before: Any
    after: Any


_CORRECTED_SINCE_0_1 = (
    SettingChange("platform.enforce_sizes", False, True),
    SettingChange("platform.sram_only_port", 1, 0),
)


def platform_changes(before: RecordedRun, after: RecordedRun) -> list[SettingChange]:
    old, new = (
        flattened(run.cores, "cores.") or flattened(run.platform, "platform.")
        for run in (before, after)
    )
    changes = list(_changes(old, new))
    if before.model_sha256:
        return changes
    # The user did not make the changes that came with a later npusim than the baseline's.
    return [each for each in changes if each.key in old and each not in _CORRECTED_SINCE_0_1]


def job_changes(before: RecordedJob, after: RecordedJob) -> Iterator[SettingChange]:
    tables = (job.model_dump(include=_JOB_SETTINGS) for job in (before, after))
    return _changes(*(flattened(table, f"jobs.{after.alone.name}.") for table in tables))


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[SettingChange]:
    for key in {**after, **before}:
        if before.get(key) != after.get(key):
            yield SettingChange(key, before.get(key), after.get(key))
