"""List a stream's commands as text, and describe the operation that each `OP_` starts."""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.program.commands import decode
from npusim.program.operands import TABLE_REGION, ChainBuffer, FeatureMap, Operand, Scalar
from npusim.program.operations import (
    Branch,
    Convolution,
    Dma,
    Fault,
    Kernel,
    Operation,
    Pooling,
    Stop,
    Wait,
    Window,
)
from npusim.program.stream import Program


class Line(NamedTuple):
    offset: int
    command: str  # by Arm's name
    parameter: int
    data: int | None
    meaning: str


def disassemble(program: Program) -> Iterator[Line]:
    operations = {operation.offset: operation for operation in program.operations()}
    for offset, name, code, parameter, data in decode(program.stream, program.spec):
        if name is None:
            command = f"0x{code:04x}"
        else:
            command = f"NPU_{name}" if name.startswith("OP_") else f"NPU_SET_{name}"
        meaning = describe(operations[offset]) if offset in operations else ""
        yield Line(offset, command, parameter, data, meaning)


def describe(operation: Operation) -> str:
    match operation:
        case Kernel(compute=compute):
            window = _window(compute.window) if isinstance(compute, Convolution | Pooling) else ""
            inputs = ", ".join(_operand(each) for each in (operation.ifm, operation.ifm2) if each)
            result = _operand(operation.ofm) if operation.ofm else "accumulators"
            return f"{operation.name}{window}: {inputs} -> {result}"
        case Dma(source=source, destination=destination):
            rows = operation.index.numbers.shape[1] if operation.index else source.shape[1]
            size_bytes = source.shape[0] * rows * source.shape[2]
            return f"{size_bytes} bytes: {_place(source)} -> {_place(destination)}"
        case Wait(for_dma=for_dma, outstanding=outstanding):
            return f"until at most {outstanding} {'DMAs' if for_dma else 'kernels'} are unfinished"
        case Branch(target=target, conditional=conditional):
            return f"to {target}" + (" if the last result is not zero" if conditional else "")
        case Stop():
            return "the end"
        case Fault(reason=reason):
            return f"fault: {reason}"


def _window(window: Window) -> str:
    y, x = window.y, window.x
    text = f" {y.taps}x{x.taps}"
    text += f" stride {y.stride}x{x.stride}" if max(y.stride, x.stride) > 1 else ""
    return text + (
        f" dilation {y.dilation}x{x.dilation}" if max(y.dilation, x.dilation) > 1 else ""
    )


def _operand(operand: Operand) -> str:
    shape = f"{'x'.join(map(str, operand.shape))} {operand.dtype}"
    match operand:
        case Scalar(value=value):
            return str(value)
        case ChainBuffer(number=number):
            return f"{shape} chain {number}"
        case FeatureMap():
            return f"{shape} {_place(operand)}"


def _place(fm: FeatureMap) -> str:
    region = "table" if fm.region == TABLE_REGION else f"r{fm.region}"
    return f"{region}+0x{fm.tiles[0].base:x}" if fm.tiles else region
