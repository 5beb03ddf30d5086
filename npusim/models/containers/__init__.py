"""Tell a model file's kind from its content, and read it into a `Model`."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from firmware_model.runtime.model import Model
from firmware_model.tflm.flatbuffer import read_tflite
from npusim.arch.payload import COP1, COP2
from npusim.config.limits import Limits
from npusim.errors import BadInput, blaming
from npusim.formats.kinds import BareKind, Kind, kind_of, mistake_in
from npusim.models.containers.records import Bare, Declaration, Files
from npusim.models.containers.regions import with_io_regions

_EXPECTED = "give a .tflite, .pte, .tosa or Vela .npz file, or a C array of one"
_UNKNOWN_LAYOUT = (
    "a bare command stream, in none of the layouts that are read (RUHMI, EON, TVM and Ambiq); "
    "give Vela's .tflite or .npz"
)


class Selection(NamedTuple):
    """What a model needs beside its own bytes."""

    method: str | None = None
    tensors: bytes | None = None  # the bytes of a .ptd
    files: Files = ()  # the C files of a bare command stream

    @property
    def contents(self) -> list[bytes]:
        return [self.tensors or b"", *(text for _, text in self.files)]


WHOLE = Selection()


@dataclass(frozen=True)
class Container:
    kind: Kind | BareKind
    data: bytes  # the binary itself, out of any C array; or a bare stream's constants in a row
    model: Model | None  # None for TOSA, which Vela must compile first
    memory_mode: str | None = None  # where the file records it
    array: Declaration | None = None  # if it came as a C array
    selection: Selection = WHOLE
    bare: Bare | None = None

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data + (self.selection.tensors or b"")).hexdigest()


def read_container(
    data: bytes, source: str, limits: Limits, selection: Selection = WHOLE
) -> Container:
    with blaming(source):
        if len(data) > limits.file_bytes:
            raise limits.exceeded("file_mib", "the file's size")
        if selection.files:
            return _bare(selection, limits)
        if kind := kind_of(data):
            return _lower(kind, data, limits, selection)
        (kind, binary), array = _model_in_c_source(data, limits)
        return replace(_lower(kind, binary, limits, selection), array=array)


def _bare(selection: Selection, limits: Limits) -> Container:
    from npusim.models.containers.bare import read_bare

    if selection.tensors:
        raise BadInput("it is no ExecuTorch program, so leave --tensors out")
    kind, bare = read_bare(selection.files, selection.method, limits)
    constants = b"".join(tensor.data or b"" for tensor in bare.model.subgraphs[0].tensors)
    return Container(kind, constants, bare.model, array=bare.array, selection=selection, bare=bare)


def _lower(kind: Kind, data: bytes, limits: Limits, selection: Selection) -> Container:
    if kind != "pte" and selection != WHOLE:
        raise BadInput("it is no ExecuTorch program, so leave --method and --tensors out")
    match kind:
        case "tflite":
            return Container(kind, data, with_io_regions(read_tflite(data)))
        case "tosa":
            return Container(kind, data, None)
        case "npz":
            from npusim.models.containers.raw import read_raw

            return Container(kind, data, read_raw(data, limits))
        case "pte":
            from firmware_model.executorch.reader import read_pte

            method = read_pte(data, selection.method, selection.tensors)
            return Container(kind, data, method, method.memory_mode, selection=selection)


def _model_in_c_source(text: bytes, limits: Limits) -> tuple[tuple[Kind, bytes], Declaration]:
    from npusim.formats.c_array import bare_c_array, find_c_arrays

    if mistake := mistake_in(text):
        raise BadInput(mistake)
    if b"\0" in text[:1024]:
        raise BadInput(f"not a model; {_EXPECTED}")
    arrays = find_c_arrays(text)
    models: dict[tuple[Kind, bytes], Declaration] = {}
    unreadable: list[tuple[int, BadInput]] = []
    for array in arrays or [bare_c_array(text)]:
        try:
            # Buffers declared as `= {0}` are not worth filling in.
            binary = replace(array, declared_length=0).values(limits).tobytes()
        except BadInput as error:
            unreadable.append((len(array.initialiser), error))
            continue
        if binary.startswith((COP1, COP2)):
            unreadable.append((len(text), BadInput(f"array '{array.name}' is {_UNKNOWN_LAYOUT}")))
        elif kind := kind_of(binary):
            size_bytes = min(array.declared_length * array.dtype.itemsize, limits.file_bytes)
            models[kind, binary.ljust(size_bytes, b"\0")] = Declaration(
                array.name, array.alignment_bytes
            )
    if len(models) == 1:
        return next(iter(models.items()))
    if models:
        names = ", ".join(each.name for each in models.values())
        raise BadInput(f"holds several models ({names}); keep one in the file")
    if not arrays:
        raise BadInput(f"not a model, and defines no C array; {_EXPECTED}")
    if unreadable:
        raise max(unreadable, key=lambda entry: entry[0])[1]
    names = ", ".join(array.name for array in arrays[:8])
    raise BadInput(f"none of its C arrays ({names}) holds a model; {_EXPECTED}")
