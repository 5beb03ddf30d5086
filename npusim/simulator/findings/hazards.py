"""Races between the DMA engine and the kernels, which only the two wait commands order.

The simulator runs each operation whole and in order, so a race never shows in its outputs.
BLOCKDEP, which orders one kernel after another, is not checked.
"""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.arch.spec import TABLE_BYTES, U55
from npusim.arch.timing import TimingRules, timing_rules
from npusim.findings import Finding, Kind, verdict
from npusim.models.workload import Workload
from npusim.program.accesses import parameters
from npusim.program.operands import TABLE_REGION, ChainBuffer, FeatureMap, Span
from npusim.program.operations import Dma, Kernel, Operation, Wait
from npusim.program.stream import Program
from npusim.progress import tracked
from npusim.simulator.findings.footprint import overlap
from npusim.simulator.findings.wording import first_of, place
from npusim.timing.schedule import LONGEST_CHAIN

_MOST_MACS_WITHOUT_TABLE_BANKS = 64


class Hazard(NamedTuple):
    earlier: Kernel | Dma
    later: Kernel | Dma
    wait: int  # the most that a wait before `later` may leave outstanding
    how: str


class _Queues(NamedTuple):
    """What may still be running, oldest first. A chain of kernels takes one place."""

    dmas: tuple[Dma, ...] = ()
    chains: tuple[tuple[Kernel, ...], ...] = ()


def check_hazards(workload: Workload) -> Finding:
    found = [(p, hazard) for p in filter(None, workload.programs) for hazard in hazards_in(p)]
    if not found:
        return verdict(
            Kind.HAZARDS, True, "a wait separates every DMA from the kernels that it meets"
        )
    problems = [
        f"{place(workload, program, later)} {how.format(place(workload, program, earlier))}"
        for program, (earlier, later, _, how) in found
    ]
    first = found[0][1]
    command = "DMA_WAIT" if isinstance(first.earlier, Dma) else "KERNEL_WAIT"
    fix = (
        f"compile it again; the stream needs {command} {first.wait} "
        f"before offset {first.later.offset}"
    )
    return verdict(Kind.HAZARDS, False, first_of(problems), fix)


def hazards_in(program: Program) -> list[Hazard]:
    """Find the hazards on every path through the stream's branches."""
    found: dict[tuple[int, int], Hazard] = {}
    pending, visited = [(program.entry, _Queues())], set()
    rules = timing_rules(program.spec)
    while pending:
        segment, queues = pending.pop()
        for operation in tracked("checking hazards", segment.operations):
            for hazard in _races(operation, queues, program):
                found.setdefault((hazard.later.offset, hazard.earlier.offset), hazard)
            queues = _after(operation, queues, rules)
        running = [dma.offset for dma in queues.dmas]
        running += [kernel.offset for chain in queues.chains for kernel in chain]
        for following in filter(None, (program.after(segment, taken) for taken in (False, True))):
            if (state := (following.start, *running)) not in visited:
                visited.add(state)
                pending.append((following, queues))
    return [found[key] for key in sorted(found)]


def _after(operation: Operation, queues: _Queues, rules: TimingRules) -> _Queues:
    dmas, chains = queues
    match operation:
        case Wait(for_dma=True):
            dmas = dmas[max(0, len(dmas) - operation.outstanding) :]
        case Wait():
            chains = chains[max(0, len(chains) - operation.outstanding) :]
        case Dma():
            dmas = (*dmas, operation)[-rules.dmas_in_flight :]
        case Kernel() if chains and isinstance(chains[-1][-1].ofm, ChainBuffer):
            chains = (*chains[:-1], (*chains[-1][-LONGEST_CHAIN + 1 :], operation))
        case Kernel():
            chains = (*chains, (operation,))[-rules.kernels_in_flight :]
    return _Queues(dmas, chains)


def _races(operation: Operation, queues: _Queues, program: Program) -> Iterator[Hazard]:
    running: list[tuple[Kernel | Dma, ...]]
    if isinstance(operation, Kernel) and queues.dmas:
        running = [(dma,) for dma in queues.dmas]
    elif isinstance(operation, Dma) and queues.chains:
        running = list(queues.chains)
    else:
        return
    reads, writes = _touched(operation, program)
    for newer, group in enumerate(reversed(running)):
        for earlier in group:
            its_reads, its_writes = _touched(earlier, program)
            for ours, its, how in (
                (reads, its_writes, "reads what {} may still be writing"),
                (writes, its_reads, "overwrites what {} may still be reading"),
                (writes, its_writes, "overwrites what {} may still be writing"),
            ):
                if any(overlap(a, b) for a in ours for b in its):
                    yield Hazard(earlier, operation, newer, how)
                    break


def _touched(
    operation: Kernel | Dma, program: Program
) -> tuple[list[FeatureMap | Span], list[FeatureMap | Span]]:
    """What an operation reads, and what it writes."""
    if isinstance(operation, Dma):
        index = [operation.index.numbers] if operation.index else []
        return [operation.source, *index], [operation.destination]
    reads: list[FeatureMap | Span] = [span for span, _ in parameters(operation)]
    reads += [each for each in (operation.ifm, operation.ifm2) if isinstance(each, FeatureMap)]
    writes: list[FeatureMap | Span] = (
        [operation.ofm] if isinstance(operation.ofm, FeatureMap) else []
    )
    spec, table = program.spec, operation.output.table
    has_no_table_banks = spec.generation == U55 and spec.macs <= _MOST_MACS_WITHOUT_TABLE_BANKS
    if has_no_table_banks and not (table and table.entries):  # its buffers take their place
        writes.append(Span(TABLE_REGION, 0, TABLE_BYTES))
    return reads, writes
