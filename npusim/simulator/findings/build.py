"""What can be told of a build and its platform without running it. Every command starts here."""

from collections.abc import Sequence
from dataclasses import replace

from npusim.config.scenario import Job
from npusim.errors import blaming
from npusim.findings import Finding, Kind, Severity, note, of_job
from npusim.models.vela_config import unused_compiler_keys
from npusim.models.workload import Workload
from npusim.simulator.findings.hazards import check_hazards
from npusim.simulator.findings.memory import check_memory_mode, check_sizes
from npusim.simulator.findings.npu import (
    check_alignment,
    check_declaration,
    check_file_alignment,
    check_npu,
    check_npu_is_used,
    note_payload,
)
from npusim.simulator.findings.operators import check_operators, note_host_reasons
from npusim.simulator.findings.plan import check_plan
from npusim.simulator.findings.streams import check_commands, check_has_weights, check_regions
from npusim.simulator.loader import Setup
from npusim.simulator.occupancy import check_occupancy


def build_findings(workload: Workload, setup: Setup, *, flashing: bool = False) -> list[Finding]:
    """Check a build without running it. With `flashing`, doubts fail and are not just notes."""
    doubts = [*check_npu_is_used(workload, setup.platform), *check_declaration(workload)]
    doubts += [*workload.once(check_file_alignment), *check_has_weights(workload)]
    with blaming(workload.source):
        findings = [
            check_npu(workload, setup.board),
            *note_payload(workload),
            check_memory_mode(workload, setup.platform, setup.board),
            *workload.once(check_operators),
            *workload.runtime.core_findings(workload.model, setup.platform.has_helium),
            *workload.once(_check_streams),
            *workload.once(check_plan),
            *(doubts if flashing else map(as_note, doubts)),
            *workload.once(note_host_reasons),
            *(workload.file.bare.findings if workload.file.bare else ()),
        ]
    return without_refuted(findings)


def platform_findings(
    workloads: Sequence[Workload], setup: Setup, arena_bytes: int | None = None
) -> list[Finding]:
    """Check what concerns all the jobs together. `arena_bytes` is the firmware's own arena."""
    findings = []
    for jobs in setup.alike:
        own = [workloads[job] for job in jobs]
        names = " and ".join(each.name for each in own) * (len(own) < len(workloads))
        found = _of_alike(own, setup.seen_by(jobs[0]), setup.scenario.jobs[jobs[0]], arena_bytes)
        findings += of_job(names, found)
    return [*findings, *check_occupancy(workloads, setup)]


def _of_alike(
    workloads: Sequence[Workload], setup: Setup, job: Job, arena_bytes: int | None
) -> list[Finding]:
    platform, findings = setup.platform, list(check_sizes(workloads, setup, arena_bytes))
    if all(each.came_compiled for each in workloads):
        keys = [f"platform.{key}" for key in (*setup.stated, *job.placement)]
        findings += (note(Kind.SETTINGS, text) for text in unused_compiler_keys(keys, platform))
    return findings + [note(Kind.PLATFORM, remark) for remark in platform.remarks]


def of_workload(workload: Workload, setup: Setup, findings: Sequence[Finding]) -> list[Finding]:
    """A scenario's only job goes without a name."""
    return of_job(workload.name if len(setup.files) > 1 else "", findings)


def as_note(finding: Finding) -> Finding:
    return finding if finding.passed else replace(finding, severity=Severity.NOTE)


def without_refuted(findings: Sequence[Finding]) -> list[Finding]:
    """A check that has failed does not also pass."""
    failed = {finding.name for finding in findings if not finding.passed}
    return [f for f in findings if f.severity is not Severity.PASS or f.name not in failed]


def _check_streams(workload: Workload) -> list[Finding]:
    checks = check_alignment, check_commands, check_regions, check_hazards
    return [check(workload) for check in checks] if workload.has_streams else []
