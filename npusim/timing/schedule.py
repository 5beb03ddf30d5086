"""Lay a path through a stream out as each unit's list of work, with what each item waits for.

A schedule does not depend on the platform, so one serves every re-timing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from npusim.arch.spec import NpuSpec
from npusim.arch.timing import TimingRules
from npusim.config.limits import Limits
from npusim.program.operands import TABLE_REGION, ChainBuffer, FeatureMap
from npusim.program.operations import Branch, Convolution, Dma, Kernel, Pooling, Wait
from npusim.program.stream import Segment
from npusim.timing.jobs import Block, BlockCutter, Job, Transfer, count_jobs
from npusim.timing.traffic import units_touched

COMMAND_REGION = TABLE_REGION + 1  # where QBASE points
NOTHING = -1  # in place of the number of an item to wait for
COMMANDS, WEIGHTS, SCALES = "commands", "weights", "scales"


class Action(NamedTuple):
    """What the sequencer does once it has parsed some words."""

    words: int
    after_kernel: int = NOTHING  # waits until this kernel has finished
    after_dma: int = NOTHING
    issues: type[Kernel] | type[Dma] | None = None


class Fetch(NamedTuple):
    transfer: Transfer
    kernel: int = NOTHING  # must have been issued
    after_block: int = NOTHING  # must be complete


class ScheduledJob(NamedTuple):
    job: Job
    kernel: int
    uses_macs: bool
    after_block: int  # must be complete before the input is read
    after_job: int  # must have left the MACs, to make room for the input
    after_output: int  # this block must have left the output unit, to make room for the input
    accumulators_of: int  # the same, to make room in the accumulators


class ScheduledBlock(NamedTuple):
    block: Block
    last_job: int
    feeds: tuple[str, ...]  # the fetchers whose next item it consumes
    ends_kernel: bool


@dataclass
class Demand:
    """What one kernel, chain or DMA asks of each unit."""

    operations: Sequence[Kernel | Dma]
    mac_cycles: float = 0
    decode_cycles: float = 0
    output_cycles: float = 0
    # How often each transfer occurs, by the unit that makes it.
    transfers: defaultdict[str, Counter[Transfer]] = field(
        default_factory=lambda: defaultdict(Counter)
    )


class Schedule:
    def __init__(self, path: Iterable[Segment], spec: NpuSpec, rules: TimingRules, limits: Limits):
        self.spec, self.rules, self._limits = spec, rules, limits
        self.actions: list[Action] = []
        self.fetches: defaultdict[str, list[Fetch]] = defaultdict(list)
        self.dmas: list[tuple[Transfer, Transfer | None]] = []
        self.jobs: list[ScheduledJob] = []
        self.blocks: list[ScheduledBlock] = []
        self.demands: list[Demand] = []  # in the stream's order
        self.kernels = 0
        self.command_beats = 0
        self._chain: list[Kernel] = []
        self._layout: tuple[int, ...] | None = None
        self._mac_blocks: list[int] = []
        self._block_of_job: list[int] = []
        self._oldest_buffered, self._buffered_bytes = 0, 0
        for segment in path:
            self._add_segment(segment)

    def _add_segment(self, segment: Segment) -> None:
        position, beat_bytes = segment.start, self.spec.beat_bytes
        for operation in segment.operations:
            end = operation.offset + (8 if isinstance(operation, Branch) else 4)
            words = max(1, (end - position) // 4)
            beats, position = 4 * words / beat_bytes, end
            bursts = 4 * words / self.rules.burst_bytes
            self.fetches[COMMANDS].append(Fetch(Transfer(COMMAND_REGION, beats, bursts)))
            match operation:
                case Kernel():
                    self.actions.append(self._add_kernel(operation, words))
                case Dma():
                    self.actions.append(self._add_dma(operation, words))
                case Wait(for_dma=True, outstanding=outstanding):
                    self.actions.append(Action(words, after_dma=len(self.dmas) - 1 - outstanding))
                case Wait(outstanding=outstanding):
                    self.actions.append(Action(words, self.kernels - 1 - outstanding))
                case _:  # a branch needs the last result, and the end needs everything
                    self.actions.append(Action(words, self.kernels - 1, len(self.dmas) - 1))
        self.command_beats += units_touched(segment.start, position - segment.start, beat_bytes)

    def _add_dma(self, dma: Dma, words: int) -> Action:
        planes, rows, length = (
            dma.index.numbers.shape[:2] if dma.index else dma.source.shape[:2]
        ) + dma.source.shape[2:]

        def transfer(end: FeatureMap) -> Transfer:
            address = end.tiles[0].base if end.tiles else 0
            beats = planes * rows * units_touched(address, length, self.spec.beat_bytes)
            full_bursts = beats * self.spec.beat_bytes / self.rules.burst_bytes
            return Transfer(
                end.region, beats, max(full_bursts, planes * rows) if rows > 1 else full_bursts
            )

        read, write = transfer(dma.source), transfer(dma.destination)
        if dma.index:
            index_beats = units_touched(0, 4 * prod(dma.index.numbers.shape), self.spec.beat_bytes)
            read = read._replace(beats=read.beats + index_beats)
        demand = Demand([dma])
        demand.transfers["dma read"][read] += 1
        if write.region != TABLE_REGION:
            demand.transfers["dma write"][write] += 1
        self.demands.append(demand)
        self.dmas.append((read, None if write.region == TABLE_REGION else write))
        return Action(words, after_dma=len(self.dmas) - 1 - self.rules.dmas_in_flight, issues=Dma)

    def _add_kernel(self, kernel: Kernel, words: int) -> Action:
        self._chain.append(kernel)
        if isinstance(kernel.ofm, ChainBuffer):  # a chain is issued whole, at its last link
            return Action(words)
        chain, self._chain = self._chain, []
        if len(self.jobs) + count_jobs(chain[0]) > self._limits.block_jobs:
            raise self._limits.exceeded("block_jobs", "the block jobs of the command stream")
        self._add_chain(chain)
        self.kernels += 1
        return Action(words, self.kernels - 1 - self.rules.kernels_in_flight, issues=Kernel)

    def _add_chain(self, chain: list[Kernel]) -> None:
        demand, leader = Demand(chain), chain[0]
        self.demands.append(demand)
        uses_macs = isinstance(leader.compute, Convolution | Pooling)
        blockdep = min(link.blocking.blockdep for link in chain)
        if self._layout not in (None, leader.blocking.buffer_layout):
            blockdep = 0
        self._layout = leader.blocking.buffer_layout
        first_job, first_block = len(self.jobs), len(self.blocks)

        def dependency(number: int) -> int:
            """Each of the first jobs may read one more block of the kernels before."""
            return first_block - 1 - blockdep + number if number <= blockdep else NOTHING

        for block in BlockCutter(chain, self.spec, self.rules).blocks():
            accumulators_of = NOTHING
            if uses_macs:
                self._mac_blocks.append(len(self.blocks))
                if len(self._mac_blocks) > self.rules.accumulator_blocks:
                    accumulators_of = self._mac_blocks[-1 - self.rules.accumulator_blocks]
            for job in block.jobs:
                after_block = dependency(len(self.jobs) - first_job)
                room = self._room_for(job)
                self.jobs.append(
                    ScheduledJob(job, self.kernels, uses_macs, after_block, *room, accumulators_of)
                )
                self._block_of_job.append(len(self.blocks))
                self._demand_job(demand, job)
                accumulators_of = NOTHING
            feeds = self._feed(demand, block, dependency(len(self.blocks) - first_block))
            self.blocks.append(ScheduledBlock(block, len(self.jobs) - 1, feeds, False))
        self.blocks[-1] = self.blocks[-1]._replace(ends_kernel=True)

    def _room_for(self, job: Job) -> tuple[int, int]:
        """The job that must leave the MACs, or block the output unit, before `job` is read."""
        self._buffered_bytes += job.buffer_bytes
        while self._oldest_buffered < len(self.jobs) and (
            self._buffered_bytes > self.rules.input_buffer_bytes
            or len(self.jobs) - self._oldest_buffered >= self.rules.input_jobs_ahead
        ):
            self._buffered_bytes -= self.jobs[self._oldest_buffered].job.buffer_bytes
            self._oldest_buffered += 1
        leaving = self._oldest_buffered - 1
        if leaving >= 0 and not self.jobs[leaving].uses_macs and self.jobs[leaving].job.inputs:
            return NOTHING, self._block_of_job[leaving]
        return leaving, NOTHING

    def _demand_job(self, demand: Demand, job: Job) -> None:
        demand.mac_cycles += job.mac_cycles
        demand.decode_cycles += job.decode_cycles
        for transfer in job.inputs:
            demand.transfers["input"][transfer] += 1
        if job.weights:
            demand.transfers[WEIGHTS][job.weights] += 1
            self.fetches[WEIGHTS].append(Fetch(job.weights, self.kernels))

    def _feed(self, demand: Demand, block: Block, after_block: int) -> tuple[str, ...]:
        fetches = {
            f"operand {number}": Fetch(transfer, self.kernels, after_block)
            for number, transfer in enumerate(block.operands)
        }
        if block.scales:
            fetches[SCALES] = Fetch(block.scales, self.kernels)
        for fetcher, fetch in fetches.items():
            self.fetches[fetcher].append(fetch)
            demand.transfers[fetcher][fetch.transfer] += 1
        demand.output_cycles += block.output_cycles
        if block.write:
            demand.transfers["output"][block.write] += 1
        return tuple(fetches)
