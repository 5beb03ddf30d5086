"""Describe a method's instructions as operators on tensors that lie where the file plans them.

The simulated arena holds the delegates' scratch, then the planned buffers, and then any tensor
that has no planned place. A delegate becomes copies into the scratch, an NPU call and copies out.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from firmware_model.executorch.blob import Blob, VelaIo, read_blob
from firmware_model.executorch.companions import external_data
from firmware_model.executorch.method import (
    JUMP,
    MOVE,
    TRANSPOSE,
    Call,
    Items,
    Jump,
    Method,
    TensorValue,
    Value,
)
from firmware_model.executorch.operators import kernel_for
from firmware_model.executorch.primitives import COPY_INDEX, PRIMITIVES, READ_SCALAR, VIEW
from firmware_model.executorch.program import Instruction, Opcode, ProgramFile
from firmware_model.executorch.state import STORE, buffers, state_findings
from firmware_model.runtime.arena import align
from firmware_model.runtime.graph import SCRATCH_REGION, Graph
from firmware_model.runtime.model import COPY, Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.errors import BadInput, Unsupported
from npusim.findings import Finding, Kind, note, unchecked

_BACKENDS = ("EthosUBackend", "ArmBackend")  # renamed in February 2025
_CHANNELS_LAST = 0, 2, 3, 1
_MOST_OPERANDS = 2_000_000
_TENSOR_META_BYTES = 12  # It describes one argument of a kernel.
# What `Method::init` allocates on a 32-bit CPU, rounded up from the sizes of its records.
_METHOD_BYTES, _DELEGATE_BYTES = 128, 128
_VALUE_BYTES, _INSTRUCTION_BYTES, _POINTER_BYTES = 16, 12, 4
_TENSOR_BYTES, _AXIS_BYTES, _LIST_BYTES, _ITEM_BYTES = 44, 9, 24, 12


class Lowering:
    def __init__(self, program: ProgramFile, name: str, tensor_file: bytes | None) -> None:
        self._program, self._name, self._tensor_file = program, name, tensor_file
        self._plan = program.plans[name]
        self._graph = Graph()
        self._values: dict[int, Value] = {}
        self._first_values: dict[int, bytes] = {}
        self._findings: list[Finding] = []
        self._dynamic: set[int] = set()
        self._operands = 0
        self._compile_flags = ""
        self._chains = self._plan.chains()
        self._instructions = [each for chain in self._chains for each in chain]
        called = {
            each.subject for each in self._instructions if each.opcode is Opcode.DELEGATE_CALL
        }
        self._blobs = {index: self._blob(index) for index in sorted(called)}
        self._scratch_bytes = max((blob.scratch_bytes for blob in self._blobs.values()), default=0)
        self._buffer_sizes = self._plan.buffer_sizes
        self._starts = list(accumulate(map(align, (self._scratch_bytes, *self._buffer_sizes))))
        self._end = self._starts[-1]
        self._unplanned: dict[int, int] = {}  # the size of each, by value number

    def lower(self) -> Method:
        inputs = self._interface("input", self._plan.inputs)
        outputs = self._interface("output", self._plan.outputs)
        if not outputs:
            raise BadInput("the model has no outputs")
        for chain in self._chains:
            self._lower_chain(chain)
        for index in {*buffers(self._graph.finish(inputs, outputs)), *self._first_values}:
            self._graph.tensors[index] = replace(self._graph.tensors[index], is_variable=True)
        graph = self._graph.finish(inputs, outputs)
        findings = [
            *self._findings,
            *self._left_out(graph),
            *state_findings(graph, self._first_values.keys()),
        ]
        memory_mode = re.search(r"--memory-mode[= ](\w+)", self._compile_flags)
        return Method(
            (graph,),
            method=self._name,
            planned_bytes=self._buffer_sizes,
            values=self._values,
            first_values=self._first_values,
            scratch_bytes=self._scratch_bytes,
            lookup_bytes=max(map(self._lookup_bytes, self._instructions), default=0),
            unplanned_bytes=sum(self._unplanned.values()),
            table_bytes=self._table_bytes(),
            memory_mode=memory_mode[1] if memory_mode else None,
            findings=tuple(dict.fromkeys(findings)),
        )

    def _left_out(self, graph: Subgraph) -> Iterator[Finding]:
        if self._dynamic.intersection(self._plan.inputs):
            yield note(Kind.TIMING, "an input has a dynamic shape, and is run at its largest")
        if any(operator.name == READ_SCALAR for operator in graph.operators):
            if self._dynamic:
                detail = "a shape may depend on the data, and npusim runs each only at its largest"
                yield unchecked(Kind.OPERATORS, detail)
            if not all(map(self._plan.is_tensor, self._plan.outputs)):
                yield unchecked(
                    Kind.OUTPUTS, "an output that is a number and no tensor is left out"
                )

    def _lower_chain(self, chain: Sequence[Instruction]) -> None:
        operators, starts = self._graph.operators, []
        for opcode, subject, arguments in chain:
            starts.append(len(operators))
            match opcode:
                case Opcode.KERNEL_CALL:
                    self._kernel_call(self._plan.operators[subject], arguments)
                case Opcode.DELEGATE_CALL:
                    self._delegate_call(self._blobs[subject], arguments)
                case Opcode.MOVE:
                    self._call(MOVE, (subject, *arguments))
                case Opcode.JUMP_IF_FALSE:
                    operators.append(Operator(JUMP, self._tensors([subject]), ()))
                case Opcode.FREE:  # Only a tensor with no bound on its shape has memory to free.
                    pass
        starts.append(len(operators))
        for start, (opcode, subject, arguments) in zip(starts, chain, strict=False):
            if opcode is Opcode.JUMP_IF_FALSE:
                jump = Jump(subject, starts[arguments[0]])
                operators[start] = replace(operators[start], options=jump)

    def _kernel_call(self, kernel: str, arguments: tuple[int, ...]) -> None:
        if (name := kernel.partition(".")[0]) in PRIMITIVES:
            return self._call(kernel, arguments, (0,) if name == COPY_INDEX else (-1,))
        # The last argument repeats what the kernel returns.
        known = kernel_for(kernel)
        return self._call(kernel, arguments[:-1], known.writes if known else (-1,))

    def _call(self, kernel: str, arguments: tuple[int, ...], writes: Sequence[int] = (-1,)) -> None:
        name = kernel.partition(".")[0]
        written = [range(len(arguments))[position] for position in writes if arguments]
        is_in_place = name.endswith("_") and name != STORE
        read = (each for n, each in enumerate(arguments) if is_in_place or n not in written)
        operands = self._tensors(read), self._tensors(arguments[n] for n in written)
        self._graph.operators.append(Operator(name, *operands, Call(kernel, arguments)))
        if name in (VIEW, MOVE):  # Its result is another tensor's memory.
            self._unplanned.pop(arguments[-1], None)

    def _delegate_call(self, blob: Blob, arguments: tuple[int, ...]) -> None:
        graph, count = self._graph, len(blob.inputs)
        pairs = zip(arguments, blob.inputs + blob.outputs, strict=True)
        staged = [(value, *self._stage(value, slot, blob.scratch_bytes)) for value, slot in pairs]
        for value, in_scratch, transfer in staged[:count]:
            self._call(transfer, (value, in_scratch))
        memory = [
            graph.add_constant("command stream", blob.payload),
            graph.add_constant("constants", blob.constants),
            graph.add_memory("scratch", blob.scratch_bytes, 0),
            graph.add_memory("fast scratch", 0, None),  # its size is not stored
        ]
        tensors = self._tensors(in_scratch for _, in_scratch, _ in staged)
        graph.call_npu([*memory, *tensors[:count]], tensors[count:])
        for value, in_scratch, transfer in staged[count:]:
            self._call(transfer, (in_scratch, value))

    def _stage(self, value: int, slot: VelaIo, scratch_bytes: int) -> tuple[int, str]:
        """Add a value for a tensor's copy in the scratch. Also return the step that copies it."""
        if not isinstance(original := self._value(value), TensorValue):
            raise ValueError(value)
        tensor, order = self._graph.tensors[original.number], original.dim_order
        if slot.region != SCRATCH_REGION:
            raise Unsupported(
                f"{tensor.name} lies in region {slot.region}, but ExecuTorch copies to and from "
                "scratch memory only; export it without --separate-io-regions"
            )
        if slot.offset + slot.size_bytes > scratch_bytes:
            raise ValueError(tensor.name)
        if slot.size_bytes != tensor.size_bytes:
            raise Unsupported(
                f"{tensor.name} has {tensor.size_bytes:,} bytes but {slot.size_bytes:,} on the "
                "NPU; padded and 4-bit delegate tensors are not modelled"
            )
        # While blobs had four dimensions, ExecuTorch turned NCHW into NHWC if the shapes said so.
        is_permuted = (
            order == (0, 1, 2, 3)
            and tensor.dtype == np.int8
            and slot.shape == tuple(tensor.shape[axis] for axis in _CHANNELS_LAST)
        )
        shape, order = (slot.shape, _CHANNELS_LAST) if is_permuted else (tensor.shape, order)
        copy = Tensor(f"{tensor.name} in scratch", shape, tensor.dtype, arena_offset=slot.offset)
        number = len(self._plan.values) + len(self._graph.tensors)
        self._values[number] = TensorValue(self._graph.add(copy), order)
        return number, TRANSPOSE if is_permuted else COPY

    def _blob(self, index: int) -> Blob:
        delegate = self._program.delegate(self._plan.delegates[index])
        if delegate.backend not in _BACKENDS:
            name = ascii(delegate.backend[:80])[1:-1]
            raise Unsupported(
                f"delegates to {name}, which is not modelled; export it for Ethos-U alone"
            )
        self._compile_flags += f" {delegate.compile_flags}"
        blob = read_blob(delegate.blob, self._named_data)
        self._findings += blob.findings
        return blob

    def _named_data(self, key: bytes) -> bytes:
        return self._program.named_data(key) or self._external(key)

    def _external(self, key: bytes, size_bytes: int | None = None) -> bytes:
        detail = "some of its tensors are in a .ptd, which Arm's example runner never opens"
        fix = "make your firmware load it as a data map, or export with the tensors in the .pte"
        self._findings.append(unchecked(Kind.SETTINGS, detail, fix))
        return external_data(self._tensor_file, key, size_bytes)

    def _interface(self, role: str, values: tuple[int, ...]) -> list[int]:
        """Arguments and results that are not tensors are left out. Export fixes most of them."""
        numbers, tensors = [], self._graph.tensors
        for index, value in enumerate(values):
            if isinstance(found := self._value(value, f"{role}{index}"), TensorValue):
                numbers.append(found.number)
                if quantization := self._recorded_quantization(f"{role}{index}"):
                    tensors[found.number] = replace(
                        tensors[found.number], quantization=quantization
                    )
        return numbers

    def _recorded_quantization(self, tensor: str) -> Quantization | None:
        """Read the constant methods that the QuantizeInputs and QuantizeOutputs passes add."""
        for prefix in f"{self._name}_{tensor}", tensor:
            plans = [self._program.plans.get(f"{prefix}_{key}") for key in ("scale", "zp")]
            scale, zero_point = (plan.value(plan.outputs[0]) if plan else None for plan in plans)
            if isinstance(scale, float) and isinstance(zero_point, int):
                return Quantization((scale,), (zero_point,))
        return None

    def _tensors(self, values: Iterable[int]) -> tuple[int, ...]:
        """Return the tensors among some values, and in the lists among them."""
        found = []
        for value in map(self._value, values):
            items = value.values if isinstance(value, Items) else ()
            found += [value, *(self._value(item) for item in items if item != -1)]
        self._operands += len(found)
        if self._operands > _MOST_OPERANDS:
            raise BadInput(f"the program has more than {_MOST_OPERANDS:,} operands")
        return tuple(each.number for each in found if isinstance(each, TensorValue))

    def _value(self, number: int, name: str = "") -> Value:
        if number < 0:
            raise ValueError(number)
        if number not in self._values:
            self._values[number] = (
                self._new_tensor(number, name or f"value{number}")
                if self._plan.is_tensor(number)
                else self._plan.value(number)
            )
        return self._values[number]

    def _new_tensor(self, number: int, name: str) -> TensorValue:
        tensor, order, place, data, key, is_dynamic = self._plan.tensor(number, name)
        if key is not None:
            data = self._external(key, tensor.size_bytes)
        if is_dynamic:
            self._dynamic.add(number)
        if place:
            buffer, offset = place
            if buffer < 0 or offset + tensor.size_bytes > self._buffer_sizes[buffer]:
                raise ValueError(name)
            tensor = replace(tensor, arena_offset=self._starts[buffer] + offset)
            if data is not None:
                self._first_values[len(self._graph.tensors)] = data
        elif data is not None:
            tensor = replace(tensor, data=data)
        else:
            tensor = replace(tensor, arena_offset=self._end)
            self._unplanned[number] = align(tensor.size_bytes)
            self._end += self._unplanned[number]
        return TensorValue(self._graph.add(tensor), order)

    def _lookup_bytes(self, instruction: Instruction) -> int:
        arguments = instruction.arguments if instruction.opcode is Opcode.KERNEL_CALL else ()
        values = map(self._values.get, arguments)
        axes = sum(len(value.dim_order) for value in values if isinstance(value, TensorValue))
        return _TENSOR_META_BYTES * len(arguments) + axes

    def _table_bytes(self) -> int:
        stored = len(self._plan.values)
        total = _METHOD_BYTES + _DELEGATE_BYTES * len(self._blobs) + _VALUE_BYTES * stored
        total += sum(
            _INSTRUCTION_BYTES + _POINTER_BYTES * len(i.arguments) for i in self._instructions
        )
        for number, value in self._values.items():
            if isinstance(value, TensorValue) and number < stored:
                total += _TENSOR_BYTES + _AXIS_BYTES * len(value.dim_order)
            elif isinstance(value, Items):
                total += _LIST_BYTES + _ITEM_BYTES * len(value.values)
        return align(total)
