"""A host that knows no firmware: it has only the bus, the memories and the interrupt lines."""

from dataclasses import replace

import numpy as np

from npusim.arch import registers as reg
from npusim.arch.events import event_numbers
from npusim.config.limits import Limits
from npusim.config.platform_files import resolve_platform
from npusim.soc.chip import Chip
from npusim.soc.prepared import Prepared, no_engine
from npusim.soc.spec import chip_spec


def chip_of(npus, computes=True, **platform):
    """One chip with an NPU of each name, which all reach the first one's memories."""
    specs = [chip_spec(resolve_platform({"npu": npu, **platform}), Limits()) for npu in npus]
    units = tuple(
        replace(spec.npus[0], name=f"npu{n}", base_address=0x4000_0000 + 0x2000 * n, irq=n)
        for n, spec in enumerate(specs)
    )
    prepared = Prepared()
    spec = replace(specs[0], npus=units)
    return Chip(spec, prepared, prepared.engines() if computes else no_engine)


class ScriptedHost:
    """It drives one NPU, and has its own 4 MiB of each memory."""

    def __init__(self, chip, number=0):
        self.chip, self.unit, self._used = chip, chip.spec.npus[number], number << 22
        self.irq, self._pmu = chip.interrupts[self.unit.irq], self.unit.spec.generation.pmu_base

    def read(self, offset):
        return self.chip.bus.read32(self.unit.base_address + offset)

    def write(self, offset, value):
        self.chip.bus.write32(self.unit.base_address + offset, value)

    def read_pmu(self, offset):
        return self.read(self._pmu + offset)

    def write_pmu(self, offset, value):
        self.write(self._pmu + offset, value)

    def place(self, memory, data):
        """The address that the bytes get, and the array that then holds them."""
        array = np.frombuffer(data, np.uint8).copy()
        address = self.chip.spec.memories[memory].base_address + self._used
        self.chip.bus.map_memory(address, array, memory, writable=True)
        self._used += len(data) + 16 - len(data) % 16
        return address, array

    def count(self, *events):
        numbers = event_numbers(self.unit.spec.generation)
        for counter, event in enumerate(events):
            self.write_pmu(reg.PMEVTYPER + 4 * counter, numbers[event])
        self.write_pmu(reg.PMCNTENSET, reg.PMCNTEN_CYCLES | (1 << len(events)) - 1)
        self.write_pmu(reg.PMCR, 7)

    def counted(self, counter):
        return self.read_pmu(reg.PMEVCNTR + 4 * counter)

    def start(self, commands, bases, ports, memory="sram"):
        """The commands go through region 0's port."""
        self.write(reg.CMD, reg.CMD_CLEAR_IRQ)
        self.write(reg.MEM_ATTR + 8, 4)
        self.write(reg.QBASE, self.place(memory, commands)[0])
        self.write(reg.QSIZE, len(commands))
        self.write(reg.QCONFIG, 2 * ports[0])
        for region, base in enumerate(bases):
            self.write(reg.BASEP + 8 * region, base)
        self.write(reg.REGIONCFG, sum(2 * port << 2 * n for n, port in enumerate(ports)))
        self.write(reg.CMD, reg.CMD_RUN)


def run_together(chip, *starts):
    """Each start is a host and its arguments. Returns when each one's interrupt came."""

    def script(env, host, *arguments):
        host.start(*arguments)
        yield host.irq.wait(env)
        return env.now

    with chip.clock.running() as env:
        scripts = [env.process(script(env, *each)) for each in starts]
        env.run()
    return [each.value for each in scripts]
