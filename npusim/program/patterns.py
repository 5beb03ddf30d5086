"""Lower like kernels only once. Vela can emit tens of thousands that differ only in addresses."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from npusim.program.commands import Command
from npusim.program.operands import FeatureMap, Operand, Tile
from npusim.program.operations import Kernel, Operation
from npusim.program.registers import OUTSIDE_PATTERNS, Registers

T = TypeVar("T", bound=Operand | None)


class Patterns:
    """The first kernel of each pattern, among those that one set of registers has given."""

    def __init__(self, registers: Registers, lower: Callable[[Command], Kernel]) -> None:
        self._registers, self._lower = registers, lower
        # The first kernels are found by the settings, and then by the command.
        self._by_settings: dict[object, dict[tuple[int, int], Kernel]] = {}
        self._firsts: dict[tuple[int, int], Kernel] | None = None  # while the settings stay

    def set(self, name: str, value: int) -> None:
        self._registers[name] = value
        if not name.startswith(OUTSIDE_PATTERNS):
            self._firsts = None

    def kernel(self, command: Command) -> Kernel:
        if self._firsts is None:
            self._firsts = self._by_settings.setdefault(self._registers.kernel_settings(), {})
        key = command.code, command.parameter
        if (first := self._firsts.get(key)) is None:
            first = self._firsts[key] = self._lower(command)
            return first
        moved = self._moved
        return first.moved(command.offset, moved(first.ifm), moved(first.ifm2), moved(first.ofm))

    def _moved(self, operand: T) -> T | FeatureMap:
        if not isinstance(operand, FeatureMap):
            return operand
        tiles: tuple[Tile, ...] = ()
        for number, (_, y, x, height, width) in enumerate(operand.tiles):
            base = self._registers.address(operand.base_registers[number])
            tiles += (Tile(base, y, x, height, width),)
        return operand.with_tiles(tiles)


def outermost(operations: Iterable[Operation]) -> Iterator[Operation]:
    """Leave out each kernel whose tiles all lie between those of others of its pattern."""
    alike: defaultdict[object, list[Kernel]] = defaultdict(list)
    for operation in operations:
        if isinstance(operation, Kernel):
            alike[operation.pattern].append(operation)
        else:
            yield operation
    for kernels in alike.values():
        numbers = {0}
        for bases in zip(*[kernel.bases for kernel in kernels], strict=True):
            numbers |= {bases.index(min(bases)), bases.index(max(bases))}
        yield from (kernels[number] for number in numbers)
