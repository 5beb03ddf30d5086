"""Hold a run against an earlier one's JSON: what got worse, and what changed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from npusim.findings import Finding, Kind, unchecked, verdict
from npusim.studies.baseline.layers import LayerChange, layer_change, paired_layers
from npusim.studies.baseline.pairing import by_keys, pairs_of
from npusim.studies.baseline.recorded import (
    RecordedInference,
    RecordedJob,
    RecordedLayer,
    RecordedMemory,
    RecordedRun,
)
from npusim.studies.baseline.settings import (
    SettingChange,
    job_changes,
    platform_changes,
)

_CHECK = "baseline"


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


def compare(
    before: RecordedRun, document: Mapping[str, Any], latency_percent: float, memory_percent: float
) -> BaselineChanges:
    after = RecordedRun.model_validate(document)
    if any(inference.latency_ms is None for inference in after.inferences):
        return BaselineChanges([_check("latency", False, "the firmware failed")])
    checks: list[Finding] = []
    layers: list[LayerChange] = []
    settings = platform_changes(before, after)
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
            settings += job_changes(old_job, new_job)
        pairs = paired_layers(old.layers if old else [], new.layers)
        checks.append(_host_check(f"host operators{whose}", pairs))
        layers += filter(None, (layer_change(new.name, *pair) for pair in pairs))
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


def _outputs_check(
    item: str, old: RecordedInference, new: RecordedInference, is_other_npu: bool
) -> Finding:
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


def _response_checks(
    whose: str, old: RecordedJob, new: RecordedJob, percent: float
) -> Iterator[Finding]:
    times = old.worst_response_ms, new.worst_response_ms
    yield _growth(f"worst response{whose}", *times, "ms", percent)
    if old.worst_case_ms is None:
        return
    if new.worst_case_ms is None:
        yield _check(f"worst case{whose}", False, f"{old.worst_case_ms:.5g} ms to no bound")
    else:
        yield _growth(f"worst case{whose}", old.worst_case_ms, new.worst_case_ms, "ms", percent)


def _memory_checks(
    before: list[RecordedMemory], after: list[RecordedMemory], allowed_percent: float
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


def _by_area(uses: list[RecordedMemory]) -> list[RecordedMemory]:
    sizes = {use.area: sum(u.used_bytes for u in uses if u.area == use.area) for use in uses}
    firsts = {use.area: use for use in uses}
    return [firsts[a].model_copy(update={"used_bytes": n, "jobs": []}) for a, n in sizes.items()]


def _host_check(
    name: str, pairs: list[tuple[RecordedLayer | None, RecordedLayer | None]]
) -> Finding:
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
