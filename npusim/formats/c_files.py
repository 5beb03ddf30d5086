"""A file that is named as C source is C text, whether it is read or written."""

import re
from pathlib import Path

from npusim.config.limits import Limits
from npusim.errors import BadInput, blaming
from npusim.files import decode_text

_HEADER_SUFFIXES = (".h", ".hh", ".hpp")
C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", *_HEADER_SUFFIXES)
# `npusim export` gives its arrays these names.
EXPORTED_INPUT, EXPORTED_OUTPUT = "npusim_input", "npusim_expected"
EXPORTED_TENSORS = "npusim_model_tensors"

_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def is_c_file(path: Path) -> bool:
    return path.suffix.lower() in C_SUFFIXES


def in_form_of(path: Path, binary: bytes) -> bytes:
    """What to write to `path` so that it holds these bytes."""
    if not is_c_file(path):
        return binary
    from npusim.formats.c_source import file_of_bytes

    is_header = path.suffix.lower() in _HEADER_SUFFIXES
    return file_of_bytes(path.stem, binary, is_header=is_header).encode()


def c_text(data: bytes) -> bytes:
    """The content of a file that is named as C source, in an encoding that extends ASCII."""
    if data.startswith(_UTF16_MARKS):
        return decode_text(data, "the file").encode()
    if re.search(rb"[\0-\x08]", data[:1024]):
        raise BadInput(
            "it is named as C source, but is binary; give it the suffix of what it holds"
        )
    return data


def read_as_named(path: Path, limits: Limits) -> bytes:
    """A file's content, which must be text if the file is named as C source."""
    data = limits.read(path)
    with blaming(path):
        return c_text(data) if is_c_file(path) else data


def read_binary(path: Path, limits: Limits) -> bytes:
    """A file's bytes, or those of a C file's one array. A test vector gives its inputs in a row."""
    data = read_as_named(path, limits)
    if not is_c_file(path):
        return data
    from npusim.formats.c_array import bare_c_array, find_c_arrays

    with blaming(path):
        arrays = find_c_arrays(data) or [bare_c_array(data)]
        inputs = [array for array in arrays if array.name.startswith(EXPORTED_INPUT)]
        if len(arrays) > 1 and not inputs:
            names = ", ".join(array.name[:40] for array in arrays[:8])
            raise BadInput(f"holds several arrays ({names}); keep one in the file")
        binary = b""
        for array in inputs or arrays:
            if len(binary := binary + array.values(limits).tobytes()) > limits.file_bytes:
                raise limits.exceeded("file_mib", "its arrays")
        return binary


def exported_tensors(text: bytes, limits: Limits) -> bytes | None:
    """The .ptd file that an exported header holds beside its program."""
    if EXPORTED_TENSORS.encode() not in text:
        return None
    from npusim.formats.c_array import find_c_arrays

    arrays = (array for array in find_c_arrays(text) if array.name == EXPORTED_TENSORS)
    return next((array.values(limits).tobytes() for array in arrays), None)
