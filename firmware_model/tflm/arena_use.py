"""How much of its arena TFLite Micro uses on a 32-bit target, with CMSIS-NN.

This follows AllocateTensors step by step. What lasts as long as the interpreter is taken from the
arena's tail. The head first holds temporary records, and then the plan of the tensors and of the
kernels' scratch buffers. The records have the sizes that GCC gives them for a Cortex-M.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from firmware_model.runtime.arena import Block, align, fast_scratch_tensors, place
from firmware_model.runtime.model import Model, Subgraph
from firmware_model.runtime.spec import ArenaUse
from firmware_model.runtime.tensor import Tensor
from firmware_model.runtime.timeline import START, Key, Timeline, timeline
from firmware_model.tflm.requests import options_bytes, request_of
from firmware_model.tflm.requests.request import EVAL_TENSOR_BYTES, WORD_BYTES, Request
from firmware_model.tflm.resources import resource_of, variable_count
from npusim.arch.areas import ALIGNMENT_BYTES

# These are the sizes of SingleArenaBufferAllocator, GreedyMemoryPlanner and MicroAllocator.
_ALLOCATOR_BYTES = 36 + 44 + 36
_OPTIONS_ALLOCATOR_BYTES = 8  # MicroBuiltinDataAllocator
_SUBGRAPH_BYTES = 8  # SubgraphAllocations
_NODE_BYTES = 32  # NodeAndRegistration
_FULL_TENSOR_BYTES = 32  # TfLiteTensor
_QUANTIZATION_BYTES = 12  # TfLiteAffineQuantization
_RESOURCE_TABLE_BYTES = 12  # MicroResourceVariables
_RESOURCE_BYTES = 20  # MicroResourceVariable
_SCRATCH_REQUEST_BYTES = 12  # ScratchBufferRequest
_SPARE_SCRATCH_REQUESTS = 12  # kMaxScratchBuffersPerOp
_LIFETIME_BYTES = 24  # AllocationInfo
_PLANNER_ENTRY_BYTES = 40  # GreedyMemoryPlanner::per_buffer_size

# A tensor that nothing writes, such as Vela's scratch, counts as alive since before the start.
_NEVER = START - 1


@dataclass
class _Arena:
    tail_bytes: int = 0
    peak_bytes: int = 0

    def keep(self, *sizes_bytes: int, alignment: int = ALIGNMENT_BYTES) -> None:
        for size_bytes in sizes_bytes:
            self.tail_bytes += size_bytes + -(self.tail_bytes + size_bytes) % alignment

    def borrow(self, head_bytes: int) -> None:
        self.peak_bytes = max(self.peak_bytes, head_bytes + self.tail_bytes)


def arena_use(model: Model, helium: bool, portable: Container[str] = ()) -> ArenaUse:
    """Count the arena. `helium` is true for a Cortex-M55 or M85; others take the DSP paths.

    The operators in `portable` use no kernel of CMSIS-NN's.
    """
    requests = {
        (number, position): request_of(
            operator, subgraph, helium=helium, is_portable=operator.name in portable
        )
        for number, subgraph in enumerate(model.subgraphs)
        for position, operator in enumerate(subgraph.operators)
    }
    arena = _Arena()
    _start(arena, model)
    arena.keep(*(size_bytes for each in requests.values() for size_bytes in each.at_init))
    state_bytes = _prepare(arena, model, requests)

    steps = timeline(model)
    tensors = _planned_tensors(model, steps)
    scratch = [
        Block(size_bytes, *steps.runs.get(key, (_NEVER, _NEVER)))
        for key, each in requests.items()
        for size_bytes in each.scratch
    ]
    arena.keep(WORD_BYTES * len(scratch), alignment=WORD_BYTES)
    variables = [
        tensor.size_bytes
        for subgraph in model.subgraphs
        for tensor in subgraph.tensors
        if tensor.is_variable and tensor.arena_offset is None
    ]
    arena.keep(*variables)
    arena.borrow(_planning_bytes(model, len(tensors), len(scratch)))

    main = model.subgraphs[0]
    for indices in (main.inputs, main.outputs):
        arena.keep(WORD_BYTES * len(indices))
        arena.keep(_full_bytes(main.tensors[index] for index in indices), alignment=WORD_BYTES)

    parts = _head_parts(model, tensors, scratch)
    head_bytes = sum(parts.values())
    arena.borrow(head_bytes)
    parts["variables"] = state_bytes + sum(variables)
    parts["records"] = arena.tail_bytes - parts["variables"]
    return ArenaUse(parts, head_bytes + arena.tail_bytes, align(arena.peak_bytes))


def _start(arena: _Arena, model: Model) -> None:
    """Allocate the records that do not depend on the kernels."""
    operators = [operator for subgraph in model.subgraphs for operator in subgraph.operators]
    arena.keep(_ALLOCATOR_BYTES, alignment=WORD_BYTES)
    if resources := variable_count(model):
        arena.keep(_RESOURCE_TABLE_BYTES, _RESOURCE_BYTES * resources)
    arena.keep(
        _OPTIONS_ALLOCATOR_BYTES,
        _SUBGRAPH_BYTES * len(model.subgraphs),
        EVAL_TENSOR_BYTES * _tensor_count(model),
        _NODE_BYTES * len(operators),
        alignment=WORD_BYTES,
    )
    for operator in operators:
        size_bytes = options_bytes(operator)
        # Only the structs that hold nothing but bytes have a size that is no multiple of a word.
        is_words = size_bytes and not size_bytes % WORD_BYTES
        arena.keep(size_bytes, alignment=WORD_BYTES if is_words else 1)


def _prepare(arena: _Arena, model: Model, requests: dict[Key, Request]) -> int:
    """Run each kernel's Prepare, and return the size of the resource variables."""
    handles: dict[Key, object] = {}
    resources: dict[object, int] = {}
    scratch_count = 0
    for (number, position), each in requests.items():
        subgraph = model.subgraphs[number]
        operator = subgraph.operators[position]
        if operator.name == "VAR_HANDLE":
            handles |= {(number, index): resource_of(operator) for index in operator.outputs}
        elif operator.name == "ASSIGN_VARIABLE" and len(operator.inputs) > 1:
            resource = handles.get((number, operator.inputs[0]))
            if resource is not None and resource not in resources:
                resources[resource] = subgraph.tensors[operator.inputs[1]].size_bytes
                arena.keep(resources[resource])
        arena.keep(*each.at_prepare)
        arena.borrow(_requests_bytes(scratch_count) + _full_bytes(each.opened))
        scratch_count += len(each.scratch)
    return sum(resources.values())


