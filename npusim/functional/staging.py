"""Let small kernels of one pattern share a recipe, which costs far more to write than to run.

A recipe's arrays never move. So the shared one works on buffers, and each kernel adds only the
copies of its own operands into them and out of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from npusim.functional.feature_maps import gather, scatter
from npusim.functional.recipe import Recipe, Workspace
from npusim.program.operands import ChainBuffer, FeatureMap
from npusim.program.operations import Kernel

_BUFFERS = {"ifm": -1, "ifm2": -2, "ofm": -3}  # the NPU's own chain buffers count from 0
_MOST_ELEMENTS = 4096  # copying more would slow every later run


def is_small(kernel: Kernel) -> bool:
    operands = kernel.ifm, kernel.ifm2, kernel.ofm
    return all(prod(each.shape) <= _MOST_ELEMENTS for each in operands if each)


class StagedRecipe:
    def __init__(
        self,
        kernel: Kernel,
        workspace: Workspace,
        write: Callable[[Kernel], Sequence[Callable[[], object]]],
    ) -> None:
        buffers: dict[str, Any] = {
            role: ChainBuffer(operand.shape, operand.dtype, operand.zero_point, number)
            for role, number in _BUFFERS.items()
            if isinstance(operand := getattr(kernel, role), FeatureMap)
        }
        self._workspace, self._calls = workspace, write(replace(kernel, **buffers))
        self._inputs = {
            role: workspace.kept(each.number, each.shape, each.dtype)
            for role, each in buffers.items()
        }
        self._output = self._inputs.pop("ofm", None)

    def calls_for(self, kernel: Kernel) -> list[Callable[[], object]]:
        recipe = Recipe(self._workspace)
        for role, array in self._inputs.items():
            gather(recipe, getattr(kernel, role), array)
        recipe.calls += self._calls
        if kernel.ofm and self._output is not None:
            scatter(recipe, kernel.ofm, self._output)
        return recipe.calls
