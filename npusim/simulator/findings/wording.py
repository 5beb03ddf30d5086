"""The words that several checks use, above all for the place of a fault."""

from firmware_model.runtime.model import Subgraph
from npusim.models.workload import Workload
from npusim.program.operations import Dma, Kernel
from npusim.program.stream import Program

COPY_AGAIN = "copy the file again, or compile it again: it is damaged or miscompiled"


def place(workload: Workload, program: Program, operation: Kernel | Dma) -> str:
    """Describe an operation by its offset in the stream and, if that is known, by its layer."""
    text = f"{'DMA' if isinstance(operation, Dma) else operation.name} at offset {operation.offset}"
    number = workload.programs.index(program)
    text += f" of stream {number}" if len(workload.programs) > 1 else ""
    if layer := workload.layers.get((program.stream, operation.offset)):
        source = f"layer {layer.number}, {quoted(layer.name)}" if layer.number >= 0 else layer.name
        return f"{text} ({source})"
    graph, operator = workload.model.npu_operators[number]
    if len(workload.programs) > 1 and operator.outputs:
        return f"{text} (which gives {quoted(graph.tensors[operator.outputs[0]].name)})"
    return text


def layer_place(graph: Subgraph, number: int) -> str:
    """Describe an operator of a source model by its number, its kind and its output's name."""
    operator, name = graph.operators[number], graph.output_name(number)
    return f"layer {number} ({operator.name}{f' {quoted(name)}' if name else ''})"


def quoted(tensor_name: str) -> str:
    """Quote a tensor's first name. Converters join the names of fused operators with ";"."""
    return f"'{tensor_name.split(';')[0][-80:]}'"


def first_of(problems: list[str]) -> str:
    return problems[0] + (f"; and {len(problems) - 1:,} more" if len(problems) > 1 else "")
