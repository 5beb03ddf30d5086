"""Hand-made kernels, and their timing on memories that a test describes."""

from dataclasses import replace
from math import inf

from npusim.arch.timing import timing_rules
from npusim.config.limits import Limits
from npusim.timing.port import PortTiming
from npusim.timing.schedule import COMMAND_REGION, Schedule
from npusim.timing.stream_timing import time_stream
from tests.support.streams import Stream

LATENCY = 4
FAST = PortTiming("fast", 0, 1.0, LATENCY, LATENCY, inf, inf, inf)
MICROBLOCKS = {(1, 1): 0, (1, 2): 1, (1, 4): 2, (2, 2): 3, (2, 4): 4, (4, 4): 5}
_PART_KERNEL, _GLOBAL_SCALE = 1 << 2, 1 << 8
_OUTPUT = 1 << 20


class Kernels(Stream):
    """Feature maps are dense NHWC in region 1; weights and scales are in region 0."""

    @property
    def words(self):
        return len(self.data) // 4

    def windowed(self, shape, depth, kernel, stride=1, dilation=1, dtype="int8", flags=0):
        spans = [(taps - 1) * dilation + 1 for taps in kernel]
        size = [(n - 1) * stride + span for n, span in zip(shape, spans, strict=False)]
        self.feature_map("IFM", (*size, depth), 0, dtype)
        flags |= 0b11 * (stride - 1) | 0b11000 * (dilation - 1)
        return self.set(
            KERNEL_HEIGHT_M1=spans[0] - 1, KERNEL_WIDTH_M1=spans[1] - 1, KERNEL_STRIDE=flags
        )

    def output(self, shape, block, flags=0):
        return self.feature_map("OFM", shape, _OUTPUT, flags=flags).block(block or shape)

    def pool(self, shape, kernel=(2, 2), block=None, blockdep=0):
        self.windowed(shape, shape[2], kernel).output(shape, block, _GLOBAL_SCALE)
        return self.set(BLOCKDEP=blockdep).op("POOL")

    def conv(
        self,
        shape,
        depth=None,
        kernel=(1, 1),
        block=None,
        weight_bytes=64,
        scale_bytes=16,
        part_kernel=False,
        **window,
    ):
        """Depthwise, unless the input has a `depth` of its own."""
        self.windowed(shape, depth or shape[2], kernel, flags=_PART_KERNEL * part_kernel, **window)
        self.output(shape, block).set(WEIGHT_LENGTH=weight_bytes, SCALE_LENGTH=scale_bytes)
        return self.op("CONV" if depth else "DEPTHWISE")

    def add(self, shape, block=None, ofm_flags=0, ifm_flags=0):
        self.feature_map("IFM", shape, 0, flags=ifm_flags).feature_map("IFM2", shape, 1 << 16)
        return self.output(shape, block, _GLOBAL_SCALE | ofm_flags).op("ELEMENTWISE", 1)

    def microblock(self, height, width):
        """U85 only."""
        return self.set(ACC_FORMAT=MICROBLOCKS[height, width] << 8)

    def timing(self, arena=FAST, constants=None, block_jobs=100_000, **rules):
        """Ends the stream. `rules` are changes to the NPU's own."""
        constants = constants or replace(FAST, memory="constants", axi_port=1)
        program, changed = self.stop().program(), replace(timing_rules(self.spec), **rules)
        self.data = self.data[:-4]
        schedule = Schedule([program.entry], self.spec, changed, Limits(block_jobs=block_jobs))
        commands = replace(FAST, memory="commands", axi_port=1)
        return time_stream(schedule, {0: constants, 1: arena, COMMAND_REGION: commands})

    def cycles(self, *memories, **rules):
        return self.timing(*memories, **rules).active_cycles


def random_kernels(random, npu):
    """A few operations of every kind, with odd shapes and blocks."""
    stream = Kernels(npu)
    if "u85" in npu:
        stream.microblock(*random.choice([(1, 2), (1, 4), (2, 2)]))
    for _ in range(random.randint(1, 4)):
        shape = random.randint(1, 12), random.randint(1, 12), random.randint(1, 48)
        block = 2 * random.randint(1, 4), 4 * random.randint(1, 3), 16 * random.randint(1, 2)
        kernel = random.choice([(1, 1), (3, 3), (1, 7), (10, 2)])
        stream.set(BLOCKDEP=random.randint(0, 3))
        match random.randrange(5):
            case 0:
                stream.pool(shape, kernel, block, random.randint(0, 3))
            case 1:
                stream.add(shape, block)
            case 2:
                stream.dma((0, 0), (1, 0), 16 * random.randint(1, 400))
                stream.op("DMA_WAIT", random.randint(0, 1))
            case _:
                stream.conv(
                    shape,
                    random.choice([None, 3, 40, 130]),
                    kernel,
                    block,
                    weight_bytes=16 * random.randint(1, 600),
                    scale_bytes=16 * random.randint(1, 30),
                    part_kernel=random.random() < 0.5,
                    stride=random.randint(1, 2),
                )
    return stream
