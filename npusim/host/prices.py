"""What a piece of the firmware's work costs on a platform."""

from math import inf

from firmware_model.hal import Routine, Work
from npusim.arch.areas import Area
from npusim.config.platform import Platform
from npusim.host.cost import Cost, operator_cost


def work_cost(work: Work, platform: Platform) -> Cost:
    driver = platform.driver
    match work.kind:
        case Routine.DRIVER_SETUP:
            cycles = driver.setup_cycles
        case Routine.DRIVER_START:
            cycles = driver.start_cycles
        case Routine.INTERRUPT:
            cycles = driver.interrupt_cycles
        case Routine.CACHE_MAINTENANCE:
            cycles = driver.cache_cycles + driver.cache_cycles_per_kib * work.size_bytes / 1024
        case _:
            return operator_cost(work, platform.cpu, _weight_byte_cycles(platform))
    return Cost(round(cycles), rough=False)


def _weight_byte_cycles(platform: Platform) -> float:
    """The memory's own rate. A timing adapter stands only in front of the NPU."""
    memory = platform.memories[platform.memory_of(Area.CONSTANTS)]
    mb_s = (memory.bytes_per_cycle or inf) * (memory.clock_mhz or platform.npu_mhz)
    return platform.host_mhz / mb_s
