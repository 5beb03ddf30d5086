"""The transfers that one kernel, or one chain of them, makes for a part of its work."""

from npusim.arch.spec import NpuSpec
from npusim.arch.timing import TimingRules
from npusim.program.operands import BRICK_DEPTH, FeatureMap, Shape, Span
from npusim.program.operations import Kernel, OutputStage, Resize, ResizeAxis
from npusim.timing.channels import Transfer
from npusim.timing.traffic import Box, TrafficMeter, units_touched
from npusim.timing.unit_cycles import ceil_div, sums_depth

_LONGEST_NHWC_WRITE_BYTES = 64  # from Vela's cost model


class BlockTraffic:
    def __init__(self, chain: list[Kernel], spec: NpuSpec, rules: TimingRules) -> None:
        self._leader, self._last, self._spec, self._rules = chain[0], chain[-1], spec, rules
        self._meters: dict[tuple[int, int], TrafficMeter] = {}
        # Cores that sum over the depth all need the same input; others share it out.
        self._readers = 1 if sums_depth(chain[0]) else spec.cores

    def input(self, fm: FeatureMap, box: Box, pixels: int = 0, run_channels: int = 0) -> Transfer:
        """Return the read of a box. The input unit spends at least a word on each of `pixels`."""
        beats, bursts = self._meter(fm, run_channels).measure(box)
        width_bytes, beat_bytes = self._rules.input_bytes_per_cycle, self._spec.beat_bytes
        word_bytes = int(min(width_bytes, beat_bytes))
        words = pixels * ceil_div((box.back - box.front) * fm.dtype.itemsize, word_bytes)
        # Only bricks can be taken several words at a time.
        storing = words if fm.stride_brick is None else words * word_bytes / width_bytes
        cycles = max(storing, beats * beat_bytes / width_bytes) / self._readers
        return Transfer(fm.region, beats, bursts, cycles)

    def operands(self, operands: list[FeatureMap], box: Box) -> tuple[Transfer, ...]:
        """Return the reads that elementwise operations or a resize make for a block."""
        reads = [read for read in (self._operand(each, box) for each in operands) if read.beats]
        if len(reads) > 1 and self._rules.operand_buffer_bytes:  # the reads share a channel
            cycles = sum(read.least_cycles for read in reads)
            reads = [read._replace(least_cycles=cycles) for read in reads]
        return tuple(reads)

    def _operand(self, operand: FeatureMap, box: Box) -> Transfer:
        run_channels = BRICK_DEPTH if self._rules.operand_buffer_bytes else 0
        compute, is_first = self._leader.compute, operand is self._leader.ifm
        if isinstance(compute, Resize) and is_first:
            top, _ = _sampled(compute.y, box.top, box.bottom, operand.shape[0])
            columns = _sampled(compute.x, box.left, box.right, operand.shape[1])
            region, *row = self.input(
                operand, Box(top, top + 1, *columns, box.front, box.back), 0, run_channels
            )
            rows = 2 * (box.bottom - box.top)  # each output row reads two, even at an edge
            return Transfer(region, *(rows * cost for cost in row))
        # A broadcast axis has a length of 1 in every block.
        y, x, z = (box[2 * n : 2 * n + 2] if operand.shape[n] > 1 else (0, 1) for n in range(3))
        pixels = (y[1] - y[0]) * (x[1] - x[0]) if is_first else 0
        return self.input(operand, Box(*y, *x, *z), pixels, run_channels)

    def write(self, box: Box, cycles: float) -> Transfer | None:
        ofm, output = self._last.ofm, self._last.output
        if not isinstance(ofm, FeatureMap):
            return None
        if output.reorders:
            box = _as_stored(box, self._leader.shape, output)
        element_bytes = ofm.dtype.itemsize
        longest = min(BRICK_DEPTH * self._spec.cores, _LONGEST_NHWC_WRITE_BYTES // element_bytes)
        beats, bursts = self._meter(ofm, longest).measure(box)
        if ofm.stride_brick is None:  # NHWC is written one pixel at a time
            pixels = (box.bottom - box.top) * (box.right - box.left)
            words = ceil_div((box.back - box.front) * element_bytes, self._spec.beat_bytes)
            cycles = max(cycles, pixels * words)
        return Transfer(ofm.region, beats, bursts, cycles) if beats else None

    def whole(self, streams: tuple[Span, ...], burst_bytes: int) -> Transfer:
        """Return the read of all weights or scales, which is repeated at every position."""
        beats, bursts = (
            sum(units_touched(stream.offset, stream.size_bytes, unit_bytes) for stream in streams)
            for unit_bytes in (self._spec.beat_bytes, burst_bytes)
        )
        return Transfer(streams[0].region, beats, bursts)

    def _meter(self, fm: FeatureMap, run_channels: int) -> TrafficMeter:
        key = id(fm), run_channels
        if key not in self._meters:
            sizes = self._spec.beat_bytes, self._rules.burst_bytes
            self._meters[key] = TrafficMeter(fm, *sizes, run_channels)
        return self._meters[key]


def part_of(whole: Transfer | None, share: float) -> Transfer | None:
    if not whole or not whole.beats:
        return None
    return Transfer(whole.region, share * whole.beats, share * whole.bursts)


def _as_stored(box: Box, shape: Shape, output: OutputStage) -> Box:
    ranges = [box[0:2], box[2:4], box[4:6]]
    if (axis := output.reversed_axis) is not None:
        ranges[axis] = shape[axis] - ranges[axis][1], shape[axis] - ranges[axis][0]
    y, x, z = output.axes
    return Box(*ranges[y], *ranges[x], *ranges[z])


def _sampled(axis: ResizeAxis, start: int, stop: int, inputs: int) -> tuple[int, int]:
    first, last = ((i * axis.step + axis.offset) // axis.unit for i in (start, stop - 1))
    return min(max(first, 0), inputs - 1), min(max(last + 2, 1), inputs)
