"""Lower Vela's raw output (`--output-format raw`), which describes one NPU call."""

import pickletools
from dataclasses import replace

import numpy as np

from firmware_model.runtime.graph import FAST_SCRATCH_REGION, SCRATCH_REGION
from firmware_model.runtime.model import Model
from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.formats.kinds import mistake_in_archive
from npusim.formats.numpy_files import npy_body, read_npy, unzip
from npusim.models.containers.calls import NpuCall, Operand, model_of

_Members = dict[str, bytes]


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
    sizes = {SCRATCH_REGION: _size(members, "scratch")}
    if _integers(members, "scratch_fast_region") == [FAST_SCRATCH_REGION]:
        sizes[FAST_SCRATCH_REGION] = _size(members, "scratch_fast")
    payload, weights = (read_npy(members[key]).tobytes() for key in ("cmd_data", "weight_data"))
    inputs, outputs = _operands(members, "input"), _operands(members, "output")
    return model_of(NpuCall(payload, weights, sizes, inputs, outputs, _variables(members)))


def _operands(members: _Members, role: str) -> list[Operand]:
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


def _variables(members: _Members) -> list[Operand]:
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
