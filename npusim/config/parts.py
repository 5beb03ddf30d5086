"""The tables within a platform: a memory, the driver's costs, and changes to the NPU."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from npusim.config.base import Settings
from npusim.config.values import Count, Cycles, Megahertz, Rate, one_of


class VelaMemory(Settings):
    """A memory as Vela is told of it, by the keys of its ini. The timing does not use these."""

    clock_scale: Annotated[float, Field(gt=0, le=1000)] | None = None
    """Beats for each NPU cycle and port."""
    burst_length: Annotated[int, Field(ge=1, le=1 << 20)] | None = None
    """In bytes."""
    read_latency: Count | None = None
    """In NPU cycles."""
    write_latency: Count | None = None
    """In NPU cycles."""
    ports_used: Annotated[int, Field(ge=0, le=64)] | None = None
    """The ports that lead here."""
    max_reads: Count | None = None
    """Reads in flight on each port."""
    max_writes: Count | None = None
    """Writes in flight on each port."""


class Memory(Settings):
    """A memory as the NPU sees it. The limits and the pulse are those of Arm's timing adapter."""

    kind: Annotated[str, one_of("sram", "flash", "dram")]
    """The NPU cannot write to flash, which also stands for MRAM."""
    port: Literal[0, 1]
    """The NPU's port that leads here: 0 is AXI0 (SRAM on U85), 1 is AXI1 (EXT)."""
    reachable: bool = True
    """False for a memory that only the CPU is wired to. The NPU gets a bus error there."""
    size_kib: Annotated[int, Field(gt=0, le=1 << 30)]
    """What a model may use."""
    base_address: Annotated[int, Field(ge=0, lt=1 << 40)] | None = None
    """Where it starts, which shows in the firmware's log."""
    clock_mhz: Megahertz | None = None
    """The clock that its latencies and bytes a cycle count in. Without one, the NPU's."""
    bytes_per_cycle: Annotated[float, Field(ge=0.001)] | None = None
    """What it can deliver to each port. Without a value, a whole beat."""
    total_bytes_per_cycle: Annotated[float, Field(ge=0.001)] | None = None
    """What all ports' reads and writes can move together, if they take turns at one bank."""
    read_latency_cycles: Cycles = 0
    """From a request to its first data (RLATENCY)."""
    write_latency_cycles: Cycles = 0
    """From a write to its response (WLATENCY)."""
    max_reads: Count = 0
    """Reads in flight on each port (MAXR); 0 leaves only the NPU's own limit."""
    max_writes: Count = 0
    """Writes in flight on each port (MAXW); 0 leaves only the NPU's own limit."""
    max_transfers: Count = 0
    """Reads and writes together in flight on each port (MAXRW); 0 is no limit."""
    pulse_on_cycles: Count = 0
    """NPU cycles of each period in which new requests pass (PULSE_ON); 0 is always."""
    pulse_off_cycles: Count = 0
    """NPU cycles of each period in which they are held (PULSE_OFF)."""
    bandwidth_cap_beats: Count = 0
    """Beats that each port may move in a period (BWCAP); 0 is no limit."""
    other_traffic_mb_s: Annotated[float, Field(ge=0)] = 0
    """Bandwidth that another bus master, such as a camera, takes all the time."""
    measured: bool = False
    """Whether `measured_error_percent` also holds with the model or the arena moved here."""
    vela: VelaMemory = Field(default_factory=VelaMemory)
    """What Vela plans with. A key that is left out follows from the values above."""

    @model_validator(mode="after")
    def _has_a_period(self) -> Self:
        if (self.bandwidth_cap_beats or self.pulse_off_cycles) and not self.pulse_on_cycles:
            raise ValueError("bandwidth_cap_beats and pulse_off_cycles need pulse_on_cycles")
        return self

    @property
    def size_bytes(self) -> int:
        return 1024 * self.size_kib


class DriverCosts(Settings):
    """What one call of the NPU driver costs the host. Cycles are the CPU's."""

    setup_cycles: Cycles = 0
    """Checking the payload and resetting the NPU, before the PMU starts to count."""
    start_cycles: Cycles = 0
    """Writing the registers, while the PMU counts the NPU as idle."""
    interrupt_cycles: Cycles = 0
    """From the NPU's interrupt until the PMU stops."""
    cache: Annotated[str, one_of("none", "whole", "scratch", "regions")] | None = None
    """What is cleaned before a call and invalidated after it: nothing, the whole data cache, the
    scratch by address, or all the NPU's regions by address, with the weights."""
    write_through: bool = False
    """Whether the arena is cached so that nothing needs cleaning before a call."""
    cache_cycles: Cycles = 0
    """The fixed part of cleaning, and again of invalidating. At 0 it follows from `cache`."""
    cache_cycles_per_kib: Cycles = 0
    """More for each of the two, for every KiB. At 0 it follows from `cache`."""
    round_trip_us: Cycles = 0
    """The time to pass a call to another core that drives the NPU, and to get its answer."""
    copy_in_mb_s: Rate | None = None
    """The speed at which a call's inputs are copied to the NPU's memory, if they are."""
    copy_out_mb_s: Rate | None = None
    """The speed at which its outputs are copied back, if they are."""


class NpuTiming(Settings):
    """Changes to the NPU itself. With any of them set, the hardware is hypothetical."""

    weights_per_cycle: Annotated[float, Field(ge=0.01)] | None = None
    """What each weight decoder delivers."""
    weight_buffer_bytes: Annotated[int, Field(ge=64)] | None = None
    """How far weights are fetched ahead."""
    scale_buffer_bytes: Annotated[int, Field(ge=64)] | None = None
    """How far biases and scales are fetched ahead."""
    command_buffer_bytes: Annotated[int, Field(ge=64)] | None = None
    """How far commands are fetched ahead."""
    dma_buffer_bytes: Annotated[int, Field(ge=64)] | None = None
    """The data that a DMA can have in flight."""
    max_reads: Annotated[int, Field(ge=1)] | None = None
    """The reads that the NPU can have in flight on each port."""
    max_writes: Annotated[int, Field(ge=1)] | None = None
    """The writes that the NPU can have in flight on each port."""
