"""Read a system configuration from a Vela ini, as the table of a platform file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise
from math import isfinite
from pathlib import Path
from typing import NamedTuple

from npusim.arch.spec import NPUS, U55, U65, U85, NpuSpec
from npusim.config.base import suggest
from npusim.config.platform import DEDICATED_SRAM, NO_NPU, SHARED_SRAM, SRAM_ONLY
from npusim.config.tables import Table
from npusim.errors import BadInput
from npusim.files import decode_text, read_bytes

_SYSTEM, _MODE = "System_Config.", "Memory_Mode."
_BUDGET = "arena_cache_size"  # Vela reads this one key as its summary does
_LARGEST_INI_BYTES = 1 << 20
_DEEPEST_INHERITANCE = 32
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


class _Section(NamedTuple):
    """A section of an ini, with all that it inherits. Its keys are in lower case."""

    where: str
    values: Mapping[str, str]
    # Vela's compiler starts afresh at an `inherit` line, and so loses the keys above it.
    # Its summary does not. Each such key is given here with its value and its section.
    lost: Mapping[str, tuple[str, str]]

    @property
    def as_written(self) -> "_Section":
        restored = {key: value for key, (value, _) in self.lost.items()}
        return self._replace(values={**self.values, **restored})

    def remarks(self, file: str) -> Iterator[str]:
        for section in dict.fromkeys(section for _, section in self.lost.values()):
            keys = ", ".join(key for key, (_, its) in self.lost.items() if its == section)
            yield (
                f"{file}: [{section}] sets {keys:.200} above its inherit line, so Vela's compiler "
                "ignores that, and the model is compiled likewise; put the inherit line first"
            )

    def check_not_lost(self, prefixes: Sequence[str]) -> None:
        """Refuse the section if `inherit` loses the only key with a prefix that Vela needs."""
        for prefix in map(str.lower, prefixes):
            lost = next((key for key in self.lost if key.startswith(prefix)), None)
            if lost and not any(key.startswith(prefix) for key in self.values):
                raise BadInput(
                    f"{self.where}: Vela stops without {lost:.40}, which it ignores above the "
                    f"inherit line of [{self.lost[lost][1]}]; put that line first"
                )

    def number(self, key: str, default: float) -> float:
        text = self.values.get(key.lower())
        try:
            value = default if text is None else float(text)
        except ValueError:
            value = -1
        if not isfinite(value) or value < 0:
            raise BadInput(
                f"{self.where}: {key} is '{text:.40}'; write a number such as 32, 0.125 or 500e6"
            )
        return value

    def check_spelling(self, used: Sequence[str], known: Sequence[str] = ()) -> None:
        """Vela passes over a misspelt key, and its default makes a memory as fast as can be."""
        missing = {key.lower(): key for key in used if key.lower() not in self.values}
        for key in sorted(self.values.keys() - {each.lower() for each in (*used, *known)}):
            if nearest := get_close_matches(key[:80], missing, n=1, cutoff=0.8):
                meant = missing[nearest[0]]
                raise BadInput(f"{self.where}: Vela ignores '{key:.40}'; did you mean '{meant}'?")

    def choice(self, key: str, names: tuple[str, ...]) -> str:
        """Return the name that a key chooses. The first of `names` is Vela's default."""
        text = self.values.get(key, names[0])
        name = next((each for each in names if each.lower() == text.lower()), None)
        if name is None:
            raise BadInput(f"{self.where}: {key} is '{text:.40}'; choose from {', '.join(names)}")
        return name


def ini_table(path: Path, system_name: str = "", mode_name: str = "") -> Table:
    sections = _read_sections(path)
    system_name = _choose(path, sections, _SYSTEM, system_name)
    system = _section(path, sections, _SYSTEM + system_name)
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
    named = {name: _section(path, sections, _MODE + name) for name in _names(sections, _MODE)}
    modes = {name: mode for name, section in named.items() if (mode := _mode(section, areas))}
    possible = {n: m for n, m in modes.items() if "Dram" in areas or m["like"] != DEDICATED_SRAM}
    if mode_name:
        mode_name = _choose(path, sections, _MODE, mode_name)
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


