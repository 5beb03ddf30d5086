"""What a chip is built from: its memories, its NPUs and the links between them."""

from collections.abc import Mapping
from dataclasses import dataclass

from npusim.arch.areas import Area
from npusim.arch.spec import NpuSpec
from npusim.arch.timing import TimingRules
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.timing.system import Link, rules_of, usual_link

NPU_BASE_ADDRESS, NPU_IRQ = 0x4810_2000, 56  # as on a Corstone-300
_FIRST_ADDRESS = _MEMORY_SPACING = 0x2000_0000  # where a platform gives no address


@dataclass(frozen=True)
class MemorySpec:
    base_address: int
    size_bytes: int


@dataclass(frozen=True)
class NpuUnit:
    """One NPU of a chip."""

    name: str
    spec: NpuSpec
    rules: TimingRules
    mhz: float
    links: tuple[Link, ...]
    limits: Limits
    base_address: int = NPU_BASE_ADDRESS
    irq: int = NPU_IRQ


@dataclass(frozen=True)
class ChipSpec:
    memories: Mapping[str, MemorySpec]
    npus: tuple[NpuUnit, ...]


def chip_spec(platform: Platform, limits: Limits) -> ChipSpec:
    memories = {
        name: MemorySpec(
            _FIRST_ADDRESS + number * _MEMORY_SPACING
            if memory.base_address is None
            else memory.base_address,
            memory.size_bytes,
        )
        for number, (name, memory) in enumerate(platform.memories.items())
    }
    if (spec := platform.spec) is None:
        return ChipSpec(memories, ())
    reachable = {name: memory for name, memory in platform.memories.items() if memory.reachable}
    links = [Link(name, memory.port, memory) for name, memory in reachable.items()]
    # Firmware that reads a model in RAM through the second port finds the RAM as fast there.
    if (link := usual_link(platform, Area.CONSTANTS)).memory in reachable and link not in links:
        links.append(link)
    npu = NpuUnit("npu", spec, rules_of(platform, spec), platform.npu_mhz, tuple(links), limits)
    return ChipSpec(memories, (npu,))
