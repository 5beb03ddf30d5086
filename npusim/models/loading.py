"""Make a workload from a model file, or from Vela's build of one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from firmware_model.runtime.graph import FAST_SCRATCH_REGION, SCRATCH_REGION
from firmware_model.runtime.model import ETHOS_U, FAST_SCRATCH, PAYLOAD, SCRATCH, Model, Subgraph
from firmware_model.runtime.tensor import Tensor
from firmware_model.runtime.validation import check_model
from npusim.config.limits import Limits
from npusim.errors import blaming
from npusim.models.containers import WHOLE, Container, Selection, read_container
from npusim.models.module_names import modules_of
from npusim.models.vela import Compiled, Origins, kernel_origins
from npusim.models.workload import SourceLayer, Workload
from npusim.program.operations import Kernel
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
    output = read_container(compiled.tflite, "Vela's output", limits)
    model, programs = _runnable(output, lowered, limits)
    layers = dict(_source_layers(programs, compiled.origins, given.file))
    return Workload(
        "", given.source, given.file, model, output.data, programs, layers, compiled.note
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


def _source_layers(
    programs: tuple[Program | None, ...], origins: Origins, file: Container
) -> Iterator[tuple[tuple[bytes, int], SourceLayer]]:
    unclaimed, source = list(origins), file.model
    modules = modules_of(file.data) if file.kind == "tosa" else {}
    for program in filter(None, programs):
        offsets = [each.offset for each in program.operations() if isinstance(each, Kernel)]
        own = max((e for e in unclaimed if kernel_origins(e, offsets)), key=len, default=None)
        if own is None:
            continue
        unclaimed.remove(own)
        for offset, (number, vela_name) in kernel_origins(own, offsets).items():
            layer = SourceLayer.of(number, vela_name, modules.get(number, ""))
            # The database does not say which subgraph a number counts in.
            graphs = (
                [g for g in source.subgraphs if 0 <= number < len(g.operators)] if source else []
            )
            if graphs and graphs[0].operators[number].outputs:
                operator = graphs[0].operators[number]
                name = graphs[0].tensors[operator.outputs[0]].name
                layer = SourceLayer(number, name or layer.name, operator.name)
            yield (program.stream, offset), layer
