"""Read a system configuration from a Vela ini, as the table of a platform file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from npusim.arch.spec import NPUS, U55, U65, U85, NpuSpec
from npusim.config.ini_sections import (
    BUDGET,
    Section,
    choose_section,
    read_sections,
    section_names,
    section_of,
)
from npusim.config.platform import DEDICATED_SRAM, NO_NPU, SHARED_SRAM, SRAM_ONLY
from npusim.config.tables import Table
from npusim.errors import BadInput

_SYSTEM, _MODE = "System_Config.", "Memory_Mode."
_UNKNOWN_SIZE_KIB = 1 << 19  # an ini gives no sizes, so this stands for "enough"
_KINDS = {"Sram": "sram", "Dram": "dram", "OnChipFlash": "flash", "OffChipFlash": "flash"}
_PORTS = ("Axi0", "Axi1")
_VELA_DEFAULTS = {  # of the compiler's core, for a key that the ini leaves out
    "clock_scale": 1.0,
    "burst_length": 64,
    "read_latency": 1,
    "write_latency": 1,
    "ports_used": 1,
    "max_reads": 1,
    "max_writes": 1,
}
_DRIVER = {
    "setup_cycles": 1500,
    "start_cycles": 400,
    "interrupt_cycles": 235,
    "cache_cycles": 2500,
}


class IniName(NamedTuple):
    file: str
    system: str = ""
    mode: str = ""


def split_ini_name(name: str) -> IniName | None:
    """Split `FILE.ini[:SYSTEM[:MODE]]`. A colon before the suffix, as in C:, does not count."""
    found = re.fullmatch(r"(.*\.ini)(?::([^:]*)(?::([^:]*))?)?", name, re.IGNORECASE)
    return IniName(*(part.strip() for part in found.groups(""))) if found else None


def bundled_ini() -> Path:
    """The file that Vela calls Arm/vela.ini."""
    from importlib.metadata import distribution

    return Path(str(distribution("ethos-u-vela").locate_file("ethosu/config_files/Arm/vela.ini")))


def ini_table(path: Path, system_name: str = "", mode_name: str = "") -> Table:
    sections = read_sections(path)
    system_name = choose_section(path, sections, _SYSTEM, system_name)
    system = section_of(path, sections, _SYSTEM + system_name)
    if not (clock_hz := system.as_written.number("core_clock", 0)):
        raise BadInput(f"{system.where}: give the NPU's clock in Hz, as in core_clock=500e6")
    areas = [system.choice(f"{port.lower()}_port", tuple(_KINDS)) for port in _PORTS]
    system.check_not_lost(["axi0_port", "axi1_port", *(f"{area}_" for area in areas)])
    if "Sram" not in areas:
        raise BadInput(f"{system.where}: axi0_port or axi1_port must be Sram")
    used, known = (
        [f"{a}_{key}" for a in each for key in _VELA_DEFAULTS] for each in (areas, _KINDS)
    )
    system.as_written.check_spelling([*used, "axi0_port", "axi1_port"], known)
    named = {
        name: section_of(path, sections, _MODE + name) for name in section_names(sections, _MODE)
    }
    modes = {name: mode for name, section in named.items() if (mode := _mode(section, areas))}
    possible = {n: m for n, m in modes.items() if "Dram" in areas or m["like"] != DEDICATED_SRAM}
    if mode_name:
        mode_name = choose_section(path, sections, _MODE, mode_name)
        if mode_name not in possible:
            raise BadInput(
                f"{path}: {mode_name} does not suit {system_name}, whose ports lead to "
                f"{' and '.join(areas)}: the arena must be in Sram or Dram, and the cache in Sram"
            )
    used_modes = [named[mode_name]] if mode_name else named.values()
    remarks = [remark for each in (system, *used_modes) for remark in each.remarks(path.name)]
    return {
        "name": system_name,
        "description": f"From {path.name}",
        "npu": _usual_npu(system_name),
        "npus": list(NPUS),
        "npu_mhz": clock_hz / 1e6,
        "remarks": list(dict.fromkeys(remarks)),
        "memory_modes": modes,
        "sram_only_port": 0,
        "enforce_sizes": False,
        "driver": dict(_DRIVER),
        "origins": {
            "npu_mhz": f"vendor: {path.name}",
            "memories": f"vendor: {path.name}, which gives no sizes",
            "driver": "assumed: as on the Corstone presets",
        },
        "when": {
            name: {
                "memory_mode": mode_name or _usual_mode(possible, spec),
                "memories": {
                    area.lower(): _memory(system, area, areas.index(area), spec) for area in areas
                },
            }
            for name, spec in (*NPUS.items(), (NO_NPU, NPUS[_usual_npu(system_name)]))
        },
    }


def _mode(mode: Section, areas: list[str]) -> Table | None:
    """Read a memory mode, or return None if it places things as none of Vela's three does."""
    keys = "const_mem_area", "arena_mem_area", "cache_mem_area"
    mode.check_not_lost(keys)
    mode.check_spelling([*keys, BUDGET])
    constants, arena, cache = (areas[_PORTS.index(mode.choice(key, _PORTS))] for key in keys)
    if cache != "Sram" or constants == "Sram" != arena:
        return None
    like = DEDICATED_SRAM if arena != "Sram" else SRAM_ONLY if constants == "Sram" else SHARED_SRAM
    if BUDGET in mode.values:
        budget_kib = max(1, int(mode.number(BUDGET, 0)) // 1024)
        return {"like": like, "sram_budget_kib": budget_kib}
    return {"like": like}


def _usual_mode(modes: Mapping[str, Table], spec: NpuSpec) -> str:
    """Return Vela's default mode if the file has it, or else the nearest one that it has."""
    layouts = [DEDICATED_SRAM] * (spec.generation != U55) + [SHARED_SRAM, SRAM_ONLY, DEDICATED_SRAM]

    def rank(name: str) -> tuple[int, bool, bool]:
        like = modes[name]["like"]
        return layouts.index(like), name != f"{DEDICATED_SRAM}_384KB", name != like

    return min(modes, key=rank, default=SHARED_SRAM)


def _usual_npu(system_name: str) -> str:
    """Guess the NPU from a system's name, since an ini does not state it. Vela assumes a U55."""
    name = system_name.lower()
    family = next(
        (each for each in (U85, U65) if each.name.removeprefix("ethos-") in name), U55
    ).name
    sized = f"{family}-{name.rpartition('_')[2]}"
    return sized if sized in NPUS else f"{family}-256"


def _memory(system: Section, area: str, port: int, spec: NpuSpec) -> Table:
    """Read a memory, which is timed as the ini is written and planned for as Vela reads it."""
    written = system.as_written
    real = _memory_keys(written, area)
    if area == "Dram" and not spec.generation.writes_external:
        port = 0  # the only one that can write to it
    used_share = min(1, max(1, real["ports_used"]) / spec.ports[port])
    return {
        "kind": _KINDS[area],
        "port": port,
        "size_kib": _UNKNOWN_SIZE_KIB,
        "bytes_per_cycle": real["clock_scale"] * spec.beat_bytes * used_share,
        "read_latency_cycles": int(written.number(f"{area}_read_latency", 0)),
        "write_latency_cycles": int(written.number(f"{area}_write_latency", 0)),
        # Where the ini is silent, Vela plans with a limit of 1, which the hardware need not have.
        "max_reads": int(written.number(f"{area}_max_reads", 0)),
        "max_writes": int(written.number(f"{area}_max_writes", 0)),
        "vela": _memory_keys(system, area),
    }


def _memory_keys(system: Section, area: str) -> dict[str, float]:
    keys = {key: system.number(f"{area}_{key}", usual) for key, usual in _VELA_DEFAULTS.items()}
    if not keys["clock_scale"]:
        raise BadInput(f"{system.where}: {area}_clock_scale must be more than 0")
    return keys | {key: int(value) for key, value in keys.items() if key != "clock_scale"}
