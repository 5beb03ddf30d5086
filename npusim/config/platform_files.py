"""Find a platform by name or file, settle it for one NPU, and write one as TOML."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from npusim.arch.spec import NPUS, U85
from npusim.config.base import suggest, validate
from npusim.config.platform import DEDICATED_SRAM, NO_NPU, SHARED_SRAM, Platform
from npusim.config.tables import Table, merged, read_toml
from npusim.config.vela_ini import bundled_ini, ini_table, split_ini_name
from npusim.errors import BadInput

_PRESETS = Path(__file__).with_name("presets")
_DEEPEST_INHERITANCE = 8
_TIMING_KEYS = {
    "npu_mhz",
    "cpu",
    "cpu_mhz",
    "runtime",
    "memories",
    "driver",
    "npu_timing",
    "host_operator_scale",
}
_PLACES = {"npu", "memory_mode", "weights_in", "arena_in", "io_in", "sram_only_port"}


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def platform_path(name: str, base_dir: Path = Path()) -> Path:
    if name.lower() in preset_names():
        return _PRESETS / f"{name.lower()}.toml"
    ini = split_ini_name(name)
    path = base_dir / (ini.file if ini else name)
    try:
        if path.is_file():
            return path
    except OSError:  # such as a name that is too long
        pass
    if path.parts[-2:] == ("Arm", "vela.ini"):
        return bundled_ini()
    if ini:
        raise BadInput(f"no such file: {path}")
    raise BadInput(f"no platform or file '{name}'; {suggest(path.name, preset_names())}")


def base_preset(name: str) -> str | None:
    """The preset that a platform is, or inherits from."""
    path, _ = _files(name, Path(), _DEEPEST_INHERITANCE)[0]
    return path.stem if path.parent == _PRESETS else None


def usual_preset(npu: str | None) -> str:
    return "corstone-320" if (npu or "").startswith(U85.name) else "corstone-300"


def resolve_platform(
    settings: Mapping[str, Any],
    source: object = "platform",
    compiled_for: str | None = None,
    uses_fast_scratch: bool | None = None,
) -> Platform:
    """Apply `settings` to the preset or file that they name, which defaults to a Corstone.

    A compiled model chooses the NPU, if the platform comes with it, and the memory mode, unless
    the user wrote one out.
    """
    changes = {key: value for key, value in settings.items() if key not in ("preset", "npu")}
    asked = str(settings.get("npu", "")).lower() or None
    preset = str(settings.get("preset", usual_preset(asked or compiled_for)))
    files = _files(preset, Path(), _DEEPEST_INHERITANCE)
    outright: Table = {key: value for _, table in files for key, value in table.items()}
    own = str(outright["npu"]).lower() if "npu" in outright else None
    offered = outright.get("npus", [own] if own else [])
    names = [str(each).lower() for each in offered] if isinstance(offered, list) else []
    npu = asked or (compiled_for if compiled_for and compiled_for in (names or NPUS) else own)
    if npu is None:
        raise BadInput(f'{preset}: name the NPU, as in npu = "ethos-u55-128", or a preset')

    table: Table = {}
    for path, file in files:
        table = _overlaid(table, _for_npu(file, npu, path))
    table |= {"npu": npu, "npus": offered}
    if "preset" not in settings:  # the user's board is not known, and so neither are its sizes
        table["enforce_sizes"] = False
    if any(_states_mode(path, file) for path, file in files):
        uses_fast_scratch = None
    is_wrong_npu = asked not in (None, NO_NPU, *NPUS)
    blamed = source if is_wrong_npu or preset.lower() in preset_names() else preset
    if npu not in names or uses_fast_scratch is not None:
        shared = validate(Platform, table | {"memory_mode": SHARED_SRAM}, blamed)
        table = _in_a_mode_that_suits(table, shared, uses_fast_scratch)
    designed = validate(Platform, table, blamed)
    return with_changes(designed, table, changes, source) if changes else designed


def with_changes(designed: Platform, table: Table, changes: Table, source: object) -> Platform:
    """Apply a user's changes to the platform `designed`, whose own keys are in `table`."""
    memories = changes.get("memories")
    for name, keys in memories.items() if isinstance(memories, Mapping) else ():
        if name not in designed.memories and isinstance(keys, Mapping) and "kind" not in keys:
            raise BadInput(
                f"{designed.name} has no memory '{name}'; choose from "
                f"{', '.join(designed.memories)}, or give a kind to add it"
            )
    return validate(Platform, merged(table, _enforcing_its_sizes(changes)), source)


def _enforcing_its_sizes(changes: Table) -> Table:
    """A size that the user gives is meant to hold, even where the parent's sizes do not."""
    gives_size = any(key.endswith(".size_kib") for key in _dotted_keys(changes))
    return {"enforce_sizes": True} | changes if gives_size else changes


