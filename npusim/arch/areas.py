"""The parts of memory that a model needs, which the platform places."""

from enum import Enum


class Area(Enum):
    """The sections of a linker script. The platform decides which memory holds each."""

    CONSTANTS = "constants"
    ARENA = "arena"
    FAST_SCRATCH = "fast scratch"
