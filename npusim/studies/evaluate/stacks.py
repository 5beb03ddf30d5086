"""Samples in NumPy files: the rows of arrays, or an archive's members. None is held whole."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firmware_model.runtime.tensor import Tensor
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.files import open_bytes
from npusim.formats.kinds import NPY_MAGIC, ZIP_MAGIC
from npusim.formats.numpy_files import read_npy_header
from npusim.inputs.fit import describe
from npusim.inputs.formats import Wanted, choose_array
from npusim.studies.evaluate.dataset import Dataset, Labels, Sample
from npusim.studies.evaluate.labels import array_labels

_LABEL_NAMES = ("labels", "label", "y", "y_test", "y_val", "y_true", "targets", "target")
_DAMAGED = "damaged or cut short; save or copy it again"


class _Stored(NamedTuple):
    """An array that is still on disk."""

    open: Callable[[], IO[bytes]]
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]

    def whole(self, limits: Limits) -> NDArray[Any]:
        if prod(self.shape) * self.dtype.itemsize > limits.file_bytes:
            raise limits.exceeded("file_mib", "an array that must be read whole")
        with self.open() as file:
            read_npy_header(file)
            return self._read(file, self.shape)

    def rows(self, limits: Limits) -> Iterator[NDArray[Any]]:
        if self.is_fortran:  # each row is spread over the whole file
            yield from (np.array(row) for row in self.whole(limits))
            return
        with self.open() as file:
            read_npy_header(file)
            for _ in range(self.shape[0]):
                yield self._read(file, self.shape[1:])

    def _read(self, file: IO[bytes], shape: tuple[int, ...]) -> NDArray[Any]:
        flat = np.frombuffer(file.read(prod(shape) * self.dtype.itemsize), self.dtype, prod(shape))
        return flat.reshape(shape, order="F" if self.is_fortran else "C")


@contextmanager
def open_stack(path: Path, tensors: Sequence[Tensor], limits: Limits) -> Iterator[Dataset]:
    with _reading(path), open_bytes(path) as file:
        start = file.read(len(NPY_MAGIC))
    if start.startswith(NPY_MAGIC):
        with _reading(path):
            dataset = _dataset(
                path, {path.stem: _stored(lambda: open_bytes(path))}, tensors, limits
            )
        yield dataset
        return
    if not start.startswith(ZIP_MAGIC):
        raise BadInput(f"{path}: not a data set; give a folder of inputs, an .npz or an .npy")
    with _reading(path):
        archive = zipfile.ZipFile(path)
    with archive:
        with _reading(path):
            dataset = _dataset(path, dict(_members(archive)), tensors, limits)
        yield dataset


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or _DAMAGED}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError):
        raise BadInput(f"{path}: {_DAMAGED}") from None


def _members(archive: zipfile.ZipFile) -> Iterator[tuple[str, _Stored]]:
    for member in archive.infolist():
        if not member.filename.endswith(".npy"):
            raise BadInput("an archive, but not a NumPy .npz; unpack it, and give the folder")
        # Only these two methods stop unpacking at the size that is asked for.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadInput("the archive is compressed in a way that NumPy does not write")
        stored = _stored(partial(archive.open, member))
        if prod(stored.shape) * stored.dtype.itemsize > member.file_size:
            raise BadInput(_DAMAGED)
        yield member.filename.removesuffix(".npy"), stored


def _stored(opener: Callable[[], IO[bytes]]) -> _Stored:
    with opener() as file:
        stored = _Stored(opener, *read_npy_header(file))
    if stored.dtype.hasobject:
        raise BadInput("holds pickled Python objects, which are never loaded; save plain arrays")
    if min(stored.shape, default=0) < 0:
        raise BadInput(_DAMAGED)
    return stored


def _dataset(
    path: Path, arrays: dict[str, _Stored], tensors: Sequence[Tensor], limits: Limits
) -> Dataset:
    sizes, labels = [prod(tensor.shape) for tensor in tensors], None
    if key := _labels_among(arrays, tensors):
        labels = array_labels(arrays.pop(key).whole(limits), f"'{key}' in {path}", limits)
    numbers = {name: each for name, each in arrays.items() if each.dtype.kind in "biuf"}
    if len(sizes) == 1 and _are_samples(numbers, sizes[0]):
        return _one_in_each(path, numbers, labels, limits)
    stacks = {name: _as_stack(each, sizes) for name, each in numbers.items()}
    fitting = [name for name, each in stacks.items() if each]
    if len(fitting) < len(tensors):
        held = ", ".join(f"{a.dtype} {list(a.shape)}" for a in list(arrays.values())[:8])
        needed = " and ".join(map(describe, tensors))
        raise BadInput(f"holds {held or 'nothing'}, but {needed}; stack samples along a first axis")
    wanted = Wanted(tensors, range(len(tensors)), "input")
    chosen = [stacks[choose_array(fitting, index, wanted)] for index in wanted.indices]
    dataset = _one_in_each_row(path, list(filter(None, chosen)), labels, limits)
    per_sample = [name for name, each in arrays.items() if each.shape[:1] == (dataset.count,)]
    return replace(dataset, unused=[name for name in per_sample if name not in fitting])


def _labels_among(arrays: dict[str, _Stored], tensors: Sequence[Tensor]) -> str | None:
    if len(arrays) <= len(tensors):
        return None
    if list(arrays) == [f"arr_{n}" for n in range(len(tensors) + 1)]:  # np.savez(file, x, y)
        first, *_, last = arrays.values()
        is_stack = prod(first.shape[1:]) == prod(tensors[0].shape)
        return f"arr_{len(tensors)}" if is_stack and last.shape == first.shape[:1] else None
    taken = {tensor.name for tensor in tensors}
    by_spelling = {name.lower(): name for name in arrays if name not in taken}
    found = [name for name in _LABEL_NAMES if name in by_spelling]
    splits = {name.lower().partition("_")[2] for name in arrays if name.lower() not in found}
    matching = [name for name in found if name.partition("_")[2] in splits]  # y_val for x_val
    return next((by_spelling[name] for name in (*matching, *found)), None)


def _are_samples(arrays: dict[str, _Stored], size: int) -> bool:
    """Not every one need fit, so that a bad sample is named and not passed over."""
    fitting = sum(prod(array.shape) == size for array in arrays.values())
    are_numbered = len({re.sub("[0-9]+", "", name) for name in arrays}) == 1
    return fitting > 1 or (fitting == 1 < len(arrays) and are_numbered)


def _as_stack(array: _Stored, sizes: Sequence[int]) -> _Stored | None:
    if array.shape and prod(array.shape[1:]) in sizes:
        return array
    return array._replace(shape=(1, *array.shape)) if prod(array.shape) in sizes else None


def _one_in_each(
    path: Path, arrays: dict[str, _Stored], labels: Labels | None, limits: Limits
) -> Dataset:
    def samples() -> Iterator[Sample]:
        with _reading(path):
            yield from ([array.whole(limits)] for array in arrays.values())

    return Dataset(len(arrays), samples, list(arrays), labels)


def _one_in_each_row(
    path: Path, stacks: list[_Stored], labels: Labels | None, limits: Limits
) -> Dataset:
    def samples() -> Iterator[Sample]:
        with _reading(path):
            yield from zip(*(stack.rows(limits) for stack in stacks), strict=True)

    counts = [stack.shape[0] for stack in stacks]
    if len(set(counts)) > 1:
        raise BadInput(f"its inputs have different numbers of samples: {counts}")
    if not any(counts):
        raise BadInput("holds no samples")
    return Dataset(counts[0], samples, labels=labels)
