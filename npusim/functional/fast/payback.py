"""Decide when the kernels repay what it costs to start them.

Work is counted from the operations and not from a clock, so that the same run decides alike.
The times were measured on an x86 server, and only their ratios count.
"""

from math import prod
from typing import TYPE_CHECKING

from npusim.program.operations import Kernel
from npusim.program.stream import Segment

if TYPE_CHECKING:
    from npusim.functional.fast.machine_code import Runner

_SAVED_PER_KERNEL_S, _SAVED_PER_OUTPUT_S = 1e-5, 3e-9
_PLANNING_PER_KERNEL_S = 3e-4
_LOADING_S = 0.05
_COMPILING_S = 2


class Payback:
    """Shared by the engines of a design, which must first repay the planning of its operations."""

    def __init__(self) -> None:
        self._repeats = 0
        self._balance_s = 0.0
        self._saving_s: dict[Segment, float | None] = {}

    def announce(self, inferences: int) -> None:
        """Say how often each stream is going to run."""
        self._repeats, self._saving_s = inferences, {}

    def runner_for(self, segment: Segment) -> "Runner | None":
        """Count a run that is about to start, and return the kernels if they are worth it."""
        if segment not in self._saving_s and not self._repeats:
            self._saving_s[segment] = None  # most streams run only once
            return None
        if (saving_s := self._saving_s.get(segment)) is None:
            kernels = [each for each in segment.operations if isinstance(each, Kernel)]
            outputs = sum(prod(each.shape) for each in kernels)
            saving_s = len(kernels) * _SAVED_PER_KERNEL_S + outputs * _SAVED_PER_OUTPUT_S
            self._saving_s[segment] = saving_s
            self._balance_s += self._repeats * saving_s - len(kernels) * _PLANNING_PER_KERNEL_S
        self._balance_s += saving_s
        if self._balance_s <= 0:
            return None
        from npusim.functional.fast.machine_code import machine_code

        code = machine_code()
        # The kernels start once in a process, so all its designs help to repay that.
        code.worth_s, self._balance_s = code.worth_s + self._balance_s, 0
        if code.worth_s > _COMPILING_S:
            code.compile()
        elif code.worth_s > _LOADING_S:
            code.read()
        return code.runner
