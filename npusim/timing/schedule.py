"""Turn a path through a stream into a list of work for each unit, with each item's dependencies.

Each dependency is a count, such as "the first 3 kernels have finished". A count of 0 means that
there is nothing to wait for. A schedule does not depend on the platform, so one serves every
re-timing.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from math import prod
from typing import NamedTuple

from npusim.arch.spec import NpuSpec
from npusim.arch.timing import TimingRules
from npusim.config.limits import Limits
from npusim.program.operands import TABLE_REGION, ChainBuffer, FeatureMap
from npusim.program.operations import Branch, Convolution, Dma, Elementwise, Kernel, Operation, Wait
from npusim.program.stream import Segment
from npusim.progress import tracked
from npusim.timing import channels
from npusim.timing.channels import Transfer
from npusim.timing.jobs import Block, BlockJob, count_jobs, cut_blocks
from npusim.timing.traffic import units_touched
from npusim.timing.unit_cycles import uses_macs

COMMAND_REGION = TABLE_REGION + 1  # where QBASE points
LONGEST_CHAIN = 4  # from Vela


class Action(NamedTuple):
    """What the sequencer does once it has parsed some words."""

    words: int
    finished_kernels: int = 0
    finished_dmas: int = 0
    # A kernel has begun once its last job has. This rule is fitted, and holds on every generation.
    begun_kernels: int = 0
    issues: type[Kernel] | type[Dma] | None = None


class Fetch(NamedTuple):
    transfer: Transfer
    issued_kernels: int = 0
    complete_blocks: int = 0


class ScheduledJob(NamedTuple):
    job: BlockJob
    issued_kernels: int  # counting the job's own kernel
    uses_macs: bool
    weight_channel: str
    # Reading the input waits for these three: one for BLOCKDEP, and two for room in the buffer.
    complete_blocks: int
    jobs_through_macs: int
    blocks_output: int
    blocks_out_of_accumulators: int  # the MACs wait for this


_new_job = partial(tuple.__new__, ScheduledJob)  # it takes a third of the constructor's time


class ScheduledBlock(NamedTuple):
    block: Block
    jobs: int  # the count of jobs up to the end of this block
    feeds: tuple[str, ...]  # the channels whose next item it consumes
    ends_kernel: bool


class Demand(NamedTuple):
    """What one kernel, chain or DMA asks of each unit. Like kernels share one."""

    transfers: Mapping[str, Mapping[Transfer, int]]  # how often each channel makes each one
    mac_cycles: float = 0
    decode_cycles: float = 0
    delivery_cycles: float = 0
    output_cycles: float = 0


class _Cut(NamedTuple):
    """All that like kernels have in common."""

    blocks: list[Block]
    jobs: int
    uses_macs: bool
    weight_channel: str
    blockdep: int
    demand: Demand


class Schedule:
    def __init__(self, path: Iterable[Segment], spec: NpuSpec, rules: TimingRules, limits: Limits):
        self.spec, self.rules, self._limits = spec, rules, limits
        self.actions: list[Action] = []
        self.fetches: defaultdict[str, list[Fetch]] = defaultdict(list)
        self.dmas: list[tuple[Transfer, Transfer | None]] = []
        self.jobs: list[ScheduledJob] = []
        self.blocks: list[ScheduledBlock] = []
        self.issued: list[Sequence[Kernel | Dma]] = []  # each chain and DMA, in the stream's order
        self.demands: list[Demand] = []  # one for each of those
        self.kernels = 0
        self.last_jobs: set[int] = set()  # the count of jobs at each kernel's end
        self.command_beats = 0
        self._layout: tuple[int, ...] | None = None
        self._mac_blocks = [0] * rules.accumulator_blocks
        self._input_buffer = _InputBuffer(rules)
        self._already_cut: dict[object, _Cut] = {}
        for segment in path:
            self._add_segment(segment)

    def _add_segment(self, segment: Segment) -> None:
        position, beat_bytes = segment.start, self.spec.beat_bytes
        chains, commands = _chains_by_last_offset(segment), self.fetches[channels.COMMANDS]
        by_words: dict[int, Fetch] = {}
        for operation in tracked("planning", segment.operations):
            end = operation.offset + (8 if isinstance(operation, Branch) else 4)
            words, position = max(1, (end - position) // 4), end
            if words not in by_words:
                beats, bursts = 4 * words / beat_bytes, 4 * words / self.rules.short_burst_bytes
                by_words[words] = Fetch(Transfer(COMMAND_REGION, beats, bursts))
            commands.append(by_words[words])
            self.actions.append(self._act(words, operation, chains.get(operation.offset)))
        self.command_beats += units_touched(segment.start, position - segment.start, beat_bytes)

    def _act(self, words: int, operation: Operation, chain: list[Kernel] | None) -> Action:
        kernels, dmas, rules = self.kernels, len(self.dmas), self.rules
        match operation:
            case Kernel() if chain:
                self._add_chain(chain)
                room = max(0, kernels + 1 - rules.kernels_in_flight)
                return Action(words, finished_kernels=room, begun_kernels=kernels, issues=Kernel)
            case Kernel():  # a chain is issued whole, at its last link
                return Action(words)
            case Dma():
                self._add_dma(operation)
                room = max(0, dmas + 1 - rules.dmas_in_flight)
                return Action(words, finished_dmas=room, issues=Dma)
            case Wait(for_dma=True, outstanding=outstanding):
                return Action(words, finished_dmas=max(0, dmas - outstanding))
            case Wait(outstanding=outstanding):
                return Action(words, finished_kernels=max(0, kernels - outstanding))
        return Action(words, kernels, dmas)  # a branch or the end waits for all earlier work

    def _add_dma(self, dma: Dma) -> None:
        read, write = (self._dma_end(dma, end) for end in (dma.source, dma.destination))
        if dma.index:
            index_beats = units_touched(0, 4 * prod(dma.index.numbers.shape), self.spec.beat_bytes)
            read = read._replace(beats=read.beats + index_beats, bursts=read.bursts + 1)
        transfers = {channels.DMA_READ: {read: 1}}
        is_written = write.region != TABLE_REGION and write.beats
        if is_written:
            transfers[channels.DMA_WRITE] = {write: 1}
        self.issued.append([dma])
        self.demands.append(Demand(transfers))
        self.dmas.append((read, write if is_written else None))

    def _dma_end(self, dma: Dma, end: FeatureMap) -> Transfer:
        rows = prod((dma.index.numbers if dma.index else dma.source).shape[:2])
        address, length = end.tiles[0].base if end.tiles else 0, dma.source.shape[2]
        beats, bursts = (
            rows * units_touched(address, length, unit_bytes)
            for unit_bytes in (self.spec.beat_bytes, self.rules.burst_bytes)
        )
        return Transfer(end.region, beats, bursts)

    def _add_chain(self, chain: list[Kernel]) -> None:
        blocks, _, macs, weight_channel, blockdep, demand = self._cut(chain)
        self.issued.append(chain)
        self.demands.append(demand)
        self.kernels += 1
        layout = chain[0].blocking.buffer_layout
        if self._layout not in (None, layout):
            blockdep = 0
        self._layout = layout
        # With BLOCKDEP d, job n waits for all earlier blocks but the last d - n.
        earlier = len(self.blocks)
        needed = [count if count > 0 else 0 for count in range(earlier - blockdep, earlier + 1)]
        for_jobs, for_operands = iter(needed), iter(needed)
        for number, block in enumerate(blocks, 1):
            self._add_jobs(block, macs, weight_channel, for_jobs)
            feeds = self._feed(block, next(for_operands, 0))
            self.blocks.append(ScheduledBlock(block, len(self.jobs), feeds, number == len(blocks)))
        self.last_jobs.add(len(self.jobs))

    def _cut(self, chain: list[Kernel]) -> _Cut:
        """Like kernels share their blocks, since an address counts only through its alignment."""
        key: tuple[object, ...] = ()
        for link in chain:
            key += link.pattern, *[base % self.rules.burst_bytes for base in link.bases]
        cut = self._already_cut.get(key)
        jobs = cut.jobs if cut else count_jobs(chain[0])
        if len(self.jobs) + jobs > self._limits.block_jobs:
            raise self._limits.exceeded("block_jobs", "the block jobs of the command stream")
        if not cut:
            blocks = list(cut_blocks(chain, self.spec, self.rules))
            jobs = sum(len(block.jobs) for block in blocks)
            units = uses_macs(chain[0]), _weight_channel(chain[0])
            blockdep = min(link.blocking.blockdep for link in chain)
            cut = _Cut(blocks, jobs, *units, blockdep, _demand(chain, blocks))
            self._already_cut[key] = cut
        return cut

    def _add_jobs(
        self, block: Block, macs: bool, weight_channel: str, complete_blocks: Iterator[int]
    ) -> None:
        kernels, blocks, drained = self.kernels, len(self.blocks) + 1, 0
        if macs:
            drained = self._mac_blocks.pop(0)
            self._mac_blocks.append(blocks)
        for job in block.jobs:
            left, output = self._input_buffer.admit(job, 0 if macs or not job.inputs else blocks)
            complete = next(complete_blocks, 0)
            self.jobs.append(
                _new_job((job, kernels, macs, weight_channel, complete, left, output, drained))
            )
            if job.work.weights:
                self.fetches[weight_channel].append(Fetch(job.work.weights, kernels))

    def _feed(self, block: Block, complete_blocks: int) -> tuple[str, ...]:
        feeds = []
        for number, operand in enumerate(block.operands):
            feeds.append(channels.operand_channel(number))
            self.fetches[feeds[-1]].append(Fetch(operand, self.kernels, complete_blocks))
        if block.scales:
            feeds.append(channels.SCALES)
            self.fetches[channels.SCALES].append(Fetch(block.scales, self.kernels))
        return tuple(feeds)


class _InputBuffer:
    """The buffer for the latest jobs' input, which is limited both in jobs and in bytes."""

    def __init__(self, rules: TimingRules) -> None:
        self._most_jobs, self._free_bytes = rules.input_jobs_ahead, rules.input_buffer_bytes
        self._held: deque[tuple[float, tuple[int, int]]] = deque()
        self._jobs, self._room = 0, (0, 0)

    def admit(self, job: BlockJob, blocks_output: int) -> tuple[int, int]:
        """Add a job's input, and return what must happen before there is room for it.

        That is a count of jobs that have left the MACs, and one of blocks that have left the
        output unit. `blocks_output` is 0 unless the output unit consumes this job's input.
        """
        self._free_bytes -= job.buffer_bytes
        while self._held and (self._free_bytes < 0 or len(self._held) >= self._most_jobs):
            size_bytes, self._room = self._held.popleft()
            self._free_bytes += size_bytes
        self._jobs += 1
        freed_by = (0, blocks_output) if blocks_output else (self._jobs, 0)
        self._held.append((job.buffer_bytes, freed_by))
        return self._room


