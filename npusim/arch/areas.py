"""The parts of memory that a model needs, which the platform places."""

from enum import Enum


class Area(Enum):
    """The sections of a linker script. The platform decides which memory holds each."""

    CONSTANTS = "constants"
    ARENA = "arena"
    FAST_SCRATCH = "fast scratch"
    IO = "inputs and outputs"  # only where they lie outside the arena
