"""All that npusim knows of a design before it runs."""

from collections.abc import Sequence

from npusim.findings import Finding
from npusim.models.workload import Workload
from npusim.simulator.findings.build import build_findings, of_workload, platform_findings
from npusim.simulator.findings.miscompiles import known_miscompiles
from npusim.simulator.findings.plan import check_plan
from npusim.simulator.loader import Setup


def known_findings(workloads: Sequence[Workload], setup: Setup) -> list[Finding]:
    findings = []
    for number, workload in enumerate(workloads):
        own = build_findings(workload, setup.seen_by(number))
        own += workload.once(known_miscompiles)
        findings += of_workload(workload, setup, own)
    return findings + platform_findings(workloads, setup)


def compiler_faults(workload: Workload) -> list[Finding]:
    """What Vela is known to have got wrong in a model, on whatever board it runs."""
    findings = [*workload.once(check_plan), *workload.once(known_miscompiles)]
    return [finding for finding in findings if not finding.passed]
