"""Lead each part of Vela's build back to the layer of the source that it comes from."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import TypeAlias

from firmware_model.runtime.graph import SCRATCH_REGION
from firmware_model.runtime.model import ETHOS_U, Model, Operator, Subgraph
from firmware_model.runtime.tensor import Tensor
from npusim.models.containers import Container
from npusim.models.module_names import modules_of
from npusim.models.vela_database import Origins, command_origins
from npusim.models.vela_reasons import Refusal, reason_for
from npusim.models.workload import Hosted, SourceLayer
from npusim.program.operations import Dma, Kernel
from npusim.program.stream import Program

_Numbers: TypeAlias = dict[int, int]  # the source operator's number, by a command's offset
_Outputs: TypeAlias = list[tuple[Tensor, int]]  # each with the source operator that writes it
# Vela does these in the output stage of the layer before. Others vanish into the layer after.
_ACTIVATIONS = frozenset({
    "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LEAKY_RELU", "PRELU", "HARD_SWISH", "GELU",
    "LOGISTIC", "TANH", "EXP", "LOG", "RSQRT", "SQRT", "QUANTIZE", "TRANSPOSE", "REVERSE_V2",
})  # fmt: skip
_UNNAMED = "<unnamed>"  # Vela gives this name to a tensor that has none.
_NO_REASON = "it prints no reason, as for a type that it does not know or is told to ignore"


def npu_layers(
    file: Container, built: Model, programs: tuple[Program | None, ...], origins: Origins
) -> dict[tuple[bytes, int], SourceLayer]:
    """Return the layer of each command that has one, by its stream and its offset."""
    calls = [
        (number, call)
        for number, graph in enumerate(built.subgraphs)
        for call in graph.operators
        if call.name == ETHOS_U
    ]
    streams = [
        (number, call, program, found)
        for (number, call), program, found in zip(
            calls, programs, _matched(programs, origins), strict=True
        )
        if program
    ]
    if file.model is None:
        modules = modules_of(file.data)
        return {
            (program.stream, offset): SourceLayer.of(number, name, modules.get(number, ""))
            for _, _, program, found in streams
            for offset, (number, name) in found.items()
        }
    layers: dict[tuple[bytes, int], SourceLayer] = {}
    for subgraph, (source, graph) in enumerate(
        zip(file.model.subgraphs, built.subgraphs, strict=False)
    ):
        here = [each for each in streams if each[0] == subgraph]
        listed = {n for *_, found in here for n, _ in found.values()}
        searches = _unlisted_searches(source, graph, listed)
        own = []
        for _, call, program, found in here:
            outputs = _outputs(call, graph, source)
            own.append((program, _numbers(_claimed(found, searches), program, outputs, source)))
        named = _layers(source, subgraph, graph, {n for _, each in own for n in each.values()})
        for program, numbers in own:
            for offset, number in numbers.items():
                first = layers.get((program.stream, offset))
                layers[program.stream, offset] = (
                    first._replace(again=(*first.again, named[number])) if first else named[number]
                )
    return layers


def host_layers(
    file: Container, built: Model, refusals: list[Refusal]
) -> dict[tuple[str, str], list[Hosted]]:
    """Return the operators that Vela left on the host, by the name and the type that they have."""
    hosted: dict[tuple[str, str], list[Hosted]] = {}
    sources = file.model.subgraphs if file.model else ()
    for subgraph, (source, graph) in enumerate(zip(sources, built.subgraphs, strict=False)):
        for operator, number in _on_host(source, graph):
            if not operator.outputs:  # Vela makes up a name for the output that it lacks.
                made_up = (each.output for each in refusals if each.operator == operator.name)
                name, output = operator.name, next(made_up, "")
            else:
                name = output = graph.tensors[operator.outputs[0]].name
            is_known = number is not None and operator.outputs
            layer = _layer(source, subgraph, number or 0) if is_known else None
            reason = reason_for(operator.name, output, refusals) or _NO_REASON
            hosted.setdefault((name or operator.name.lower(), operator.name), []).append(
                Hosted(layer, reason)
            )
    return hosted


def _on_host(source: Subgraph, built: Subgraph) -> Iterator[tuple[Operator, int | None]]:
    """Yield each host operator with its number in the source, where names may be empty or alike."""

    def looks(operator: Operator, graph: Subgraph) -> object:
        outputs = (graph.tensors[index] for index in operator.outputs[:1])
        return operator.name, *((t.name or _UNNAMED, t.shape, t.dtype) for t in outputs)

    waiting: defaultdict[object, deque[int]] = defaultdict(deque)
    for number, operator in enumerate(source.operators):
        waiting[looks(operator, source)].append(number)
    for operator in (each for each in built.operators if each.name != ETHOS_U):
        numbers = waiting[looks(operator, built)]
        yield operator, numbers.popleft() if numbers else None


def _layer(source: Subgraph, subgraph: int, number: int) -> SourceLayer:
    return SourceLayer(number, source.layer_name(number), source.operators[number].name, subgraph)


def _matched(
    programs: tuple[Program | None, ...], origins: Origins
) -> Iterator[dict[int, tuple[int, str]]]:
    """The database leaves out a stream that only copies, so each is found by its offsets."""
    unclaimed = list(origins)
    for program in programs:
        found = {}
        for listed in sorted(unclaimed, key=len, reverse=True):
            if program and (found := command_origins(listed, program)):
                unclaimed.remove(listed)
                break
        yield found


def _unlisted_searches(source: Subgraph, built: Subgraph, listed: set[int]) -> deque[int]:
    """Return each ARG_MAX on the NPU for whose steps Vela gives no source, as on a U55."""
    placed = listed | {number for _, number in _on_host(source, built)}
    searches = (n for n, operator in enumerate(source.operators) if operator.name == "ARG_MAX")
    return deque(number for number in searches if number not in placed)


def _claimed(
    found: Mapping[int, tuple[int, str]], searches: deque[int]
) -> dict[int, tuple[int, str]]:
    """Give each run of steps with no source to the next ARG_MAX. Others add only single steps."""
    claimed = dict(found)
    for has_none, steps in groupby(sorted(found), key=lambda offset: found[offset][0] < 0):
        if has_none and searches and len(offsets := list(steps)) > 1:
            claimed |= dict.fromkeys(offsets, (searches[0], "ArgMax"))
            searches.rotate(-1)
    return claimed


def _numbers(
    found: Mapping[int, tuple[int, str]], program: Program, outputs: _Outputs, source: Subgraph
) -> _Numbers:
    numbers = _known(found, source)
    if not numbers and len(writers := {number for _, number in outputs}) == 1:
        # Vela gives no source for any step of an ARG_MAX, which can have tens of thousands.
        numbers = dict.fromkeys(found, writers.pop())
    return numbers | dict(_last_copies(program, outputs))


def _known(found: Mapping[int, tuple[int, str]], source: Subgraph) -> _Numbers:
    """A step that Vela adds with no source prepares the next one, or else finishes the last."""
    numbers = {at: n for at, (n, _) in sorted(found.items()) if 0 <= n < len(source.operators)}
    if not numbers:
        return {}
    following = numbers[max(numbers)]
    for offset in sorted(found, reverse=True):
        following = numbers.setdefault(offset, following)
    return numbers


def _outputs(call: Operator, built: Subgraph, source: Subgraph) -> _Outputs:
    writers = {
        source.tensors[index].name: number
        for number, operator in enumerate(source.operators)
        for index in operator.outputs
    }
    tensors = (built.tensors[index] for index in call.outputs)
    return [(tensor, writers[tensor.name]) for tensor in tensors if tensor.name in writers]


def _last_copies(program: Program, outputs: _Outputs) -> Iterator[tuple[int, int]]:
    """The database omits the DMAs after the last kernel. Each belongs to the output it writes."""
    for copy in reversed(program.operations() if outputs else []):
        if isinstance(copy, Kernel):
            return
        if isinstance(copy, Dma) and (span := next(copy.destination.spans(), None)):
            written = (
                number
                for each, number in outputs
                if span.region == SCRATCH_REGION
                and 0 <= span.offset - (each.arena_offset or 0) < each.size_bytes
            )
            yield copy.offset, next(written, outputs[0][1])


def _layers(
    source: Subgraph, subgraph: int, built: Subgraph, with_commands: set[int]
) -> dict[int, SourceLayer]:
    """Return the layers that have commands, each with those that Vela has merged into it."""
    layers = {number: _layer(source, subgraph, number) for number in range(len(source.operators))}
    on_host = {number for _, number in _on_host(source, built)}
    merged = [number for number in layers if number not in with_commands and number not in on_host]
    for number, owner in _owners(source, merged, with_commands).items():
        layers[owner] = layers[owner]._replace(fused=(*layers[owner].fused, layers[number]))
    return layers


def _owners(source: Subgraph, merged: list[int], with_commands: set[int]) -> dict[int, int]:
    """Return the nearest layer with commands, for each of `merged` that has one."""
    operators = source.operators
    upstream = {index: n for n in with_commands for index in operators[n].outputs}
    downstream = {i: n for n in sorted(with_commands, reverse=True) for i in operators[n].inputs}
    before, after = {}, {}
    for number in merged:
        if found := [upstream[i] for i in operators[number].inputs if i in upstream]:
            before[number] = max(found)
            upstream |= dict.fromkeys(operators[number].outputs, max(found))
    for number in reversed(merged):
        if found := [downstream[i] for i in operators[number].outputs if i in downstream]:
            after[number] = min(found)
            downstream |= {i: min(found) for i in operators[number].inputs if i not in downstream}
    activations = {n: owner for n, owner in before.items() if operators[n].name in _ACTIVATIONS}
    return dict(sorted((before | after | activations).items()))
