"""Hold a run against an earlier one's JSON: what got worse, and what changed."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from npusim.errors import BadInput
from npusim.files import decode_text, read_bytes
from npusim.findings import Finding, Kind, unchecked, verdict
from npusim.result.records import SCHEMA
from npusim.studies.pairing import Partners, by_keys, by_order, pairs_of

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

    @property
    def title(self) -> str:
        """The name without its offset, which every compile moves. That leaves only a shape."""
        return _STREAM_OFFSET.sub("", self.name)

    @property
    def work(self) -> tuple[str, int]:
        return self.operator, self.macs

    @property
    def identity(self) -> tuple[str, str] | None:
        return (self.name, self.operator) if self.title == self.name else None


class _Output(BaseModel):
    crc32: str | None


class _Inference(BaseModel):
    name: str
    model_sha256: str | None = None  # npusim 0.1.0 wrote no digests
    inputs_sha256: str | None = None
    outputs: list[_Output]
    latency_ms: Amount | None
    layers: list[_Layer]


class _Job(BaseModel):
    priority: int
    period_ms: Amount | None
    deadline_ms: Amount | None
    worst_response_ms: Amount
    worst_case_ms: Amount | None = None
    alone: _Inference


class _MemoryUse(BaseModel):
    area: str
    memory: str
    used_bytes: Amount
    tensor_bytes: Amount | None = None
    pools: dict[str, Amount] = {}
    jobs: list[str] = []

    @property
    def name(self) -> str:
        return self.area + f" of {', '.join(self.jobs)}" * bool(self.jobs)


class _Check(BaseModel):
    name: str
    passed: bool
    kind: str | None = None

    @property
    def is_of_baseline(self) -> bool:
        """npusim 0.1.0 wrote no kinds, so its checks are told by the names that it gave them."""
        return self.kind == Kind.BASELINE if self.kind else self.name.startswith("baseline ")


class RecordedRun(_Inference):
    """What the comparison reads of a result's JSON."""

    schema_number: int = Field(alias="schema")
    memory: list[_MemoryUse]
    platform: dict[str, Any]
    cores: dict[str, Any] = {}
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


_CORRECTED_SINCE_0_1 = (
    SettingChange("platform.enforce_sizes", False, True),
    SettingChange("platform.sram_only_port", 1, 0),
)


class Shift(StrEnum):
    """What happened to a layer. Scripts rely on these names."""

    SLOWER = "slower"
    FASTER = "faster"
    ADDED = "added"
    REMOVED = "removed"
    TO_HOST = "to the host"
    TO_NPU = "to the NPU"


@dataclass(frozen=True)
class LayerChange:
    job: str
    name: str
    operator: str
    change: Shift
    before_ms: float | None
    after_ms: float | None
    before_bound: str | None
    after_bound: str | None

    @property
    def difference_ms(self) -> float:
        return (self.after_ms or 0) - (self.before_ms or 0)


@dataclass(frozen=True)
class BaselineChanges:
    checks: Sequence[Finding]
    settings: Sequence[SettingChange] = ()
    layers: Sequence[LayerChange] = ()  # the largest change first

    def to_json(self) -> dict[str, Any]:
        return {
            "settings": [asdict(each) for each in self.settings],
            "layers": [asdict(each) for each in self.layers],
        }


def read_baseline(path: Path) -> RecordedRun:
    """One that failed only against its own baseline will do: that is how a change is accepted."""
    text, fix = (
        decode_text(read_bytes(path, _LARGEST_BYTES, replaceable_by="--json"), path),
        "npusim run --json FILE",
    )
    try:
        run = RecordedRun.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        raise BadInput(f"{path}: not a whole result of `{fix}` ({cause})") from None
    if run.schema_number != SCHEMA:
        raise BadInput(
            f"{path}: has schema {run.schema_number}, not {SCHEMA}; write it anew: {fix}"
        )
    failed = [c.name for c in run.checks if not c.passed and not c.is_of_baseline]
    if failed or any(inference.latency_ms is None for inference in run.inferences):
        check = failed[0] if failed else "firmware"
        raise BadInput(f"{path}: that run failed its check '{check}'; use one that passed")
    return run


