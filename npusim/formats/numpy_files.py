"""Read `.npy` and `.npz` files, trusting no size that they declare and unpickling nothing."""

import io
import warnings
from math import prod
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from npusim.config.limits import Limits
from npusim.errors import BadInput

_DAMAGED = "damaged or cut short; save or copy it again"


def read_npy(data: bytes) -> NDArray[Any]:
    """A read-only view of `data`, so that a declared shape allocates nothing."""
    file = io.BytesIO(data)
    shape, is_fortran, dtype = read_npy_header(file)
    if dtype.hasobject:
        raise BadInput("holds pickled Python objects, which are never loaded; save plain arrays")
    try:
        if min(shape, default=0) < 0:
            raise ValueError
        if not dtype.itemsize:  # how an empty byte string is stored
            return np.empty(0, np.uint8)
        flat = np.frombuffer(data, dtype, prod(shape), file.tell())
        return flat.reshape(shape, order="F" if is_fortran else "C")
    except (ValueError, OverflowError, TypeError):
        raise BadInput(f"the array is {_DAMAGED}") from None


def npy_body(data: bytes) -> bytes:
    file = io.BytesIO(data)
    read_npy_header(file)
    return file.read()


def unzip(data: bytes, limits: Limits) -> dict[str, bytes]:
    """An archive's members in order, named without `.npy`."""
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > limits.file_bytes:
                raise limits.exceeded("file_mib", "the unpacked archive")
            # Only these two methods stop unpacking at the size that is asked for.
            if {m.compress_type for m in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise BadInput("the archive is compressed in a way that NumPy does not write")
            return {
                member.filename.removesuffix(".npy"): archive.open(member).read(member.file_size)
                for member in members
            }
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError):
        raise BadInput(f"the archive is {_DAMAGED}") from None


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy: Any = np.lib.format
    try:
        with warnings.catch_warnings(action="ignore"):
            is_first_version = npy.read_magic(file) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, is_fortran, dtype = read(file)
    except Exception:  # the header is a Python literal, and its parser fails in many ways
        raise BadInput(f"the array is {_DAMAGED}") from None
    return shape, is_fortran, dtype
