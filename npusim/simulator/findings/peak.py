"""Name what makes the arena or the fast scratch as large as it is."""

from collections.abc import Iterator

from firmware_model.runtime.arena import plan_arena
from firmware_model.runtime.graph import FAST_SCRATCH_REGION, SCRATCH_REGION
from firmware_model.runtime.model import FAST_SCRATCH, SCRATCH
from npusim.models.workload import Workload
from npusim.program.accesses import parameters
from npusim.program.operands import FeatureMap
from npusim.program.operations import Kernel
from npusim.program.stream import Program
from npusim.simulator.findings.wording import place, quoted

_MOST_NAMED = 4


def arena_peak(workload: Workload) -> str:
    model, plan = workload.model, plan_arena(workload.model)
    scratch = {
        id(graph.tensors[operator.inputs[position]])
        for graph, operator in model.npu_operators
        for position in (SCRATCH, FAST_SCRATCH)
    }
    placed = [
        (graph.tensors[index], placement)
        for graph, placements in zip(model.subgraphs, plan.subgraphs, strict=True)
        for index, placement in placements.items()
        if id(graph.tensors[index]) not in scratch
    ]

    def alive(step: int) -> list[tuple[int, str]]:
        return [(p.size_bytes, t.name) for t, p in placed if p.first <= step <= p.last]

    fullest = max(
        (alive(placement.first) for _, placement in placed),
        key=lambda tensors: sum(size_bytes for size_bytes, _ in tensors),
        default=[],
    )
    inside_bytes, inside = _peak_inside(workload, SCRATCH_REGION)
    if inside_bytes >= sum(size_bytes for size_bytes, _ in fullest):
        return inside
    largest = sorted(fullest, reverse=True)[:_MOST_NAMED]
    return "At the peak: " + ", ".join(f"{quoted(name)} ({n:,} bytes)" for n, name in largest)


def fast_scratch_peak(workload: Workload) -> str:
    return _peak_inside(workload, FAST_SCRATCH_REGION)[1]


def _peak_inside(workload: Workload, region: int) -> tuple[int, str]:
    """Return how far the streams reach, and name the furthest and the largest kernel."""
    kernels = [
        (program, kernel, operands)
        for program in filter(None, workload.programs)
        for kernel in program.operations()
        if isinstance(kernel, Kernel) and (operands := list(_operands(kernel, region)))
    ]
    if not kernels:
        return 0, "The NPU only copies there"

    def reach(entry: tuple[Program, Kernel, list[tuple[int, int, str]]]) -> tuple[int, int]:
        return max(end for _, end, _ in entry[2]), sum(end - start for start, end, _ in entry[2])

    def described(entry: tuple[Program, Kernel, list[tuple[int, int, str]]]) -> str:
        program, kernel, operands = entry
        parts = (f"{what} at bytes {start:,} to {end:,}" for start, end, what in sorted(operands))
        return f"{place(workload, program, kernel)}, with {', '.join(parts)}"

    highest, fullest = max(kernels, key=reach), max(kernels, key=lambda entry: reach(entry)[::-1])
    text = f"At the peak: {described(highest)}"
    if fullest is not highest:
        text += f". The largest: {described(fullest)}"
    return reach(highest)[0], text


def _operands(kernel: Kernel, region: int) -> Iterator[tuple[int, int, str]]:
    for role, operand in (("input", kernel.ifm), ("input", kernel.ifm2), ("output", kernel.ofm)):
        if isinstance(operand, FeatureMap) and operand.region == region and operand.tiles:
            spans, shape = list(operand.spans()), "x".join(map(str, operand.shape))
            yield min(s.offset for s in spans), max(s.end for s in spans), f"its {shape} {role}"
    if spans := [s for s, _ in parameters(kernel) if s.region == region and s.size_bytes]:
        yield min(s.offset for s in spans), max(s.end for s in spans), "its weights"