def compare(
    before: RecordedRun, document: Mapping[str, Any], latency_percent: float, memory_percent: float
) -> BaselineChanges:
    after = RecordedRun.model_validate(document)
    if any(inference.latency_ms is None for inference in after.inferences):
        return BaselineChanges([_check("latency", False, "the firmware failed")])
    checks: list[Finding] = []
    layers: list[LayerChange] = []
    settings = _platform_changes(before, after)
    old_jobs, new_jobs = ({id(job.alone): job for job in run.jobs} for run in (before, after))
    lists = before.inferences, after.inferences
    for old, new in pairs_of(*lists, by_keys(*lists, {}, lambda i: i.name, lambda i: 0)):
        if old is None or new is None or old.name != new.name:
            settings.append(SettingChange("job", old and old.name, new and new.name))
        if new is None:
            continue
        whose = f" of {new.name}" if len(after.inferences) > 1 else ""
        if old:
            times = old.latency_ms or 0, new.latency_ms or 0
            checks.append(_growth(f"latency{whose}", *times, "ms", latency_percent))
            npus = before.platform.get("npu"), after.platform.get("npu")
            checks.append(_outputs_check(f"outputs{whose}", old, new, npus[0] != npus[1]))
        if (old_job := old_jobs.get(id(old))) and (new_job := new_jobs.get(id(new))):
            checks += _response_checks(whose, old_job, new_job, latency_percent)
            tables = (job.model_dump(include=_JOB_SETTINGS) for job in (old_job, new_job))
            settings += _changes(*(_flattened(table, f"jobs.{new.name}.") for table in tables))
        pairs = _paired_layers(old.layers if old else [], new.layers)
        checks.append(_host_check(f"host operators{whose}", pairs))
        layers += filter(None, (_layer_change(new.name, *pair) for pair in pairs))
    checks += _memory_checks(before.memory, after.memory, memory_percent)
    return BaselineChanges(
        checks, settings, sorted(layers, key=lambda each: -abs(each.difference_ms))
    )


def _check(item: str, passed: bool, detail: str) -> Finding:
    return verdict(Kind.BASELINE, passed, detail, item=f"{_CHECK} {item}")


def _growth(name: str, before: float, after: float, unit: str, allowed_percent: float) -> Finding:
    old, new = (f"{n:.5g}" if unit == "ms" else f"{n:,.0f}" for n in (before, after))
    change = f"{100 * (after / before - 1):+.2f}%" if before else "new"
    detail = f"{old} to {new} {unit}: {change}, where +{allowed_percent:g}% is allowed"
    passed = 100 * (after - before) <= allowed_percent * before * (1 + 1e-12)
    return _check(name, passed, f"{new} {unit}, as before" if before == after else detail)


def _outputs_check(item: str, old: _Inference, new: _Inference, is_other_npu: bool) -> Finding:
    before, after = ([output.crc32 for output in each.outputs] for each in (old, new))
    name = f"{_CHECK} {item}"
    if None in (*before, *after):
        which = "the baseline" if None in before else "this run"
        detail = f"the {item} were not compared with the baseline's, as {which} was only timed"
        return unchecked(Kind.BASELINE, detail, item=name)
    if before == after:
        return _check(item, True, "the same CRCs as before")
    if len(before) != len(after):
        return _check(item, True, f"changed, as the model has {len(after)} and had {len(before)}")
    index = next(n for n, crc32 in enumerate(before) if crc32 != after[n])
    change = f"output {index} had CRC {before[index]} and has {after[index]}"
    if not (old.model_sha256 and old.inputs_sha256):
        detail = (
            f"the {item} changed ({change}), which is not judged: the baseline does not record "
            "whether its model and inputs were these"
        )
        return unchecked(Kind.BASELINE, detail, "write the baseline again", item=name)
    reasons = ["the model"] * (old.model_sha256 != new.model_sha256)
    reasons += ["the inputs"] * (old.inputs_sha256 != new.inputs_sha256)
    if reasons:
        return _check(item, True, f"changed, as {' and '.join(reasons)} did: {change}")
    detail = f"changed, although the model and the inputs are the same: {change}"
    detail += ". The NPU is another, and may round differently" * is_other_npu
    fix = "see whether npusim verify finds a miscompile; if not, write the baseline again"
    return verdict(Kind.BASELINE, False, detail, fix, item=name)


