"""Hold a stream against the TOSA graph that it was compiled from.

The outputs give the verdict. A wrong one is then traced back through the graph as far as tensors
that the stream is seen to have had right, which leaves the layers that may be to blame.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from hashlib import sha256

import numpy as np

from firmware_model.runtime.graph import Graph
from firmware_model.runtime.model import FIRST_INPUT, Model, Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.arrays import Array
from npusim.errors import BadInput, Unsupported, blaming
from npusim.models.containers.tosa import CONSTANT_OPERATORS, OPAQUE, read_tosa
from npusim.models.workload import Workload
from npusim.simulator.verification.bench import Bench
from npusim.simulator.verification.differences import (
    Agreement,
    Comparison,
    Difference,
    Verdict,
    agreement,
    described,
    is_slight,
    max_abs,
)
from npusim.simulator.verification.inputs import seeded_inputs
from npusim.simulator.verification.tosa_reference import Expected, run_reference
from npusim.simulator.verification.watch import Watched, watch

_RENAMES = frozenset({"RESHAPE", "IDENTITY"})


def as_source(given: Workload) -> Workload:
    """Give a TOSA workload its graph's outline as its model, or refuse what cannot be compared."""
    with blaming(given.source):
        graph = read_tosa(given.file.data)
        if not graph.outputs:
            raise BadInput("the model has no outputs")
        if any(tensor.is_variable for tensor in graph.tensors):
            raise Unsupported("a TOSA graph with variables cannot be compared with its stream")
        for tensor in (graph.tensors[index] for index in (*graph.inputs, *graph.outputs)):
            if tensor.stored_as == OPAQUE:
                raise Unsupported(f"{tensor.name!r:.60} is not a bool, int8, int16 or int32")
    return replace(given, model=Model((graph,)))


def seeded_tosa_inputs(tensors: Sequence[Tensor], seed: int) -> list[Array]:
    """TOSA has no scales. Narrow integers are taken for signals, and wide ones for indices."""
    signal = Quantization((1.0,), (0,))
    return seeded_inputs(
        [replace(t, quantization=signal) if t.dtype in (np.int8, np.int16) else t for t in tensors],
        seed,
    )


def delegates(program: Workload) -> Iterator[Workload]:
    """Each NPU call of an ExecuTorch program, as a model that the driver alone can run."""
    for (main, call), stream in zip(program.model.npu_operators, program.programs, strict=True):
        graph = Graph()
        inputs, outputs = (
            [graph.add(main.tensors[index]) for index in end] for end in (call.inputs, call.outputs)
        )
        graph.call_npu(inputs, outputs)
        model = Model((graph.finish(inputs[FIRST_INPUT:], outputs),))
        file = replace(program.file, kind="npz", model=model)
        yield replace(program, file=file, model=model, programs=(stream,))


def compare_with_tosa(
    source: Workload, builds: Sequence[Workload], runs: Sequence[Sequence[Array]], bench: Bench
) -> tuple[Workload, Comparison]:
    """Return the build that is nearest to the graph, since delegates may have like operands."""
    graph = source.model.subgraphs[0]
    writers = _writers(graph)
    inner = [i for i in writers if i not in graph.outputs and not graph.tensors[i].stored_as]
    with blaming(source.source):
        expected = run_reference(source.file.data, graph, inner, runs, bench.limits)
    tried = [
        (build, _judged(graph, expected, watch(graph, build, runs, bench), build, len(runs)))
        for build in builds
    ]

    def distance(each: Comparison) -> tuple[bool, int, bool]:
        return bool(each.miscompiles or each.failure), -each.compared, bool(each.differences)

    return min(tried, key=lambda each: distance(each[1]))


def _writers(graph: Subgraph) -> dict[int, int]:
    """The operator that computes each tensor. Constants have none."""
    return {
        index: number
        for number, operator in enumerate(graph.operators)
        if operator.name not in CONSTANT_OPERATORS
        for index in operator.outputs
    }


def _judged(
    graph: Subgraph, expected: Expected, watched: Watched, build: Workload, runs: int
) -> Comparison:
    if watched.failure:
        return Comparison.stopped(graph, runs, watched.failure, watched.failed_layer)
    # A tensor that never varies could have come from any layer.
    varied = (each.values for each in watched.pieces if each.values.min() != each.values.max())
    held = {sha256(values.tobytes()).digest() for values in varied}
    gaps = {i: max_abs(watched.shared[i], values) for i, values in expected.outputs.items()}
    right = {index for index, digest in expected.digests.items() if digest in held}
    differences = [
        _difference(graph, index, watched.shared[index], expected.outputs[index], right, build)
        for index, gap in gaps.items()
        if gap
    ]
    layers = {
        number: index in right or index in gaps
        for index, number in _writers(graph).items()
        if graph.operators[number].name not in _RENAMES
    }
    not_seen = sorted(number for number, is_seen in layers.items() if not is_seen)
    differences.sort(key=lambda each: each.index)
    return Comparison(runs, differences, sum(layers.values()), not_seen, max(gaps.values()))


def _difference(
    graph: Subgraph, output: int, actual: Array, wanted: Array, right: Set[int], build: Workload
) -> Difference:
    suspects, gap = _suspects(graph, output, right), max_abs(actual, wanted)
    is_rounding = wanted.dtype != bool and (
        agreement(actual, wanted) is Agreement.NEAR
        or (
            any(_rounds_otherwise(graph.operators[number], graph, build) for number in suspects)
            and (gap <= 1 or is_slight(actual, wanted))
        )
    )
    detail = f"in the output {graph.tensors[output].name!r:.80}, {described(actual, wanted)}"
    if len(suspects) > 1:
        detail += f"; it arises in one of {len(suspects)} layers, from this one to {suspects[-1]}"
    kind = Verdict.ROUNDING if is_rounding else Verdict.MISCOMPILE
    return Difference.at(graph, suspects[0], kind, gap, detail, suspects)


def _suspects(graph: Subgraph, output: int, right: Set[int]) -> list[int]:
    """The layers between the tensors that are known to be right and a wrong output."""
    writers, pending, found = _writers(graph), [output], set()
    while pending:
        number = writers.get(pending.pop())
        if number is not None and number not in found:
            found.add(number)
            pending += (index for index in graph.operators[number].inputs if index not in right)
    # Vela gives a reshape no kernel, so its fault shows in the layer beside it.
    computing = {number for number in found if graph.operators[number].name not in _RENAMES}
    constant = (n for n, operator in enumerate(graph.operators) if output in operator.outputs)
    return sorted(computing or found or constant) or [0]


def _rounds_otherwise(operator: Operator, graph: Subgraph, build: Workload) -> bool:
    """Whether Vela is known to round this operator in another way than TOSA does."""
    if operator.name == "MUL":  # It rounds twice for a shift above 31.
        shift = graph.tensors[operator.inputs[-1]].data
        return len(operator.inputs) == 3 and shift is not None and shift[0] > 31
    return operator.name == "ARITHMETIC_RIGHT_SHIFT" and not build.is_for_u85
