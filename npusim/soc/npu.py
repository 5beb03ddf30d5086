"""The NPU as firmware meets it: a device with registers, a way to memory, and an interrupt."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from npusim.arch import registers as reg
from npusim.arch.registers import Channel, Status
from npusim.arch.spec import TABLE_BYTES, NpuSpec
from npusim.program.accesses import Reach
from npusim.program.operands import TABLE_REGION
from npusim.program.operations import Fault, Stop
from npusim.soc.bus import Bus, Mapped
from npusim.soc.clock import Clock, InterruptLine
from npusim.soc.execution import Execution, Executor
from npusim.soc.pmu import Pmu, events_of
from npusim.soc.prepared import EngineFor, Prepared
from npusim.soc.spec import NpuUnit
from npusim.timing.schedule import COMMAND_REGION
from npusim.timing.stream_timing import StreamTiming
from npusim.timing.system import Link, port_timing

_RUNNING, _IRQ_RAISED, _END_REACHED = map(
    int, (Status.RUNNING, Status.IRQ_RAISED, Status.END_REACHED)
)
_BASE_REGISTERS = {COMMAND_REGION: reg.QBASE} | {n: reg.BASEP + 8 * n for n in range(reg.REGIONS)}
# All the registers that decide which bytes a run reaches, and through which ports.
_BINDING_REGISTERS = (
    *(low + half for low in _BASE_REGISTERS.values() for half in (0, 4)),
    *(reg.QSIZE, reg.QCONFIG, reg.REGIONCFG),
    *range(reg.MEM_ATTR, reg.MEM_ATTR + 16, 4),
)
_READ_ONLY = reg.ID, reg.STATUS, reg.QREAD, reg.PROT, reg.CONFIG
_NO_COMMANDS = Fault(
    0,
    Status.BUS_ERROR,
    "the command stream is outside memory",
    COMMAND_REGION,
    Channel.COMMAND_READ,
)


class NpuRun(NamedTuple):
    """A command stream that ran to its interrupt while the clock was running."""

    execution: Execution
    timing: StreamTiming
    start_ps: int
    end_ps: int


class _Binding(NamedTuple):
    executor: Executor
    commands: Callable[[], bytes]
    stream: bytes
    routes: Mapping[int, tuple[int, str]]  # by region: its port, and the memory at its address


class Npu:
    """It computes all its outputs when it starts, and raises the interrupt once its time is up.

    An address chooses the bytes. QCONFIG, REGIONCFG and MEM_ATTR choose the port, and with it the
    speed and the right to write.
    """

    def __init__(
        self,
        unit: NpuUnit,
        bus: Bus,
        clock: Clock,
        irq: InterruptLine,
        prepared: Prepared,
        engine_for: EngineFor,
    ) -> None:
        self.unit, self._generation = unit, unit.spec.generation
        self.links = unit.links  # firmware can change these, through a timing adapter
        self._bus, self._clock, self._irq = bus, clock, irq
        self._prepared, self._engine_for = prepared, engine_for
        self._tables = np.zeros(TABLE_BYTES, np.uint8)
        self._bindings: dict[tuple[int, ...], _Binding] = {}
        self._registers = _after_reset(unit.spec)
        self._pmu = Pmu(self._generation)
        self._run: NpuRun | None = None
        self.execution: Execution | None = None  # the latest, unless it could fetch no command
        self.fault: Fault | None = None  # that ended the latest
        self.ends_at_ps = 0  # when the present run will end
        self.on_end: Callable[[NpuRun], None] = lambda run: None

    def read(self, offset: int) -> int:
        if not self._pmu.owns(offset):
            return self._registers[offset]
        self._pmu.advance(self._clock.cycles(self.unit.mhz))
        return self._pmu.read(offset)

    def write(self, offset: int, value: int) -> None:
        registers = self._registers
        if offset >= reg.PMCR and self._pmu.owns(offset):
            self._pmu.advance(self._clock.cycles(self.unit.mhz))
            self._pmu.write(offset, value)
        elif offset == reg.CMD:
            registers[offset] = value & (reg.CMD_CLOCK_GATING | reg.CMD_POWER_GATING)
            if value & reg.CMD_CLEAR_IRQ:
                registers[reg.STATUS] &= ~_IRQ_RAISED
                self._irq.set(False)
            if value & reg.CMD_RUN and not registers[reg.STATUS] & _RUNNING:
                self._start()
        elif offset == reg.RESET:
            self._reset(value)
        elif offset not in _READ_ONLY:
            registers[offset] = value

    def _reset(self, value: int) -> None:
        self._run, self._registers = None, _after_reset(self.unit.spec)
        self._registers[reg.PROT] = value & 3
        self._pmu.reset()
        self._irq.set(False)

    def _start(self) -> None:
        start_cycles = self._clock.cycles(self.unit.mhz)
        self._pmu.advance(start_cycles, is_active=True)
        self._registers[reg.STATUS] = _RUNNING
        binding = self._binding()
        self.execution = binding.executor.execute() if binding else None
        end = self.execution.end if self.execution else _NO_COMMANDS
        self.fault = end if isinstance(end, Fault) else None
        self.ends_at_ps = self._clock.now_ps
        if not (binding and self.execution and self._clock.env):
            self._finish(end, start_cycles)
            return
        timing = self._timing(self.execution, binding.routes)
        duration_ps = round(timing.active_cycles * 1e6 / self.unit.mhz)
        self.ends_at_ps += duration_ps
        self._run = run = NpuRun(self.execution, timing, self._clock.now_ps, self.ends_at_ps)
        self._clock.env.timeout(duration_ps).callbacks.append(
            lambda _: self._end(run, start_cycles)
        )

    def _end(self, run: NpuRun, start_cycles: int) -> None:
        if run is not self._run:  # a reset has cancelled it
            return
        self._run, events = None, events_of(run.timing, self._generation)
        self._pmu.count(events)
        self.on_end(run)
        self._finish(run.execution.end, start_cycles + events["NPU_ACTIVE"])

    def _finish(self, end: Stop | Fault, end_cycles: int) -> None:
        self._pmu.advance(end_cycles, is_active=False)
        status, size_bytes = _IRQ_RAISED, self._registers[reg.QSIZE]
        qread = min(end.offset + 4, size_bytes) if self.execution else 0
        if isinstance(end, Fault):
            status |= self._fault_bits(end)
        else:
            status |= end.mask << reg.STATUS_IRQ_HISTORY_SHIFT
            status |= _END_REACHED if qread >= size_bytes else 0
        self._registers[reg.STATUS], self._registers[reg.QREAD] = status, qread
        self._irq.set(True)

    def _binding(self) -> _Binding | None:
        """The stream and the regions that the registers name, which most runs have met before."""
        key = self._bus.revision, *map(self._registers.__getitem__, _BINDING_REGISTERS)
        binding = self._bindings.get(key)
        if binding is None or binding.commands() != binding.stream:
            binding = self._bind()
        if binding:
            self._bindings[key] = binding
        return binding

    def _bind(self) -> _Binding | None:
        mapped = {region: found for region in _BASE_REGISTERS if (found := self._reach(region))}
        routes = {region: (self._port(region), each.memory) for region, each in mapped.items()}
        commands, size_bytes = mapped.pop(COMMAND_REGION, None), self._registers[reg.QSIZE]
        if commands is None or len(commands.data) < size_bytes:
            return None
        read_commands = commands.data[:size_bytes].tobytes
        program = self._prepared.programs.of(read_commands(), self.unit.spec, self.unit.limits)
        reaches = {
            region: Reach(len(each.data), each.writable and self._can_write(region))
            for region, each in mapped.items()
        }
        reaches[TABLE_REGION] = Reach(TABLE_BYTES, True)
        regions = {n: each.data for n, each in mapped.items()} | {TABLE_REGION: self._tables}
        executor = Executor(program, reaches, self._engine_for(regions))
        return _Binding(executor, read_commands, program.stream, routes)

    def _reach(self, region: int) -> Mapped | None:
        low = _BASE_REGISTERS[region]
        mapped = self._bus.find(self._registers[low] | self._registers[low + 4] << 32)
        return mapped if mapped and self._link(self._port(region), mapped.memory) else None

    def _link(self, port: int, memory: str) -> Link | None:
        """Through a port that is not its usual one, a memory is as fast as that port's first."""
        on_port = [link for link in self.links if link.port == port]
        if not on_port or all(link.memory != memory for link in self.links):
            return None
        return next((link for link in on_port if link.memory == memory), on_port[0])

    def _port(self, region: int) -> int:
        registers = self._registers
        is_commands = region == COMMAND_REGION
        setting = (
            registers[reg.QCONFIG] if is_commands else registers[reg.REGIONCFG] >> 2 * region
        ) & 3
        if self._generation.has_mem_attr:
            return registers[reg.MEM_ATTR + 4 * setting] >> 2 & 1
        return setting >> 1

    def _can_write(self, region: int) -> bool:
        return self._generation.writes_external or not self._port(region)

    def _timing(self, execution: Execution, routes: Mapping[int, tuple[int, str]]) -> StreamTiming:
        unit, links = self.unit, ((region, self._link(*route)) for region, route in routes.items())
        ports = tuple(
            (region, port_timing(link, unit.spec, unit.rules, unit.mhz))
            for region, link in links
            if link
        )
        return self._prepared.timing(execution, unit.rules, ports)

    def _fault_bits(self, fault: Fault) -> int:
        if fault.status is Status.BUS_ERROR:
            port = self._port(fault.region) if fault.region in _BASE_REGISTERS else 0
            return (
                fault.status
                | port << reg.STATUS_PORT_SHIFT
                | fault.channel << reg.STATUS_CHANNEL_SHIFT
            )
        if fault.status is Status.WEIGHT_DECODER_FAULT and not self._generation.flags_weight_faults:
            return 0  # the driver still fails, because the end was not reached
        return fault.status


def _after_reset(spec: NpuSpec) -> dict[int, int]:
    return defaultdict(int, {reg.ID: spec.id, reg.CONFIG: spec.config})
