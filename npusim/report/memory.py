"""The tables of what a design needs of each memory."""

from collections.abc import Iterable, Sequence

from rich.table import Table

from npusim.arch.areas import Area
from npusim.config.platform import Platform
from npusim.models.needs import MemoryUse
from npusim.report.console import table
from npusim.report.wording import size_text
from npusim.result.records import CoreResult


def memory_table(cores: Sequence[CoreResult]) -> Table:
    def room(use: MemoryUse, platform: Platform) -> tuple[str, str]:
        is_drivers = use.area == Area.FAST_SCRATCH.value and platform.fast_memory_bytes
        if platform.enforce_sizes or is_drivers:
            return size_text(use.size_bytes), "yes" if use.fits else "NO"
        return "", "not checked"

    rows = (
        (_area_text(use), use.memory, size_text(use.needed_bytes), *room(use, core.platform))
        for core in cores
        for use in core.memory
    )
    return table("Memory", ("area", "in", "needs>", "memory has>", "fits"), rows)


def _area_text(use: MemoryUse) -> str:
    return use.area + f" of {', '.join(use.jobs)}" * bool(use.jobs)


def arena_table(uses: Iterable[MemoryUse]) -> Table:
    rows = [
        (f"{', '.join(use.jobs)}: " * bool(use.jobs) + name, f"{size_bytes:,}")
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
