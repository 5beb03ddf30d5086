"""Read an ExecuTorch program. Field numbers follow ExecuTorch's `schema/program.fbs`."""

import struct
from dataclasses import dataclass, replace

import numpy as np

from firmware_model.runtime.table import Table
from firmware_model.runtime.tensor import Tensor
from npusim.errors import Unsupported

# ScalarType in `schema/scalar_type.fbs`.
_DTYPES = {
    0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32",
    7: "float64", 11: "bool", 27: "uint16", 28: "uint32", 29: "uint64",
}  # fmt: skip
_INT, _BOOL, _DOUBLE, _TENSOR = range(2, 6)  # the KernelTypes union
_NUMBER_CODES = {_INT: "q", _BOOL: "?", _DOUBLE: "d"}
_KERNEL_CALL, _DELEGATE_CALL = 1, 2  # the InstructionArguments union
_CONTROL_FLOW = {3: "MoveCall", 4: "JumpFalseCall"}
_FREE_CALL = 5
_SEGMENT_BASE_POSITION = 24
_BUNDLED = b"BP08"  # the identifier of a .bpte


@dataclass(frozen=True)
class Delegate:
    backend: str
    blob: bytes
    compile_flags: str


@dataclass(frozen=True)
class Call:
    target: str | Delegate  # a CPU operator's name, without its overload
    arguments: tuple[int, ...]  # value numbers


@dataclass(frozen=True)
class ProgramFile:
    root: Table

    @staticmethod
    def read(data: bytes) -> "ProgramFile":
        if data[4:8] == _BUNDLED:  # a program, packed with its test vectors
            data = Table.root(data).blob(2)
        return ProgramFile(Table.root(data))

    def methods(self) -> dict[str, "Method"]:
        return {plan.text(0): Method(self, plan, plan.tables(2)) for plan in self.root.tables(1)}

    def named_data(self, key: bytes) -> bytes:
        for entry in self.root.tables(7):
            if entry.blob(0) == key:
                return self.segment(entry.scalar(1, "I"))
        raise _kept_outside()

    def segment(self, index: int) -> bytes:
        data, segment = self.root.data, self.root.tables(4)[index]
        if data[8:10] != b"eh":  # only the extended header says where segments start
            raise ValueError(index)
        (base,) = struct.unpack_from("<Q", data, _SEGMENT_BASE_POSITION)
        return _slice(data, base + segment.scalar(0, "Q"), segment.scalar(1, "Q"))

    def constant(self, index: int, size_bytes: int) -> bytes:
        if inline := self.root.tables(2):
            return _slice(inline[index].blob(0), 0, size_bytes)
        offsets = self.root.table(5)
        segment = self.segment(offsets.scalar(0, "I"))
        return _slice(segment, offsets.scalars(1, "Q")[index], size_bytes)

    def delegate(self, table: Table) -> Delegate:
        reference = table.table(1)
        index, is_segment = reference.scalar(1, "I"), reference.scalar(0, "b")
        blob = self.segment(index) if is_segment else self.root.tables(3)[index].blob(0)
        specs = {spec.text(0): spec.text(1) for spec in table.tables(2)}
        return Delegate(table.text(0), blob, specs.get("compile_flags", ""))


@dataclass(frozen=True)
class Method:
    program: ProgramFile
    plan: Table
    values: list[Table]

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.plan.scalars(3, "I")

    @property
    def outputs(self) -> tuple[int, ...]:
        return self.plan.scalars(4, "I")

    def calls(self) -> list[Call]:
        operators = [operator.text(0) for operator in self.plan.tables(6)]
        delegates = [self.program.delegate(table) for table in self.plan.tables(7)]
        calls = []
        for chain in self.plan.tables(5):
            for instruction in chain.tables(2):
                kind, body = instruction.scalar(0, "B"), instruction.table(1)
                if kind in (_KERNEL_CALL, _DELEGATE_CALL):
                    index = body.scalar(0, "I")
                    target = operators[index] if kind == _KERNEL_CALL else delegates[index]
                    calls.append(Call(target, body.scalars(1, "I")))
                elif kind != _FREE_CALL:
                    calls.append(Call(f"control flow ({_CONTROL_FLOW[kind]})", ()))
        return calls

    def is_tensor(self, value: int) -> bool:
        return bool(self.values[value].scalar(0, "B") == _TENSOR)

    def number(self, value: int) -> float:
        code = _NUMBER_CODES[self.values[value].scalar(0, "B")]
        number: float = self.values[value].table(1).scalar(0, code)
        return number

    def dim_order(self, value: int) -> tuple[int, ...]:
        table = self.values[value].table(1)
        return table.scalars(3, "B") or tuple(range(len(table.scalars(2, "I"))))

    def tensor(self, value: int, name: str) -> Tensor:
        """Return a tensor with its dimensions in memory order, so channels-last reads as NHWC."""
        table = self.values[value].table(1)
        sizes, order = table.scalars(2, "I"), self.dim_order(value)
        if not self.is_tensor(value) or len(sizes) > 32 or sorted(order) != [*range(len(sizes))]:
            raise ValueError(value)
        if (scalar_type := table.scalar(0, "b")) not in _DTYPES:
            raise Unsupported(f"{name} has ExecuTorch's ScalarType {scalar_type}: not modelled")
        if table.has(9) and table.table(9).scalar(2, "b"):
            raise _kept_outside()
        tensor = Tensor(name, tuple(sizes[axis] for axis in order), np.dtype(_DTYPES[scalar_type]))
        if not (buffer := table.scalar(5, "I")):
            return tensor
        if table.has(6):  # it has both initial data and planned memory
            raise Unsupported(f"{name} is a mutable buffer, which is not modelled")
        return replace(tensor, data=self.program.constant(buffer, tensor.size_bytes))


def _kept_outside() -> Unsupported:
    return Unsupported("its weights are in a separate .ptd file; export with them in the .pte")


def _slice(data: bytes, start: int, size_bytes: int) -> bytes:
    if start + size_bytes > len(data):
        raise ValueError(start)
    return data[start : start + size_bytes]
