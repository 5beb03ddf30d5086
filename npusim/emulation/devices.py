"""The NPU and its timing adapters, as devices of the emulated machine.

QEMU owns the time, and one of its ticks stands for one cycle of the NPU. The chip's clock follows:
it is brought up to QEMU's at every stop, as when firmware touches a device.
"""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

from npusim.arch import registers as reg
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.emulation.adapter import ADAPTER_BYTES, Adapter
from npusim.emulation.qemu import Qemu
from npusim.emulation.shadow import Shadow
from npusim.emulation.systems import DDR, SECURE, System, non_secure
from npusim.program.operations import Fault
from npusim.program.stream import Program
from npusim.soc.chip import Chip
from npusim.soc.npu import NpuRun
from npusim.soc.prepared import Prepared
from npusim.soc.spec import chip_spec

# Firmware that reads one of these so often, with no longer gap, is only waiting for the NPU.
_POLLED, _POLLS, _POLL_GAP_TICKS = (reg.STATUS, reg.QREAD), 16, 4096


class NpuFault(NamedTuple):
    fault: Fault
    program: Program | None  # None if the NPU could not fetch it
    stream_address: int
    region_address: int | None  # of the region that it could not reach


class Devices:
    """The NPU and the timing adapters, as QEMU's CPU reaches them. `chip.clock` must be running."""

    def __init__(self, qemu: Qemu, system: System, platform: Platform, limits: Limits) -> None:
        self._qemu, self._prepared, self._mhz = qemu, Prepared(), platform.npu_mhz
        spec = chip_spec(platform, limits)
        unit = replace(spec.npus[0], base_address=system.npu_address, irq=system.npu_irq)
        self.chip = Chip(replace(spec, npus=(unit,)), self._prepared, self._prepared.engines())
        [self._npu], self._irq = self.chip.npus, self.chip.interrupts[unit.irq]
        self._shadow = Shadow(qemu, system, self.chip.bus)
        self.adapters = {name: Adapter(platform.memories[name]) for name in ("sram", "ext")}
        self.ranges = [(unit.base_address, unit.spec.generation.register_bytes)]
        for address, adapter in zip(system.adapters, self.adapters.values(), strict=True):
            self.chip.bus.map_device(address, ADAPTER_BYTES, adapter)
            self.ranges.append((address, ADAPTER_BYTES))
        self.runs: list[NpuRun] = []
        self.faults: list[NpuFault] = []
        self.unfinished: list[tuple[int, int]] = []  # the bytes that the running stream changes
        self.is_running = False
        self._npu.on_end = self.runs.append
        self._now_ticks = self._polled_at = self._polls = 0
        self._is_skipping = False

    @property
    def now_ps(self) -> int:
        return self.chip.clock.now_ps

    @property
    def will_interrupt(self) -> bool:
        return self.is_running or self._irq.is_raised

    def close(self) -> None:
        self._shadow.close()

    def owns(self, address: int) -> bool:
        return any(0 <= non_secure(address) - base < size for base, size in self.ranges)

    def load(self, address: int, size_bytes: int) -> bytes:
        offset = non_secure(address & ~3) - self._npu.unit.base_address
        if self.is_running and offset in _POLLED:
            self._count_poll()
        return bytes(map(self.peek, range(address, address + size_bytes)))

    def store(self, address: int, data: bytes) -> None:
        """Write to a register. A store to part of one leaves its other bytes as they are."""
        start, unit = non_secure(address & ~3), self._npu.unit
        offset = start - unit.base_address - unit.spec.generation.pmu_base
        old = 0 if offset in (reg.PMCNTENCLR, reg.PMOVSCLR) else self.chip.bus.read32(start)
        word = bytearray(old.to_bytes(4, "little"))
        word[address & 3 : (address & 3) + len(data)] = data
        self._write(start, int.from_bytes(word, "little"))

    def peek(self, address: int) -> int:
        """Read one byte of a register, with no side effect."""
        word = self.chip.bus.read32(non_secure(address) & ~3) if self.owns(address) else 0
        return word >> 8 * (address & 3) & 0xFF

    def catch_up(self) -> None:
        env = self.chip.clock.env
        assert env
        if self._is_skipping:
            self._qemu.hold_metronome()
        self._now_ticks, self._is_skipping = self._qemu.ticks(), False
        now_ps = ceil(self._now_ticks * 1e6 / self._mhz)
        while env.peek() <= now_ps:
            env.step()
        if now_ps > env.now:
            env.run(now_ps)
        if self.is_running and not self._npu.read(reg.STATUS) & reg.Status.RUNNING:
            self._shadow.copy_out()
            self.is_running, self.unfinished = False, []

    def _count_poll(self) -> None:
        """Each read stops QEMU, so time jumps to the NPU's end or the firmware's next timer."""
        is_soon = self._now_ticks - self._polled_at < _POLL_GAP_TICKS
        self._polls, self._polled_at = self._polls * is_soon + 1, self._now_ticks
        if self._polls >= _POLLS:
            self._qemu.hold_metronome(self._ticks(self._npu.ends_at_ps))
            self._is_skipping = True

    def _write(self, address: int, value: int) -> None:
        offset = address - self._npu.unit.base_address
        starts = offset == reg.CMD and bool(value & reg.CMD_RUN) and not self.is_running
        if starts:
            self._prepare_start()
        would_interrupt, self._polls = self.will_interrupt, 0
        self.chip.bus.write32(address, value)
        self.is_running = bool(self._npu.read(reg.STATUS) & reg.Status.RUNNING)
        if starts:
            self._after_start()
        elif would_interrupt and not self.will_interrupt:  # it was cleared, or a reset came
            self._qemu.interrupt_at(None)
            self._shadow.forget()
            self.unfinished = []

    def _prepare_start(self) -> None:
        npu, unit = self._npu, self._npu.unit
        npu.links = tuple(
            link._replace(settings=self.adapters[link.memory].in_effect)
            for link in unit.links
            if link.memory in self.adapters
        )
        self._shadow.forget()
        size_bytes = npu.read(reg.QSIZE)
        if size_bytes > unit.limits.file_bytes:
            raise unit.limits.exceeded("file_mib", "the command stream that the firmware started")
        stream = self._shadow.copy_in(self._address(reg.QBASE), size_bytes)
        if len(stream) == size_bytes:
            program = self._prepared.programs.of(stream, unit.spec, unit.limits)
            for region, reach_bytes in program.region_sizes.items():
                reach_bytes = min(reach_bytes, unit.limits.memory_bytes)
                self._shadow.copy_in(self._address(reg.BASEP + 8 * region), reach_bytes)

    def _after_start(self) -> None:
        npu = self._npu
        if fault := npu.fault:
            is_region = fault.status is reg.Status.BUS_ERROR and fault.region < reg.REGIONS
            region_address = self._address(reg.BASEP + 8 * fault.region) if is_region else None
            program = npu.execution.program if npu.execution else None
            self.faults.append(NpuFault(fault, program, self._address(reg.QBASE), region_address))
        # The CPU may use either alias of an address.
        changed = [(non_secure(address), size) for address, size in self._shadow.changed()]
        aliases = [(address | SECURE, size) for address, size in changed]
        self.unfinished = sorted({*changed, *(each for each in aliases if each[0] < DDR.base)})
        self._qemu.interrupt_at(self._ticks(npu.ends_at_ps))

    def _address(self, low: int) -> int:
        return self._npu.read(low) | self._npu.read(low + 4) << 32

    def _ticks(self, time_ps: int) -> int:
        return ceil(time_ps * self._mhz / 1e6)
