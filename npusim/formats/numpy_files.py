"""Read `.npy` and `.npz` files, trusting no size that they declare and unpickling nothing.

`np.load` allocates whatever a header declares. Its `mmap_mode` avoids that only for an `.npy` that
it opens by name, and not for an archive's members or for bytes that are already in memory.
"""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from npusim.config.limits import Limits
from npusim.errors import BadInput

Opener: TypeAlias = Callable[[], IO[bytes]]

_DAMAGED = "is damaged or cut short; save or copy it again"


class Stored(NamedTuple):
    """An array whose header has been checked, and whose values have not yet been read."""

    open: Opener
    offset: int  # of the values, in the file
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]

    def whole(self, limits: Limits) -> NDArray[Any]:
        if prod(self.shape) * self.dtype.itemsize > limits.file_bytes:
            raise limits.exceeded("file_mib", "an array that must be read whole")
        (array,) = self._parts(1, self.shape)
        return array

    def rows(self, limits: Limits) -> Iterator[NDArray[Any]]:
        if self.is_fortran:  # each row is spread over the whole file
            return (np.array(row) for row in self.whole(limits))
        return self._parts(self.shape[0], self.shape[1:])

    def view(self, data: bytes | memoryview, shape: tuple[int, ...]) -> NDArray[Any]:
        if not self.dtype.itemsize:  # how an empty byte string is stored
            return np.empty(0, np.uint8)
        flat = np.frombuffer(data, self.dtype, prod(shape))
        return flat.reshape(shape, order="F" if self.is_fortran else "C")

    def _parts(self, count: int, shape: tuple[int, ...]) -> Iterator[NDArray[Any]]:
        with reading("the array"), self.open() as file:
            file.read(self.offset)
            for _ in range(count):
                yield self.view(file.read(prod(shape) * self.dtype.itemsize), shape)


class Member(NamedTuple):
    filename: str
    size_bytes: int
    open: Opener

    @property
    def name(self) -> str:
        return self.filename.removesuffix(".npy")


def open_npy(opener: Opener, size_bytes: int | None = None) -> Stored:
    """Read only the header. If the file's size is given, the array must fit in it."""
    with reading("the array"), opener() as file:
        shape, is_fortran, dtype = _read_header(file)
        if dtype.hasobject:
            raise BadInput(
                "holds pickled Python objects, which are never loaded; save plain arrays"
            )
        is_too_large = size_bytes is not None and prod(shape) * dtype.itemsize > size_bytes
        if is_too_large or min(shape, default=0) < 0:
            raise ValueError
        return Stored(opener, file.tell(), shape, is_fortran, dtype)


def read_npy(data: bytes) -> NDArray[Any]:
    """Return a read-only view of `data`, so that a declared shape allocates nothing."""
    stored = open_npy(partial(io.BytesIO, data))
    with reading("the array"):
        return stored.view(memoryview(data)[stored.offset :], stored.shape)


def npy_body(data: bytes) -> bytes:
    file = io.BytesIO(data)
    _read_header(file)
    return file.read()


def members(file: IO[bytes]) -> list[Member]:
    """List an archive's members in order. They can be read for as long as `file` is open."""
    import zipfile

    with reading("the archive"):
        archive = zipfile.ZipFile(file)
    entries = archive.infolist()
    # Only these two methods stop unpacking at the size that is asked for.
    if {each.compress_type for each in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise BadInput("the archive is compressed in a way that NumPy does not write")
    return [Member(each.filename, each.file_size, partial(archive.open, each)) for each in entries]


def unzip(data: bytes, limits: Limits) -> dict[str, bytes]:
    found = members(io.BytesIO(data))
    if sum(member.size_bytes for member in found) > limits.file_bytes:
        raise limits.exceeded("file_mib", "the unpacked archive")
    with reading("the archive"):
        return {member.name: member.open().read(member.size_bytes) for member in found}


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy: Any = np.lib.format
    try:
        with warnings.catch_warnings(action="ignore"):
            is_first_version = npy.read_magic(file) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, is_fortran, dtype = read(file)
    except Exception:  # the header is a Python literal, and its parser fails in many ways
        raise BadInput(f"the array {_DAMAGED}") from None
    return shape, is_fortran, dtype


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Report any failure inside the block as a fault of the file."""
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and numpy each fail in ways of their own
        raise BadInput(getattr(error, "strerror", None) or f"{what} {_DAMAGED}") from None
