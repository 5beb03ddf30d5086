"""The NPU's units as SimPy processes, in NPU cycles.

Each unit works through its list in order, and publishes the time at which it reaches each item.
That time may lie ahead: a unit that needs no port never sleeps, it only waits for news. This
keeps the events to a few for each job.
"""

from collections import Counter
from collections.abc import Generator, Mapping
from itertools import accumulate
from math import inf
from typing import TypeAlias

import simpy

from npusim.program.operations import Dma, Kernel
from npusim.timing.jobs import Transfer
from npusim.timing.port import Flow, Port, PortTiming, flow, tail_cycles
from npusim.timing.schedule import COMMANDS, NOTHING, SCALES, WEIGHTS, Fetch, Schedule

Process: TypeAlias = Generator[simpy.Event, None, None]


class Milestones(list[float]):
    """The times at which a unit reaches its items, as far as they are known."""

    def __init__(self, env: simpy.Environment) -> None:
        self._env = env
        self._news: simpy.Event | None = None

    def publish(self, time: float) -> None:
        self.append(time)
        if self._news:
            self._news.succeed()
            self._news = None

    def of(self, number: int) -> Generator[simpy.Event, None, float]:
        """The time of an item, once it is known; 0 for one before the first."""
        while number >= len(self):
            self._news = self._news or self._env.event()
            yield self._news
        return self[number] if number >= 0 else 0.0


class Feed:
    """Between a fetcher and the unit that it fetches for."""

    def __init__(self, env: simpy.Environment) -> None:
        self.first_byte, self.last_byte, self.started = (Milestones(env) for _ in range(3))


