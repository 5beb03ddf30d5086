"""Compare what a log printed of its tensors with arrays. Nothing here has a tolerance."""

import zlib
from collections.abc import Hashable, Iterator, Sequence
from math import prod

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.counts import counted
from npusim.logs import LoggedInference, LoggedTensor
from npusim.studies.crosscheck import scores
from npusim.studies.crosscheck.records import Figure, crc_text
from npusim.studies.crosscheck.values import Values

_HALF_OF_THE_SIXTH_DECIMAL = 0.5000001e-6  # printf's %f
_EXECUTORCH_PRINTS = ("int8", "int32", "float32", "bool")


def is_printed(logged: LoggedTensor) -> bool:
    return logged.crc32 is not None or bool(logged.data or logged.values or logged.scores)


def evidence_bytes(logged: Sequence[LoggedTensor], values: Values) -> int:
    """How much of `values` the log vouches for."""
    return sum(
        array.nbytes
        if tensor.crc32 is not None
        else len(tensor.data) or len(tensor.values or tensor.scores) * array.itemsize
        for tensor, array in zip(logged, values.arrays, strict=False)
    )


def misfit(logged: LoggedInference, tensors: Sequence[Tensor]) -> str | None:
    """Why the log cannot be of a model with these outputs."""
    for listed, is_all in (
        (logged.model_outputs, True),
        (logged.outputs, logged.dialect == "core" and not _has_only_scores(logged)),
    ):
        if len(listed) > len(tensors) or (listed and is_all and len(listed) < len(tensors)):
            return f"the log has {counted(len(listed), 'output')}, and the model {len(tensors)}"
        for index, (seen, tensor) in enumerate(zip(listed, tensors, strict=False)):
            if problem := _misfit(seen, tensor, any_order=bool(logged.runtime)):
                return f"output {index} {problem}"
    return None if logged.ends_in_outputs else _fewer_classes(logged, tensors)


def _fewer_classes(logged: LoggedInference, tensors: Sequence[Tensor]) -> str | None:
    for seen, tensor in zip(logged.outputs[:1], tensors, strict=False):
        if seen.lists_every_class and len(seen.scores) < (classes := prod(tensor.shape)):
            return f"the log lists {len(seen.scores):,} classes, and the model has {classes:,}"
    return None


def _misfit(seen: LoggedTensor, tensor: Tensor, *, any_order: bool) -> str | None:
    """ExecuTorch gives a shape in PyTorch's order, and a tensor has it in that of its memory."""
    order = sorted if any_order else list
    if seen.shape is not None and order(seen.shape) != order(tensor.shape):
        return f"has shape {list(seen.shape)} in the log, and {list(tensor.shape)} in the model"
    places = (place for score in seen.scores for place in (score.rank, score.index))
    if (last := max(filter(None, places), default=0)) >= prod(tensor.shape) and seen.scores:
        return f"has at least {last + 1:,} classes in the log, and {prod(tensor.shape):,} here"
    if seen.indices:
        elements = prod(tensor.shape)
        is_longer = seen.indices[-1] >= elements
        return f"has more than the model's {elements:,} elements" if is_longer else None
    size_bytes = len(seen.data) if seen.size_bytes is None else seen.size_bytes
    if size_bytes > tensor.size_bytes or seen.size_bytes not in (None, tensor.size_bytes):
        return f"has {size_bytes:,} bytes in the log, and {tensor.size_bytes:,} in the model"
    return None


def missing(logged: LoggedInference, tensors: Sequence[Tensor]) -> str | None:
    """What a log lacks if it was cut between two outputs, or two elements."""
    if not logged.outputs or _has_only_scores(logged):
        fewer = _fewer_classes(logged, tensors)
        return fewer and f"{fewer}, so it is cut short, or is of another model"
    for index, tensor in enumerate(tensors):
        seen = logged.outputs[index] if index < len(logged.outputs) else LoggedTensor()
        is_skipped = logged.dialect == "executorch" and tensor.dtype.name not in _EXECUTORCH_PRINTS
        if not is_printed(seen) and tensor.size_bytes and not is_skipped:
            return f"output {index} of the model's {len(tensors)} is not in the log"
        if seen.indices and seen.indices[-1] + 1 < (elements := prod(tensor.shape)):
            return f"output {index} stops after {seen.indices[-1] + 1:,} of {elements:,} elements"
    return None


def _has_only_scores(logged: LoggedInference) -> bool:
    """A classifier prints its first output alone."""
    return len(logged.outputs) == 1 and logged.outputs[0].has_only_scores


def is_whole(logged: LoggedInference, tensors: Sequence[Tensor]) -> bool:
    """Whether every element of every output is printed."""
    return len(logged.outputs) == len(tensors) and all(
        len(seen.values) == prod(tensor.shape) or len(seen.data) == tensor.size_bytes
        for seen, tensor in zip(logged.outputs, tensors, strict=True)
    )


