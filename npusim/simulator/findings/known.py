"""All that npusim knows of a design before it runs."""

from collections.abc import Sequence
from dataclasses import replace

from npusim.findings import Finding, Severity
from npusim.models.workload import Workload
from npusim.simulator.findings.build import build_findings, of_workload, platform_findings
from npusim.simulator.findings.miscompiles import known_miscompiles
from npusim.simulator.findings.plan import check_plan
from npusim.simulator.loader import Setup


def known_findings(workloads: Sequence[Workload], setup: Setup) -> list[Finding]:
    """What passes is left out, since only `check` lists it. ExecuTorch's build settings stay."""
    findings = []
    for workload in workloads:
        own = [*build_findings(workload, setup), *workload.once(known_miscompiles)]
        findings += of_workload(workload, setup, own)
    findings += platform_findings(workloads, setup)
    if any(workload.file.kind == "pte" for workload in workloads):
        findings = [
            replace(f, severity=Severity.NOTE) if f.passed and f.commands else f for f in findings
        ]
    return [finding for finding in findings if finding.severity is not Severity.PASS]


def compiler_faults(workload: Workload) -> list[Finding]:
    """What Vela is known to have got wrong in a model, on whatever board it runs."""
    findings = [*workload.once(check_plan), *workload.once(known_miscompiles)]
    return [finding for finding in findings if not finding.passed]
