"""The tables of what a design needs of each memory."""

from collections.abc import Iterable

from rich.table import Table

from npusim.arch.areas import Area
from npusim.config.platform import Platform
from npusim.models.needs import MemoryUse
from npusim.report.console import size_text, table


def memory_table(uses: Iterable[MemoryUse], platform: Platform) -> Table:
    def room(use: MemoryUse) -> tuple[str, str]:
        is_drivers = use.area == Area.FAST_SCRATCH.value and platform.fast_memory_bytes
        if platform.enforce_sizes or is_drivers:
            return size_text(use.size_bytes), "yes" if use.fits else "NO"
        return "", "not checked"

    rows = ((use.area, use.memory, size_text(use.needed_bytes), *room(use)) for use in uses)
    return table("Memory", ("area", "in", "needs>", "memory has>", "fits"), rows)


def arena_table(uses: Iterable[MemoryUse]) -> Table:
    rows = [
        (name, f"{size_bytes:,}")
        for use in uses
        if len(use.parts) > 1
        for name, size_bytes in (
            *use.parts.items(),
            ("in use", use.used_bytes),
            ("to give the firmware", use.needed_bytes),
        )
        if size_bytes
    ]
    return table("Arena", ("part", "bytes>"), rows)
