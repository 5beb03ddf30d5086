"""The operators that the firmware must register, and those that it cannot run."""

from firmware_model.runtime.model import ETHOS_U
from npusim.findings import Finding, Kind, verdict
from npusim.models.workload import Workload


def check_operators(workload: Workload) -> list[Finding]:
    """The first finding is the verdict. All refusals are in it, so that its name is unique."""
    runtime = workload.runtime
    names = runtime.kernel_names(workload.model)
    on_host = [name for name in names if name != ETHOS_U]
    detail = f"on the host: {', '.join(on_host)}" if on_host else "all run on the NPU"
    found, lines = runtime.host_findings(workload.model), runtime.registration(names)
    refusals = [each for each in found if each.kind is Kind.OPERATORS and not each.passed]
    if refusals:
        detail = "; ".join(each.detail for each in refusals)
    fixes = dict.fromkeys(each.fix for each in refusals if each.fix)
    fix = "; ".join([*fixes, runtime.how_to_register] if lines else fixes)
    others = (each for each in found if each not in refusals)
    return [verdict(Kind.OPERATORS, not refusals, detail, fix, *lines), *others]
