"""The NPU as firmware meets it: registers, memory, and an interrupt."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from npusim.arch import registers as reg
from npusim.arch.areas import Area
from npusim.arch.registers import Channel, Status
from npusim.arch.spec import TABLE_BYTES, NpuSpec
from npusim.arch.timing import TimingRules
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.functional.engine import Engine, Observer
from npusim.program.accesses import Reach
from npusim.program.operands import TABLE_REGION
from npusim.program.operations import Fault, Stop
from npusim.program.stream import Programs, Segment
from npusim.program.weights import WeightStore
from npusim.soc.execution import Execution, Executor
from npusim.soc.memory import Mapped, MemoryMap
from npusim.soc.pmu import Pmu, events_of
from npusim.timing.schedule import COMMAND_REGION, Schedule
from npusim.timing.stream_timing import StreamTiming, time_stream
from npusim.timing.system import port_timing, rules_of

_RUNNING, _IRQ_RAISED, _END_REACHED = map(
    int, (Status.RUNNING, Status.IRQ_RAISED, Status.END_REACHED)
)
_ADDRESS_REGISTERS = (reg.QBASE, *range(reg.BASEP, reg.BASEP + 8 * reg.REGIONS, 8))


@dataclass(frozen=True)
class Prepared:
    """What has been worked out about streams, whatever the platform. NPUs can share it."""

    programs: Programs = field(default_factory=Programs)
    weights: WeightStore = field(default_factory=WeightStore)
    schedules: dict[tuple[tuple[Segment, ...], TimingRules], Schedule] = field(default_factory=dict)


class _Binding(NamedTuple):
    executor: Executor
    commands: Callable[[], bytes]
    stream: bytes
    areas: Mapping[int, Area]  # by region


class Npu:
    """Values are worked out when it starts. Its owner calls `finish` once the time has passed."""

    def __init__(
        self,
        spec: NpuSpec,
        platform: Platform,
        memory: MemoryMap,
        prepared: Prepared,
        limits: Limits,
        *,
        computes: bool,
    ) -> None:
        self.spec, self.product = spec, reg.config_field(spec.config, "product")
        self._platform, self._memory, self._prepared = platform, memory, prepared
        self._limits, self._computes = limits, computes
        self._tables = np.zeros(TABLE_BYTES, np.uint8)
        self._bindings: dict[tuple[int, ...], _Binding] = {}
        self._timings: dict[object, StreamTiming] = {}
        self._registers = _after_reset(spec)
        self._pmu = Pmu(self.product)
        self._areas: Mapping[int, Area] = {}
        self.execution: Execution | None = None  # the latest
        self.fault: Fault | None = None
        self.observer: Observer | None = None

    @property
    def is_running(self) -> bool:
        return bool(self._registers[reg.STATUS] & _RUNNING)

    def read(self, offset: int, now_cycles: int) -> int:
        if not self._pmu.owns(offset):
            return self._registers[offset]
        self._pmu.advance(now_cycles)
        return self._pmu.read(offset)

    def write(self, offset: int, value: int, now_cycles: int) -> None:
        registers = self._registers
        if offset >= reg.PMCR and self._pmu.owns(offset):
            self._pmu.advance(now_cycles)
            self._pmu.write(offset, value)
        elif offset == reg.CMD:
            registers[offset] = value & (reg.CMD_CLOCK_GATING | reg.CMD_POWER_GATING)
            if value & reg.CMD_CLEAR_IRQ:
                registers[reg.STATUS] &= ~_IRQ_RAISED
            if value & reg.CMD_RUN and not self.is_running:
                self._pmu.advance(now_cycles, is_active=True)
                self._start()
        elif offset == reg.RESET:
            self._registers = _after_reset(self.spec)
            self._registers[reg.PROT] = value & 3
            self._pmu.reset()
        elif offset not in (reg.ID, reg.STATUS, reg.QREAD, reg.PROT, reg.CONFIG):
            registers[offset] = value

    def timing(self) -> StreamTiming | None:
        """Of the latest start, unless that could not even fetch a command."""
        if self.execution is None:
            return None
        path, schedules = self.execution.path, self._prepared.schedules
        key = path, tuple(self._areas.items()), self._registers[reg.REGIONCFG]
        if key not in self._timings:
            rules = rules_of(self._platform, self.spec)
            if (path, rules) not in schedules:
                schedules[path, rules] = Schedule(path, self.spec, rules, self._limits)
            ports = {
                region: port_timing(self._platform, area, self.spec, rules)
                for region, area in self._areas.items()
            }
            self._timings[key] = time_stream(schedules[path, rules], ports)
        return self._timings[key]

    def finish(self, now_cycles: int, timing: StreamTiming | None) -> None:
        """Stop, and raise the interrupt."""
        if timing:
            self._pmu.count(events_of(timing, self.product))
        self._pmu.advance(now_cycles, is_active=False)
        end = self.fault or (self.execution.end if self.execution else Stop(0))
        status, qread = (
            _IRQ_RAISED,
            min(end.offset + 4, self._registers[reg.QSIZE]) if self.execution else 0,
        )
        if isinstance(end, Fault):
            status |= self._fault_bits(end)
        else:
            status |= end.mask << reg.STATUS_IRQ_HISTORY_SHIFT
            status |= _END_REACHED if qread >= self._registers[reg.QSIZE] else 0
        self._registers[reg.STATUS], self._registers[reg.QREAD] = status, qread

    def _start(self) -> None:
        registers = self._registers
        registers[reg.STATUS] = _RUNNING
        addresses = [registers[low] | registers[low + 4] << 32 for low in _ADDRESS_REGISTERS]
        key = *addresses, registers[reg.QSIZE], registers[reg.REGIONCFG]
        binding = self._bindings.get(key)
        if binding is None or binding.commands() != binding.stream:
            binding = self._bind(addresses[0], registers[reg.QSIZE], addresses[1:])
        if binding is None:
            reason = "the command stream is outside memory"
            self.execution = None
            self.fault = Fault(0, Status.BUS_ERROR, reason, COMMAND_REGION, Channel.COMMAND_READ)
            return
        self._bindings[key], self._areas = binding, binding.areas
        self.execution = binding.executor.execute(self.observer)
        self.fault = self.execution.end if isinstance(self.execution.end, Fault) else None

    def _bind(self, qbase: int, qsize: int, bases: list[int]) -> _Binding | None:
        commands = self._reach(qbase)
        if commands is None or len(commands.data) < qsize:
            return None
        read_commands = commands.data[:qsize].tobytes
        program = self._prepared.programs.of(read_commands(), self.spec, self._limits)
        mapped = {n: found for n, base in enumerate(bases) if (found := self._reach(base))}
        reaches = {
            n: Reach(len(each.data), self._is_writable(n, each)) for n, each in mapped.items()
        }
        reaches[TABLE_REGION] = Reach(TABLE_BYTES, True)
        regions = {n: each.data for n, each in mapped.items()} | {TABLE_REGION: self._tables}
        engine = Engine(regions, self._prepared.weights) if self._computes else None
        areas = {n: each.area for n, each in mapped.items()} | {COMMAND_REGION: commands.area}
        return _Binding(Executor(program, reaches, engine), read_commands, program.stream, areas)

    def _reach(self, address: int) -> Mapped | None:
        mapped, platform = self._memory.find(address), self._platform
        is_wired = mapped and platform.memories[platform.memory_of(mapped.area)].reachable
        return mapped if is_wired else None

    def _is_writable(self, region: int, mapped: Mapped) -> bool:
        memory = self._platform.memories[self._platform.memory_of(mapped.area)]
        is_rom = mapped.area is Area.CONSTANTS or memory.kind == "flash"
        return not is_rom and (self.spec.writes_external or not self._port(region))

    def _port(self, region: int) -> int:
        if region == COMMAND_REGION:
            return self._registers[reg.QCONFIG] >> 1 & 1
        return self._registers[reg.REGIONCFG] >> 2 * region + 1 & 1

    def _fault_bits(self, fault: Fault) -> int:
        if fault.status is Status.BUS_ERROR:
            source = self._port(fault.region) << reg.STATUS_PORT_SHIFT
            return fault.status | source | fault.channel << reg.STATUS_CHANNEL_SHIFT
        if fault.status is Status.WEIGHT_DECODER_FAULT and self.product == reg.U85:
            return 0  # it has no such bit; the driver fails because the end was not reached
        return fault.status


def _after_reset(spec: NpuSpec) -> dict[int, int]:
    return defaultdict(int, {reg.ID: spec.id, reg.CONFIG: spec.config})
