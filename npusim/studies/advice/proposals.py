"""Which changes to a source model its layers suggest, each with the graph that it gives."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from firmware_model.runtime.model import Operator, Subgraph
from npusim.arch.areas import Area
from npusim.config.platform import Platform
from npusim.counts import and_more
from npusim.models.edits import host
from npusim.models.edits.channels import choosers_of, narrowed
from npusim.models.edits.weights import pruned, weights_of
from npusim.result.records import Layer
from npusim.simulator.findings.wording import quoted
from npusim.timing.stream_timing import WEIGHT_DECODER

# The multiples that fill the MAC array, and the share of a layer's channels that each may cost.
_MULTIPLES = {16: 1 / 4, 8: 1 / 3}
_MOST_NAMED = _MOST_TRIED = 3
_TRAIN = "the model must be trained again"
_BOUND = f"this is the most to gain, as what replaces it takes time too; {_TRAIN}"
_STATE = ("VAR_HANDLE", "READ_VARIABLE")  # A streaming model cannot do without these.
_COSTLY_SHARE = 0.2


class Edit(NamedTuple):
    change: str
    note: str
    needs_training: bool
    layers: Sequence[Layer]
    graph: Subgraph


class Proposal(NamedTuple):
    promise_ms: float  # a guess at the gain, which only decides what to try first
    edits: Iterator[Edit]  # ways to one end, with the mildest first


def proposals(graph: Subgraph, layers: Sequence[Layer], platform: Platform) -> Iterator[Proposal]:
    known = [layer for layer in layers if layer.number is not None]
    known.sort(key=lambda layer: -layer.time_ms)
    hosted: defaultdict[str, list[Layer]] = defaultdict(list)
    for layer in (each for each in known if each.unit == "cpu" and each.operator not in _STATE):
        is_float = host.is_float(graph.operators[_number(layer)], graph)
        hosted["float" if is_float else layer.operator].append(layer)
    for alike in hosted.values():
        yield Proposal(_time_ms(alike), _off_the_host(graph, alike))
    on_npu = [layer for layer in known if layer.unit == "npu"]
    yield from _left_out(graph, on_npu, _COSTLY_SHARE * _time_ms(layers))
    yield from _rounded(graph, on_npu)
    heavy = [layer for layer in on_npu if _is_bound_by_weights(layer, graph, platform)]
    yield from _halved(graph, heavy, on_npu)
    if heavy:
        yield Proposal(_time_ms(heavy) / 3, _pruning(graph, heavy))


def _off_the_host(graph: Subgraph, layers: list[Layer]) -> Iterator[Edit]:
    numbers = {_number(layer) for layer in layers}
    main = [layer for layer in layers if layer.operator not in host.CONVERSIONS] or layers
    which = f"{main[0].operator} {_names(main, 1)}"

    def edit(way: str, note: str, graph: Subgraph | None, *, trains: bool) -> Iterator[Edit]:
        if graph:
            reason = f"Vela's reason: {main[0].host_reason}"
            yield Edit(f"{which} off the host, {way}", f"{note}. {reason}", trains, layers, graph)

    if host.is_float(graph.operators[min(numbers)], graph):
        way, note = "by quantising to int8", "convert it again, and check its accuracy"
        if main[0].operator in host.CONVERSIONS:
            way, note = "by using integer inputs and outputs", "the application must then use those"
        yield from edit(way, f"it needs no training: {note}", host.as_int8(graph), trains=False)
    same = "it needs no training: CONCATENATION adds the borders, so the outputs stay the same"
    yield from edit("by VALID padding", same, host.with_own_padding(graph, numbers), trains=False)
    yield from edit("by a RELU in its place", _TRAIN, host.with_relu(graph, numbers), trains=True)
    yield from edit("by leaving it out", _BOUND, host.without(graph, numbers), trains=True)


def _left_out(graph: Subgraph, layers: list[Layer], least_ms: float) -> Iterator[Proposal]:
    """Take out the slowest layer that has no weights, such as a transpose."""
    plain = (each for each in layers if not _is_trained(graph.operators[_number(each)], graph))
    if not (layer := next(plain, None)) or layer.time_ms < least_ms:
        return
    operator = graph.operators[_number(layer)]
    is_at_edge = not {*graph.inputs, *graph.outputs}.isdisjoint(operator.inputs + operator.outputs)
    reorders = operator.name == "TRANSPOSE" and is_at_edge
    note = "it needs no training: the application must then use the other order of axes"
    if result := host.without(graph, [_number(layer)]):
        change = f"{layer.operator} {_names([layer], 1)} left out"
        edit = Edit(change, note if reorders else _BOUND, not reorders, [layer], result)
        yield Proposal(layer.time_ms, iter([edit]))


def _is_trained(operator: Operator, graph: Subgraph) -> bool:
    """Constants that only describe an operator, such as axes or paddings, are wide integers."""
    operands = (graph.tensors[index] for index in operator.inputs if index >= 0)
    return any(each.data and len(each.shape) > 1 and each.dtype.itemsize < 4 for each in operands)


def _rounded(graph: Subgraph, layers: list[Layer]) -> Iterator[Proposal]:
    """Round down the channels of the layers whose own work, or their readers', is padded."""
    choosers, by_number = choosers_of(graph), {_number(layer): layer for layer in layers}
    wasted_ms: defaultdict[frozenset[int], float] = defaultdict(float)
    for number, layer in by_number.items():
        operator = graph.operators[number]
        for group in {choosers[i] for i in operator.inputs + operator.outputs if i in choosers}:
            wasted_ms[group] += layer.time_ms * (layer.padding_waste or 0)
    channels, result, promise_ms = dict[int, int](), graph, 0.0
    for group in sorted(filter(wasted_ms.get, wasted_ms), key=lambda each: -wasted_ms[each]):
        now = _channels(graph, min(group))
        fewer = [
            now - now % size for size, share in _MULTIPLES.items() if now % size <= share * now
        ]
        wanted = channels | dict.fromkeys(group, fewer[0] if fewer else now)
        if fewer and fewer[0] < now and (changed := narrowed(graph, wanted)):
            channels, result, promise_ms = wanted, changed, promise_ms + wasted_ms[group]
    if named := [by_number[number] for number in channels if number in by_number]:
        counts = [f"{_names([each], 1)} {_step(graph, _number(each), channels)}" for each in named]
        change = f"channels that fill the MAC array: {_listed(counts, _MOST_NAMED)}"
        yield Proposal(promise_ms, iter([Edit(change, _TRAIN, True, named, result)]))


