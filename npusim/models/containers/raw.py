"""Lower Vela's raw output (`--output-format raw`), which describes one NPU call."""

import pickletools
from dataclasses import replace

import numpy as np

from firmware_model.runtime.arena import align
from firmware_model.runtime.graph import (
    FAST_SCRATCH_REGION,
    INPUT_REGION,
    OUTPUT_REGION,
    SCRATCH_REGION,
    Graph,
)
from firmware_model.runtime.model import Model
from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.config.limits import Limits
from npusim.errors import BadInput, Unsupported
from npusim.formats.kinds import mistake_in_archive
from npusim.formats.numpy_files import npy_body, read_npy, unzip
from npusim.models.containers.regions import state_is_lost

_Members = dict[str, bytes]
# A region's number, and a tensor whose offset counts from that region's start.
_Operand = tuple[int, Tensor]


def read_raw(data: bytes, limits: Limits) -> Model:
    members = unzip(data, limits)
    if "cmd_data" not in members:
        raise BadInput(mistake_in_archive(list(members)))
    try:
        return _model(members)
    except KeyError as error:
        raise BadInput(f"Vela's raw output lacks {error}; compile it again") from None
    except (ValueError, TypeError, IndexError):
        raise BadInput("Vela's raw output is damaged; compile it again") from None


def _model(members: _Members) -> Model:
    inputs, outputs = _operands(members, "input"), _operands(members, "output")
    variables = _variables(members)
    if not outputs:
        raise BadInput("the model has no outputs")
    if variables and any(region != SCRATCH_REGION for region, _ in inputs + outputs + variables):
        raise state_is_lost()
    sizes = {SCRATCH_REGION: _size(members, "scratch"), INPUT_REGION: 0, OUTPUT_REGION: 0}
    for region, tensor in inputs + outputs + variables:
        if region not in sizes:
            raise Unsupported(f"{tensor.name} lies in region {region}, which is not modelled")
        sizes[region] = max(sizes[region], (tensor.arena_offset or 0) + tensor.size_bytes)
    starts = {SCRATCH_REGION: 0, INPUT_REGION: align(sizes[SCRATCH_REGION])}
    starts[OUTPUT_REGION] = starts[INPUT_REGION] + align(sizes[INPUT_REGION])

    graph = Graph()
    payload = graph.add_constant("command stream", read_npy(members["cmd_data"]).tobytes())
    constants = graph.add_constant("constants", read_npy(members["weight_data"]).tobytes())
    scratch = fast_scratch = graph.add_memory("scratch", sizes[SCRATCH_REGION], 0)
    if _integers(members, "scratch_fast_region") == [FAST_SCRATCH_REGION]:
        fast_scratch = graph.add_memory("fast scratch", _size(members, "scratch_fast"), 0)
    memory = [payload, constants, scratch, fast_scratch]
    if sizes[INPUT_REGION] or sizes[OUTPUT_REGION]:
        for name, region in ("input region", INPUT_REGION), ("output region", OUTPUT_REGION):
            memory.append(graph.add_memory(name, sizes[region], starts[region]))

    def place(operands: list[_Operand]) -> list[int]:
        return [
            graph.add(replace(tensor, arena_offset=starts[region] + (tensor.arena_offset or 0)))
            for region, tensor in operands
        ]

    placed_inputs, placed_outputs = place(inputs), place(outputs)
    graph.call_npu(memory + placed_inputs + place(variables), placed_outputs)
    return Model((graph.finish(placed_inputs, placed_outputs),))


def _operands(members: _Members, role: str) -> list[_Operand]:
    columns = [_integers(members, f"{role}_{key}") for key in ("elem_size", "region", "offset")]
    shapes = _integers(members, f"{role}_shape")
    operands = []
    for index, (element_bytes, region, offset) in enumerate(zip(*columns, strict=True)):
        rank = len(shapes) // len(columns[0])
        if rank > 32:
            raise ValueError
        shape = tuple(shapes[index * rank : (index + 1) * rank])
        dtype = np.dtype(f"<i{element_bytes}")  # signedness is not stored
        operands.append((region, Tensor(f"{role}{index}", shape, dtype, arena_offset=offset)))
    return operands


def _variables(members: _Members) -> list[_Operand]:
    if "variable_shape" not in members:  # older releases
        return []
    operands = _operands(members, "variable")
    states = _quantizations(members.get("variable_quantization")) if operands else []
    return [
        (region, replace(tensor, is_variable=True, quantization=state))
        for (region, tensor), state in zip(operands, states or [None] * len(operands), strict=True)
    ]


def _quantizations(npy: bytes | None) -> list[Quantization | None]:
    """Read the variables' zero points, at which their state starts.

    Vela stores them only in a pickled list of dicts. We never load the pickle, and only list its
    opcodes: each dict ends in SETITEMS, and holds the bytes of a float32 scale and then those of an
    int32 zero point.
    """
    if npy is None:
        return []
    found: list[Quantization | None] = []
    words: list[bytes] = []
    for opcode, argument, _ in pickletools.genops(npy_body(npy)):
        if isinstance(argument, bytes) and len(argument) == 4:
            words.append(argument)
        elif opcode.name == "SETITEMS":
            scales = tuple(np.frombuffer(b"".join(words[:1]), "<f4").tolist())
            zero_points = tuple(np.frombuffer(b"".join(words[1:]), "<i4").tolist())
            found.append(Quantization(scales, zero_points) if zero_points else None)
            words = []
    return found


def _size(members: _Members, memory: str) -> int:
    # Every release stores the size as a shape; only later ones also have `_size`.
    return _integers(members, f"{memory}_shape")[0]


def _integers(members: _Members, key: str) -> list[int]:
    array = read_npy(members[key])
    if array.size > 1 << 16 or (array.size and (array.dtype.kind not in "iu" or array.min() < 0)):
        raise ValueError(key)
    return [int(number) for number in array.flat]
