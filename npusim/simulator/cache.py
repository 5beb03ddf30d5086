"""What has been read, compiled, decoded and timed, so that a sweep does each only once."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from npusim.soc.prepared import Prepared

T = TypeVar("T")


class Cache:
    def __init__(self) -> None:
        self.prepared = Prepared()
        self._kept: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """`key` must hold all that the result depends on."""
        if key not in self._kept:
            self._kept[key] = make()
        result: T = self._kept[key]
        return result
