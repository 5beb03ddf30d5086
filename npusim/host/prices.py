"""What a piece of the firmware's work costs on a platform.

The platform chooses the runtime, the driver's ways and the memories. `cost.py` has the kernels of
a Cortex-M, and `application_cpu.py` those of a Cortex-A.
"""

from dataclasses import replace
from math import inf

from firmware_model.hal import Routine, Work
from npusim.arch.areas import CACHE_LINE_BYTES, Area
from npusim.config.parts import DriverCosts
from npusim.config.platform import GENERATED, TFLM_PORTABLE, Platform
from npusim.host import application_cpu
from npusim.host.cost import NOTICEABLE_WAIT, Cost, operator_cost

# CMSIS spends a store to the cache's register and a loop of four instructions on each line. This
# figure explains the Nuvoton and Himax boards, whose drivers walk megabytes in a call.
_CYCLES_A_LINE = 8
# The CPU walks the 1,024 lines of a 32 KiB cache by set and way, and writes the dirty ones back.
# This explains the 31,000 cycles that Alif's evaluation kit spends around an inference on the E7.
_WHOLE_CACHE_CYCLES = 12_000
# Generated code converts in a plain loop. Renesas's takes 23 cycles to quantise a float on the
# RA8P1. The figure for dequantising is a guess from the loop's instructions.
_GENERATED_CYCLES = {("QUANTIZE", "float32"): 23, ("DEQUANTIZE", "int8"): 6}


def work_cost(work: Work, platform: Platform) -> Cost:
    match work.kind:
        case Routine.COPY_IO:
            copy = _kernel_cost(replace(work, kind=Routine.COPY), platform).cycles
            wait = work.size_bytes * _line_fill_cycles(platform, Area.IO) / CACHE_LINE_BYTES
            return Cost(round(max(copy, wait)), rough=True)
        case Routine.COPY | str():
            cost = _with_slow_arena(_kernel_cost(work, platform), work, platform)
            return Cost(round(cost.cycles * platform.host_operator_scale), cost.rough)
    return Cost(round(_driver_cycles(work, platform.driver, platform.host_mhz)), rough=False)


def _driver_cycles(work: Work, driver: DriverCosts, mhz: float) -> float:
    match work.kind:
        case Routine.DRIVER_SETUP:
            copy_us = work.size_bytes / (driver.copy_in_mb_s or inf)
            return driver.setup_cycles + (driver.round_trip_us + copy_us) * mhz
        case Routine.DRIVER_START:
            return driver.start_cycles
        case Routine.INTERRUPT:
            return driver.interrupt_cycles
        case Routine.DRIVER_FINISH:
            return work.size_bytes / (driver.copy_out_mb_s or inf) * mhz
    fixed, per_kib = cache_cycles(driver)
    return fixed + per_kib * work.size_bytes / 1024


def cache_cycles(driver: DriverCosts) -> tuple[float, float]:
    """Return the fixed cycles of one cleaning or invalidating, and the cycles for each KiB."""
    if driver.cache == "none":
        return 0, 0
    by_address = driver.cache in ("scratch", "regions")
    return (
        driver.cache_cycles or _WHOLE_CACHE_CYCLES * (driver.cache == "whole"),
        driver.cache_cycles_per_kib or _CYCLES_A_LINE * 1024 / CACHE_LINE_BYTES * by_address,
    )


def _kernel_cost(work: Work, platform: Platform) -> Cost:
    if platform.cpu == application_cpu.NAME:
        return application_cpu.operator_cost(work)
    if platform.runtime == TFLM_PORTABLE or work.kind in platform.portable_operators:
        work = replace(work, is_portable=True)
    cost = operator_cost(work, platform.cpu, _byte_cycles(platform, Area.CONSTANTS))
    if platform.runtime != GENERATED or work.like or work.kind is Routine.COPY:
        return cost
    if each := _GENERATED_CYCLES.get((str(work.kind), work.dtype)):
        return Cost(each * work.elements, rough=platform.cpu != "cortex-m85")
    return Cost(cost.cycles, rough=True)


def _with_slow_arena(cost: Cost, work: Work, platform: Platform) -> Cost:
    """Kernels are priced in on-chip RAM. Outside it, they also wait to read and write each line."""
    arena = platform.memories[platform.memory_of(Area.ARENA)]
    if arena.kind == "sram" or platform.cpu == application_cpu.NAME:
        return cost
    wait = 2 * work.size_bytes * _line_fill_cycles(platform, Area.ARENA) / CACHE_LINE_BYTES
    return Cost(cost.cycles + round(wait), cost.rough or wait > NOTICEABLE_WAIT * cost.cycles)


def _line_fill_cycles(platform: Platform, area: Area) -> float:
    """A reference system's latencies are its timing adapters', which only the NPU meets."""
    if platform.reference_system:
        return 0
    memory = platform.memories[platform.memory_of(area)]
    latency_us = memory.read_latency_cycles / (memory.clock_mhz or platform.npu_mhz)
    return latency_us * platform.host_mhz + CACHE_LINE_BYTES * _byte_cycles(platform, area)


def _byte_cycles(platform: Platform, area: Area) -> float:
    memory = platform.memories[platform.memory_of(area)]
    mb_s = (memory.bytes_per_cycle or inf) * (memory.clock_mhz or platform.npu_mhz)
    return platform.host_mhz / mb_s
