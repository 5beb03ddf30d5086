"""A chip: the clock, the bus and the NPUs. Hosts are attached to it."""

from npusim.soc.bus import Bus
from npusim.soc.clock import Clock, InterruptLine
from npusim.soc.npu import Npu
from npusim.soc.prepared import EngineFor, Prepared
from npusim.soc.spec import ChipSpec


class Chip:
    """Its memories are empty. A host maps the parts of them that its firmware uses."""

    def __init__(self, spec: ChipSpec, prepared: Prepared, engine_for: EngineFor) -> None:
        self.spec, self.clock, self.bus = spec, Clock(), Bus()
        self.interrupts = {unit.irq: InterruptLine() for unit in spec.npus}
        self.npus = [
            Npu(unit, self.bus, self.clock, self.interrupts[unit.irq], prepared, engine_for)
            for unit in spec.npus
        ]
        for npu in self.npus:
            self.bus.map_device(npu.unit.base_address, npu.unit.spec.generation.register_bytes, npu)
