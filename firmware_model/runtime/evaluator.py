"""Where a runtime gets its values: from the host's kernels, or nowhere if it only keeps time."""

from dataclasses import dataclass

import numpy as np

from firmware_model.runtime.node import Kernel, Node
from firmware_model.runtime.validation import FAULTS, failed
from npusim.arrays import Array


@dataclass(frozen=True)
class Evaluator:
    """Run every kernel, and decide every condition by its value."""

    loop_limit: int  # the most iterations that all loops may make in one inference

    @np.errstate(all="ignore")  # The C kernels overflow silently too.
    def run(self, node: Node, kernel: Kernel) -> None:
        try:
            kernel()
        except FAULTS as fault:
            raise failed(node.operator, node.subgraph, fault) from None

    def decide(self, condition: Array, guess: bool) -> bool:
        return bool(condition.item())

    def caveats(self, guess: str) -> list[str]:
        """Return the notes that the user needs if the path that `guess` describes is taken."""
        return []


class TimingOnly(Evaluator):
    """Leave every output as it is, and take the guessed path at every condition."""

    def run(self, node: Node, kernel: Kernel) -> None:
        pass

    def decide(self, condition: Array, guess: bool) -> bool:
        return guess

    def caveats(self, guess: str) -> list[str]:
        return [f"No values were computed, so {guess}."]
