"""The operators that the firmware must register, and those that it cannot run."""

from firmware_model.runtime.model import COPY, ETHOS_U, Model
from firmware_model.tflm.support import RESOLVER_METHODS, host_findings
from npusim.findings import Finding, Kind, verdict
from npusim.models.workload import Workload


def operator_names(model: Model) -> list[str]:
    return sorted({op.name for graph in model.subgraphs for op in graph.operators} - {COPY})


def resolver_lines(names: list[str]) -> list[str]:
    calls = [f"resolver.{RESOLVER_METHODS[name]}();" for name in names if name in RESOLVER_METHODS]
    return [f"tflite::MicroMutableOpResolver<{len(names)}> resolver;", *calls]


def check_operators(workload: Workload) -> list[Finding]:
    """The first finding is the verdict. All refusals are in it, so that its name is unique."""
    names = operator_names(workload.model)
    on_host = [name for name in names if name != ETHOS_U]
    detail = f"on the host: {', '.join(on_host)}" if on_host else "all run on the NPU"
    if not workload.is_for_tflite_micro:
        fix = "link these kernels into the ExecuTorch runtime" if on_host else ""
        return [verdict(Kind.OPERATORS, True, detail, fix, *on_host)]
    found = host_findings(workload.model)
    refusals = [each for each in found if each.kind is Kind.OPERATORS and not each.passed]
    if refusals:
        detail = "; ".join(each.detail for each in refusals)
    fixes = dict.fromkeys(each.fix for each in refusals if each.fix)
    fix = "; ".join([*fixes, "register these in the firmware"])
    others = (each for each in found if each not in refusals)
    return [verdict(Kind.OPERATORS, not refusals, detail, fix, *resolver_lines(names)), *others]
