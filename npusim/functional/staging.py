"""Let small kernels of one pattern share a recipe, which costs far more to write than to run.

A recipe's arrays never move. So the shared one works on buffers, and each kernel adds only the
copies of its own operands into them and out of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from operator import setitem
from typing import Any

from npusim.functional.feature_maps import Piece, pieces
from npusim.functional.recipe import Workspace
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
        self._calls = write(replace(kernel, **buffers))
        # Each piece's tile is counted as in `Kernel.bases`.
        self._reads: list[Piece] = []
        self._writes: list[Piece] = []
        earlier_tiles = 0
        for role, buffer in buffers.items():
            fm = getattr(kernel, role)
            array = workspace.kept(buffer.number, buffer.shape, buffer.dtype)
            (self._writes if role == "ofm" else self._reads).extend(
                piece._replace(tile=earlier_tiles + piece.tile)
                for piece in pieces(workspace, fm, array)
            )
            earlier_tiles += len(fm.tiles)

    def calls_for(self, kernel: Kernel) -> list[Callable[[], object]]:
        calls: list[Callable[[], object]] = []
        for piece in self._reads:
            calls.append(partial(setitem, piece.plain, ..., piece.stored(kernel.bases[piece.tile])))
        calls += self._calls
        for piece in self._writes:
            calls.append(partial(setitem, piece.stored(kernel.bases[piece.tile]), ..., piece.plain))
        return calls