def _states_mode(path: Path, file: Table) -> bool:
    """A preset, or a file that lists several NPUs as presets do, gives only a usual mode."""
    return "memory_mode" in file and "npus" not in file and path.parent != _PRESETS


def as_designed(preset: str, npu: str) -> Platform:
    """A preset or file, without a user's changes."""
    return resolve_platform({"npu": npu, "preset": preset})


def platform_toml(name: str) -> bytes:
    """Return a platform as a file to edit. An ini becomes a file for its usual NPU."""
    if not split_ini_name(name):
        return platform_path(name).read_bytes()
    platform = resolve_platform({"preset": name})
    table = platform.model_dump(mode="json", exclude_unset=True, exclude={"npus"})
    heading = (
        "# A `vela` table sets only what an uncompiled model is planned for, not the timing.\n"
    )
    return (heading + toml_text(table)).encode()


def toml_text(table: Mapping[str, Any]) -> str:
    import tomli_w

    return tomli_w.dumps(_without_none(table))


def _without_none(table: Mapping[str, Any]) -> Table:
    """TOML has no null, so a key that is not set is left out."""
    kept = ((key, value) for key, value in table.items() if value not in (None, {}))
    return {key: _without_none(v) if isinstance(v, Mapping) else v for key, v in kept}


def _files(name: str, base_dir: Path, depth_left: int) -> list[tuple[Path, Table]]:
    """A platform's file, after those that it inherits from."""
    if not depth_left:
        raise BadInput(f"{name}: platform files name each other as 'preset' without end")
    path = platform_path(name, base_dir)
    if ini := split_ini_name(name):
        stated = [(path, {"memory_mode": ini.mode})] if ini.mode else []
        return [(path, ini_table(path, ini.system, ini.mode)), *stated]
    table = read_toml(path)
    if set(table) == {"platform"} and isinstance(table["platform"], dict):
        table = table["platform"]  # cut out of a scenario
    table.setdefault("name", path.stem)
    if "preset" not in table:
        return [(path, table)]
    parent = table.pop("preset")
    if not isinstance(parent, str):
        raise BadInput(f'{path}: preset must be a name or a file, as in preset = "corstone-300"')
    return [*_files(parent, path.parent, depth_left - 1), (path, table)]


def _for_npu(file: Table, npu: str, path: Path) -> Table:
    """Return one file's values for an NPU. The NPU's own table wins over that of its family."""
    table = dict(file)
    variants = table.pop("when", {})
    if not isinstance(variants, dict) or not all(isinstance(v, dict) for v in variants.values()):
        raise BadInput(f'{path}: "when" must hold a table for each NPU, as in [when.ethos-u65]')
    for wanted in (npu.rpartition("-")[0], npu):
        for names, changes in variants.items():
            if misplaced := sorted({"npu", "npus", "preset", "when"} & set(changes)):
                raise BadInput(f"{path}: when.{names}: '{misplaced[0]}' belongs at the top")
            if wanted in _npu_names(names, path):
                table = merged(table, changes)
    return table


def _overlaid(parent: Table, child: Table) -> Table:
    """What the parent says of its evidence does not hold for the values that the child changes."""
    parent = dict(parent)
    if _TIMING_KEYS & set(child) or any(child[k] != parent.get(k) for k in _PLACES & set(child)):
        parent.pop("measured_error_percent", None)
        parent.pop("fitted_only", None)
    if isinstance(origins := parent.get("origins"), dict):
        changed = set(_dotted_keys(child))
        parent["origins"] = {key: text for key, text in origins.items() if key not in changed}
    return merged(parent, _enforcing_its_sizes(child) if parent else child)


def _dotted_keys(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{rest}" for rest in _dotted_keys(value))
        else:
            yield key


def _in_a_mode_that_suits(table: Table, shared: Platform, uses_fast_scratch: bool | None) -> Table:
    """Choose a memory mode that suits a compiled model, or an NPU that the usual mode does not."""
    likes = {name.lower(): mode.like for name, mode in shared.memory_modes.items()}
    mode = str(table.get("memory_mode", SHARED_SRAM)).lower()
    is_dedicated = likes.get(mode, mode).lower() == DEDICATED_SRAM.lower()
    wanted = is_dedicated if uses_fast_scratch is None else uses_fast_scratch
    dedicated = wanted and (shared.has_external_ram or shared.arena_in is not None)
    if dedicated == is_dedicated:
        return table
    return table | {"memory_mode": DEDICATED_SRAM if dedicated else SHARED_SRAM}


def _npu_names(names: str, source: object) -> list[str]:
    known = [*NPUS, *dict.fromkeys(spec.generation.name for spec in NPUS.values()), NO_NPU]
    listed = names.lower().replace(",", " ").split()
    for name in listed:
        if name not in known:
            raise BadInput(f"{source}: when.{name}: no such NPU; {suggest(name, known)}")
    return listed
