"""Find the known faults of Vela in a workload. Every run asks, so a clean model costs nothing."""

from firmware_model.findings import Finding, Kind, note, unchecked, verdict
from npusim.config.platform_files import resolve_platform
from npusim.program.stream import Programs
from npusim.workload.loader import Workload
from npusim.workload.vela_faults import suspects


def known_miscompiles(workload: Workload) -> list[Finding]:
    programs, source = [each for each in workload.programs if each], workload.file.model
    if not programs or not workload.is_compiled_here or source is None:
        return []
    spec, limits = programs[0].spec, programs[0].limits
    if not (suspected := suspects(source, spec)):
        return []
    from npusim.simulator.verification.differences import Verdict
    from npusim.simulator.verification.trial import trial

    # No value depends on the board, so the NPU's usual one serves.
    platform = resolve_platform({}, "platform", spec.name, workload.uses_fast_scratch)
    lowered = Programs({(each.stream, spec, limits): each for each in programs})
    comparison = trial(workload, platform, lowered, limits)
    if comparison.obstacle:
        return [
            unchecked(
                Kind.MISCOMPILE,
                f"layer {min(suspected)} was not checked for a fault: {comparison.obstacle}",
            )
        ]
    findings = []
    for each in comparison.differences:
        fault = next((suspected[n] for n in each.candidates if n in suspected), None)
        if fault and each.kind is Verdict.MISCOMPILE:
            findings.append(
                verdict(Kind.MISCOMPILE, False, f"{each.place}: {fault.cause}", fault.way_round)
            )
        elif fault and each.kind is Verdict.REFERENCE:
            findings.append(note(Kind.MISCOMPILE, f"{each.place}: {fault.cause}"))
    return findings
