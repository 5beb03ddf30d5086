"""Try Vela's smallest arena before it is offered as the fix for one that is too large."""

from dataclasses import replace

from npusim.arch.areas import Area
from npusim.findings import Finding, Kind, Severity
from npusim.simulator.findings.memory import check_sizes
from npusim.simulator.loader import Design, build, settle
from npusim.simulator.occupancy import chip_memory
from npusim.simulator.target import Target


def tried_for_size(
    finding: Finding, target: Target, design: Design, arena_bytes: int | None
) -> Finding:
    """Return the finding, with another fix if it offers a build that would not fit either."""
    offers_build = finding.kind is Kind.ARENA and not finding.passed and finding.commands
    has_sources = not any(each.came_compiled for each in design.workloads)
    if not offers_build or not has_sources or design.setup.scenario.cores:
        return finding
    for_size = target.with_settings({"platform.optimise": "Size"})
    smallest = build(settle(for_size, design.cache), design.cache)
    sizes = check_sizes(smallest.workloads, smallest.setup, arena_bytes)
    still = next(each for each in sizes if each.kind is Kind.ARENA)
    if still.severity is Severity.PASS:
        return finding
    fix = (
        f"make room for an arena of {_needed_bytes(design)} bytes, or make the tensors at the peak "
        f"smaller. Even with --optimise Size it needs {_needed_bytes(smallest):,} bytes"
    )
    return replace(finding, fix=fix, commands=())


def _needed_bytes(design: Design) -> int:
    uses = chip_memory(design.workloads, design.setup)
    return sum(use.needed_bytes for use in uses if use.area == Area.ARENA.value)
