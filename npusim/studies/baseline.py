"""Hold a run against an earlier one's JSON: what got worse, and what changed."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from firmware_model.errors import BadInput
from firmware_model.findings import Finding, Kind, verdict
from npusim.files import decode_text, read_bytes
from npusim.result.records import SCHEMA

T = TypeVar("T")
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]

_LARGEST_BYTES = 256 << 20
_CHECK = "baseline"
_STREAM_OFFSET = re.compile(r" at (\d+:)?\d+$")  # ends the name of a layer that has no source
_JOB_SETTINGS = {"priority", "period_ms", "deadline_ms"}


class _Layer(BaseModel):
    name: str
    operator: str
    unit: Literal["npu", "cpu"]
    time_ms: Amount
    bound: str
    macs: int


class _Inference(BaseModel):
    name: str
    latency_ms: Amount | None
    layers: list[_Layer]


class _Job(BaseModel):
    priority: int
    period_ms: Amount | None
    deadline_ms: Amount | None
    worst_response_ms: Amount
    alone: _Inference


class _MemoryUse(BaseModel):
    area: str
    memory: str
    used_bytes: Amount


class _Check(BaseModel):
    name: str
    passed: bool


class Run(_Inference):
    """What the comparison reads of a result's JSON."""

    schema_number: int = Field(alias="schema")
    memory: list[_MemoryUse]
    platform: dict[str, Any]
    checks: list[_Check]
    jobs: list[_Job] = []

    @property
    def inferences(self) -> list[_Inference]:
        return [job.alone for job in self.jobs] or [self]


@dataclass(frozen=True)
class SettingChange:
    key: str
    before: Any
    after: Any


@dataclass(frozen=True)
class LayerChange:
    job: str
    name: str
    operator: str
    change: str  # slower, faster, added, removed, to the host or to the NPU
    before_ms: float | None
    after_ms: float | None
    before_bound: str | None
    after_bound: str | None

    @property
    def difference_ms(self) -> float:
        return (self.after_ms or 0) - (self.before_ms or 0)


@dataclass(frozen=True)
class Comparison:
    checks: Sequence[Finding]
    settings: Sequence[SettingChange] = ()
    layers: Sequence[LayerChange] = ()  # the largest change first

    def to_json(self) -> dict[str, Any]:
        return {
            "settings": [asdict(each) for each in self.settings],
            "layers": [asdict(each) for each in self.layers],
        }


def read_baseline(path: Path) -> Run:
    """One that failed only against its own baseline will do: that is how a change is accepted."""
    text, fix = (
        decode_text(read_bytes(path, _LARGEST_BYTES, replaceable_by="--json"), path),
        "npusim run --json FILE",
    )
    try:
        run = Run.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        raise BadInput(f"{path}: not a whole result of `{fix}` ({cause})") from None
    if run.schema_number != SCHEMA:
        raise BadInput(
            f"{path}: has schema {run.schema_number}, not {SCHEMA}; write it anew: {fix}"
        )
    failed = [c.name for c in run.checks if not c.passed and not c.name.startswith(f"{_CHECK} ")]
    if failed or any(inference.latency_ms is None for inference in run.inferences):
        check = failed[0] if failed else "firmware"
        raise BadInput(f"{path}: that run failed its check '{check}'; use one that passed")
    return run


def compare(
    before: Run, document: Mapping[str, Any], latency_percent: float, memory_percent: float
) -> Comparison:
    after = Run.model_validate(document)
    if any(inference.latency_ms is None for inference in after.inferences):
        return Comparison([_check("latency", False, "the firmware failed")])
    checks: list[Finding] = []
    layers: list[LayerChange] = []
    settings = list(_changes(*(_flattened(run.platform, "platform.") for run in (before, after))))
    old_jobs, new_jobs = ({id(job.alone): job for job in run.jobs} for run in (before, after))
    for old, new in _paired(before.inferences, after.inferences, lambda i: i.name, lambda i: 0):
        if old is None or new is None or old.name != new.name:
            settings.append(SettingChange("job", old and old.name, new and new.name))
        if new is None:
            continue
        whose = f" of {new.name}" if len(after.inferences) > 1 else ""
        if old:
            times = old.latency_ms or 0, new.latency_ms or 0
            checks.append(_growth(f"latency{whose}", *times, "ms", latency_percent))
        if (old_job := old_jobs.get(id(old))) and (new_job := new_jobs.get(id(new))):
            times = old_job.worst_response_ms, new_job.worst_response_ms
            checks.append(_growth(f"worst response{whose}", *times, "ms", latency_percent))
            tables = (job.model_dump(include=_JOB_SETTINGS) for job in (old_job, new_job))
            settings += _changes(*(_flattened(table, f"jobs.{new.name}.") for table in tables))
        pairs = _paired_layers(old.layers if old else [], new.layers)
        checks.append(_host_check(f"host operators{whose}", pairs))
        layers += filter(None, (_layer_change(new.name, *pair) for pair in pairs))
    checks += _memory_checks(before.memory, after.memory, memory_percent)
    return Comparison(checks, settings, sorted(layers, key=lambda each: -abs(each.difference_ms)))