def _response_checks(whose: str, old: _Job, new: _Job, percent: float) -> Iterator[Finding]:
    times = old.worst_response_ms, new.worst_response_ms
    yield _growth(f"worst response{whose}", *times, "ms", percent)
    if old.worst_case_ms is None:
        return
    if new.worst_case_ms is None:
        yield _check(f"worst case{whose}", False, f"{old.worst_case_ms:.5g} ms to no bound")
    else:
        yield _growth(f"worst case{whose}", old.worst_case_ms, new.worst_case_ms, "ms", percent)


def _memory_checks(
    before: list[_MemoryUse], after: list[_MemoryUse], allowed_percent: float
) -> Iterator[Finding]:
    """Each area, and each memory that an area has moved into."""
    unit = "bytes"
    if any(use.tensor_bytes is None for use in before):
        # npusim 0.1.0 counted only the tensors, so only they can be held against its figures.
        unit = "bytes of tensors"
        # Of an ExecuTorch program's pools, it counted only the scratch in full.
        sizes = [use.pools.get("scratch", use.tensor_bytes) for use in after]
        after = [u.model_copy(update={"used_bytes": n}) for u, n in zip(after, sizes, strict=True)]
    if {use.name for use in before} != {use.name for use in after}:  # the jobs are grouped anew
        before, after = _by_area(before), _by_area(after)
    earlier = {use.name: use for use in before}
    for use in after:
        before_bytes = earlier[use.name].used_bytes if use.name in earlier else 0
        yield _growth(use.name, before_bytes, use.used_bytes, unit, allowed_percent)
    moved_into = {use.memory for use in after if earlier.get(use.name, use).memory != use.memory}
    for memory in sorted(moved_into & {use.memory for use in before}):
        old, new = (sum(u.used_bytes for u in its if u.memory == memory) for its in (before, after))
        yield _growth(f"use of {memory}", old, new, unit, allowed_percent)


def _by_area(uses: list[_MemoryUse]) -> list[_MemoryUse]:
    sizes = {use.area: sum(u.used_bytes for u in uses if u.area == use.area) for use in uses}
    firsts = {use.area: use for use in uses}
    return [firsts[a].model_copy(update={"used_bytes": n, "jobs": []}) for a, n in sizes.items()]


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
    """A new export can renumber layers, so names count only if they pair at least as well."""
    named = by_keys(before, after, {}, lambda each: each.identity)
    return max(
        (_completed(before, after, partners) for partners in ((named, {}) if named else ({},))),
        key=lambda pairs: sum(bool(old and new and old.work == new.work) for old, new in pairs),
    )


def _completed(
    before: list[_Layer], after: list[_Layer], partners: Partners
) -> list[tuple[_Layer | None, _Layer | None]]:
    partners = by_order(
        before,
        after,
        partners,
        # A compiled file calls its operators by the NPU's names, so equal MACs are enough.
        kinship=[(4, lambda each: each.operator), (3, lambda each: each.macs or None)],
        traits=[
            (2, lambda each: each.title),
            (1, lambda each: each.unit),
            (1, lambda each: each.time_ms),
        ],
    )
    partners = by_keys(
        before, after, partners, lambda each: each.operator if each.unit == "cpu" else None
    )
    return pairs_of(before, after, partners)


def _layer_change(job: str, old: _Layer | None, new: _Layer | None) -> LayerChange | None:
    if old is None or new is None:
        change = Shift.ADDED if new else Shift.REMOVED
    elif old.unit != new.unit:
        change = Shift.TO_HOST if new.unit == "cpu" else Shift.TO_NPU
    elif old.time_ms != new.time_ms:
        change = Shift.SLOWER if new.time_ms > old.time_ms else Shift.FASTER
    else:
        return None
    layer = new or old
    assert layer
    times = old.time_ms if old else None, new.time_ms if new else None
    bounds = old.bound if old else None, new.bound if new else None
    return LayerChange(job, layer.name, layer.operator, change, *times, *bounds)


def _platform_changes(before: RecordedRun, after: RecordedRun) -> list[SettingChange]:
    old, new = (
        _flattened(run.cores, "cores.") or _flattened(run.platform, "platform.")
        for run in (before, after)
    )
    changes = list(_changes(old, new))
    if before.model_sha256:
        return changes
    # The user did not make the changes that came with a later npusim than the baseline's.
    return [each for each in changes if each.key in old and each not in _CORRECTED_SINCE_0_1]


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
