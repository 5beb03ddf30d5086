"""The parts of memory that a model needs, which the platform places."""

from enum import Enum

ALIGNMENT_BYTES = 16  # that the NPU and its driver ask of a command stream and of each region
CACHE_LINE_BYTES = 32  # of a Cortex-M's data cache


class Area(Enum):
    """The sections of a linker script. The platform decides which memory holds each."""

    CONSTANTS = "constants"
    ARENA = "arena"
    FAST_SCRATCH = "fast scratch"
    IO = "inputs and outputs"  # only where they lie outside the arena
