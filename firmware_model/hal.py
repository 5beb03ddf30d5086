"""All that firmware knows of the hardware.

Whatever takes no time is a call on `Hal`. Whatever takes time is a request that a `Task` yields
to the CPU that runs it, so that the CPU can pre-empt it there.
"""

from collections.abc import Generator
from dataclasses import dataclass
from enum import Enum
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from npusim.arch.areas import Area


@dataclass(frozen=True)
class Buffer:
    address: int
    data: NDArray[np.uint8]


class Hal(Protocol):
    has_io_apart: bool  # a model's inputs and outputs lie outside its arena

    def read32(self, address: int) -> int: ...

    def write32(self, address: int, value: int) -> None: ...

    def allocate(self, area: Area, size_bytes: int) -> Buffer:
        """Return zeroed memory that the NPU can address."""

    def axi_port(self, address: int) -> int:
        """Return the NPU port that leads to an address: 0 (AXI0, SRAM) or 1 (AXI1, EXT)."""

    def cpu_cycles(self) -> int:
        """Read the CPU's free-running cycle counter."""

    def time_ps(self) -> int: ...


class Routine(Enum):
    """Host work that is not a model's operator."""

    DRIVER_SETUP = "driver setup"  # up to the begin hook; its size is that of the call's inputs
    DRIVER_START = "driver start"  # from the begin hook to the NPU's start
    INTERRUPT = "interrupt"  # from the NPU's interrupt to the end hook
    DRIVER_FINISH = "driver finish"  # its size is that of the call's outputs
    CACHE_MAINTENANCE = "cache maintenance"
    COPY = "copy"
    COPY_IO = "copy of inputs or outputs"  # between the arena and the memory in which they lie


@dataclass(frozen=True)
class Work:
    """Spend CPU time. Firmware says what it did; the CPU's cost model says how long that takes."""

    kind: Routine | str  # a string is an operator's name, such as CONV_2D
    name: str = ""  # the layer that the time belongs to
    macs: int = 0
    elements: int = 0  # how many are written, or for a reduction how many are read
    size_bytes: int = 0
    dtype: str = "int8"
    window: int = 1  # the height times the width of a convolution's or a pool's kernel
    channels: int = 1  # the length of the output's last axis
    weight_bytes: int = 0  # the size of the constants, if the operator has MACs
    variant: str = ""  # which of the kernel's routines runs, such as "1x1" or "broadcast"
    rows: int = 0  # how many the output has, each as long as its last two axes
    runs: int = 0  # how often its inner loop starts; 0 stands for once in each pixel
    depth: int = 0  # the length of a dot product; 0 stands for the MACs of one element
    side_steps: int = 0  # the steps of a second loop, such as that over a reduction's results
    index_steps: int = 4  # to work out one element's address, about one for each axis
    padded: float = 0  # the share of the windows, or of PAD's output, that lies on the padding
    like: str = ""  # for another runtime's operator, the TFLite operator whose cost it is given
    is_portable: bool = False  # it is plain C, even where CMSIS-NN has such a kernel
    note: str = ""  # why the operator is on the host, where that is known


@dataclass(frozen=True)
class Busy:
    """Spend a time that the user gave, such as an application's pre-processing."""

    name: str
    duration_ps: int


@dataclass(frozen=True)
class Print:
    """Send text through the UART, and wait until it has gone."""

    text: str


@dataclass(frozen=True)
class WaitForInterrupt:
    """Sleep until a device raises this interrupt."""

    irq: int


@dataclass(frozen=True)
class Lock:
    """Take a mutex. Of the tasks that wait for it, the highest priority gets it first."""

    name: str


@dataclass(frozen=True)
class Unlock:
    name: str


Request: TypeAlias = Work | Busy | Print | WaitForInterrupt | Lock | Unlock

T = TypeVar("T")
Task: TypeAlias = Generator[Request, None, T]
