"""Will a model run on a board, and if not, what fixes it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from npusim.config.platform import Platform
from npusim.errors import blaming
from npusim.findings import Finding, Judged, Kind, Severity, note
from npusim.models.needs import MemoryUse
from npusim.models.workload import Workload
from npusim.simulator.cache import Cache
from npusim.simulator.findings.build import (
    build_findings,
    of_workload,
    platform_findings,
    without_refuted,
)
from npusim.simulator.findings.memory import AREA_KINDS
from npusim.simulator.findings.miscompiles import known_miscompiles
from npusim.simulator.findings.operators import check_operators
from npusim.simulator.findings.streams import check_has_weights, check_weights
from npusim.simulator.loader import Design, Setup, build, settle
from npusim.simulator.occupancy import chip_memory
from npusim.simulator.target import Target
from npusim.studies.check.resolver import Resolver, check_registered
from npusim.studies.check.smallest import tried_for_size
from npusim.studies.document import document_of
from npusim.studies.verify import hold_against_source


@dataclass(frozen=True)
class Checked(Judged):
    name: str
    platform: Platform
    memory: Sequence[MemoryUse]
    findings: Sequence[Finding]
    cores: Mapping[str, Platform]

    def facts(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "platform": self.platform.name,
            "npu": self.platform.npu,
            "memory": [asdict(use) for use in self.memory],
        }

    def to_json(self) -> dict[str, Any]:
        return document_of(self.facts(), self.findings)


def check_target(
    target: Target, arena_bytes: int | None = None, resolver: Resolver | None = None
) -> Checked:
    """`arena_bytes` and `resolver` are what the user's firmware has, where the user has said."""
    cache = Cache()
    design = build(settle(target, cache), cache)
    checked = check_design(design, arena_bytes, resolver)
    findings = [tried_for_size(each, target, design, arena_bytes) for each in checked.findings]
    return replace(checked, findings=findings)


def check_design(
    design: Design,
    arena_bytes: int | None = None,
    resolver: Resolver | None = None,
    *,
    with_layers: bool = True,
) -> Checked:
    """Holding the layers against their source is the one check that computes tensors."""
    setup, workloads, cache = design.setup, design.workloads, design.cache
    findings: list[Finding] = []
    for number, workload in enumerate(workloads):
        seen = setup.seen_by(number)
        own = _check_model(workload, seen, resolver)
        if with_layers:
            programs, limits = cache.prepared.programs, setup.scenario.limits
            own += hold_against_source(workload, seen.platform, programs, limits)
        findings += of_workload(workload, setup, without_refuted(own))
    findings += map(_overflow_fails, platform_findings(workloads, setup, arena_bytes))
    for platform in setup.cores.values():
        if platform.spec and platform.npus and platform.npu not in platform.npus:
            comes_with = f"comes with {', '.join(platform.npus)}, and not {platform.npu}"
            detail = f"hypothetical hardware: {platform.name} {comes_with}"
            findings.append(note(Kind.PLATFORM, detail))
    names = ", ".join(workload.name for workload in workloads)
    return Checked(names, setup.platform, chip_memory(workloads, setup), findings, setup.cores)


def _check_model(workload: Workload, setup: Setup, resolver: Resolver | None) -> list[Finding]:
    findings = build_findings(workload, setup, flashing=True)
    if resolver:
        others = [each for each in findings if each not in workload.once(check_operators)]
        findings = [*others, *check_registered(workload, resolver)]
    if workload.has_streams and not check_has_weights(workload):
        with blaming(workload.source):
            findings.append(check_weights(workload))
    findings += workload.runtime.trial_findings(workload.model)
    return [*findings, *known_miscompiles(workload)]


def _overflow_fails(finding: Finding) -> Finding:
    """`enforce_sizes = false` lets a simulation go on, which no board would."""
    is_overflow = finding.kind in AREA_KINDS.values() and finding.severity is Severity.NOTE
    return replace(finding, severity=Severity.FAIL) if is_overflow else finding
