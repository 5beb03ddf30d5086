"""The NPU's units as SimPy processes, in NPU cycles.

Each unit works through its list from the schedule, in order. Before each item, it waits until
it knows when the item's dependencies are met. It then publishes the item's own times.
"""

from collections import defaultdict
from collections.abc import Generator, Mapping
from itertools import accumulate
from math import inf
from typing import Self, TypeAlias

import simpy

from npusim.program.operations import Kernel
from npusim.progress import tracked
from npusim.timing import channels
from npusim.timing.channels import ChannelRoutes
from npusim.timing.milestones import Feed, Milestones
from npusim.timing.port import Port, Ports, PortTiming
from npusim.timing.schedule import Fetch, Schedule

Process: TypeAlias = Generator[simpy.Event, None, None]
Moved: TypeAlias = tuple[str, str, float, float, float]  # channel, memory, from, until, beats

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

    def start(self) -> simpy.Event:
        """Start every unit, and return the event of the stream's end."""
        sequencer = self._env.process(self._sequencer())
        for process in (self._dma(), self._input_unit(), self._mac_array(), self._output_unit()):
            self._env.process(process)
        for name, fetches in self.schedule.fetches.items():
            self._env.process(self._fetcher(name, fetches))
        return sequencer

    def _sequencer(self) -> Process:
        time = 0.0
        for count, action in enumerate(self.schedule.actions, 1):
            commands = self._feeds[channels.COMMANDS]
            if len(commands.first_byte) <= count:
                yield commands.first_byte.known(count)
            time = max(time, commands.first_byte[count])
            commands.started.publish(time)
            time += action.words / self._rules.parser_words_per_cycle
            for milestones, needed in (
                (commands.last_byte, count),
                (self.kernel_finished, action.finished_kernels),
                (self._kernel_begun, action.begun_kernels),
                (self._dma_finished, action.finished_dmas),
            ):
                if len(milestones) <= needed:
                    yield milestones.known(needed)
                time = max(time, milestones[needed])
            if action.issues:
                (self._kernel_issued if action.issues is Kernel else self._dma_issued).publish(time)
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
            if len(issued) <= kernels:
                yield issued.known(kernels)
            if len(complete) <= blocks:
                yield complete.known(blocks)
            ready, end = max(issued[kernels], complete[blocks]), ends[count]
            port, flow, _ = channel[transfer]
            is_short = 2 * transfer.beats <= buffer_beats
            while len(feed.last_byte) == count:
                wanted = end if is_short else min(end, position + 1)
                while ends[passed] + buffer_beats < wanted:
                    passed += 1
                if len(started) <= passed:
                    yield started.known(passed)
                now = env.now
                start = max(now, ready, started[passed])
                if start > now:
                    yield env.timeout(start - now)
                while passed + 1 < len(started) and started[passed + 1] <= start:
                    passed += 1
                if len(feed.first_byte) == count:
                    feed.first_byte.publish(start + flow.latency)
                reach = min(end, ends[passed] + buffer_beats)
                beats, position = reach - position, reach
                yield port.transfer(flow, beats)
                now = env.now
                self.moved.append((name, port.timing.memory, start, now, beats))
                arrival = max(arrival, now + flow.tail_cycles(beats))
                if position == end:
                    feed.last_byte.publish(arrival)

    def _dma(self) -> Process:
        env, issued, finished = self._env, self._dma_issued, 0.0
        for count, (read, write) in enumerate(self.schedule.dmas, 1):
            if len(issued) <= count:
                yield issued.known(count)
            if issued[count] > env.now:
                yield env.timeout(issued[count] - env.now)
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
                for name, port, _, beats in moving:
                    self.moved.append((name, port.timing.memory, start, env.now, beats))
            finished = max(finished, env.now + tail)
            self._dma_finished.publish(finished)

    def _input_unit(self) -> Process:
        env, channel, last_jobs = self._env, self.channels[channels.INPUT], self.schedule.last_jobs
        issued, complete = self._kernel_issued, self._block_complete
        mac_left, output_left, free = self.mac_left, self.output_left, 0.0
        for count, scheduled in enumerate(self.schedule.jobs, 1):
            job, kernels, _, _, blocks, jobs_left, blocks_left, _ = scheduled
            if len(issued) <= kernels:
                yield issued.known(kernels)
            if len(mac_left) <= jobs_left:
                yield mac_left.known(jobs_left)
            if len(output_left) <= blocks_left:
                yield output_left.known(blocks_left)
            free = max(free, issued[kernels], mac_left[jobs_left], output_left[blocks_left])
            if count in last_jobs:
                self._kernel_begun.publish(free)
            if blocks:
                if len(complete) <= blocks:
                    yield complete.known(blocks)
                self.stalls["blockdep"] += max(0.0, complete[blocks] - free)
                free = max(free, complete[blocks])
            arrival = free
            for transfer in job.inputs:
                if free > env.now:
                    yield env.timeout(free - env.now)
                start, (port, flow, tail) = env.now, channel[transfer]
                yield port.transfer(flow, transfer.beats)
                free = env.now
                self.moved.append((channels.INPUT, port.timing.memory, start, free, transfer.beats))
                arrival = max(arrival, free + tail)
            self._input_arrived.publish(arrival)

    def _mac_array(self) -> Process:
        """Model the MAC array and the weight decoder, which advance together.

        A job that needs no MACs takes no time here.
        """
        arrived, output_left, stalls, free = self._input_arrived, self.output_left, self.stalls, 0.0
        for count, scheduled in enumerate(self.schedule.jobs, 1):
            job, kernels, uses_macs, weight_channel, _, _, _, drained = scheduled
            mac_cycles, decode_cycles, transfer, first_share, _ = job.work
            if len(arrived) <= count:
                yield arrived.known(count)
            start = end = arrived[count]
            if uses_macs:
                if len(output_left) <= drained:
                    yield output_left.known(drained)
                free = max(free, self._kernel_issued[kernels])
                has_input = max(free, start)
                start = has_room = max(has_input, output_left[drained])
                if transfer:
                    weights = self._feeds[weight_channel]
                    item = len(weights.started)
                    if len(weights.first_byte) <= item:
                        yield weights.first_byte.known(item)
                    start = max(start, weights.first_byte[item])
                    weights.started.publish(start)
                mac_cycles += self._rules.job_cycles
                end = start + max(mac_cycles, decode_cycles)
                if first_share < 1:
                    self._results_ready.publish(start + first_share * (end - start))
                if transfer:
                    if len(weights.last_byte) <= item:
                        yield weights.last_byte.known(item)
                    end = max(end, weights.last_byte[item])
                stalls["input"] += has_input - free
                stalls["accumulators"] += has_room - has_input
                stalls["weights"] += end - has_room - mac_cycles
                free = end
            if first_share == 1:
                self._results_ready.publish(end)
            self.mac_started.append(start)
            self.mac_left.publish(end)

    def _output_unit(self) -> Process:
        env, channel, free, complete = self._env, self.channels[channels.OUTPUT], 0.0, 0.0
        ready, mac_left = self._results_ready, self.mac_left
        for block, jobs, feed_names, ends_kernel in tracked("timing", self.schedule.blocks):
            if len(ready) <= jobs:
                yield ready.known(jobs)
            start, feeds = max(free, ready[jobs]), [self._feeds[name] for name in feed_names]
            for feed in feeds:
                if len(feed.first_byte) <= len(feed.started):
                    yield feed.first_byte.known(len(feed.started))
                start = max(start, feed.first_byte[len(feed.started)])
            for feed in feeds:
                feed.started.publish(start)
            self.output_started.append(start)
            free, tail = start + block.output_cycles, 0.0
            if block.write:
                if start > env.now:
                    yield env.timeout(start - env.now)
                port, flow, tail = channel[block.write]
                yield port.transfer(flow, block.write.beats)
                free = env.now
                self.moved.append(
                    (channels.OUTPUT, port.timing.memory, start, free, block.write.beats)
                )
            if len(mac_left) <= jobs:
                yield mac_left.known(jobs)
            last_part = block.jobs[-1].work.first_share * block.output_cycles
            free = max(free, mac_left[jobs] + last_part)
            for feed in feeds:
                if len(feed.last_byte) < len(feed.started):
                    yield feed.last_byte.known(len(feed.started) - 1)
                free = max(free, feed.last_byte[len(feed.started) - 1])
            self.output_left.publish(free)
            complete = max(complete, free + tail + self._rules.completion_cycles)
            self._block_complete.publish(complete)
            if ends_kernel:
                self.kernel_finished.publish(complete)
