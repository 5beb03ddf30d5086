"""Run the compiled model as it would be flashed, and keep all that its kernels read and write."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import accumulate

import numpy as np

from firmware_model.runtime.arena import align, plan_arena
from firmware_model.runtime.graph import FAST_SCRATCH_REGION, SCRATCH_REGION
from firmware_model.runtime.model import (
    COPY,
    ETHOS_U,
    FAST_SCRATCH,
    SCRATCH,
    Model,
    Operator,
    Subgraph,
)
from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.config.limits import MIB
from npusim.errors import blaming
from npusim.functional.feature_maps import gather
from npusim.functional.recipe import Recipe, Workspace
from npusim.models.weight_cache import WeightCache
from npusim.models.workload import Workload
from npusim.program.bitstream import CorruptWeights
from npusim.program.operands import FeatureMap, Storage
from npusim.program.operations import Convolution, Dma, Kernel
from npusim.program.weight_order import WeightLayout
from npusim.program.weights import WeightStore
from npusim.simulator.verification.bench import Bench
from npusim.simulator.verification.pieces import Piece

_LONGEST_OVERRUN_BYTES = 16 * MIB


@dataclass(frozen=True)
class Watched:
    pieces: list[Piece]  # in the order that the NPU met them
    filters: list[Array]  # by output channel, row, column and input channel
    shared: dict[int, Array]  # the tensors that both models have, by their number in the source
    on_host: frozenset[int]  # those of them that a host operator wrote
    failure: str | None = None  # why the firmware stopped
    failed_layer: int | None = None


class _ForgivingStore(WeightStore):
    """Weights that do not decode become zeros, so that the run goes on to show their layer."""

    def decode(self, streams: Sequence[bytes], layout: WeightLayout) -> tuple[str, Array]:
        try:
            return super().decode(streams, layout)
        except CorruptWeights:
            shape = layout.outputs, layout.y.taps, layout.x.taps, layout.inputs
            return f"corrupt {shape}", np.zeros(shape, np.int16)


class _Recorder:
    def __init__(self, store: WeightStore) -> None:
        self.filters: dict[str, Array] = {}
        self._store, self._run = store, -1
        self._visits: Counter[int] = Counter()
        self._contents: set[bytes] = set()
        self._records: dict[tuple[int, int, int], tuple[Kernel, bool, list[Array]]] = {}

    def next_run(self) -> None:
        self._run += 1
        self._visits.clear()

    def observe(self, kernel: Kernel | Dma, workspace: Workspace) -> None:
        if isinstance(kernel, Dma):
            return
        self._visits[id(kernel)] += 1
        for role, operand in enumerate((kernel.ifm, kernel.ifm2, kernel.ofm)):
            key, is_written = (id(kernel), self._visits[id(kernel)], role), role == 2
            if not isinstance(operand, Storage if is_written else FeatureMap):
                continue
            if self._run == 0:
                array = values_of(operand, workspace)
                digest = sha256(array.tobytes()).digest()
                # Most inputs were seen as they were written. The rest were put together in memory.
                if is_written or digest not in self._contents:
                    self._contents.add(digest)
                    self._records[key] = kernel, is_written, [array]
            elif key in self._records:
                self._records[key][2].append(values_of(operand, workspace))
        compute = kernel.compute
        if self._run == 0 and isinstance(compute, Convolution) and compute.weights:
            streams = [workspace.bytes_of(span).tobytes() for span in compute.weights.streams]
            name, weights = self._store.decode(streams, WeightLayout.of(kernel, compute))
            self.filters[name] = weights

    def pieces(self, runs: int) -> list[Piece]:
        """A branch that only some of the runs took is left out."""
        return [
            Piece(kernel, is_written, np.stack(arrays))
            for kernel, is_written, arrays in self._records.values()
            if len(arrays) == runs
        ]


def watch(
    source: Subgraph, compiled: Workload, runs: Sequence[Sequence[Array]], bench: Bench
) -> Watched:
    store, main = _ForgivingStore(), compiled.model.subgraphs[0]
    cache, recorder = WeightCache([compiled], store), _Recorder(store)
    cache.load()
    named = _same_names(source, main)
    model = _with_copies(_with_room_to_overrun(compiled), named)
    board = bench.board(replace(compiled, model=model), recorder.observe, store)
    npu, interpreter = board.npu, board.runtime()
    assert npu
    results: list[list[Array]] = []
    with closing(interpreter), blaming(compiled.source):
        for inputs in runs:
            recorder.next_run()
            fitted = [
                array.reshape(-1).view(slot.array.dtype).reshape(slot.array.shape)
                for array, slot in zip(inputs, interpreter.inputs, strict=True)
            ]
            if failure := board.invoke(fitted):
                stream = npu.execution.program.stream if npu.execution else b""
                layer = compiled.layers.get((stream, npu.fault.offset)) if npu.fault else None
                return Watched([], [], {}, frozenset(), failure, layer.number if layer else None)
            results.append([slot.array.copy() for slot in interpreter.outputs])
    cache.save()
    shared = {
        index: np.stack([array.reshape(-1) for array in arrays])
        .view(source.tensors[index].dtype)
        .reshape(len(runs), *source.tensors[index].shape)
        for index, *arrays in zip((*named.values(), *source.outputs), *results, strict=True)
    }
    hosted = (i for op in main.operators if op.name not in (ETHOS_U, COPY) for i in op.outputs)
    on_host = frozenset(named[index] for index in hosted if index in named)
    return Watched(recorder.pieces(len(runs)), list(recorder.filters.values()), shared, on_host)


def values_of(storage: Storage, workspace: Workspace) -> Array:
    recipe, array = Recipe(workspace), np.empty(storage.shape, storage.dtype)
    gather(recipe, storage, array)
    for call in recipe.calls:
        call()
    return array


def _same_names(source: Subgraph, compiled: Subgraph) -> dict[int, int]:
    """From a compiled operator's output to the source's. Vela keeps the names between operators."""

    def by_name(graph: Subgraph) -> dict[tuple[object, ...], int]:
        written = [i for op in graph.operators if op.name != "VAR_HANDLE" for i in op.outputs]
        counts = Counter(graph.tensors[index].name for index in written)
        return {
            (tensor.name, tensor.dtype, tensor.size_bytes): index
            for index in written
            if counts[(tensor := graph.tensors[index]).name] == 1 and tensor.size_bytes
        }

    ours = by_name(source)
    named = {index: ours[key] for key, index in by_name(compiled).items() if key in ours}
    # Firmware finds the model's outputs by position, whatever they are called.
    named = {index: own for index, own in named.items() if own not in source.outputs}
    return named | dict(zip(compiled.outputs, source.outputs, strict=True))


def _with_copies(model: Model, kept: Mapping[int, int]) -> Model:
    """The host copies these tensors to further outputs, before their memory is used again."""
    main, *others = model.subgraphs
    copies = {index: len(main.tensors) + number for number, index in enumerate(kept)}
    # They go above the arena, where Vela may keep state that no tensor's lifetime shows.
    sizes = (align(main.tensors[index].size_bytes) for index in kept)
    offsets = accumulate(sizes, initial=plan_arena(model).size_bytes)
    tensors = [
        Tensor("copy", main.tensors[index].shape, main.tensors[index].dtype, arena_offset=offset)
        for index, offset in zip(kept, offsets, strict=False)
    ]
    written = {index for operator in main.operators for index in operator.outputs}
    operators = [Operator(COPY, (index,), (copies[index],)) for index in kept.keys() - written]
    for operator in main.operators:
        operators.append(operator)
        operators += (Operator(COPY, (i,), (copies[i],)) for i in operator.outputs if i in copies)
    outputs = (*copies.values(), *main.outputs)
    return Model(
        (Subgraph((*main.tensors, *tensors), tuple(operators), main.inputs, outputs), *others)
    )


def _with_room_to_overrun(compiled: Workload) -> Model:
    """On a board, a write past the arena lands in whatever comes next, and the stream goes on."""
    model = compiled.model
    tensors = {id(graph): list(graph.tensors) for graph in model.subgraphs}
    for graph, operator, program in compiled.npu_calls:
        for position, region in ((SCRATCH, SCRATCH_REGION), (FAST_SCRATCH, FAST_SCRATCH_REGION)):
            own, index = tensors[id(graph)], operator.inputs[position]
            reach = program.region_sizes.get(region, 0)
            if (
                own[index].data is None
                and 0 < reach - own[index].size_bytes <= _LONGEST_OVERRUN_BYTES
            ):
                own[index] = replace(own[index], shape=(reach,))
    return Model(tuple(replace(g, tensors=tuple(tensors[id(g)])) for g in model.subgraphs))
