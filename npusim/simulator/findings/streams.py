"""Faults that the NPU would stop at: a bad command, an access outside a region, bad weights."""

from collections.abc import Iterator

import numpy as np

from firmware_model.runtime.model import CONSTANTS, Operator, Subgraph
from npusim.arch.registers import REGIONS
from npusim.arch.spec import TABLE_BYTES
from npusim.arrays import Array
from npusim.findings import Finding, Kind, verdict
from npusim.models.weight_cache import WeightCache
from npusim.models.workload import Workload
from npusim.program.accesses import Reach, bus_error
from npusim.program.bitstream import CorruptWeights
from npusim.program.operands import TABLE_REGION, Span
from npusim.program.operations import Convolution, Dma, Fault, Kernel
from npusim.program.stream import Program
from npusim.program.weight_order import WeightLayout
from npusim.program.weights import WeightStore, read_records
from npusim.progress import tracked
from npusim.simulator.findings.wording import COPY_AGAIN, first_of, place


def check_commands(workload: Workload) -> Finding:
    operations = [op for program in filter(None, workload.programs) for op in program.operations()]
    faults = [f"offset {op.offset}: {op.reason}" for op in operations if isinstance(op, Fault)]
    if faults:
        return verdict(Kind.COMMANDS, False, first_of(faults), COPY_AGAIN)
    return verdict(Kind.COMMANDS, True, "every command is valid")


def check_regions(workload: Workload) -> Finding:
    problems = []
    for graph, operator, program in workload.npu_calls:
        regions = _regions(graph, operator)
        if all(segment.stays_inside(regions) for segment in program.reachable()):
            continue
        problems += [
            f"{place(workload, program, operation)}: {fault.reason}"
            for operation in program.operations()
            if isinstance(operation, Kernel | Dma) and (fault := bus_error(operation, regions))
        ]
    if problems:
        fix = "copy the file again; if Vela built it so, use another release or replace that layer"
        return verdict(Kind.REGIONS, False, first_of(problems), fix)
    return verdict(Kind.REGIONS, True, "every access is inside its region")


def check_has_weights(workload: Workload) -> list[Finding]:
    lack = workload.file.bare and workload.file.bare.lacks_weights
    return [verdict(Kind.WEIGHTS, False, f"the weights are missing. {lack}")] if lack else []


def check_weights(workload: Workload) -> Finding:
    store = WeightStore()
    cache = WeightCache([workload], store)
    cache.load()
    problems = [
        f"{place(workload, program, kernel)}: {error}"
        for graph, operator, program in workload.npu_calls
        for kernel, error in _corrupt(
            program, graph.tensors[operator.inputs[CONSTANTS]].data, store
        )
    ]
    if problems:
        return verdict(Kind.WEIGHTS, False, first_of(problems), COPY_AGAIN)
    cache.save()
    return verdict(Kind.WEIGHTS, True, "every stream decodes; `npusim verify` checks the values")


def _regions(graph: Subgraph, operator: Operator) -> dict[int, Reach]:
    regions = {TABLE_REGION: Reach(TABLE_BYTES, True)}
    for region, index in enumerate((operator.inputs[CONSTANTS:] + operator.outputs)[:REGIONS]):
        tensor = graph.tensors[index]
        if tensor.data is not None:
            regions[region] = Reach(len(tensor.data), False)
        else:
            regions[region] = Reach(tensor.size_bytes, True)
    return regions


def _corrupt(
    program: Program, constants: bytes | None, store: WeightStore
) -> Iterator[tuple[Kernel, CorruptWeights]]:
    """Only the copies are run, which bring weights to the buffers that kernels read."""
    limit = program.limits.memory_bytes
    memory = {n: np.zeros(min(size, limit), np.uint8) for n, size in program.region_sizes.items()}
    memory[0] = np.frombuffer(constants or b"", np.uint8).copy()

    def at(span: Span) -> Array:
        return memory.get(span.region, memory[0][:0])[max(0, span.offset) : span.end]

    for operation in tracked("decoding weights", program.operations()):
        match operation:
            case Dma(index=None) if operation.source.tiles and operation.destination.tiles:
                source, destination = (
                    at(next(end.spans())) for end in (operation.source, operation.destination)
                )
                if source.size == destination.size:
                    destination[...] = source
            case Kernel(compute=Convolution(weights=weights) as compute) if weights:
                try:
                    streams = [at(span).tobytes() for span in weights.streams]
                    store.decode(streams, WeightLayout.of(operation, compute))
                    if operation.ofm and (records := operation.output.records):
                        streams = [at(span).tobytes() for span in records.streams]
                        read_records(streams, records, operation.shape[2])
                except CorruptWeights as error:
                    yield operation, error
