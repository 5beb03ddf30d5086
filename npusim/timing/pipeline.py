"""The NPU's units as SimPy processes, in NPU cycles.

Each unit works through its list from the schedule, in order. Before each item, it waits until
it knows when the item's dependencies are met. It then publishes the item's own times.

These loops run for every job, so they compare times with `if`, which is far quicker than `max`.
"""

from collections import defaultdict
from collections.abc import Generator, Mapping
from itertools import accumulate
from math import inf
from typing import Self, TypeAlias

from simpy import Event, Timeout

from npusim.program.operations import Kernel
from npusim.progress import tracked
from npusim.timing import channels
from npusim.timing.channels import ChannelRoutes
from npusim.timing.milestones import Feed, Milestones
from npusim.timing.port import Flow, Port, Ports, PortTiming
from npusim.timing.schedule import Fetch, Schedule

Process: TypeAlias = Generator[Event, float, None]
Moved: TypeAlias = tuple[str, Flow, float, float, float]  # channel, flow, from, until, beats

# This port stands for the NPU's own table memory, and for any region that has no memory.
_INTERNAL = PortTiming("internal", 0, 1.0, 0.0, 0.0, inf, inf, inf)


class Pipeline:
    def __init__(self, schedule: Schedule, regions: Mapping[int, PortTiming], ports: Ports) -> None:
        """Pipelines that are given the same `ports` run on one clock, and contend for them."""
        self.schedule, self._rules, self._env = schedule, schedule.rules, ports.env
        env, self.ports = ports.env, {timing: ports[timing] for timing in regions.values()}
        internal = Port(env, _INTERNAL)
        port_of = defaultdict(lambda: internal, {n: self.ports[regions[n]] for n in regions})
        names = (channels.INPUT, channels.DMA_READ, *channels.WRITERS, *schedule.fetches)
        self.channels = {
            name: ChannelRoutes(name, port_of, schedule.spec, self._rules) for name in names
        }
        self._feeds = {name: Feed(env) for name in schedule.fetches}
        self._kernel_issued, self.kernel_finished = Milestones(env), Milestones(env)
        self._dma_issued, self._dma_finished = Milestones(env), Milestones(env)
        self._kernel_begun, self._input_arrived = Milestones(env), Milestones(env)
        self._results_ready, self.mac_left = Milestones(env), Milestones(env)
        self.output_left, self._block_complete = Milestones(env), Milestones(env)
        self.mac_started: list[float] = []
        self.output_started: list[float] = []
        self.moved: list[Moved] = []
        self.stalls = dict.fromkeys(("blockdep", "input", "accumulators", "weights"), 0.0)
        self.end = 0.0

    def run(self) -> Self:
        self._env.run(self.start())
        return self

    def start(self) -> Event:
        """Start every unit, and return the event of the stream's end."""
        sequencer = self._env.process(self._sequencer())
        for process in (self._dma(), self._input_unit(), self._mac_array(), self._output_unit()):
            self._env.process(process)
        for name, fetches in self.schedule.fetches.items():
            self._env.process(self._fetcher(name, fetches))
        return sequencer

    def _sequencer(self) -> Process:
        commands = self._feeds[channels.COMMANDS]
        first_byte, last_byte, time = commands.first_byte, commands.last_byte, 0.0
        for count, (words, kernels, dmas, begun, issues) in enumerate(self.schedule.actions, 1):
            while len(first_byte) <= count:
                yield first_byte.grown
            if first_byte[count] > time:
                time = first_byte[count]
            commands.started.publish(time)
            time += words / self._rules.parser_words_per_cycle
            for milestones, needed in (
                (last_byte, count),
                (self.kernel_finished, kernels),
                (self._kernel_begun, begun),
                (self._dma_finished, dmas),
            ):
                while len(milestones) <= needed:
                    yield milestones.grown
                if milestones[needed] > time:
                    time = milestones[needed]
            if issues:
                (self._kernel_issued if issues is Kernel else self._dma_issued).publish(time)
        self.end = time

    def _fetcher(self, name: str, fetches: list[Fetch]) -> Process:
        """Fetch one channel's items ahead of the unit that consumes them.

        The fetcher may be one buffer's size past the end of the item that the unit last started.
        A short item waits until there is room for all of it, and a long one goes in pieces.
        """
        env, feed, channel = self._env, self._feeds[name], self.channels[name]
        issued, complete, started = self._kernel_issued, self._block_complete, feed.started
        ends = list(accumulate((fetch.transfer.beats for fetch in fetches), initial=0.0))
        buffer_beats, passed, position, arrival = channel.window_beats, 0, 0.0, 0.0
        for count, (transfer, kernels, blocks) in enumerate(fetches, 1):
            while len(issued) <= kernels:
                yield issued.grown
            while len(complete) <= blocks:
                yield complete.grown
            ready = issued[kernels] if issued[kernels] > complete[blocks] else complete[blocks]
            end, (port, flow, whole_tail) = ends[count], channel[transfer]
            is_short = 2 * transfer.beats <= buffer_beats
            while len(feed.last_byte) == count:
                wanted = end if is_short else min(end, position + 1)
                while ends[passed] + buffer_beats < wanted:
                    passed += 1
                while len(started) <= passed:
                    yield started.grown
                start = ready if ready > started[passed] else started[passed]
                if start > (now := env.now):
                    yield Timeout(env, start - now)
                else:
                    start = now
                while passed + 1 < len(started) and started[passed + 1] <= start:
                    passed += 1
                if len(feed.first_byte) == count:
                    feed.first_byte.publish(start + flow.latency)
                reach = ends[passed] + buffer_beats
                reach = end if end < reach else reach
                beats, position = reach - position, reach
                now = yield port.transfer(flow, beats)
                self.moved.append((name, flow, start, now, beats))
                arrived = now + (whole_tail if beats == transfer.beats else flow.tail_cycles(beats))
                if arrived > arrival:
                    arrival = arrived
                if position == end:
                    feed.last_byte.publish(arrival)

    def _dma(self) -> Process:
        env, issued, finished = self._env, self._dma_issued, 0.0
        for count, (read, write) in enumerate(self.schedule.dmas, 1):
            while len(issued) <= count:
                yield issued.grown
            if issued[count] > env.now:
                yield Timeout(env, issued[count] - env.now)
            start, tail = env.now, 0.0
            if read.beats:
                source, flow, tail = self.channels[channels.DMA_READ][read]
                moving = [(channels.DMA_READ, source, flow, read.beats)]
                if write:  # the write can go no faster than the read
                    paced = write._replace(least_cycles=read.beats / flow.limit)
                    destination, flow, _ = self.channels[channels.DMA_WRITE][paced]
                    moving.append((channels.DMA_WRITE, destination, flow, write.beats))
                    tail += flow.latency
                yield env.all_of([port.transfer(flow, beats) for _, port, flow, beats in moving])
                for name, _, flow, beats in moving:
                    self.moved.append((name, flow, start, env.now, beats))
            finished = max(finished, env.now + tail)
            self._dma_finished.publish(finished)

    def _input_unit(self) -> Process:
        env, channel, last_jobs = self._env, self.channels[channels.INPUT], self.schedule.last_jobs
        issued, complete = self._kernel_issued, self._block_complete
        mac_left, output_left, free = self.mac_left, self.output_left, 0.0
        for count, scheduled in enumerate(self.schedule.jobs, 1):
            job, kernels, _, _, blocks, jobs_left, blocks_left, _ = scheduled
            while len(issued) <= kernels:
                yield issued.grown
            while len(mac_left) <= jobs_left:
                yield mac_left.grown
            while len(output_left) <= blocks_left:
                yield output_left.grown
            for time in issued[kernels], mac_left[jobs_left], output_left[blocks_left]:
                if time > free:
                    free = time
            if count in last_jobs:
                self._kernel_begun.publish(free)
            if blocks:
                while len(complete) <= blocks:
                    yield complete.grown
                if complete[blocks] > free:
                    self.stalls["blockdep"] += complete[blocks] - free
                    free = complete[blocks]
            arrival = free
            for transfer in job.inputs:
                if free > (start := env.now):
                    yield Timeout(env, free - start)
                    start = env.now
                port, flow, tail = channel[transfer]
                free = yield port.transfer(flow, transfer.beats)
                self.moved.append((channels.INPUT, flow, start, free, transfer.beats))
                if free + tail > arrival:
                    arrival = free + tail
            self._input_arrived.publish(arrival)

    def _mac_array(self) -> Process:
        """Model the MAC array and the weight decoder, which advance together.

        A job that needs no MACs takes no time here.
        """
        arrived, output_left, stalls, free = self._input_arrived, self.output_left, self.stalls, 0.0
        issued, block_ends = self._kernel_issued, {block.jobs for block in self.schedule.blocks}
        for count, scheduled in enumerate(self.schedule.jobs, 1):
            job, kernels, uses_macs, weight_channel, _, _, _, drained = scheduled
            mac_cycles, decode_cycles, transfer, first_share, _ = job.work
            while len(arrived) <= count:
                yield arrived.grown
            start = end = arrived[count]
            if uses_macs:
                while len(output_left) <= drained:
                    yield output_left.grown
                free = issued[kernels] if issued[kernels] > free else free
                has_input = start if start > free else free
                has_room = output_left[drained] if output_left[drained] > has_input else has_input
                start = has_room
                if transfer:
                    weights = self._feeds[weight_channel]
                    item = len(weights.started)
                    while len(weights.first_byte) <= item:
                        yield weights.first_byte.grown
                    start = max(start, weights.first_byte[item])
                    weights.started.publish(start)
                mac_cycles += self._rules.job_cycles
                end = start + (decode_cycles if decode_cycles > mac_cycles else mac_cycles)
                if first_share < 1 and count in block_ends:
                    self._results_ready.publish(start + first_share * (end - start))
                if transfer:
                    while len(weights.last_byte) <= item:
                        yield weights.last_byte.grown
                    end = max(end, weights.last_byte[item])
                stalls["input"] += has_input - free
                stalls["accumulators"] += has_room - has_input
                stalls["weights"] += end - has_room - mac_cycles
                free = end
            if first_share == 1 and count in block_ends:
                self._results_ready.publish(end)
            self.mac_started.append(start)
            self.mac_left.publish(end)

    def _output_unit(self) -> Process:
        env, channel, free, complete = self._env, self.channels[channels.OUTPUT], 0.0, 0.0
        ready, mac_left = self._results_ready, self.mac_left
        blocks = tracked("timing", self.schedule.blocks)
        for count, (block, jobs, feed_names, ends_kernel) in enumerate(blocks, 1):
            while len(ready) <= count:
                yield ready.grown
            start = ready[count] if ready[count] > free else free
            feeds = [self._feeds[name] for name in feed_names] if feed_names else ()
            for feed in feeds:
                while len(feed.first_byte) <= len(feed.started):
                    yield feed.first_byte.grown
                start = max(start, feed.first_byte[len(feed.started)])
            for feed in feeds:
                feed.started.publish(start)
            self.output_started.append(start)
            free, tail = start + block.output_cycles, 0.0
            if block.write:
                if start > (now := env.now):
                    yield Timeout(env, start - now)
                port, flow, tail = channel[block.write]
                free = yield port.transfer(flow, block.write.beats)
                self.moved.append((channels.OUTPUT, flow, start, free, block.write.beats))
            while len(mac_left) <= jobs:
                yield mac_left.grown
            last_part = block.jobs[-1].work.first_share * block.output_cycles
            if mac_left[jobs] + last_part > free:
                free = mac_left[jobs] + last_part
            for feed in feeds:
                while len(feed.last_byte) < len(feed.started):
                    yield feed.last_byte.grown
                free = max(free, feed.last_byte[len(feed.started) - 1])
            self.output_left.publish(free)
            if (answered := free + tail + self._rules.completion_cycles) > complete:
                complete = answered
            self._block_complete.publish(complete)
            if ends_kernel:
                self.kernel_finished.publish(complete)
