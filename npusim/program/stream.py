"""Follow a command stream from its first word to STOP, lowering each command that acts.

Registers keep their values, so what a command means depends on the path to it. The stream is
lowered in segments that end at a branch, each once for every state that it is entered with.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import TypeVar

from npusim.arch.fields import FIELDS
from npusim.arch.payload import CommandStream, PayloadError, actions
from npusim.arch.payload import OptimizerConfig as PayloadConfig
from npusim.arch.registers import Channel, Status
from npusim.arch.spec import U55, U65, U85, NpuSpec, npu_with_config
from npusim.config.limits import Limits
from npusim.errors import Unsupported
from npusim.program import lower_u55, lower_u85
from npusim.program.accesses import Reach, extents, out_of_reach
from npusim.program.commands import Command, decode
from npusim.program.operands import TABLE_REGION, Span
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
)
from npusim.program.patterns import Patterns, outermost
from npusim.program.registers import IllegalCommand, NotModelled, Registers
from npusim.progress import stage, tracked

_Work = TypeVar("_Work", Kernel, Dma)

_LOWERINGS = {U55: lower_u55, U65: lower_u55, U85: lower_u85}
_OPERATIONS_A_REPORT = 1000


@dataclass(frozen=True, eq=False)
class Segment:
    start: int
    operations: tuple[Operation, ...]  # the last, and no other, is a Branch, Stop or Fault
    registers: frozenset[tuple[str, int]]  # as the segment leaves them

    @cached_property
    def extents(self) -> list[tuple[Span, Channel]]:
        return extents(tracked("checking addresses", list(outermost(self.operations))))

    def stays_inside(self, regions: Mapping[int, Reach]) -> bool:
        return not any(out_of_reach(self.extents, regions))


class Program:
    def __init__(self, stream: bytes, spec: NpuSpec, limits: Limits) -> None:
        self.stream, self.spec, self.limits = stream, spec, limits
        self._segments: dict[tuple[int, frozenset[tuple[str, int]]], Segment] = {}
        self.entry = self._segment(0, frozenset())

    def after(self, segment: Segment, condition: bool) -> Segment | None:
        """Return the segment that runs next, given whether the last kernel's result was true."""
        branch = segment.operations[-1]
        if not isinstance(branch, Branch):
            return None
        taken = condition or not branch.conditional
        return self._segment(branch.target if taken else branch.offset + 8, segment.registers)

    def reachable(self) -> list[Segment]:
        """Return every segment that some data would run, once each."""
        found, pending = {0: self.entry}, [self.entry]
        while pending:
            segment = pending.pop()
            for following in (self.after(segment, False), self.after(segment, True)):
                if following and following.start not in found:
                    found[following.start] = following
                    pending.append(following)
        return [found[start] for start in sorted(found)]

    def operations(self) -> Sequence[Operation]:
        """Return the operations of every reachable segment, in the stream's order."""
        return self._operations

    @cached_property
    def _operations(self) -> tuple[Operation, ...]:
        by_offset = {op.offset: op for segment in self.reachable() for op in segment.operations}
        return tuple(by_offset[offset] for offset in sorted(by_offset))

    @cached_property
    def region_sizes(self) -> dict[int, int]:
        """Return how many bytes the stream reaches in each region that it uses."""
        sizes: dict[int, int] = {}
        for segment in self.reachable():
            for span, _ in segment.extents:
                if span.region != TABLE_REGION:
                    sizes[span.region] = max(sizes.get(span.region, 0), span.end)
        return sizes

    def _segment(self, start: int, registers: frozenset[tuple[str, int]]) -> Segment:
        if (start, registers) not in self._segments:
            state = Registers(FIELDS[self.spec.generation], registers)
            operations = []
            with stage("decoding bytes", len(self.stream)) as advance:
                for count, operation in enumerate(self._lower_from(start, state)):
                    operations.append(operation)
                    if not count % _OPERATIONS_A_REPORT:
                        advance(operation.offset)
            segment = Segment(start, tuple(operations), frozenset(state.items()))
            self._segments[start, registers] = segment
        return self._segments[start, registers]

    def _lower_from(self, start: int, registers: Registers) -> Iterator[Operation]:
        patterns = Patterns(registers, partial(self._first_kernel, registers))
        for command in decode(self.stream, self.spec, start):
            _, name, _, parameter, data = command
            if name and not name.startswith("OP_"):
                patterns.set(name, parameter if data is None else parameter << 32 | data)
            elif name != "OP_PMU_MASK":  # it acts only if PMCR enables it, and no driver does
                operation = self._lower(command, registers, patterns)
                yield operation
                if isinstance(operation, Branch | Stop | Fault):
                    return
        yield Stop(len(self.stream))

    def _lower(self, command: Command, registers: Registers, patterns: Patterns) -> Operation:
        offset = command.offset
        try:
            match command.name:
                case None:
                    raise IllegalCommand(f"0x{command.code:04x} is not a command")
                case "OP_IRQ":
                    raise NotModelled("OP_IRQ: an interrupt before the stream's end")
                case "OP_STOP":
                    return Stop(offset, command.parameter)
                case "OP_DMA_WAIT":
                    return Wait(offset, True, registers.option(command, "k"))
                case "OP_KERNEL_WAIT":
                    return Wait(offset, False, registers.option(command, "n"))
                case "OP_BRANCH":
                    return self._branch(command, registers)
                case "OP_DMA_START":
                    lowering = _LOWERINGS[self.spec.generation]
                    dma: Dma = lowering.lower_dma(command, registers, self.spec)
                    return self._bounded(dma)
                case _:
                    return patterns.kernel(command)
        except IllegalCommand as error:
            return Fault(offset, Status.PARSE_ERROR, str(error))
        except NotModelled as error:
            raise Unsupported(f"command stream offset {offset}: {error} is not modelled") from None

    def _first_kernel(self, registers: Registers, command: Command) -> Kernel:
        lowering = _LOWERINGS[self.spec.generation]
        kernel: Kernel = lowering.lower_kernel(command, registers, self.spec)
        return self._bounded(kernel)

    def _branch(self, command: Command, registers: Registers) -> Branch | Fault:
        target = command.data or 0
        if target % 4 or target > len(self.stream):
            return Fault(command.offset, Status.BRANCH_FAULT, f"a branch to offset {target}")
        return Branch(command.offset, target, bool(registers.option(command, "branch_cond")))

    def _bounded(self, operation: _Work) -> _Work:
        """Refuse a huge operation. With strides of zero, a damaged one could be of any size."""
        if isinstance(operation, Dma):
            elements = max(prod(operation.source.shape), prod(operation.destination.shape))
        else:
            elements = max(prod(operation.shape), prod(operation.ifm.shape) if operation.ifm else 0)
            if isinstance(operation.compute, Convolution | Pooling):
                taps = operation.compute.window.y.taps * operation.compute.window.x.taps
                elements = max(elements, prod(operation.shape) * taps // 16)
        if elements > self.limits.memory_bytes:
            what = f"command stream offset {operation.offset}: the MiB that one operation covers"
            raise self.limits.exceeded("memory_mib", what)
        return operation


class Programs(dict[tuple[bytes, NpuSpec, Limits], Program]):
    """A cache of programs, so that each stream is lowered only once."""

    def of(self, stream: bytes, spec: NpuSpec, limits: Limits) -> Program:
        if (stream, spec, limits) not in self:
            self[stream, spec, limits] = Program(stream, spec, limits)
        return self[stream, spec, limits]


def read_payload(payload: bytes) -> tuple[NpuSpec | None, bytes]:
    """Return the NPU that a payload was compiled for and its commands, as far as they are there."""
    spec, stream = None, b""
    with suppress(PayloadError):  # the driver reports it, when the model runs
        for action in actions(payload):
            match action:
                case PayloadConfig(config=config):
                    spec = npu_with_config(config)
                case CommandStream(offset=offset, size_bytes=size_bytes):
                    stream = payload[offset : offset + size_bytes]
                    break
    return spec, stream
