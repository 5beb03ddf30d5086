"""Lower like kernels only once. Vela can emit tens of thousands that differ only in addresses."""

from collections.abc import Callable
from typing import TypeVar

from npusim.program.commands import Command
from npusim.program.operands import FeatureMap, Operand, Tile
from npusim.program.operations import Kernel
from npusim.program.registers import Registers

T = TypeVar("T", bound=Operand | None)


class Patterns:
    """The first kernel of each pattern, among those that one set of registers has given."""

    def __init__(self, registers: Registers, lower: Callable[[Command], Kernel]) -> None:
        self._registers, self._lower = registers, lower
        self._firsts: dict[tuple[object, ...], Kernel] = {}

    def kernel(self, command: Command) -> Kernel:
        key = command.code, command.parameter, self._registers.kernel_settings()
        if (first := self._firsts.get(key)) is None:
            first = self._firsts[key] = self._lower(command)
            return first
        moved = self._moved
        return first.moved(command.offset, moved(first.ifm), moved(first.ifm2), moved(first.ofm))

    def _moved(self, operand: T) -> T | FeatureMap:
        if not isinstance(operand, FeatureMap):
            return operand
        pairs = zip(map(self._registers.address, operand.bases), operand.tiles, strict=True)
        return operand.with_tiles(tuple([Tile(base, *tile[1:]) for base, tile in pairs]))
