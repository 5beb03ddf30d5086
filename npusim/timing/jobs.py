"""Cut one kernel, or one chain of them, into blocks and jobs with their transfers.

Blocks go depth first, then across, then down, and are clipped at the edges. A job is one block,
one slice of the input's depth and one sub-kernel. Nothing here depends on the platform.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from math import inf, prod
from typing import NamedTuple

from npusim.arch.spec import NpuSpec
from npusim.arch.timing import TimingRules
from npusim.program.operands import BRICK_DEPTH, FeatureMap, Shape, Span
from npusim.program.operations import (
    Axis,
    Convolution,
    Kernel,
    Pooling,
    Resize,
    ResizeAxis,
    Upscale,
    Window,
)
from npusim.timing import unit_cycles
from npusim.timing.traffic import Box, TrafficMeter, units_touched
from npusim.timing.unit_cycles import ceil_div, sums_depth

_LONGEST_NHWC_WRITE_BYTES = 64  # from Vela's cost model


class Transfer(NamedTuple):
    region: int
    beats: float
    bursts: float
    least_cycles: float = 0  # the unit at the NPU's end is no faster than this


class Job(NamedTuple):
    inputs: tuple[Transfer, ...]
    buffer_bytes: int = 0  # of the input buffer that its transfers fill
    mac_cycles: float = 0
    decode_cycles: float = 0
    weights: Transfer | None = None


class Block(NamedTuple):
    jobs: list[Job]
    scales: Transfer | None
    operands: tuple[Transfer, ...]  # streamed straight to the output unit
    output_cycles: float
    write: Transfer | None


def count_jobs(kernel: Kernel) -> int:
    blocks = prod(map(ceil_div, kernel.shape, kernel.blocking.block))
    if not isinstance(kernel.compute, Convolution | Pooling) or kernel.ifm is None:
        return blocks
    window, blocking = kernel.compute.window, kernel.blocking
    slices = ceil_div(kernel.ifm.shape[2], blocking.slice_depth) if sums_depth(kernel) else 1
    return blocks * slices * len(window.y.subkernels()) * len(window.x.subkernels())


class BlockCutter:
    def __init__(self, chain: list[Kernel], spec: NpuSpec, rules: TimingRules) -> None:
        self._chain, self._spec, self._rules = chain, spec, rules
        self._kernel = kernel = chain[0]
        compute = kernel.compute
        self._window = compute.window if isinstance(compute, Convolution | Pooling) else None
        self._weights = compute.weights if isinstance(compute, Convolution) else None
        self._sums_depth = sums_depth(kernel)
        self._multiplies_matrices = isinstance(compute, Convolution) and not self._weights
        self._meters: dict[tuple[int, int], TrafficMeter] = {}
        # Most blocks are alike.
        self._work = cache(self._job_work)
        self._output_cycles = cache(
            lambda block: unit_cycles.output_cycles(chain, block, spec, rules)
        )
        operands = [operand for link in chain for operand in (link.ifm, link.ifm2)]
        read_by_macs = 0 if self._window is None else 1 + self._multiplies_matrices
        self._operands = [each for each in operands[read_by_macs:] if isinstance(each, FeatureMap)]
        self._all_slots = self._count_slots() if self._weights else 0

    def blocks(self) -> Iterator[Block]:
        rows, columns, channels = map(_cut, self._kernel.shape, self._kernel.blocking.block)
        for y, x in product(rows, columns):
            kept: list[tuple[int, int]] = []
            for number, z in enumerate(channels):
                box = Box(*y, *x, *z)
                shape = box.bottom - box.top, box.right - box.left, box.back - box.front
                jobs = list(self._mac_jobs(box, shape, number, kept)) if self._window else []
                operands = tuple(self._operand(each, box) for each in self._operands)
                if not self._rules.operand_buffer_bytes:
                    jobs, operands = jobs or [Job(operands)], ()
                cycles = self._output_cycles(shape)
                write = self._write(box, cycles)
                yield Block(jobs or [Job(())], self._scales(shape[2]), operands, cycles, write)

    def _slices(self, channels: tuple[int, int]) -> list[tuple[int, int]]:
        if self._sums_depth and self._kernel.ifm:
            return _cut(self._kernel.ifm.shape[2], self._kernel.blocking.slice_depth)
        return [channels]

    def _mac_jobs(
        self, box: Box, shape: Shape, number: int, kept: list[tuple[int, int]]
    ) -> Iterator[Job]:
        assert self._window
        windows = list(self._subkernel_windows(self._window, box))
        slices = self._slices((box.front, box.back))
        if number % 2 and self._kernel.blocking.serpentine:
            slices.reverse()
        for channels in slices:
            depth = channels[1] - channels[0]
            for taps, rows, columns in windows:
                inputs, size_bytes = self._input(rows, columns, channels)
                if (
                    self._sums_depth
                    and len(windows) == 1
                    and self._keep(kept, channels, size_bytes)
                ):
                    inputs = ()
                if self._multiplies_matrices and isinstance(self._kernel.ifm2, FeatureMap):
                    matrix = Box(0, 1, box.front, box.back, *channels)
                    inputs += (self._transfer(self._kernel.ifm2, matrix),)
                yield Job(inputs, size_bytes if inputs else 0, *self._work(shape, depth, taps))

    def _subkernel_windows(
        self, window: Window, box: Box
    ) -> Iterator[tuple[int, tuple[int, int], tuple[int, int]]]:
        """For each sub-kernel, its taps and the rows and columns that it reads, upscaled."""
        height, width, _ = self._kernel.shape
        for taps_x in window.x.subkernels():
            columns, read_to = _reach(window.x, taps_x, box.left, box.right, width), 0
            for taps_y in window.y.subkernels():
                top, bottom = _reach(window.y, taps_y, box.top, box.bottom, height)
                yield len(taps_y) * len(taps_x), (max(top, read_to), bottom), columns
                read_to = bottom if self._rules.shares_subkernel_rows else 0

    def _input(
        self, rows: tuple[int, int], columns: tuple[int, int], channels: tuple[int, int]
    ) -> tuple[tuple[Transfer, ...], int]:
        ifm = self._kernel.ifm
        pixels = max(0, rows[1] - rows[0]) * max(0, columns[1] - columns[0])
        if not isinstance(ifm, FeatureMap) or not pixels:
            return (), 0
        if self._window and self._window.upscale is not Upscale.NONE:
            rows, columns = _halved(rows), _halved(columns)
        transfer = self._transfer(ifm, Box(*rows, *columns, *channels), pixels=pixels)
        depth = self._kernel.blocking.slice_depth if self._sums_depth else channels[1] - channels[0]
        return (transfer,), pixels * depth * ifm.dtype.itemsize

    def _keep(self, kept: list[tuple[int, int]], channels: tuple[int, int], size: int) -> bool:
        """Whether a slice is still in the input buffer, where the latest few stay."""
        room = min(self._rules.input_kept_slices, self._rules.input_buffer_bytes / max(size, 1))
        is_kept = channels in kept
        if is_kept:
            kept.remove(channels)
        kept.insert(0, channels)
        del kept[int(room) :]
        return is_kept

    def _job_work(
        self, shape: Shape, depth: int, taps: int
    ) -> tuple[float, float, Transfer | None]:
        cycles, slots = unit_cycles.mac_job(
            self._kernel, shape, depth, taps, self._spec, self._rules
        )
        if not self._weights:
            return cycles, 0, None
        transfer = self._share(self._weights.streams, slots / self._all_slots)
        size_bytes = transfer.beats * self._spec.beat_bytes if transfer else 0
        return (
            cycles,
            unit_cycles.decode_cycles(self._weights, slots, size_bytes, self._rules),
            transfer,
        )

    def _count_slots(self) -> int:
        """The weights of all jobs at one position. They are read again at every position."""
        assert self._window
        kernel, window = self._kernel, self._window
        subkernels = [len(y) * len(x) for y in window.y.subkernels() for x in window.x.subkernels()]

        @cache
        def slots(depth: int, slice_depth: int, taps: int) -> int:
            block = 1, 1, depth
            return unit_cycles.mac_job(kernel, block, slice_depth, taps, self._spec, self._rules)[1]

        return sum(
            slots(block[1] - block[0], back - front, taps)
            for block in _cut(kernel.shape[2], kernel.blocking.block[2])
            for front, back in self._slices(block)
            for taps in subkernels
        )

    def _scales(self, depth: int) -> Transfer | None:
        records = self._kernel.output.records if self._kernel.ofm else None
        return self._share(records.streams, depth / self._kernel.shape[2]) if records else None

    def _share(self, streams: tuple[Span, ...], share: float) -> Transfer | None:
        beat_bytes = self._spec.beat_bytes
        beats = share * sum(units_touched(s.offset, s.size_bytes, beat_bytes) for s in streams)
        bursts = beats * beat_bytes / self._rules.burst_bytes
        return Transfer(streams[0].region, beats, bursts) if beats else None

    def _operand(self, operand: FeatureMap, box: Box) -> Transfer:
        compute = self._kernel.compute
        if isinstance(compute, Resize) and operand is self._kernel.ifm:
            rows = _sampled(compute.y, box.top, box.bottom, operand.shape[0])
            columns = _sampled(compute.x, box.left, box.right, operand.shape[1])
            box = Box(*rows, *columns, box.front, box.back)
        else:  # a broadcast axis is one long in every block
            ranges = [box[2 * n : 2 * n + 2] if operand.shape[n] > 1 else (0, 1) for n in range(3)]
            box = Box(*ranges[0], *ranges[1], *ranges[2])
        is_first = operand is self._kernel.ifm
        pixels = (box.bottom - box.top) * (box.right - box.left) if is_first else 0
        run_channels = BRICK_DEPTH if self._rules.operand_buffer_bytes else 0
        return self._transfer(operand, box, run_channels, pixels)

    def _transfer(
        self, fm: FeatureMap, box: Box, run_channels: int = 0, pixels: int = 0
    ) -> Transfer:
        beats, bursts = self._measure(fm, box, run_channels)
        width_bytes = self._rules.input_bytes_per_cycle
        if width_bytes == inf:
            return Transfer(fm.region, beats, bursts)
        words = pixels * -(-(box.back - box.front) * fm.dtype.itemsize // width_bytes)
        cycles = max(words, beats * self._spec.beat_bytes / width_bytes)
        # Cores that sum over the depth all need the same input; others share it out.
        return Transfer(
            fm.region, beats, bursts, cycles / (1 if self._sums_depth else self._spec.cores)
        )

    def _write(self, box: Box, cycles: float) -> Transfer | None:
        ofm, output = self._chain[-1].ofm, self._chain[-1].output
        if not isinstance(ofm, FeatureMap):
            return None
        ranges = [(box[2 * n], box[2 * n + 1]) for n in range(3)]
        if (axis := output.reversed_axis) is not None:
            size = self._kernel.shape[axis]
            ranges[axis] = size - ranges[axis][1], size - ranges[axis][0]
        rows, columns, channels = (ranges[axis] for axis in output.axes)
        longest = _LONGEST_NHWC_WRITE_BYTES // ofm.dtype.itemsize
        run_channels = min(BRICK_DEPTH * self._spec.cores, longest)
        beats, bursts = self._measure(ofm, Box(*rows, *columns, *channels), run_channels)
        return Transfer(ofm.region, beats, bursts, cycles) if beats else None

    def _measure(self, fm: FeatureMap, box: Box, run_channels: int) -> tuple[int, int]:
        key = id(fm), run_channels
        if key not in self._meters:
            sizes = self._spec.beat_bytes, self._rules.burst_bytes
            self._meters[key] = TrafficMeter(fm, *sizes, run_channels)
        return self._meters[key].measure(box)


def _cut(size: int, step: int) -> list[tuple[int, int]]:
    return [(start, min(start + step, size)) for start in range(0, size, step)]


def _reach(axis: Axis, taps: range, start: int, stop: int, outputs: int) -> tuple[int, int]:
    """The inputs that some taps of outputs `start` to `stop` read, without the padding."""
    first = start * axis.stride + taps[0] * axis.dilation - axis.pad_before
    last = (stop - 1) * axis.stride + taps[-1] * axis.dilation - axis.pad_before
    return max(first, 0), min(last + 1, axis.input_size(outputs))


def _halved(span: tuple[int, int]) -> tuple[int, int]:
    return span[0] // 2, ceil_div(span[1], 2)


def _sampled(axis: ResizeAxis, start: int, stop: int, inputs: int) -> tuple[int, int]:
    first, last = ((i * axis.step + axis.offset) // axis.unit for i in (start, stop - 1))
    return min(max(first, 0), inputs - 1), min(max(last + 2, 1), inputs)
