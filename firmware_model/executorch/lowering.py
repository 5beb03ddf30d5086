"""Describe an ExecuTorch program as NPU calls, the copies around them, and CPU operators."""

import re
import struct
from dataclasses import replace

import numpy as np

from firmware_model.executorch.blob import VelaIo, read_blob
from firmware_model.executorch.kernels import CONVERSIONS, TRANSPOSE, QuantizeOptions
from firmware_model.executorch.program import Call, Delegate, Method, ProgramFile
from firmware_model.runtime.graph import SCRATCH_REGION, Graph
from firmware_model.runtime.model import Model, Operator
from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.errors import BadInput, Unsupported

_BACKENDS = ("EthosUBackend", "ArmBackend")  # renamed in February 2025
_COPIES = (
    "aten::_to_copy", "aten::alias_copy", "aten::clone", "aten::detach_copy", "aten::squeeze_copy",
    "aten::unsqueeze_copy", "aten::view_copy", "dim_order_ops::_clone_dim_order",
    "dim_order_ops::_to_dim_order_copy", "executorch_prim::et_view",
)  # fmt: skip
_TO_NHWC, _TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


def read_pte(data: bytes) -> tuple[Model, str | None]:
    """Return the program's `forward` method, and the memory mode that it was compiled for."""
    try:
        methods = ProgramFile.read(data).methods()
        name = "forward" if "forward" in methods else next(iter(methods))
        calls = methods[name].calls()
        _refuse_what_is_not_modelled(calls)
        model = _Lowering(methods, name).lower(calls)
    except (struct.error, ValueError, LookupError, StopIteration):
        raise BadInput("the program is damaged or cut short; copy or export it again") from None
    flags = " ".join(c.target.compile_flags for c in calls if isinstance(c.target, Delegate))
    memory_mode = re.search(r"--memory-mode[= ](\w+)", flags)
    return model, memory_mode[1] if memory_mode else None


def _refuse_what_is_not_modelled(calls: list[Call]) -> None:
    targets = [call.target for call in calls]
    backends = {t.backend for t in targets if isinstance(t, Delegate)} - {*_BACKENDS}
    if backends:
        raise Unsupported(
            f"delegates to {_listed(backends)}, which is not modelled; export it for Ethos-U alone"
        )
    operators = {t for t in targets if isinstance(t, str)} - {*CONVERSIONS, *_COPIES}
    if operators:
        raise Unsupported(
            f"ExecuTorch CPU operators are not modelled: {_listed(operators)}; "
            "export the model so that they are delegated to the NPU"
        )


def _listed(names: set[str]) -> str:
    return ", ".join(ascii(name[:80])[1:-1] for name in sorted(names))


