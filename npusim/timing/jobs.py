"""Cut one kernel, or one chain of them, into blocks and jobs with their transfers.

Blocks go depth first, then across, then down, and are clipped at the edges. A job is one block,
one slice of the input's depth and one sub-kernel. Nothing here depends on the platform.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

from npusim.arch.spec import NpuSpec
from npusim.arch.timing import TimingRules
from npusim.program.operands import FeatureMap, Shape
from npusim.program.operations import Axis, Convolution, Kernel, Pooling, Upscale, Window
from npusim.timing import unit_cycles
from npusim.timing.block_traffic import BlockTraffic, part_of
from npusim.timing.channels import Transfer
from npusim.timing.traffic import Box
from npusim.timing.unit_cycles import ceil_div, round_up, sums_depth

Range: TypeAlias = tuple[int, int]  # half open


class Computation(NamedTuple):
    """What the MAC array and the weight decoder do for one job."""

    mac_cycles: float = 0
    decode_cycles: float = 0
    weights: Transfer | None = None
    first_share: float = 1  # the output unit can start after this share of the job
    delivery_cycles: float = 0  # the part of decoding that the PMU counts as active


class BlockJob(NamedTuple):
    inputs: tuple[Transfer, ...] = ()
    buffer_bytes: float = 0  # how much of the input buffer its transfers fill
    work: Computation = Computation()


class Block(NamedTuple):
    jobs: list[BlockJob]
    scales: Transfer | None
    operands: tuple[Transfer, ...]  # streamed straight to the output unit
    output_cycles: float
    write: Transfer | None


class _Subkernel(NamedTuple):
    taps: int
    rows: Range  # the input rows that it reads at one position, after upscaling
    columns: Range


def count_jobs(kernel: Kernel) -> int:
    blocks = prod(map(ceil_div, kernel.shape, kernel.blocking.block))
    if not isinstance(kernel.compute, Convolution | Pooling):
        return blocks
    window = kernel.compute.window
    return blocks * len(_slices(kernel)) * len(window.y.subkernels()) * len(window.x.subkernels())


def cut_blocks(chain: list[Kernel], spec: NpuSpec, rules: TimingRules) -> Iterator[Block]:
    leader, traffic = chain[0], BlockTraffic(chain, spec, rules)
    operands = [operand for link in chain for operand in (link.ifm, link.ifm2)]
    macs = None
    if isinstance(leader.compute, Convolution | Pooling):
        macs = _MacJobs(leader, leader.compute.window, traffic, spec, rules)
        del operands[: 2 if macs.matrix else 1]
    streamed = [operand for operand in operands if isinstance(operand, FeatureMap)]
    records = leader.output.records if leader.ofm else None
    scales = traffic.whole(records.streams, rules.short_burst_bytes) if records else None
    rate = unit_cycles.output_cycles_per_element(chain, rules)
    rows, columns, depths = map(_cut, leader.shape, leader.blocking.block)
    depth_scales = [part_of(scales, (back - front) / leader.shape[2]) for front, back in depths]
    for y, x in product(rows, columns):
        all_jobs = macs.at(y, x, depths) if macs else None
        for z, its_scales in zip(depths, depth_scales, strict=True):
            box, shape = Box(*y, *x, *z), (y[1] - y[0], x[1] - x[0], z[1] - z[0])
            reads = traffic.operands(streamed, box) if streamed else ()
            if all_jobs:
                jobs = next(all_jobs)
            elif rules.operand_buffer_bytes:
                jobs = [BlockJob()]
            else:
                jobs, reads = [BlockJob(reads)], ()
            cycles = rate * unit_cycles.output_elements(leader, shape, spec, rules)
            yield Block(jobs, its_scales, reads, cycles, traffic.write(box, cycles))


class _MacJobs:
    """The jobs of a convolution or a pool. Most are alike, so each kind is worked out once."""

    def __init__(
        self,
        kernel: Kernel,
        window: Window,
        traffic: BlockTraffic,
        spec: NpuSpec,
        rules: TimingRules,
    ) -> None:
        self._kernel, self._window, self._traffic = kernel, window, traffic
        self._spec, self._rules = spec, rules
        self._sums_depth = sums_depth(kernel)
        self._tiles = rules.input_tiles[kernel.blocking.microblock[:2] == (1, 4)]
        self._rows = cache(partial(_reaches, window.y, kernel.shape[0]))
        self._columns = cache(partial(_reaches, window.x, kernel.shape[1]))
        self._slices = _slices(kernel)
        self._works: dict[tuple[Shape, int, int], Computation] = {}
        self._weights = self.matrix = self._stream = None
        if isinstance(kernel.compute, Convolution):
            self._weights = kernel.compute.weights
            if self._weights:
                self._stream = traffic.whole(self._weights.streams, rules.burst_bytes)
                self._all_slots = self._count_slots()
            elif isinstance(kernel.ifm2, FeatureMap):
                self.matrix = kernel.ifm2

    def at(self, y: Range, x: Range, depths: list[Range]) -> Iterator[list[BlockJob]]:
        """Yield the jobs of each block at one position, in order of depth."""
        subkernels = list(self._subkernels(y, x))
        shapes = ((y[1] - y[0], x[1] - x[0], back - front) for front, back in depths)
        if not self._sums_depth:
            for z, shape in zip(depths, shapes, strict=True):
                yield [self._job(shape, z, subkernel) for subkernel in subkernels]
            return
        known: dict[
            tuple[Shape, bool, tuple[Range, ...]], tuple[list[BlockJob], tuple[Range, ...]]
        ] = {}
        kept: tuple[Range, ...] = ()
        for number, shape in enumerate(shapes):
            key = shape, self._kernel.blocking.serpentine and number % 2 == 1, kept
            if key not in known:
                known[key] = self._through_slices(subkernels, *key)
            jobs, kept = known[key]
            yield self._with_matrix(jobs, depths[number], key[1]) if self.matrix else jobs

    def _through_slices(
        self, subkernels: list[_Subkernel], shape: Shape, backwards: bool, kept: tuple[Range, ...]
    ) -> tuple[list[BlockJob], tuple[Range, ...]]:
        """Return a block's jobs, and the slices that are still in the input buffer after them."""
        jobs, rules = [], self._rules
        for channels in self._slices[:: -1 if backwards else 1]:
            reading = [self._job(shape, channels, subkernel) for subkernel in subkernels]
            jobs += [BlockJob(work=reading[0].work)] if channels in kept else reading
            if len(reading) == 1:
                fitting = rules.input_buffer_bytes / max(reading[0].buffer_bytes, 1)
                others = (other for other in kept if other != channels)
                kept = (channels, *others)[: int(min(rules.input_kept_slices, fitting))]
        return jobs, kept

    def _with_matrix(self, jobs: list[BlockJob], z: Range, backwards: bool) -> list[BlockJob]:
        """Add the reads of IFM2, from which a matrix multiply takes its weights."""
        assert self.matrix
        slices = self._slices[:: -1 if backwards else 1]
        reads = [self._traffic.input(self.matrix, Box(0, 1, *z, *each)) for each in slices]
        first_jobs = range(0, len(jobs), len(jobs) // len(slices))  # of each slice
        jobs = list(jobs)
        for number, read in zip(first_jobs, reads, strict=True):
            work = jobs[number].work._replace(weights=read if read.beats else None)
            jobs[number] = jobs[number]._replace(work=work)
        return jobs

    def _subkernels(self, y: Range, x: Range) -> Iterator[_Subkernel]:
        for taps_x, columns in self._columns(x):
            read_to = 0
            for taps_y, (top, bottom) in self._rows(y):
                yield _Subkernel(taps_y * taps_x, (max(top, read_to), bottom), columns)
                read_to = bottom if self._rules.shares_subkernel_rows else 0

    def _job(self, shape: Shape, channels: Range, subkernel: _Subkernel) -> BlockJob:
        taps, rows, columns = subkernel
        depth, ifm = channels[1] - channels[0], self._kernel.ifm
        work = self._works.get((shape, depth, taps)) or self._work(shape, depth, taps)
        height, width = rows[1] - rows[0], columns[1] - columns[0]
        if not isinstance(ifm, FeatureMap) or height <= 0 or width <= 0:  # all padding
            return BlockJob(work=work)
        if self._window.upscale is not Upscale.NONE:
            rows, columns = _halved(rows), _halved(columns)
        read = self._traffic.input(ifm, Box(*rows, *columns, *channels), height * width)
        stored_depth = self._kernel.blocking.slice_depth if self._sums_depth else depth
        size_bytes = self._buffer_bytes(height, width, stored_depth * ifm.dtype.itemsize)
        return BlockJob((read,) if read.beats else (), size_bytes, work)

    def _buffer_bytes(self, height: int, width: int, pixel_bytes: int) -> float:
        tile_height, tile_width = self._tiles[(pixel_bytes > 16) + (pixel_bytes > 32)]
        size_bytes = round_up(height, tile_height) * round_up(width, tile_width) * pixel_bytes
        if self._rules.streams_microblocks and not self._sums_depth:
            # Rows are freed as they are used, so there is always room for the next job's input.
            return min(size_bytes, self._rules.input_buffer_bytes / 2)
        return size_bytes

    def _work(self, shape: Shape, depth: int, taps: int) -> Computation:
        kernel, rules = self._kernel, self._rules
        cycles = unit_cycles.mac_cycles(kernel, shape, depth, taps, self._spec)
        share = 1 / self._parts(shape)
        work = Computation(cycles, first_share=share)
        if self._weights:
            slots = unit_cycles.weight_slots(kernel, shape[2], depth, taps, self._spec)
            read = part_of(self._stream, slots / self._all_slots)
            size_bytes = read.beats * self._spec.beat_bytes if read else 0
            decoding = unit_cycles.decode_cycles(self._weights, slots, size_bytes, rules)
            delivery = unit_cycles.delivery_cycles(self._weights, slots, rules)
            work = Computation(cycles, decoding, read, share, delivery)
        self._works[shape, depth, taps] = work
        return work

    def _parts(self, shape: Shape) -> int:
        """Count the parts in which a block's results are handed on to the output unit."""
        kernel, rules = self._kernel, self._rules
        if not rules.streams_microblocks:
            return 1
        strips = ceil_div(shape[0], unit_cycles.microblock_area(kernel)[0])
        if self._weights and self._weights.fast_format and not rules.streams_fast_channels:
            return strips
        return strips * ceil_div(shape[2], kernel.blocking.microblock[2])

    def _count_slots(self) -> int:
        """Count the weights that all the jobs at one position consume, padding included."""
        kernel, window = self._kernel, self._window
        depths, slices = (
            Counter(back - front for front, back in ranges)
            for ranges in (_cut(kernel.shape[2], kernel.blocking.block[2]), self._slices)
        )
        subkernels = Counter(
            len(y) * len(x) for y, x in product(window.y.subkernels(), window.x.subkernels())
        )
        return sum(
            depths[depth]
            * slices[channels]
            * subkernels[taps]
            * unit_cycles.weight_slots(kernel, depth, channels, taps, self._spec)
            for depth, channels, taps in product(depths, slices, subkernels)
        )


def _cut(size: int, step: int) -> list[Range]:
    return [(start, min(start + step, size)) for start in range(0, size, step)]


def _slices(kernel: Kernel) -> list[Range]:
    """Cut the input's depth into slices. A kernel that does not sum over it has just one."""
    if sums_depth(kernel) and kernel.ifm:
        return _cut(kernel.ifm.shape[2], kernel.blocking.slice_depth)
    return [(0, 1)]


def _reaches(axis: Axis, all_outputs: int, outputs: Range) -> list[tuple[int, Range]]:
    """Return how many taps each sub-kernel has along an axis, and the inputs that it reads."""
    return [(len(taps), _reach(axis, taps, outputs, all_outputs)) for taps in axis.subkernels()]


def _reach(axis: Axis, taps: range, outputs: Range, all_outputs: int) -> Range:
    """Return the range of inputs that some taps of some outputs read, without the padding."""
    first = outputs[0] * axis.stride + taps[0] * axis.dilation - axis.pad_before
    last = (outputs[1] - 1) * axis.stride + taps[-1] * axis.dilation - axis.pad_before
    return max(first, 0), min(last + 1, axis.input_size(all_outputs))


def _halved(span: Range) -> Range:
    return span[0] // 2, ceil_div(span[1], 2)
