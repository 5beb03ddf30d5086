"""Read what comes with a program: the test vectors of a `.bpte`, and the tensors of a `.ptd`."""

import struct

from firmware_model.executorch.program import cut
from firmware_model.runtime.model import BundledCase
from firmware_model.runtime.table import Table
from npusim.errors import BadInput

_BUNDLE, _TENSOR_FILE = b"BP08", b"FT01FH01"
_BUNDLED_TENSOR = 1  # the ValueUnion of `bundled_program_schema.fbs`
_SEGMENT_BASE_POSITION = 32


def program_in(data: bytes) -> bytes:
    return Table.root(data).blob(2) if data[4:8] == _BUNDLE else data


def bundled_in(data: bytes, method: str) -> BundledCase | None:
    """Return the method's first case, which is the one that Arm's runner tries."""
    inputs, expected = (tuple(t.blob(2) for t in _tensors(data, method, role)) for role in (0, 1))
    return BundledCase(inputs, expected) if inputs or expected else None


def bundled_shapes(data: bytes, method: str) -> list[tuple[int, ...]]:
    """Return the shapes of that case's inputs, with their axes in memory order."""
    stored = ((each.scalars(1, "I"), each.scalars(3, "B")) for each in _tensors(data, method, 0))
    return [tuple(sizes[axis] for axis in order) if order else sizes for sizes, order in stored]


def _tensors(data: bytes, method: str, field: int) -> list[Table]:
    suites = Table.root(data).tables(1) if data[4:8] == _BUNDLE else []
    cases = next((suite.tables(1) for suite in suites if suite.text(0) == method), [])
    values = cases[0].tables(field) if cases else []
    return [each.table(1) for each in values if each.scalar(0, "B") == _BUNDLED_TENSOR]


def external_data(file: bytes | None, key: bytes, size_bytes: int | None = None) -> bytes:
    """Return what a `.ptd` has under a key. `size_bytes` is what the program expects there."""
    name = repr(key[:60].decode(errors="replace"))
    if file is None:
        raise BadInput(
            f"{name} is kept in a .ptd file; put that beside the program under the same name, "
            "or give it with --tensors"
        )
    if file[4:12] != _TENSOR_FILE:
        raise BadInput("its tensors' file is no .ptd; give the one that was exported with it")
    try:
        root = Table.root(file)
        entry = next((each for each in root.tables(2) if each.blob(0) == key), None)
        if entry is None:
            raise BadInput(f"the .ptd has no {name}; give the one that was exported with it")
        segment = root.tables(1)[entry.scalar(1, "I")]
        (base,) = struct.unpack_from("<Q", file, _SEGMENT_BASE_POSITION)
        data = cut(memoryview(file), base + segment.scalar(0, "Q"), segment.scalar(1, "Q"))
    except (struct.error, ValueError, LookupError):
        raise BadInput("its .ptd is damaged or cut short; copy or export it again") from None
    if size_bytes not in (None, len(data)):
        raise BadInput(
            f"{name} has {len(data):,} bytes in the .ptd, and the program needs {size_bytes:,}; "
            "give the .ptd that was exported with it"
        )
    return bytes(data)