class _Lowering:
    def __init__(self, methods: dict[str, Method], name: str) -> None:
        self.methods = methods
        self.name = name
        self.method = methods[name]
        self.graph = Graph()
        self.numbers: dict[int, int] = {}  # a program's value -> the graph's tensor

    def lower(self, calls: list[Call]) -> Model:
        inputs = self._interface("input", self.method.inputs)
        outputs = self._interface("output", self.method.outputs)
        if not outputs:
            raise BadInput("the model has no outputs")
        for call in calls:
            if isinstance(call.target, Delegate):
                self._delegate(call.target, call.arguments)
            elif call.target in CONVERSIONS:
                self._quantize(call.target, call.arguments)
            else:
                self._copy(call.target, call.arguments[0], call.arguments[-1])
        return Model((self.graph.finish(inputs, outputs),))

    def _interface(self, role: str, values: tuple[int, ...]) -> list[int]:
        numbers = []
        for index, value in enumerate(values):
            if self.method.is_tensor(value):  # other arguments were fixed at export
                number = self._tensor(value, f"{role}{index}")
                if quantization := self._recorded_quantization(f"{role}{index}"):
                    tensors = self.graph.tensors
                    tensors[number] = replace(tensors[number], quantization=quantization)
                numbers.append(number)
        return numbers

    def _recorded_quantization(self, tensor: str) -> Quantization | None:
        """Read the constant methods that the QuantizeInputs and QuantizeOutputs passes add."""
        for prefix in tensor, f"{self.name}_{tensor}":
            scale, zero = self.methods.get(f"{prefix}_scale"), self.methods.get(f"{prefix}_zp")
            if scale and zero:
                zero_point = int(zero.number(zero.outputs[0]))
                return Quantization((scale.number(scale.outputs[0]),), (zero_point,))
        return None

    def _tensor(self, value: int, name: str = "") -> int:
        if value not in self.numbers:
            self.numbers[value] = self.graph.add(self.method.tensor(value, name or f"value{value}"))
        return self.numbers[value]

    def _quantize(self, name: str, arguments: tuple[int, ...]) -> None:
        scale, *integers = (self.method.number(value) for value in arguments[1:5])
        if not all(isinstance(number, int) and -(2**31) <= number < 2**31 for number in integers):
            raise ValueError(name)
        zero_point, lowest, highest = map(int, integers)
        source, target = self._tensor(arguments[0]), self._tensor(arguments[-1])
        if self.graph.tensors[source].shape != self.graph.tensors[target].shape or not scale > 0:
            raise ValueError(name)
        options = QuantizeOptions(scale, zero_point, lowest, highest)
        self.graph.operators.append(Operator(name, (source,), (target,), options))

    def _copy(self, name: str, source_value: int, target_value: int) -> None:
        source, target = self._tensor(source_value), self._tensor(target_value)
        before, after = self.graph.tensors[source], self.graph.tensors[target]
        old, new = self.method.dim_order(source_value), self.method.dim_order(target_value)
        if before.dtype == after.dtype and before.size_bytes == after.size_bytes:
            if [*old, *new] == [*sorted(old), *sorted(new)]:
                return self.graph.copy(source, target)
            axes = tuple(old.index(axis) for axis in new if axis in old)
            if tuple(before.shape[axis] for axis in axes) == after.shape:
                if old == new:
                    return self.graph.copy(source, target)
                return self._transpose(source, target, axes)
        raise Unsupported(
            f"{name} from {before.dtype} {list(before.shape)} to {after.dtype} "
            f"{list(after.shape)} is more than a copy, and is not modelled on the CPU"
        )

    def _transpose(self, source: int, target: int, axes: tuple[int, ...]) -> None:
        order = np.array(axes, "<i4")
        constant = self.graph.add(Tensor("axes", order.shape, order.dtype, data=order.tobytes()))
        self.graph.operators.append(Operator(TRANSPOSE, (source, constant), (target,)))

    def _delegate(self, delegate: Delegate, arguments: tuple[int, ...]) -> None:
        graph = self.graph
        blob = read_blob(delegate.blob, self.method.program.named_data)
        tensors = [self._tensor(value) for value in arguments]
        slots = blob.inputs + blob.outputs
        staged = [
            (tensor, *self._stage(graph.tensors[tensor], slot, blob.scratch_bytes))
            for tensor, slot in zip(tensors, slots, strict=True)
        ]
        inputs, outputs = staged[: len(blob.inputs)], staged[len(blob.inputs) :]
        for tensor, in_scratch, is_permuted in inputs:
            if is_permuted:
                self._transpose(tensor, in_scratch, _TO_NHWC)
            else:
                graph.copy(tensor, in_scratch)
        memory = [
            graph.add_constant("command stream", blob.payload),
            graph.add_constant("constants", blob.constants),
            graph.add_memory("scratch", blob.scratch_bytes, 0),
            graph.add_memory("fast scratch", 0, None),  # its size is not stored
        ]
        graph.call_npu(memory + [entry[1] for entry in inputs], [entry[1] for entry in outputs])
        for tensor, in_scratch, is_permuted in outputs:
            if is_permuted:
                self._transpose(in_scratch, tensor, _TO_NCHW)
            else:
                graph.copy(in_scratch, tensor)

    def _stage(self, tensor: Tensor, slot: VelaIo, scratch_bytes: int) -> tuple[int, bool]:
        """Add a tensor's copy in scratch memory. Also return whether the runtime permutes it."""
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
            len(tensor.shape) == 4
            and tensor.dtype == np.int8
            and slot.shape == tuple(tensor.shape[axis] for axis in _TO_NHWC)
        )
        shape = slot.shape if is_permuted else tensor.shape
        copy = Tensor(f"{tensor.name} in scratch", shape, tensor.dtype, arena_offset=slot.offset)
        return self.graph.add(copy), is_permuted
