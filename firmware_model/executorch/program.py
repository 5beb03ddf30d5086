"""Read an ExecuTorch program. Field numbers follow ExecuTorch's `schema/program.fbs`."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from firmware_model.executorch.method import Items, Value
from firmware_model.runtime.table import Table
from firmware_model.runtime.tensor import Tensor
from firmware_model.runtime.validation import MAX_OPERATORS, MAX_RANK
from npusim.errors import BadInput, Unsupported

# ScalarType in `schema/scalar_type.fbs`.
_DTYPES = {
    0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32",
    7: "float64", 11: "bool", 27: "uint16", 28: "uint32", 29: "uint64",
}  # fmt: skip
# A tensor of these types is only given room, as integers of its size.
_OPAQUE = {
    8: ("complex32", "uint32"), 9: ("complex64", "uint64"), 10: ("complex128", "complex128"),
    15: ("bfloat16", "uint16"),
}  # fmt: skip
# The KernelTypes union, with the `struct` type of a number or of a list's items.
_NULL, _TENSOR, _STRING = 1, 5, 6
_NUMBERS = {2: "q", 3: "?", 4: "d"}
_PLAIN_LISTS = {8: "d", 9: "?"}
_LISTS_OF_VALUES = {7: "q", 10: "i", 11: "i"}
_LONGEST_LIST = 1 << 12
_UNBOUNDED = 2  # TensorShapeDynamism
_SEGMENT_BASE_POSITION = 24


class Opcode(IntEnum):
    KERNEL_CALL = 1
    DELEGATE_CALL = 2
    MOVE = 3
    JUMP_IF_FALSE = 4
    FREE = 5


class Instruction(NamedTuple):
    opcode: Opcode
    subject: int  # the operator or delegate that is called, or else the value that is read
    arguments: tuple[int, ...]  # of a move or a jump, its one destination


class Delegate(NamedTuple):
    backend: str
    blob: bytes
    compile_flags: str


class StoredTensor(NamedTuple):
    tensor: Tensor  # with its axes in memory order, and no data
    dim_order: tuple[int, ...]
    place: tuple[int, int] | None  # the number of its planned buffer, from 0, and its offset
    data: bytes | None  # a constant's value, or a buffer's first
    external_key: bytes | None  # under which a .ptd has the data
    is_dynamic: bool  # its shape is only an upper bound


@dataclass(frozen=True)
class ProgramFile:
    root: Table

    @cached_property
    def plans(self) -> dict[str, "Plan"]:
        return {table.text(0): Plan(self, table) for table in self.root.tables(1)}

    def named_data(self, key: bytes) -> bytes | None:
        entry = next((each for each in self.root.tables(7) if each.blob(0) == key), None)
        return self.segment(entry.scalar(1, "I")) if entry else None

    def segment(self, index: int, start: int = 0, size_bytes: int | None = None) -> bytes:
        data, segment = self.root.data, self._segments[index]
        if data[8:10] != b"eh":  # only the extended header says where segments start
            raise ValueError(index)
        (base,) = struct.unpack_from("<Q", data, _SEGMENT_BASE_POSITION)
        whole = cut(memoryview(data), base + segment.scalar(0, "Q"), segment.scalar(1, "Q"))
        return bytes(whole if size_bytes is None else cut(whole, start, size_bytes))

    def constant(self, index: int, size_bytes: int) -> bytes:
        if self._inline_constants:
            return bytes(cut(memoryview(self._inline_constants[index].blob(0)), 0, size_bytes))
        return self._within(self.root.table(5), index, size_bytes)

    def first_value(self, segment: int, index: int, size_bytes: int) -> bytes:
        return self._within(self.root.tables(6)[segment], index, size_bytes)

    def delegate(self, table: Table) -> Delegate:
        reference = table.table(1)
        index, is_segment = reference.scalar(1, "I"), reference.scalar(0, "b")
        blob = self.segment(index) if is_segment else self.root.tables(3)[index].blob(0)
        specs = {spec.text(0): spec.text(1) for spec in table.tables(2)}
        return Delegate(table.text(0), blob, specs.get("compile_flags", ""))

    def _within(self, offsets: Table, index: int, size_bytes: int) -> bytes:
        return self.segment(offsets.scalar(0, "I"), offsets.scalars(1, "Q")[index], size_bytes)

    @cached_property
    def _segments(self) -> list[Table]:
        return self.root.tables(4)

    @cached_property
    def _inline_constants(self) -> list[Table]:
        return self.root.tables(2)


@dataclass(frozen=True)
class Plan:
    """A method as the file stores it."""

    program: ProgramFile
    table: Table

    @cached_property
    def values(self) -> list[Table]:
        return self.table.tables(2)

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.table.scalars(3, "I")

    @property
    def outputs(self) -> tuple[int, ...]:
        return self.table.scalars(4, "I")

    @property
    def buffer_sizes(self) -> tuple[int, ...]:
        """The first entry in the file stands for the constants, and is left out."""
        return self.table.scalars(8, "Q")[1:]

    @cached_property
    def operators(self) -> list[str]:
        names = ((each.text(0)[:200], each.text(1)[:200]) for each in self.table.tables(6))
        return [".".join(filter(None, parts)) for parts in names]

    @cached_property
    def delegates(self) -> list[Table]:
        return self.table.tables(7)

    @property
    def is_constant(self) -> bool:
        """Export adds such methods to hold a number, such as an input's scale."""
        return not self.inputs and not any(chain.tables(2) for chain in self.table.tables(5))

    def chains(self) -> list[list[Instruction]]:
        """The chains run one after another, and a jump stays within its own."""
        chains, count = [], 0
        for chain in self.table.tables(5):
            tables = chain.tables(2)
            if (count := count + len(tables) + 1) > MAX_OPERATORS:
                raise BadInput(f"the program has more than {MAX_OPERATORS:,} instructions")
            chains.append(list(map(_instruction, tables)))
        return chains

    def is_tensor(self, number: int) -> bool:
        return bool(self.values[number].scalar(0, "B") == _TENSOR)

    def value(self, number: int) -> Value:
        """Read any value but a tensor."""
        if (kind := self.values[number].scalar(0, "B")) == _NULL:
            return None
        body = self.values[number].table(1)
        if kind in _NUMBERS:
            scalar: float = body.scalar(0, _NUMBERS[kind])
            return scalar
        if kind == _STRING:
            return body.text(0)
        if kind in _PLAIN_LISTS:
            return list(_bounded(body.scalars(0, _PLAIN_LISTS[kind])))
        return Items(_bounded(body.scalars(0, _LISTS_OF_VALUES[kind])))

    def tensor(self, number: int, name: str) -> StoredTensor:
        table = self.values[number].table(1)
        sizes = table.scalars(2, "I")
        order = table.scalars(3, "B") or tuple(range(len(sizes)))
        if len(sizes) > MAX_RANK or sorted(order) != [*range(len(sizes))]:
            raise ValueError(number)
        scalar_type = table.scalar(0, "b")
        stored_as, dtype = _OPAQUE.get(scalar_type, ("", _DTYPES.get(scalar_type)))
        if dtype is None:
            raise Unsupported(f"{name} has ExecuTorch's ScalarType {scalar_type}: not modelled")
        if (dynamism := table.scalar(8, "b")) == _UNBOUNDED:
            raise Unsupported(f"{name} has a shape with no bound; export it with fixed shapes")
        shape = tuple(sizes[axis] for axis in order)
        tensor = Tensor(name, shape, np.dtype(dtype), stored_as=stored_as)
        place = data = key = None
        if table.has(6):
            buffer, low, high = (table.table(6).scalar(field, "I") for field in range(3))
            place = buffer - 1, low | high << 32
        extra, index = table.table(9) if table.has(9) else None, table.scalar(5, "I")
        if extra and extra.scalar(2, "b"):
            key = extra.blob(1)
        elif index and place:
            segment = extra.scalar(0, "Q") if extra else 0
            data = self.program.first_value(segment, index, tensor.size_bytes)
        elif index:
            data = self.program.constant(index, tensor.size_bytes)
        return StoredTensor(tensor, order, place, data, key, bool(dynamism))


def cut(data: memoryview, start: int, size_bytes: int) -> memoryview:
    if start + size_bytes > len(data):
        raise ValueError(start)
    return data[start : start + size_bytes]


def _instruction(table: Table) -> Instruction:
    opcode, body = Opcode(table.scalar(0, "B")), table.table(1)
    is_call = opcode in (Opcode.KERNEL_CALL, Opcode.DELEGATE_CALL)
    arguments = _bounded(body.scalars(1, "I")) if is_call else (body.scalar(1, "I"),)
    return Instruction(opcode, body.scalar(0, "I"), arguments)


def _bounded(items: tuple[int, ...]) -> tuple[int, ...]:
    if len(items) > _LONGEST_LIST:
        raise BadInput(f"the program has a list of more than {_LONGEST_LIST:,} values")
    return items