def _halved(graph: Subgraph, heavy: list[Layer], layers: list[Layer]) -> Iterator[Proposal]:
    """Halve the slowest layer that its weights bound, or else the slowest of all."""
    choosers = choosers_of(graph)
    for layer in [*heavy[:_MOST_TRIED], *layers[:_MOST_TRIED]]:
        number = _number(layer)
        operator = graph.operators[number]
        for side, indices in ("output", operator.outputs), ("input", operator.inputs):
            group = next((choosers[index] for index in indices if index in choosers), None)
            if not group or not (half := _channels(graph, min(group)) // 16 * 8):
                continue
            if result := narrowed(graph, channels := dict.fromkeys(group, half)):
                why = ", whose weights bound it" * (layer in heavy)
                step = _step(graph, min(group), channels)
                change = f"fewer {side} channels ({step}) in {_names([layer], 1)}{why}"
                tied = [each for each in layers if each.number in group - {number}]
                note = _TRAIN + f"; the outputs of {_names(tied, _MOST_NAMED)} change" * bool(tied)
                edit = Edit(change, note, True, [layer, *tied], result)
                yield Proposal(layer.time_ms / 2, iter([edit]))
                return


def _pruning(graph: Subgraph, heavy: list[Layer]) -> Iterator[Edit]:
    change = f"half the weights pruned to zero in {_names(heavy, 1)}, whose weights bound the time"
    yield Edit(change, _TRAIN, True, heavy, pruned(graph, map(_number, heavy)))


def _is_bound_by_weights(layer: Layer, graph: Subgraph, platform: Platform) -> bool:
    operator = graph.operators[_number(layer)]
    if not (weights := weights_of(operator, graph)):
        return False
    if layer.bound != platform.memory_of(Area.CONSTANTS):
        return layer.bound == WEIGHT_DECODER
    values = (graph.tensors[index] for index in (operator.inputs[0], *operator.outputs))
    shares_memory = layer.bound == platform.memory_of(Area.ARENA)
    return not shares_memory or weights.size_bytes > sum(each.size_bytes for each in values)


def _number(layer: Layer) -> int:
    assert layer.number is not None
    return layer.number


def _time_ms(layers: Sequence[Layer]) -> float:
    return sum(layer.time_ms for layer in layers)


def _channels(graph: Subgraph, number: int) -> int:
    return graph.tensors[graph.operators[number].outputs[0]].shape[-1]


def _step(graph: Subgraph, number: int, channels: dict[int, int]) -> str:
    return f"{_channels(graph, number)} to {channels[number]}"


def _names(layers: Sequence[Layer], most: int) -> str:
    return _listed([quoted(layer.name) for layer in layers], most)


def _listed(texts: list[str], most: int) -> str:
    return ", ".join(texts[:most]) + and_more(len(texts) - most)