class Pipeline:
    def __init__(self, schedule: Schedule, regions: Mapping[int, PortTiming]) -> None:
        self.schedule, self._rules = schedule, schedule.rules
        self._env = env = simpy.Environment()
        self.ports = {timing: Port(env, timing) for timing in regions.values()}
        self._port_of = {region: self.ports[timing] for region, timing in regions.items()}
        self._flows: dict[tuple[str, Transfer], tuple[Port, Flow, float]] = {}
        self._feeds = {name: Feed(env) for name in (WEIGHTS, *schedule.fetches)}
        self.kernel_issued, self.kernel_finished = Milestones(env), Milestones(env)
        self.dma_issued, self.dma_finished = Milestones(env), Milestones(env)
        self.input_arrived = Milestones(env)
        self.mac_started, self.mac_left = Milestones(env), Milestones(env)
        self.output_left, self.block_complete = Milestones(env), Milestones(env)
        self.output_started: list[float] = []
        self.transfers: list[tuple[str, PortTiming, float, float, float]] = []  # start, end, beats
        self.stalls: dict[str, float] = Counter()
        self.end = 0.0

    def run(self) -> None:
        sequencer = self._env.process(self._sequencer())
        for process in (self._dma(), self._input_unit(), self._mac_array(), self._output_unit()):
            self._env.process(process)
        for name, fetches in self.schedule.fetches.items():
            self._env.process(self._fetcher(name, fetches))
        self._env.run(sequencer)

    def _sequencer(self) -> Process:
        commands, time = self._feeds[COMMANDS], 0.0
        for number, action in enumerate(self.schedule.actions):
            time = max(time, (yield from commands.first_byte.of(number)))
            commands.started.publish(time)
            time = max(
                time + action.words / self._rules.parser_words_per_cycle,
                (yield from commands.last_byte.of(number)),
                (yield from self.kernel_finished.of(action.after_kernel)),
                (yield from self.dma_finished.of(action.after_dma)),
            )
            if action.issues is Kernel:
                self.kernel_issued.publish(time)
            elif action.issues is Dma:
                self.dma_issued.publish(time)
        self.end = time

    def _fetcher(self, name: str, fetches: list[Fetch]) -> Process:
        """Runs ahead by its buffer's size, past the end of the item that its unit last started."""
        env, feed, buffer_beats = self._env, self._feeds[name], self.window_beats(name)
        ends = list(accumulate(fetch.transfer.beats for fetch in fetches))
        position, started, reach, arrival = 0.0, NOTHING, buffer_beats, 0.0
        for (transfer, kernel, after_block), end in zip(fetches, ends, strict=True):
            ready = yield from self.kernel_issued.of(kernel)
            if after_block >= 0:
                ready = max(ready, (yield from self.block_complete.of(after_block)))
            port, flow, _ = self._flow(name, transfer)
            is_first = True
            while position < end:
                while reach <= position + 1e-9:
                    started += 1
                    ready = max(ready, (yield from feed.started.of(started)))
                    reach = ends[started] + buffer_beats
                if ready > env.now:
                    yield env.timeout(ready - env.now)
                while started + 1 < len(feed.started) and feed.started[started + 1] <= env.now:
                    started += 1
                    reach = ends[started] + buffer_beats
                start, beats = env.now, min(end, reach) - position
                if is_first:
                    feed.first_byte.publish(start + port.timing.read_latency)
                    is_first = False
                yield port.transfer(flow, beats)
                self.transfers.append((name, port.timing, start, env.now, beats))
                position = min(end, reach)
                arrival = max(arrival, env.now + tail_cycles(port.timing, flow, beats))
            feed.last_byte.publish(arrival)

    def _dma(self) -> Process:
        env = self._env
        for number, (read, write) in enumerate(self.schedule.dmas):
            ready = yield from self.dma_issued.of(number)
            if ready > env.now:
                yield env.timeout(ready - env.now)
            start, tail = env.now, 0.0
            if read.beats and read.region in self._port_of:
                source, read_flow, tail = self._flow("dma read", read)
                served = [source.transfer(read_flow, read.beats)]
                if write:  # it can go no faster than its data comes
                    paced = write._replace(least_cycles=read.beats / read_flow.limit)
                    destination, write_flow, _ = self._flow("dma write", paced)
                    served.append(destination.transfer(write_flow, write.beats))
                    tail += destination.timing.write_latency
                yield env.all_of(served)
                self.transfers.append(("dma read", source.timing, start, env.now, read.beats))
                if write:
                    self.transfers.append(
                        ("dma write", destination.timing, start, env.now, write.beats)
                    )
            earlier = self.dma_finished[-1] if number else 0.0
            self.dma_finished.publish(max(earlier, env.now + tail))

    def _input_unit(self) -> Process:
        env, free = self._env, 0.0
        for job, kernel, _, after_block, after_job, after_output, _ in self.schedule.jobs:
            ready = max(
                free,
                (yield from self.kernel_issued.of(kernel)),
                (yield from self.mac_left.of(after_job)),
            )
            if after_output >= 0:
                ready = max(ready, (yield from self.output_left.of(after_output)))
            if after_block >= 0:
                complete = yield from self.block_complete.of(after_block)
                self.stalls["blockdep"] += max(0.0, complete - ready)
                ready = max(ready, complete)
            arrival = free = ready
            for transfer in job.inputs:
                if ready > env.now:
                    yield env.timeout(ready - env.now)
                start = env.now
                port, flow, tail = self._flow("input", transfer)
                yield port.transfer(flow, transfer.beats)
                free = env.now
                self.transfers.append(("input", port.timing, start, free, transfer.beats))
                arrival = max(arrival, free + tail)
            self.input_arrived.publish(arrival)

    def _mac_array(self) -> Process:
        """With the weight decoder, which works in step with it."""
        weights, stalls, free, fetched = self._feeds[WEIGHTS], self.stalls, 0.0, 0
        for number, (job, kernel, uses_macs, *_, accumulators_of) in enumerate(self.schedule.jobs):
            start = end = yield from self.input_arrived.of(number)
            if uses_macs:
                free = max(free, self.kernel_issued[kernel])
                has_input = max(free, start)
                has_room = max(has_input, (yield from self.output_left.of(accumulators_of)))
                start, last_weight = has_room, 0.0
                if job.weights:
                    start = max(start, (yield from weights.first_byte.of(fetched)))
                    weights.started.publish(start)
                    last_weight = yield from weights.last_byte.of(fetched)
                    fetched += 1
                end = max(start + max(job.mac_cycles, job.decode_cycles), last_weight)
                stalls["input"] += has_input - free
                stalls["accumulators"] += has_room - has_input
                stalls["weights"] += end - has_room - job.mac_cycles
                free = end
            self.mac_started.publish(start)
            self.mac_left.publish(end)

    def _output_unit(self) -> Process:
        env, rules, free, complete = self._env, self._rules, 0.0, 0.0
        first_step = 1 / rules.output_steps
        for block, last_job, feed_names, ends_kernel in self.schedule.blocks:
            mac_end = yield from self.mac_left.of(last_job)
            mac_cycles = mac_end - self.mac_started[last_job]
            overlap = (1 - first_step) * min(mac_cycles, block.output_cycles)
            start = max(free, mac_end - overlap)
            feeds = [self._feeds[name] for name in feed_names]
            for feed in feeds:
                start = max(start, (yield from feed.first_byte.of(len(feed.started))))
            for feed in feeds:
                feed.started.publish(start)
            self.output_started.append(start)
            free, tail = start + block.output_cycles, 0.0
            if block.write:
                if start > env.now:
                    yield env.timeout(start - env.now)
                late = env.now - start  # it learns of a job's end only once the weights are in
                port, flow, tail = self._flow("output", block.write)
                yield port.transfer(flow, block.write.beats)
                free = max(env.now - late, mac_end)
                self.transfers.append(("output", port.timing, start, free, block.write.beats))
            for feed in feeds:
                free = max(free, (yield from feed.last_byte.of(len(feed.started) - 1)))
            self.output_left.publish(free)
            complete = max(complete, free + tail + rules.completion_cycles)
            self.block_complete.publish(complete)
            if ends_kernel:
                self.kernel_finished.publish(complete)

    def window_beats(self, unit: str) -> float:
        rules = self._rules
        window_bytes = {
            COMMANDS: rules.command_buffer_bytes,
            WEIGHTS: rules.weight_buffer_bytes,
            SCALES: rules.scale_buffer_bytes,
            "input": rules.input_window_bytes,
            "dma read": rules.dma_buffer_bytes,
            "dma write": inf,
            "output": inf,
        }.get(unit, rules.operand_buffer_bytes)
        return window_bytes / self.schedule.spec.beat_bytes

    def unhindered_cycles(self, unit: str, transfer: Transfer) -> tuple[PortTiming, float]:
        """What a transfer would take of its port, with nothing else under way."""
        port, flow, _ = self._flow(unit, transfer._replace(least_cycles=0))
        timing = port.timing
        average = min(
            flow.limit, timing.budget_beats / timing.period if timing.period < inf else inf
        )
        return timing, transfer.beats / average

    def _flow(self, unit: str, transfer: Transfer) -> tuple[Port, Flow, float]:
        known = self._flows.get((unit, transfer))
        if known is None:
            region, beats, bursts, least_cycles = transfer
            port, window = self._port_of[region], self.window_beats(unit)
            burst_beats = min(round(beats / bursts, 1), window)
            if unit == "input":
                window = min(window, self._rules.input_bursts_in_flight * burst_beats)
            rate = beats / least_cycles if least_cycles else inf
            its = flow(port.timing, unit in ("output", "dma write"), burst_beats, window, rate)
            known = self._flows[unit, transfer] = port, its, tail_cycles(port.timing, its, beats)
        return known
