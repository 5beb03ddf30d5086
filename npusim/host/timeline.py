"""Who had the CPU and the NPUs during a run, and what was printed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from firmware_model.hal import Busy, Print, Work
from npusim.soc.execution import Execution
from npusim.timing.stream_timing import StreamTiming


class CpuSpan(NamedTuple):
    """A stretch in which one task had the CPU. Pre-emption cuts a request into several."""

    task: str
    request: Work | Busy | Print
    start_ps: int
    end_ps: int
    unit: str = "cpu"


class NpuSpan(NamedTuple):
    task: str
    execution: Execution
    timing: StreamTiming
    start_ps: int
    end_ps: int
    unit: str


class BurstSpan(NamedTuple):
    """A burst of a camera, a display or a DMA."""

    master: str
    start_ps: int
    end_ps: int


@dataclass(frozen=True)
class Timeline:
    cpu: Sequence[CpuSpan] = ()
    npu: Sequence[NpuSpan] = ()
    uart: str = ""
    end_ps: int = 0
    bursts: Sequence[BurstSpan] = ()
    # After this, a long schedule keeps only what surrounds misses and each job's worst response.
    whole_until_ps: int | None = None

    @property
    def work_end_ps(self) -> int:
        """The time when the last operator or driver call ended, before any report is printed."""
        working = (span.end_ps for span in self.cpu if not isinstance(span.request, Print))
        return max([0, *working, *(span.end_ps for span in self.npu)])