def _chains_by_last_offset(segment: Segment) -> dict[int, list[Kernel]]:
    """Group a segment's kernels into chains, most of which hold one kernel.

    If a damaged stream leaves a chain open, it ends at the last kernel that can belong to it.
    """
    kernels = [operation for operation in segment.operations if isinstance(operation, Kernel)]
    chains = [kernels[:1]] if kernels else []
    for before, kernel in pairwise(kernels):
        is_link = isinstance(before.ofm, ChainBuffer) and isinstance(kernel.compute, Elementwise)
        if is_link and len(chains[-1]) < LONGEST_CHAIN:
            chains[-1].append(kernel)
        else:
            chains.append([kernel])
    return {chain[-1].offset: chain for chain in chains}


def _weight_channel(kernel: Kernel) -> str:
    weights = kernel.compute.weights if isinstance(kernel.compute, Convolution) else None
    return channels.FAST_WEIGHTS if weights and weights.fast_format else channels.WEIGHTS


def _demand(chain: list[Kernel], blocks: list[Block]) -> Demand:
    jobs = [job for block in blocks for job in block.jobs]
    made: dict[str, list[Transfer | None]] = {
        channels.INPUT: [transfer for job in jobs for transfer in job.inputs],
        _weight_channel(chain[0]): [job.work.weights for job in jobs],
        channels.SCALES: [block.scales for block in blocks],
        channels.operand_channel(0): [operand for block in blocks for operand in block.operands],
        channels.OUTPUT: [block.write for block in blocks],
    }
    return Demand(
        {channel: Counter(filter(None, transfers)) for channel, transfers in made.items()},
        sum(job.work.mac_cycles for job in jobs),
        sum(job.work.decode_cycles for job in jobs),
        sum(job.work.delivery_cycles for job in jobs),
        sum(block.output_cycles for block in blocks),
    )
