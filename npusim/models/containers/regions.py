"""Give a `.tflite` compiled with `--separate-io-regions` its input and output regions.

The file's offsets for these tensors are not arena addresses, and some are missing. Vela's
documented rule places them: in operand order, each aligned, from the start of each region.
"""

from collections import Counter
from dataclasses import replace

from firmware_model.runtime.arena import align
from firmware_model.runtime.graph import Graph
from firmware_model.runtime.model import (
    ETHOS_U,
    FAST_SCRATCH,
    FIRST_INPUT,
    PAYLOAD,
    SCRATCH,
    Model,
    Operator,
    Subgraph,
)
from npusim.arch.payload import COP2
from npusim.errors import Unsupported

_ADDRESSING_BYTE, _LOCAL_ADDRESSING = 48, b"\x02"  # in the metadata of a COP2 payload
_FIX = "compile it without --separate-io-regions"


def state_is_lost() -> Unsupported:
    return Unsupported(
        f"Vela reads this model's state from one region and writes it to another; {_FIX}"
    )


def with_io_regions(model: Model) -> Model:
    main, *others = model.subgraphs  # Vela separates the regions of the first subgraph only
    calls = [operator for operator in main.operators if _has_io_regions(operator, main)]
    if not calls:
        return model
    _check_operands(calls, main)
    scratch = {call.inputs[position] for call in calls for position in (SCRATCH, FAST_SCRATCH)}
    graph = Graph(
        [
            tensor if index in scratch else replace(tensor, arena_offset=None)
            for index, tensor in enumerate(main.tensors)
        ]
    )
    planned = [main.tensors[call.inputs[SCRATCH]] for call in calls]
    planned += [tensor for subgraph in others for tensor in subgraph.tensors]
    ends = (t.arena_offset + t.size_bytes for t in planned if t.arena_offset is not None)
    end = align(max(ends, default=0))
    for operator in main.operators:
        if not _has_io_regions(operator, main):
            graph.operators.append(operator)
            continue
        memory, inputs = operator.inputs[:FIRST_INPUT], operator.inputs[FIRST_INPUT:]
        input_region, end = _pack(graph, "input region", inputs, end)
        output_region, end = _pack(graph, "output region", operator.outputs, end)
        graph.call_npu((*memory, input_region, output_region, *inputs), operator.outputs)
    return Model((graph.finish(main.inputs, main.outputs), *others))


def _has_io_regions(operator: Operator, subgraph: Subgraph) -> bool:
    if operator.name != ETHOS_U or len(operator.inputs) < FIRST_INPUT:
        return False
    payload = subgraph.tensors[operator.inputs[PAYLOAD]].data or b""
    return payload.startswith(COP2) and payload.startswith(_LOCAL_ADDRESSING, _ADDRESSING_BYTE)


def _check_operands(calls: list[Operator], subgraph: Subgraph) -> None:
    uses = Counter(index for call in calls for index in call.inputs[FIRST_INPUT:] + call.outputs)
    for index, count in uses.items():
        tensor = subgraph.tensors[index]
        if tensor.is_variable:
            raise state_is_lost()
        # Vela keeps one region and one address for a tensor, which breaks its rule for all
        # but one of the operators that use it.
        if count > 1:
            raise Unsupported(
                f"several NPU operators share tensor '{tensor.name}', and the file does not "
                f"say where each expects it; {_FIX}"
            )


def _pack(graph: Graph, name: str, operands: tuple[int, ...], start: int) -> tuple[int, int]:
    """Add a region that holds `operands`. Return its tensor and the offset at which it ends."""
    end = start
    for index in operands:
        graph.tensors[index] = replace(graph.tensors[index], arena_offset=end)
        end += align(graph.tensors[index].size_bytes)
    return graph.add_memory(name, end - start, start), end
