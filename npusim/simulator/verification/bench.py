"""The board on which a stream is tried. No value depends on the board, only on the NPU."""

from typing import NamedTuple

from npusim.config.limits import Limits
from npusim.config.platform import SHARED_SRAM, Platform
from npusim.config.platform_files import resolve_platform
from npusim.program.stream import Programs


class Bench(NamedTuple):
    npu: str
    programs: Programs
    limits: Limits

    @property
    def platform(self) -> Platform:
        """It has room for anything, since whether the model fits is another question."""
        return resolve_platform(
            {"npu": self.npu, "memory_mode": SHARED_SRAM, "enforce_sizes": False}
        )
