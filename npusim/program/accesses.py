"""Find the memory that an operation touches, and the bus error if that memory is missing."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from npusim.arch.registers import Channel, Status
from npusim.program.operands import TABLE_REGION, FeatureMap, Span
from npusim.program.operations import Convolution, Dma, Fault, Kernel, Operation

WRITES = (Channel.OFM_WRITE, Channel.DMA_WRITE)


class Reach(NamedTuple):
    """The memory that a region's base address leads to."""

    size_bytes: int
    writable: bool


def accesses(operation: Operation) -> Iterator[tuple[Span, Channel]]:
    match operation:
        case Dma(source=source, destination=destination, index=index):
            yield from _spans(source, Channel.DMA_READ)
            yield from _spans(index.numbers if index else None, Channel.DMA_READ)
            yield from _spans(destination, Channel.DMA_WRITE)
        case Kernel():
            yield from _spans(operation.ifm, Channel.IFM_READ)
            yield from _spans(operation.ifm2, Channel.IFM_READ)
            yield from ((span, kind) for span, kind in parameters(operation) if span.size_bytes)
            yield from _spans(operation.ofm, Channel.OFM_WRITE)


def parameters(kernel: Kernel) -> Iterator[tuple[Span, Channel]]:
    """Return where a kernel's weights, scale records and lookup table lie."""
    if isinstance(kernel.compute, Convolution) and kernel.compute.weights:
        yield from ((span, Channel.WEIGHT_READ) for span in kernel.compute.weights.streams)
    if kernel.ofm and kernel.output.records:
        yield from ((span, Channel.SCALE_READ) for span in kernel.output.records.streams)
    if kernel.ofm and kernel.output.table and kernel.output.table.entries:
        yield kernel.output.table.entries, Channel.SCALE_READ


def extents(operations: Iterable[Operation]) -> list[tuple[Span, Channel]]:
    """Return one span for each region and channel, which covers all of its accesses."""
    found: dict[tuple[int, Channel], tuple[int, int]] = {}
    for operation in operations:
        for (region, offset, size_bytes), channel in accesses(operation):
            low, high = found.get((region, channel), (offset, offset))
            found[region, channel] = min(low, offset), max(high, offset + size_bytes)
    return [
        (Span(region, low, high - low), channel) for (region, channel), (low, high) in found.items()
    ]


def bus_error(operation: Operation, regions: Mapping[int, Reach]) -> Fault | None:
    for span, channel, reason in out_of_reach(accesses(operation), regions):
        return Fault(operation.offset, Status.BUS_ERROR, reason, span.region, channel)
    return None


def out_of_reach(
    wanted: Iterable[tuple[Span, Channel]], regions: Mapping[int, Reach]
) -> Iterator[tuple[Span, Channel, str]]:
    """Yield each access that would fail, with the reason."""
    for span, channel in wanted:
        size_bytes, writable = regions.get(span.region, Reach(0, True))
        where = "the lookup tables" if span.region == TABLE_REGION else f"region {span.region}"
        if span.offset < 0 or span.end > size_bytes:
            problem = f"bytes {span.offset} to {span.end} of {where}, which has {size_bytes}"
        elif channel in WRITES and not writable:
            problem = f"{where}, which the NPU cannot write"
        else:
            continue
        yield span, channel, f"{channel.name} reaches {problem}"


def _spans(operand: object, channel: Channel) -> Iterator[tuple[Span, Channel]]:
    if isinstance(operand, FeatureMap):
        yield from ((span, channel) for span in operand.spans())
