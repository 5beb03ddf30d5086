"""Samples in NumPy files: the rows of arrays, or an archive's members. None is held whole."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import IO

from firmware_model.runtime.tensor import Tensor
from npusim.config.limits import Limits
from npusim.errors import BadInput, blaming
from npusim.files import open_bytes
from npusim.formats.kinds import NPY_MAGIC, ZIP_MAGIC
from npusim.formats.numpy_files import Stored, members, open_npy, reading
from npusim.inputs.fit import describe
from npusim.inputs.formats import Wanted, choose_array
from npusim.studies.evaluate.dataset import Clips, Dataset, Labels, Sample
from npusim.studies.evaluate.feed import count_steps
from npusim.studies.evaluate.labels import array_labels

_STACK_THEM = "stack samples along a first axis"
_LABEL_NAMES = ("labels", "label", "y", "y_test", "y_val", "y_true", "targets", "target")


@contextmanager
def open_stack(
    path: Path, tensors: Sequence[Tensor], limits: Limits, *, stream: bool
) -> Iterator[Dataset]:
    with ExitStack() as stack:
        with blaming(path), reading("the file"):
            arrays = _arrays(path, stack.enter_context(open_bytes(path)))
        with blaming(path):
            dataset = _dataset(path, arrays, tensors, limits, stream)
        yield dataset


def _arrays(path: Path, file: IO[bytes]) -> dict[str, Stored]:
    start = file.read(len(NPY_MAGIC))
    if start.startswith(NPY_MAGIC):
        return {path.stem: open_npy(partial(open_bytes, path))}
    if not start.startswith(ZIP_MAGIC):
        raise BadInput("not a data set; give a folder of inputs, an .npz or an .npy")
    found = members(file)
    if not all(member.filename.endswith(".npy") for member in found):
        raise BadInput("an archive, but not a NumPy .npz; unpack it, and give the folder")
    return {member.name: open_npy(member.open, member.size_bytes) for member in found}


def _dataset(
    path: Path, arrays: dict[str, Stored], tensors: Sequence[Tensor], limits: Limits, stream: bool
) -> Dataset:
    sizes, labels = [prod(tensor.shape) for tensor in tensors], None
    if key := _labels_among(arrays, tensors, stream):
        labels = array_labels(arrays.pop(key).whole(limits), f"'{key}' in {path}", limits)
    numbers = {name: each for name, each in arrays.items() if each.dtype.kind in "biuf"}
    if stream:
        return _clips(path, numbers, tensors, labels, limits)
    if len(sizes) == 1 and _are_samples(numbers, sizes[0]):
        return _one_in_each(path, numbers, labels, limits)
    stacks = {name: _as_stack(each, sizes) for name, each in numbers.items()}
    fitting = [name for name, each in stacks.items() if each]
    if len(fitting) < len(tensors):
        held = ", ".join(f"{a.dtype} {list(a.shape)}" for a in list(arrays.values())[:8])
        needed = " and ".join(map(describe, tensors))
        are_clips = any(count_steps(each.shape[1:], tensors[0]) for each in numbers.values())
        fix = "if these are clips, give --stream" if are_clips else _STACK_THEM
        raise BadInput(f"holds {held or 'nothing'}, but {needed}; {fix}")
    wanted = Wanted(tensors, range(len(tensors)), "input")
    chosen = [stacks[choose_array(fitting, index, wanted)] for index in wanted.indices]
    dataset = _one_in_each_row(path, list(filter(None, chosen)), labels, limits)
    per_sample = [name for name, each in arrays.items() if each.shape[:1] == (dataset.count,)]
    return replace(dataset, unused=[name for name in per_sample if name not in fitting])


def _clips(
    path: Path,
    arrays: dict[str, Stored],
    tensors: Sequence[Tensor],
    labels: Labels | None,
    limits: Limits,
) -> Dataset:
    """Each array is a clip, or each row is, or else the rows are the steps of one clip."""

    def steps(shape: tuple[int, ...]) -> int:
        return max(count_steps(shape, tensor) for tensor in tensors)

    clips = {name: each for name, each in arrays.items() if steps(each.shape)}
    if len(tensors) == 1 and len(arrays) > 1 and len(clips) == len(arrays):
        return replace(_one_in_each(path, clips, labels, limits), clips=Clips.EACH)
    stacks = [name for name, each in arrays.items() if each.shape and steps(each.shape[1:])]
    if len(names := stacks if len(stacks) >= len(tensors) else list(clips)) < len(tensors):
        needed = " and ".join(map(describe, tensors))
        raise BadInput(f"holds no clips, where {needed}; a clip has its steps along a first axis")
    wanted = Wanted(tensors, range(len(tensors)), "input")
    chosen = [arrays[choose_array(names, index, wanted)] for index in wanted.indices]
    if names is not stacks:
        chosen = [each._replace(shape=(1, *each.shape)) for each in chosen]
    are_steps = prod(chosen[0].shape[1:]) == prod(tensors[0].shape)
    dataset = _one_in_each_row(path, chosen, labels, limits)
    return replace(dataset, clips=Clips.ONE if are_steps else Clips.EACH)


def _labels_among(arrays: dict[str, Stored], tensors: Sequence[Tensor], stream: bool) -> str | None:
    if len(arrays) <= len(tensors):
        return None
    if list(arrays) == [f"arr_{n}" for n in range(len(tensors) + 1)]:  # np.savez(file, x, y)
        first, *_, last = arrays.values()
        is_stack = stream or prod(first.shape[1:]) == prod(tensors[0].shape)
        return f"arr_{len(tensors)}" if is_stack and last.shape == first.shape[:1] else None
    taken = {tensor.name for tensor in tensors}
    by_spelling = {name.lower(): name for name in arrays if name not in taken}
    found = [name for name in _LABEL_NAMES if name in by_spelling]
    splits = {name.lower().partition("_")[2] for name in arrays if name.lower() not in found}
    matching = [name for name in found if name.partition("_")[2] in splits]  # y_val for x_val
    return next((by_spelling[name] for name in (*matching, *found)), None)


def _are_samples(arrays: dict[str, Stored], size: int) -> bool:
    """Not every one need fit, so that a bad sample is named and not passed over."""
    fitting = sum(prod(array.shape) == size for array in arrays.values())
    are_numbered = len({re.sub("[0-9]+", "", name) for name in arrays}) == 1
    return fitting > 1 or (fitting == 1 and len(arrays) > 1 and are_numbered)


def _as_stack(array: Stored, sizes: Sequence[int]) -> Stored | None:
    if array.shape and prod(array.shape[1:]) in sizes:
        return array
    return array._replace(shape=(1, *array.shape)) if prod(array.shape) in sizes else None


def _one_in_each(
    path: Path, arrays: dict[str, Stored], labels: Labels | None, limits: Limits
) -> Dataset:
    def samples() -> Iterator[Sample]:
        with blaming(path):
            yield from ([array.whole(limits)] for array in arrays.values())

    return Dataset(len(arrays), samples, list(arrays), labels)


def _one_in_each_row(
    path: Path, stacks: list[Stored], labels: Labels | None, limits: Limits
) -> Dataset:
    def samples() -> Iterator[Sample]:
        with blaming(path):
            yield from zip(*(stack.rows(limits) for stack in stacks), strict=True)

    counts = [stack.shape[0] for stack in stacks]
    if len(set(counts)) > 1:
        raise BadInput(f"its inputs have different numbers of samples: {counts}")
    if not any(counts):
        raise BadInput("holds no samples")
    return Dataset(counts[0], samples, labels=labels)