def _check(item: str, passed: bool, detail: str) -> Finding:
    return verdict(Kind.BASELINE, passed, detail, item=f"{_CHECK} {item}")


def _growth(name: str, before: float, after: float, unit: str, allowed_percent: float) -> Finding:
    old, new = (f"{n:,.0f}" if unit == "bytes" else f"{n:.5g}" for n in (before, after))
    change = f"{100 * (after / before - 1):+.2f}%" if before else "new"
    detail = f"{old} to {new} {unit}: {change}, where +{allowed_percent:g}% is allowed"
    passed = 100 * (after - before) <= allowed_percent * before * (1 + 1e-12)
    return _check(name, passed, f"{new} {unit}, as before" if before == after else detail)


def _memory_checks(
    before: list[_MemoryUse], after: list[_MemoryUse], allowed_percent: float
) -> Iterator[Finding]:
    """Each area, and each memory that an area has moved into."""
    earlier = {use.area: use for use in before}
    for use in after:
        before_bytes = earlier[use.area].used_bytes if use.area in earlier else 0
        yield _growth(use.area, before_bytes, use.used_bytes, "bytes", allowed_percent)
    moved_into = {use.memory for use in after if earlier.get(use.area, use).memory != use.memory}
    for memory in sorted(moved_into & {use.memory for use in before}):
        old, new = (sum(u.used_bytes for u in its if u.memory == memory) for its in (before, after))
        yield _growth(f"use of {memory}", old, new, "bytes", allowed_percent)


def _host_check(name: str, pairs: list[tuple[_Layer | None, _Layer | None]]) -> Finding:
    fallen = [
        new
        for old, new in pairs
        if new
        and new.unit == "cpu"
        and not (old and (old.unit, old.operator) == ("cpu", new.operator))
    ]
    if not fallen:
        return _check(name, True, "none is new")
    kinds = Counter(layer.operator for layer in fallen)
    listed = ", ".join(f"{count} {operator}" for operator, count in kinds.items())
    detail = f"newly on the host: {listed}; the first is '{fallen[0].name:.80}'"
    return _check(name, False, detail)


def _paired_layers(
    before: list[_Layer], after: list[_Layer]
) -> list[tuple[_Layer | None, _Layer | None]]:
    """By name where that lasts; a new export renames layers, and a new compile moves offsets."""
    return _paired(
        before,
        after,
        lambda layer: None if _STREAM_OFFSET.search(layer.name) else (layer.name, layer.operator),
        lambda layer: (_STREAM_OFFSET.sub("", layer.name), layer.operator, layer.macs),
        lambda layer: (layer.unit, layer.operator, layer.macs),
        lambda layer: (layer.unit, layer.operator) if layer.unit == "cpu" else None,
        lambda layer: (layer.unit, layer.macs) if layer.macs and layer.unit == "npu" else None,
        lambda layer: (layer.operator, layer.macs),
        lambda layer: (layer.unit, layer.operator),
    )


def _paired(
    before: Sequence[T], after: Sequence[T], *keys: Callable[[T], Hashable]
) -> list[tuple[T | None, T | None]]:
    """Pair in order those with an equal key other than None, then the rest by the next key."""
    partners: dict[int, T] = {}
    left = dict(enumerate(before))
    for key in keys:
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for number, old in left.items():
            waiting[key(old)].append(number)
        waiting.pop(None, None)
        for number, new in enumerate(after):
            if number not in partners and (equals := waiting.get(key(new))):
                partners[number] = left.pop(equals.popleft())
    return [
        *((partners.get(number), new) for number, new in enumerate(after)),
        *((old, None) for old in left.values()),
    ]


def _layer_change(job: str, old: _Layer | None, new: _Layer | None) -> LayerChange | None:
    if old is None or new is None:
        change = "added" if new else "removed"
    elif old.unit != new.unit:
        change = "to the host" if new.unit == "cpu" else "to the NPU"
    elif old.time_ms != new.time_ms:
        change = "slower" if new.time_ms > old.time_ms else "faster"
    else:
        return None
    layer = new or old
    assert layer
    times = old.time_ms if old else None, new.time_ms if new else None
    bounds = old.bound if old else None, new.bound if new else None
    return LayerChange(job, layer.name, layer.operator, change, *times, *bounds)


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[SettingChange]:
    for key in {**after, **before}:
        if before.get(key) != after.get(key):
            yield SettingChange(key, before.get(key), after.get(key))


def _flattened(table: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        is_table = isinstance(value, Mapping)
        flat |= _flattened(value, f"{prefix}{key}.") if is_table else {prefix + key: value}
    return flat
