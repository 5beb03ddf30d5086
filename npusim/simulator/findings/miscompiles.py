"""Find the known faults of Vela in a workload, and name the way round each.

Every run asks. So the stream is executed only for a suspect, and only then is that code imported.
"""

from collections import defaultdict
from collections.abc import Iterator, Set

from firmware_model.runtime.model import Model
from npusim.arch.spec import NPUS
from npusim.config.limits import Limits
from npusim.findings import Finding, Kind, note, unchecked, verdict
from npusim.models.vela_faults import SATURATING_CAST, UNLISTED, VelaFault, suspects
from npusim.models.workload import Workload
from npusim.program.stream import Programs
from npusim.simulator.findings.stream_faults import (
    saturating_casts,
    stream_faults,
    unwritten_outputs,
)
from npusim.simulator.findings.wording import first_of, layer_place, place
from npusim.simulator.verification.bench import Bench


def known_miscompiles(workload: Workload) -> list[Finding]:
    is_from_vela = workload.programs or workload.went_through_vela
    shown = defaultdict(list)
    for fault, where in (stream_faults if is_from_vela else unwritten_outputs)(workload):
        shown[fault].append(where)
    findings = [_failure(fault, places) for fault, places in shown.items()]
    if not workload.went_through_vela:
        return findings
    if workload.file.model is None:
        return [*findings, *_in_casts(workload)]
    return [*findings, *_in_suspects(workload, workload.file.model, shown.keys())]


def _in_suspects(workload: Workload, source: Model, shown: Set[VelaFault]) -> Iterator[Finding]:
    suspected, graph = suspects(source, workload), source.subgraphs[0]
    if not (open_cases := [number for number, fault in suspected.items() if fault not in shown]):
        return
    from npusim.simulator.verification.differences import Verdict
    from npusim.simulator.verification.trial import trial

    comparison = trial(workload, _bench(workload))
    wrong: dict[VelaFault, list[str]] = defaultdict(list)
    disputed: dict[VelaFault, list[str]] = defaultdict(list)
    for difference in comparison.differences:
        number = next((n for n in difference.candidates if n in suspected), difference.index)
        fault = suspected.get(number, UNLISTED)
        # What follows a wrong layer may only have inherited its fault.
        if difference.kind is Verdict.MISCOMPILE and not (wrong and fault is UNLISTED):
            wrong[fault].append(layer_place(graph, number))
        elif difference.kind is Verdict.REFERENCE and fault is not UNLISTED:
            disputed[fault].append(layer_place(graph, number))
    yield from (_failure(fault, places) for fault, places in wrong.items() if fault not in shown)
    for fault, places in disputed.items():
        yield note(Kind.MISCOMPILE, f"{first_of(places)}: {fault.cause}", fault.way_round)
    if not wrong and (reason := comparison.obstacle or comparison.failure):
        where = first_of([layer_place(graph, number) for number in open_cases])
        fault = suspected[open_cases[0]]
        detail = f"{where} was not checked for a known fault ({fault.cause}): {reason}"
        yield unchecked(Kind.MISCOMPILE, detail, "give `npusim verify` inputs of your own")


def _in_casts(workload: Workload) -> Iterator[Finding]:
    if not (casts := list(saturating_casts(workload))):
        return
    from npusim.simulator.verification.casts import saturated

    ranges = {kernel: fitting for _, kernel, fitting in casts}
    offsets = saturated(workload, ranges, _bench(workload))
    places = {kernel.offset: place(workload, program, kernel) for program, kernel, _ in casts}
    if offsets:
        yield _failure(SATURATING_CAST, [places[offset] for offset in sorted(offsets)])
    else:
        where, cause = first_of(list(places.values())), SATURATING_CAST.cause
        detail = f"{where}: {cause}. Seeded inputs stay in range, and yours may not"
        yield unchecked(Kind.MISCOMPILE, detail, SATURATING_CAST.way_round)


def _bench(workload: Workload) -> Bench:
    programs = [each for each in workload.programs if each]
    lowered = Programs({(each.stream, each.spec, each.limits): each for each in programs})
    if not programs:  # Vela left all to the host, so any NPU will do.
        return Bench(next(iter(NPUS)), lowered, Limits())
    return Bench(programs[0].spec.name, lowered, programs[0].limits)


def _failure(fault: VelaFault, places: list[str]) -> Finding:
    detail = f"{first_of(places)}: {fault.cause}, so the outputs are wrong, here as on a board"
    return verdict(Kind.MISCOMPILE, False, detail, fault.way_round)
