"""What ExecuTorch's applications can tell of a program, for their logs."""

from dataclasses import dataclass
from functools import cached_property

from firmware_model.executorch.companions import program_in
from firmware_model.executorch.method import Method, TensorValue
from firmware_model.executorch.program import Delegate, Instruction, Opcode, Plan, ProgramFile
from firmware_model.runtime.arena import align
from firmware_model.runtime.table import Table


@dataclass(frozen=True)
class Program:
    """The file is parsed only if a log asks for something in it."""

    file: bytes  # a .pte, or a .bpte that holds one
    method: Method

    @cached_property
    def data(self) -> bytes:
        return program_in(self.file)

    @property
    def method_count(self) -> int:
        return len(self._plan.program.plans)

    @property
    def planned_bytes(self) -> int:
        """Each planned buffer starts on 16 bytes."""
        *others, last = [size for size in self.method.planned_bytes if size] or [0]
        return sum(map(align, others)) + last

    @property
    def kernels(self) -> list[str]:
        return self._plan.operators if self._calls(Opcode.KERNEL_CALL) else []

    @cached_property
    def delegates(self) -> dict[int, Delegate]:
        """The delegate of each instruction that calls one, by the instruction's number."""
        plan, calls = self._plan, self._calls(Opcode.DELEGATE_CALL)
        return {n: plan.program.delegate(plan.delegates[call.subject]) for n, call in calls.items()}

    def sizes(self, tensor_number: int) -> list[int]:
        """A tensor's shape in PyTorch's order."""
        shape = self.method.subgraphs[0].tensors[tensor_number].shape
        tensors = (each for each in self.method.values.values() if isinstance(each, TensorValue))
        order = next(each.dim_order for each in tensors if each.number == tensor_number)
        return [shape[order.index(axis)] for axis in range(len(shape))]

    def _calls(self, opcode: Opcode) -> dict[int, Instruction]:
        return {n: each for n, each in enumerate(self._instructions) if each.opcode is opcode}

    @cached_property
    def _instructions(self) -> list[Instruction]:
        return [each for chain in self._plan.chains() for each in chain]

    @cached_property
    def _plan(self) -> Plan:
        return ProgramFile(Table.root(self.data)).plans[self.method.method]
