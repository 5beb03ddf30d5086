"""The operators that the firmware must register, and those that it cannot run."""

from dataclasses import replace

from firmware_model.runtime.model import ETHOS_U
from npusim.findings import Finding, Kind, note, verdict
from npusim.models.workload import Workload
from npusim.simulator.findings.wording import quoted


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
    others = [each for each in found if each not in refusals]
    # A note may give more lines that the operators need, which belong with the others.
    for each in (each for each in others if each.kind is Kind.OPERATORS and each.commands):
        fix, lines = f"{fix}; {each.fix}", [*lines, *each.commands]
    notes = (replace(each, commands=()) if each.kind is Kind.OPERATORS else each for each in others)
    return [verdict(Kind.OPERATORS, not refusals, detail, fix, *lines), *notes]


def note_host_reasons(workload: Workload) -> list[Finding]:
    """Vela's own reasons for leaving operators on the host. Those that are alike share a note."""
    alike: dict[tuple[str, str], list[str]] = {}
    for (name, operator), hosted in workload.hosted.items():
        for layer, reason in hosted:
            alike.setdefault((operator, reason), []).append(layer.name if layer else name)
    notes = []
    for (operator, reason), names in alike.items():
        first = f" {quoted(names[0])}" * (names[0] not in ("", operator))
        more = f" and {len(names) - 1:,} more" * (len(names) > 1)
        notes.append(note(Kind.HOST, f"Vela leaves {operator}{first}{more} on the host: {reason}"))
    return notes
