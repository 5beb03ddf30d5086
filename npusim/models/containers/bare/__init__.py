"""Read the C files in which a vendor's tool gives a command stream apart from its weights."""

import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from npusim.config.limits import Limits
from npusim.errors import BadInput, Unsupported
from npusim.formats.c_files import read_as_named
from npusim.formats.kinds import BareKind
from npusim.models.containers.bare import ambiq, eon, ruhmi, tvm
from npusim.models.containers.bare.sources import Sources
from npusim.models.containers.records import Bare, Files


class _Format(NamedTuple):
    kind: BareKind
    marker: bytes  # It spares most files the search for `sign`.
    sign: bytes
    read: Callable[[Sources], Bare]
    beside: Callable[[bytes], list[str]] = lambda text: []


_PAYLOAD = rb"\s*\[\w{0,40}\][^;]{0,300}?(?i:(0x43|67)u?\s*,\s*(0x4f|79)u?\s*,\s*(0x50|80))"
_DEFINED = rb"\s*\[\d*\][^;=]{0,300}+="  # An attribute may stand after the name.
_FORMATS = (
    _Format("ruhmi", b"_command_stream", _PAYLOAD, ruhmi.read_part, ruhmi.beside_part),
    _Format("ruhmi", b"GetModelOutputPtr_", rb"\w++\([\w ]*\)\s*\{", ruhmi.read_whole, ruhmi.parts),
    _Format("ambiq", b"_cmd_data", _PAYLOAD, ambiq.read, ambiq.beside),
    _Format("tvm", b"cms_data_data", _DEFINED, tvm.read),
    _Format("eon", b"TensorInfo_t tensorData", _DEFINED, eon.read),
)
# Any file of a set stands for the one that holds the commands.
_COMPANIONS = {
    r"(.+)_(?:model_data|tensors|invoke|command_stream)\.[ch]": "{}_command_stream.c",
    r"(.+)_(?:weights|meta|buffers|run)\.[ch]": "{}_cmd_data.h",
}


def gather(path: Path, text: bytes, limits: Limits) -> Files:
    """Read the set of files that `path` belongs to. Return none if it is not of such a set."""
    if not (found := _format_of(text)):
        for pattern, name in _COMPANIONS.items():
            match = re.fullmatch(pattern, path.name)
            if match and (main := path.with_name(name.format(match[1]))) != path and main.is_file():
                return gather(main, read_as_named(main, limits), limits)
        return ()
    others = (path.with_name(name) for name in found.beside(text) if name != path.name)
    beside = ((each.name, read_as_named(each, limits)) for each in others if each.is_file())
    return ((path.name, text), *beside)


def read_bare(files: Files, method: str | None, limits: Limits) -> tuple[BareKind, Bare]:
    if not (found := _format_of(files[0][1])):
        raise BadInput("it holds no bare command stream")
    if method and found.kind not in ("tvm", "eon"):
        raise Unsupported("it has no methods, so leave --method out")
    try:
        return found.kind, found.read(Sources(files, limits, method))
    except (ValueError, LookupError, TypeError, OverflowError, struct.error):
        raise BadInput("its tables are damaged or cut short; generate it again") from None


def _format_of(text: bytes) -> _Format | None:
    marked = (each for each in _FORMATS if each.marker in text)
    return next((each for each in marked if re.search(each.marker + each.sign, text)), None)
