"""Tell a data file's form, and choose among the arrays of a file that holds several."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from firmware_model.runtime.tensor import Tensor
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.files import decode_text
from npusim.formats.c_files import C_SUFFIXES, EXPORTED_INPUT, EXPORTED_OUTPUT, c_text
from npusim.formats.kinds import NPY_MAGIC, ZIP_MAGIC, failed_download_in, kind_of
from npusim.formats.numpy_files import read_npy, unzip
from npusim.formats.wav import is_wav
from npusim.inputs.fit import Input, describe, fit, fit_bytes

Role = Literal["input", "output"]

_RAW_SUFFIXES = (".bin", ".raw")
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".inc")
_SOUND_SUFFIXES = (".wav", ".wave", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aif", ".aiff")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".heic")
_IMAGE_MAGICS = (b"\x89PNG\r\n", b"\xff\xd8\xff")
_EXPORTED = {"input": EXPORTED_INPUT, "output": EXPORTED_OUTPUT}
_ROLE_NAMES = {
    "input": r"input|ifm|(^|_)in($|_|\d)",
    "output": r"output|ofm|expect|golden|(^|_)(out|ref)($|_|\d)",
}


@dataclass(frozen=True)
class Wanted:
    """The tensors that one source must feed, among all the model's inputs or outputs."""

    tensors: Sequence[Tensor]
    indices: Sequence[int]
    role: Role

    def only(self) -> Tensor:
        if len(self.indices) != 1:
            raise BadInput(self.wrong_count(1))
        return self.tensors[self.indices[0]]

    def wrong_count(self, given: int) -> str:
        listed = ", ".join(f"'{t.name}' {t.dtype} {list(t.shape)}" for t in self.tensors)
        plural = "" if len(self.tensors) == 1 else "s"
        return (
            f"{given} given, but the model has {len(self.tensors)} {self.role}{plural} "
            f"({listed}); give one for each, in that order"
        )


def read_file(data: bytes, suffix: str, wanted: Wanted, limits: Limits) -> list[Input]:
    """Content decides the form. The suffix marks C source, and tells raw bytes from text."""
    if problem := failed_download_in(data):
        raise BadInput(problem)
    if suffix in C_SUFFIXES:
        return _read_c_source(c_text(data), wanted, limits)
    has_raw_size = [len(data)] == [wanted.tensors[index].size_bytes for index in wanted.indices]
    if has_raw_size and suffix in _RAW_SUFFIXES:
        return [fit_bytes(data, wanted.only())]
    if data.startswith(NPY_MAGIC):
        return [fit(read_npy(data), wanted.only())]
    if data.startswith(ZIP_MAGIC):
        return _read_npz(data, wanted, limits)
    if data.startswith(_IMAGE_MAGICS) or suffix in _IMAGE_SUFFIXES:
        from npusim.inputs.image import read_image

        return [read_image(data, wanted.only(), limits)]
    if is_wav(data) or suffix in _SOUND_SUFFIXES:
        from npusim.inputs.sound import read_sound

        return [read_sound(data, wanted.only(), limits)]
    could_be_raw = has_raw_size or suffix in _RAW_SUFFIXES or re.search(rb"[\0-\x08]", data)
    if could_be_raw and suffix not in _TEXT_SUFFIXES:
        return [fit_bytes(data, wanted.only())]
    if re.search(rb'\][^\];=\n]{0,200}+=\s*+[{"]', data):
        return _read_c_source(data, wanted, limits)
    from npusim.inputs.text import read_text

    return [read_text(decode_text(data, "the file"), wanted.only())]


def _read_npz(data: bytes, wanted: Wanted, limits: Limits) -> list[Input]:
    members = unzip(data, limits)
    if not all(member.startswith(NPY_MAGIC) for member in members.values()):
        raise BadInput("an archive or workbook, not a NumPy .npz; unpack it, or save it as CSV")
    inputs = []
    for index in wanted.indices:
        name = choose_array(list(members), index, wanted)
        loaded = fit(read_npy(members[name]), wanted.tensors[index])
        inputs.append(loaded.after(f"'{name}', "))
    return inputs


