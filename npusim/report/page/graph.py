"""A network as nodes and edges, with each node tied to its row of the layers.

A model that was compiled here is shown as its source. In one that came compiled, each command
stream is opened up into its operations, which are joined by the bytes that they hand on.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from firmware_model.runtime.model import Subgraph
from npusim.models.workload import Workload
from npusim.program.operations import Kernel
from npusim.report.page.calls import Call
from npusim.report.page.dataflow import OUTSIDE, writers
from npusim.report.wording import shape_text
from npusim.result.records import Layer


@dataclass
class Node:
    name: str
    operator: str
    parents: list[int] = field(default_factory=list)  # each comes before it in the list of nodes
    shape: str = ""  # of what it gives
    layer: int | None = None
    count: int = 1  # of the layers from there on that it stands for
    is_fused: bool = False  # it is counted with that layer, and has no time of its own
    is_end: bool = False  # an input or an output, of the model or of a stream


def network_of(workload: Workload, layers: Sequence[Layer], calls: Sequence[Call]) -> list[Node]:
    if workload.went_through_vela and workload.file.model:
        rows = {layer.number: row for row, layer in enumerate(layers) if layer.number is not None}
        source = workload.file.model.subgraphs[0]
        return _nodes(source, layers, _without_outputs(source, layers) | rows, {})
    known = {call.operator: call for call in calls if call.operator is not None}
    rows = {number: call.moments[0].layer for number, call in known.items()}
    streams = {number: call for number, call in known.items() if call.steps}
    return _nodes(workload.model.subgraphs[0], layers, rows, streams)


def _without_outputs(graph: Subgraph, layers: Sequence[Layer]) -> dict[int, int]:
    """Rows for operators such as ASSIGN_VARIABLE, which have no tensor to be known by.

    They take the last rows of their kind, since a subgraph that sets variables up runs first.
    """
    unnumbered = defaultdict(list)
    for row, layer in enumerate(layers):
        if layer.number is None:
            unnumbered[layer.operator].append(row)
    return {
        number: unnumbered[operator.name].pop()
        for number, operator in reversed(list(enumerate(graph.operators)))
        if not operator.outputs and unnumbered[operator.name]
    }


def _nodes(
    graph: Subgraph, layers: Sequence[Layer], rows: Mapping[int, int], streams: Mapping[int, Call]
) -> list[Node]:
    """`rows` and `streams` go by the numbers of the graph's operators."""
    nodes: list[Node] = []
    makers: dict[int, int] = {}  # the node that gives each tensor
    fused = {
        (each["name"], each["operator"]): row
        for row, layer in enumerate(layers)
        for each in layer.fused
    }
    for index in (each for each in graph.inputs if graph.tensors[each].size_bytes):
        makers[index] = len(nodes)
        tensor = graph.tensors[index]
        nodes.append(Node(tensor.name, "input", shape=shape_text(tensor.shape), is_end=True))
    for number, operator in enumerate(graph.operators):
        parents = list(dict.fromkeys(makers[each] for each in operator.inputs if each in makers))
        outputs = [graph.tensors[index] for index in operator.outputs]
        if number in streams:
            _add_stream(nodes, streams[number], layers, parents)
        else:
            name = graph.layer_name(number)
            row = rows.get(number, fused.get((name, operator.name)))
            is_fused = row is not None and number not in rows
            nodes.append(Node(name, operator.name, parents, layer=row, is_fused=is_fused))
        nodes[-1].shape = shape_text(outputs[0].shape) if len(outputs) == 1 else ""
        makers |= dict.fromkeys(operator.outputs, len(nodes) - 1)
    for index in (each for each in graph.outputs if each in makers):
        nodes.append(Node(graph.tensors[index].name, "output", [makers[index]], is_end=True))
    return nodes


def _add_stream(nodes: list[Node], call: Call, layers: Sequence[Layer], parents: list[int]) -> None:
    """The last node that is added stands for all that the stream gives.

    A stream does not say which of its tensors is which, so several meet in one node. So do like
    operations in a row that read the same nodes: Vela can cut one TRANSPOSE into thousands.
    """
    if len(parents) > 1:
        nodes.append(Node("into the command stream", "inputs", parents, is_end=True))
        parents = [len(nodes) - 1]
    places: dict[int, int] = {}  # the node of each layer
    last = None  # all that the next layer must have in common with the last node, to join it
    for moment, step, steps in zip(call.moments, call.steps, writers(call.steps), strict=True):
        layer = layers[moment.layer]
        found = {places[call.moments[each].layer] for each in steps if each != OUTSIDE}
        found.update(parents if OUTSIDE in steps else ())
        if moment.layer not in places:
            kind = layer.operator, [op.shape for op in step.operations if isinstance(op, Kernel)]
            if (kind, found, moment.layer) == last:
                nodes[-1].count += 1
            else:
                nodes.append(Node(layer.name, layer.operator, layer=moment.layer))
            places[moment.layer], last = len(nodes) - 1, (kind, found, moment.layer + 1)
        place = places[moment.layer]
        nodes[place].parents = sorted(
            each for each in {*nodes[place].parents, *found} if each < place
        )
    read = {parent for place in places.values() for parent in nodes[place].parents}
    if len(lasts := sorted(set(places.values()) - read)) > 1:
        nodes.append(Node("out of the command stream", "outputs", lasts, is_end=True))
