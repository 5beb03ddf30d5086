"""The board on which a stream is tried. No value depends on the board, only on the NPU."""

from typing import NamedTuple

from npusim.config.limits import Limits
from npusim.config.platform import SHARED_SRAM, Platform
from npusim.config.platform_files import resolve_platform
from npusim.functional.engine import Observer
from npusim.models.workload import Workload
from npusim.program.stream import Programs
from npusim.program.weights import WeightStore
from npusim.simulator.board import Board
from npusim.soc.prepared import Prepared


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

    def board(self, workload: Workload, observer: Observer, weights: WeightStore) -> Board:
        """`observer` is shown each operation that the NPU runs."""
        prepared = Prepared(self.programs, weights)
        return Board(self.platform, [workload], prepared, self.limits, prepared.engines(observer))