def _read_c_source(data: bytes, wanted: Wanted, limits: Limits) -> list[Input]:
    from npusim.formats.c_array import find_c_arrays

    arrays: dict[str, NDArray[Any]] = {}
    problems = []
    room_bytes = limits.file_bytes
    for array in find_c_arrays(data):
        try:
            values = array.values(limits)
        except BadInput as error:
            problems.append(error)
            continue
        if (room_bytes := room_bytes - values.nbytes) < 0:
            raise limits.exceeded("file_mib", "its arrays")
        if array.name in arrays:
            raise BadInput(f"defines the array '{array.name}' twice; keep one")
        if not kind_of(values[:8].tobytes()):
            arrays[array.name] = values
    fitting = [name for name in arrays if any(_has_size(arrays[name], t) for t in wanted.tensors)]
    if len(arrays) + len(problems) > 1:  # the right size does not make an output an input
        fitting = [name for name in fitting if not _is_for_other_role(name, wanted)]
    if not fitting and (problems or not arrays):
        raise problems[0] if problems else BadInput("defines no C array of data")
    # An export numbers its arrays, and that holds whatever the tensors are called.
    numbered = [f"{_EXPORTED[wanted.role]}_{n}" for n in range(len(wanted.tensors) + 1)]
    is_exported = [name for name in numbered if name in arrays] == numbered[:-1]
    inputs = []
    for index in wanted.indices:
        name = numbered[index] if is_exported else choose_array(fitting or [*arrays], index, wanted)
        loaded = _fit_c_array(arrays[name], wanted.tensors[index])
        inputs.append(loaded.after(f"array '{name}', "))
    return inputs


def _roles_in(name: str) -> set[str]:
    return {role for role, pattern in _ROLE_NAMES.items() if re.search(pattern, name.lower())}


def _is_for_other_role(name: str, wanted: Wanted) -> bool:
    roles = _roles_in(name)
    return bool(roles) and wanted.role not in roles and all(t.name != name for t in wanted.tensors)


def _has_size(values: NDArray[Any], tensor: Tensor) -> bool:
    return values.size == prod(tensor.shape) or values.nbytes == tensor.size_bytes


def _fit_c_array(values: NDArray[Any], tensor: Tensor) -> Input:
    """Firmware copies an integer array with memcpy, whatever type it was declared with."""
    if not np.isfinite(values).all():
        raise BadInput("the array holds a value that is not a finite number of its type")
    is_memory = values.itemsize == 1 or (values.dtype.kind != "f" and tensor.dtype.kind != "f")
    if is_memory and values.nbytes == tensor.size_bytes:
        return fit_bytes(values.tobytes(), tensor)
    return fit(values, tensor)


def choose_array(names: list[str], index: int, wanted: Wanted) -> str:
    """The array for one tensor: by its name, else by order among those named for its role."""
    tensor = wanted.tensors[index]
    if tensor.name in names:
        return tensor.name
    for_role = [name for name in names if wanted.role in _roles_in(name)]
    not_for_other = [name for name in names if _roles_in(name) <= {wanted.role}]
    for candidates in for_role, not_for_other if len(names) > 1 else names:
        # Order says nothing once some arrays are matched by name.
        if not any(other.name in candidates for other in wanted.tensors):
            if len(candidates) == len(wanted.tensors):
                return _in_order(candidates)[index]
            if len(candidates) == 1 == len(wanted.indices):
                return candidates[0]
    raise BadInput(
        f"cannot tell which of its arrays ({', '.join(names[:8])}) to use, where "
        f"{describe(tensor)}; name it after the tensor, or keep one array for each {wanted.role}"
    )


def _in_order(names: list[str]) -> list[str]:
    """Names that differ only in a number go by that number; others keep the file's order."""
    if len({re.sub("[0-9]+", "", name) for name in names}) > 1:
        return names
    return sorted(names, key=lambda name: [int(n) for n in re.findall("[0-9]{1,9}", name)])