def _planned_tensors(model: Model, steps: Timeline) -> dict[Key, Block]:
    blocks = {}
    for number, subgraph in enumerate(model.subgraphs):
        handles = _handles(subgraph)
        for index, tensor in enumerate(subgraph.tensors):
            if tensor.is_variable:
                is_planned = tensor.arena_offset is not None
            else:
                is_planned = tensor.data is None and tensor.size_bytes > 0 and index not in handles
            if is_planned:
                key = number, index
                first, last = steps.written.get(key, _NEVER), steps.uses.get(key, (0, _NEVER))[1]
                blocks[key] = Block(tensor.size_bytes, first, last, tensor.arena_offset)
    return blocks


def _handles(subgraph: Subgraph) -> set[int]:
    """Return the outputs of VAR_HANDLE, which it keeps in its own record and not in the plan."""
    return {index for op in subgraph.operators if op.name == "VAR_HANDLE" for index in op.outputs}


def _head_parts(model: Model, tensors: dict[Key, Block], scratch: list[Block]) -> dict[str, int]:
    """Plan everything, and then leave out each kind of scratch in turn to see what it adds."""
    fast = {(n, i) for n, graph in enumerate(model.subgraphs) for i in fast_scratch_tensors(graph)}
    whole = with_fast = _plan_bytes([*tensors.values(), *scratch])
    # A greedy plan can also shrink when a block is added.
    if scratch:
        with_fast = min(whole, _plan_bytes(list(tensors.values())))
    alone = with_fast
    if fast:
        alone = min(with_fast, _plan_bytes([tensors[key] for key in tensors if key not in fast]))
    return {
        "tensors": alone,
        "fast scratch": with_fast - alone,
        "kernel scratch": whole - with_fast,
    }


def _plan_bytes(blocks: list[Block]) -> int:
    placed = zip(place(blocks), blocks, strict=True)
    return max((offset + align(block.size_bytes) for offset, block in placed), default=0)


def _planning_bytes(model: Model, planned_tensors: int, scratch_count: int) -> int:
    """Return the size of the planner's own tables, which lie where the tensors later will."""
    lifetimes_bytes = _LIFETIME_BYTES * (_tensor_count(model) + scratch_count)
    before = _requests_bytes(scratch_count) + WORD_BYTES * len(model.subgraphs) + lifetimes_bytes
    return align(before) + align(_PLANNER_ENTRY_BYTES * (planned_tensors + scratch_count))


def _requests_bytes(scratch_count: int) -> int:
    return _SCRATCH_REQUEST_BYTES * (scratch_count + _SPARE_SCRATCH_REQUESTS)


def _tensor_count(model: Model) -> int:
    return sum(len(subgraph.tensors) for subgraph in model.subgraphs)


def _full_bytes(tensors: Iterable[Tensor]) -> int:
    """Each TfLiteTensor comes with a counted list of zero points, one for each scale."""
    return sum(
        _FULL_TENSOR_BYTES + _QUANTIZATION_BYTES + WORD_BYTES * (1 + len(each.quantization.scales))
        if each.quantization and each.quantization.stores_zero_points
        else _FULL_TENSOR_BYTES
        for each in tensors
    )
