"""All that npusim knows of a design before it runs."""

from collections.abc import Sequence

from firmware_model.findings import Finding, Severity
from npusim.simulator.miscompiles import known_miscompiles
from npusim.workload.findings import build_findings, of_workload, platform_findings
from npusim.workload.loader import Setup, Workload


def known_findings(workloads: Sequence[Workload], setup: Setup) -> list[Finding]:
    """What passes is left out, since only `check` lists it."""
    findings = []
    for workload in workloads:
        own = [*build_findings(workload, setup), *workload.once(known_miscompiles)]
        findings += of_workload(workload, setup, own)
    findings += platform_findings(workloads, setup)
    return [finding for finding in findings if finding.severity is not Severity.PASS]
