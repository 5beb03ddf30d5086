"""Make a workload from a model file, or from Vela's build of one."""

from dataclasses import replace

import numpy as np

from firmware_model.runtime.graph import FAST_SCRATCH_REGION, SCRATCH_REGION
from firmware_model.runtime.model import ETHOS_U, FAST_SCRATCH, PAYLOAD, SCRATCH, Model, Subgraph
from firmware_model.runtime.tensor import Tensor
from firmware_model.runtime.validation import check_model
from npusim.config.limits import Limits
from npusim.errors import blaming
from npusim.models.containers import WHOLE, Container, Selection, read_container
from npusim.models.vela import Compiled
from npusim.models.workload import Workload
from npusim.program.stream import Program, Programs, read_payload

_BYTE = np.dtype("uint8")


def as_given(
    data: bytes, source: str, lowered: Programs, limits: Limits, selection: Selection = WHOLE
) -> Workload:
    """Read a model file. The workload has no name yet, because several jobs can share it."""
    file = read_container(data, source, limits, selection)
    with blaming(source):
        model, programs = _runnable(file, lowered, limits)
    return Workload("", source, file, model, file.data, programs, array=file.array)


def as_compiled(given: Workload, compiled: Compiled, lowered: Programs, limits: Limits) -> Workload:
    from npusim.models.source_layers import host_layers, npu_layers

    output = read_container(compiled.tflite, "Vela's output", limits)
    model, programs = _runnable(output, lowered, limits)
    return replace(
        Workload("", given.source, given.file, model, output.data, programs, note=compiled.note),
        layers=npu_layers(given.file, model, programs, compiled.origins),
        hosted=host_layers(given.file, model, compiled.refusals),
    )


def _runnable(
    container: Container, lowered: Programs, limits: Limits
) -> tuple[Model, tuple[Program | None, ...]]:
    if container.model is None:  # a TOSA graph, of which nothing runs until Vela has built it
        return Model(()), ()
    check_model(container.model)
    programs = []
    for subgraph, operator in container.model.npu_operators:
        spec, stream = read_payload(subgraph.tensors[operator.inputs[PAYLOAD]].data or b"")
        programs.append(lowered.of(stream, spec, limits) if spec else None)
    return _with_scratch_sizes(container.model, programs), tuple(programs)


def _with_scratch_sizes(model: Model, programs: list[Program | None]) -> Model:
    """Size each scratch by what the streams reach, if the file gives no size.

    A .pte gives none for its fast scratch, and Vela 1 gives none at all.
    """

    def reach(region: int) -> int:
        return max((each.region_sizes.get(region, 0) for each in programs if each), default=0)

    def resized(graph: Subgraph) -> Subgraph:
        tensors, scratch = list(graph.tensors), set()
        for call in (operator for operator in graph.operators if operator.name == ETHOS_U):
            for position, region in (SCRATCH, SCRATCH_REGION), (FAST_SCRATCH, FAST_SCRATCH_REGION):
                tensor = tensors[index := call.inputs[position]]
                if not graph.tensors[index].size_bytes and (size_bytes := reach(region)):
                    offset = tensor.arena_offset or 0
                    tensors[index] = Tensor(tensor.name, (size_bytes,), _BYTE, arena_offset=offset)
                    scratch.add(index)
        inputs = tuple(index for index in graph.inputs if index not in scratch)
        return replace(graph, tensors=tuple(tensors), inputs=inputs)

    return replace(model, subgraphs=tuple(map(resized, model.subgraphs)))