def lost_elements(logged: LoggedInference) -> Iterator[str]:
    for index, tensor in enumerate(logged.outputs):
        if tensor.indices and (lost := tensor.indices[-1] + 1 - len(tensor.indices)):
            yield f"output {index} lacks the lines of {counted(lost, 'element')}"


def lost_rows(logged: Sequence[LoggedTensor], values: Values) -> Iterator[str]:
    """A partial dump cannot be held against its own CRC, but it can against the same tensor."""
    for index, (tensor, data) in enumerate(zip(logged, values.data, strict=False)):
        if tensor.printed_crc32 == values.crc32[index] and not data.startswith(tensor.data):
            yield f"output {index} has the simulation's CRC, but its data is not that tensor's"


def agrees(logged: LoggedTensor, values: Values, index: int) -> bool:
    is_right = _elements_agree(logged, values, index)
    return is_right and not scores.problem(logged, values.arrays[index], "")


def _elements_agree(logged: LoggedTensor, values: Values, index: int) -> bool:
    if logged.values:
        return not _differing_values(logged, values.arrays[index]).size
    if logged.printed_crc32 is not None:
        return logged.printed_crc32 == values.crc32[index]
    return values.data[index].startswith(logged.data)


def all_agree(logged: Sequence[LoggedTensor], values: Values) -> bool:
    return all(agrees(tensor, values, index) for index, tensor in enumerate(logged))


def difference(logged: LoggedTensor, values: Values, index: int, whose: str = "simulated") -> str:
    """Describe a tensor that does not agree, by its CRC and its first element that differs."""
    array, parts = values.arrays[index], []
    if _elements_agree(logged, values, index):
        return scores.problem(logged, array, whose) or ""
    if logged.crc32 is not None:
        parts.append(f"CRC {logged.crc32:08x} on the board, {values.crc32[index]:08x} {whose}")
    if logged.values:
        printed, positions = np.asarray(logged.values), np.asarray(logged.indices)
        wrong = _differing_values(logged, array)
    else:
        printed = np.frombuffer(logged.data, array.dtype, len(logged.data) // array.itemsize)
        positions, bits = np.arange(printed.size), f"u{array.itemsize}"
        wrong = np.flatnonzero(printed.view(bits) != array.ravel()[: printed.size].view(bits))
    if wrong.size:
        position = [int(each) for each in np.unravel_index(positions[wrong[0]], array.shape)]
        board, ours = printed[wrong[0]].item(), array.ravel()[positions[wrong[0]]].item()
        parts.append(
            f"{wrong.size:,} of {counted(printed.size, 'printed element')} differ, first at "
            f"{position} (board {board:.10g}, {whose} {ours:.10g})"
        )
    elif logged.data:
        parts.append(f"the first {counted(printed.nbytes, 'byte')}, which are printed, are equal")
    return "; ".join(parts)


def _differing_values(logged: LoggedTensor, array: Array) -> Array:
    printed = np.asarray(logged.values)
    with np.errstate(invalid="ignore"):
        ours = array.ravel()[np.asarray(logged.indices)].astype(float)
    same = np.isclose(printed, ours, rtol=0, atol=_HALF_OF_THE_SIXTH_DECIMAL, equal_nan=True)
    return np.flatnonzero(~same)


def figures(
    logged: LoggedInference, outputs: Values | None, addresses: Sequence[int] = ()
) -> list[Figure]:
    shown = []
    for index, tensor in enumerate(logged.outputs):
        name, crc32 = f"output {index}", tensor.crc32
        passed = agrees(tensor, outputs, index) if outputs else None
        if tensor.shape is not None:
            shape = "x".join(map(str, tensor.shape)) or "scalar"
            verdict = (shape, True) if outputs else ()  # a misfit never gets this far
            shown.append(Figure(f"{name} shape", shape, *verdict))
        if crc32 is not None:
            ours = crc_text(outputs.crc32[index]) if outputs else None
            shown.append(Figure(f"{name} crc32", f"{crc32:08x}", ours, passed))
        elif tensor.values:
            shown.append(Figure(f"{name} elements printed", len(tensor.values), None, passed))
        elif tensor.data:
            shown.append(Figure(f"{name} bytes printed", len(tensor.data), None, passed))
        if tensor.scores:
            shown.append(Figure(f"{name} scores printed", len(tensor.scores), None, passed))
        if tensor.address is not None:
            ours = f"{addresses[index]:08x}" if addresses else None
            shown.append(Figure(f"{name} address", f"{tensor.address:08x}", ours))
    return shown


def signature(tensor: LoggedTensor) -> Hashable:
    values = zlib.crc32(np.asarray(tensor.values, float).tobytes())
    return tensor.crc32, zlib.crc32(tensor.data), values, tensor.scores