def _read_sections(path: Path) -> dict[str, dict[str, str]]:
    import configparser

    text = decode_text(read_bytes(path, _LARGEST_INI_BYTES), path)
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    try:
        # No value runs over two lines, so an indent means nothing.
        parser.read_file((line.strip() for line in text.splitlines()), path.name)
    except configparser.Error as error:
        raise BadInput(f"{path}: not a Vela ini: {' '.join(str(error).split()):.200}") from None
    return {
        name.strip(): {key: value.strip("\"'") for key, value in parser[name].items()}
        for name in parser.sections()
    }


def _names(sections: Mapping[str, object], prefix: str) -> list[str]:
    return [name[len(prefix) :] for name in sections if name.lower().startswith(prefix.lower())]


def _choose(path: Path, sections: Mapping[str, object], prefix: str, wanted: str) -> str:
    names = _names(sections, prefix)
    if not names:
        raise BadInput(f"{path}: has no [{prefix}NAME] section")
    if not wanted and len(names) > 1:
        raise BadInput(f"{path}: name a system, as in {path.name}:NAME; it has {', '.join(names)}")
    bare = wanted.lower().removeprefix(prefix.lower())
    matches = [name for name in names if not wanted or name.lower() == bare]
    if not matches:
        raise BadInput(f"{path}: has no [{prefix}{wanted}]; choose from {', '.join(names)}")
    return wanted if wanted in matches else matches[0]


def _section(path: Path, sections: Mapping[str, Mapping[str, str]], name: str) -> _Section:
    where, order = f"{path}: [{name}]", list(sections)
    spellings = {each.lower(): each for each in order} | {each: each for each in order}
    chain: list[str] = []
    while name:
        if not (found := spellings.get(name) or spellings.get(name.lower())):
            raise BadInput(f"{where}: inherits '{name}'; {suggest(name, order)}")
        if found in chain or len(chain) == _DEEPEST_INHERITANCE:
            raise BadInput(f"{where}: sections inherit from each other without end")
        chain.append(found)
        name = sections[found].get("inherit", "")
    for child, parent in pairwise(chain):
        if order.index(parent) > order.index(child):
            raise BadInput(
                f"{path}: [{child}] inherits [{parent}], and Vela's compiler knows only the "
                f"sections above; move [{parent}] above [{child}]"
            )
    values: dict[str, str] = {}
    lost: dict[str, tuple[str, str]] = {}
    for section in reversed(chain):
        is_above = "inherit" in sections[section]
        for key, value in sections[section].items():
            is_above &= key != "inherit"
            lost.pop(key, None)
            if not is_above or key == _BUDGET:
                values[key] = value
            elif value != values.get(key):
                lost[key] = value, section
    return _Section(where, values, lost)


def _mode(mode: _Section, areas: list[str]) -> Table | None:
    """Read a memory mode, or return None if it places things as none of Vela's three does."""
    keys = "const_mem_area", "arena_mem_area", "cache_mem_area"
    mode.check_not_lost(keys)
    mode.check_spelling([*keys, _BUDGET])
    constants, arena, cache = (areas[_PORTS.index(mode.choice(key, _PORTS))] for key in keys)
    if cache != "Sram" or constants == "Sram" != arena:
        return None
    like = DEDICATED_SRAM if arena != "Sram" else SRAM_ONLY if constants == "Sram" else SHARED_SRAM
    if _BUDGET in mode.values:
        budget_kib = max(1, int(mode.number(_BUDGET, 0)) // 1024)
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


def _memory(system: _Section, area: str, port: int, spec: NpuSpec) -> Table:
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


def _memory_keys(system: _Section, area: str) -> dict[str, float]:
    keys = {key: system.number(f"{area}_{key}", usual) for key, usual in _VELA_DEFAULTS.items()}
    if not keys["clock_scale"]:
        raise BadInput(f"{system.where}: {area}_clock_scale must be more than 0")
    return keys | {key: int(value) for key, value in keys.items() if key != "clock_scale"}
