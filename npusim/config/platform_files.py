"""Find a platform by name or file, and settle it for one NPU."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from firmware_model.errors import BadInput
from npusim.arch.spec import NPUS, U85
from npusim.config.base import suggest, validate
from npusim.config.platform import DEDICATED_SRAM, SHARED_SRAM, Platform
from npusim.config.tables import Table, merged, read_toml

_PRESETS = Path(__file__).with_name("presets")
_DEEPEST_INHERITANCE = 8


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def platform_path(name: str, base_dir: Path = Path()) -> Path:
    if name.lower() in preset_names():
        return _PRESETS / f"{name.lower()}.toml"
    if not (base_dir / name).is_file():
        raise BadInput(f"no platform or file '{name}'; {suggest(name, preset_names())}")
    return base_dir / name


def resolve_platform(
    settings: Mapping[str, Any],
    source: object = "platform",
    compiled_for: str | None = None,
    uses_fast_scratch: bool | None = None,
) -> Platform:
    """`settings` on top of the preset or file that they name, which defaults to a Corstone.

    A compiled model chooses the NPU, if the platform comes with it, and the memory mode.
    """
    settings = dict(settings)
    npu = str(settings.get("npu", "")).lower() or None
    usual = "corstone-320" if (npu or compiled_for or "").startswith(U85) else "corstone-300"
    table = _inherited(str(settings.pop("preset", usual)), Path(), _DEEPEST_INHERITANCE)
    variants = table.pop("when", {})
    table.setdefault("npus", [table["npu"]] if "npu" in table else [])
    if npu is None:
        offered = table.get("npus")
        npu = (
            compiled_for
            if isinstance(offered, list) and compiled_for in offered
            else table.get("npu")
        )
    table["npu"] = npu = str(npu).lower()
    if not isinstance(variants, dict) or not all(isinstance(v, dict) for v in variants.values()):
        raise BadInput(f'{source}: "when" must hold a table for each NPU, as in [when.ethos-u65]')
    for names, changes in variants.items():
        if {npu, npu.rpartition("-")[0]} & set(_npu_names(names, source)):
            table = merged(table, changes)
    if uses_fast_scratch:
        table["memory_mode"] = DEDICATED_SRAM
    elif uses_fast_scratch is False and table.get("memory_mode") == DEDICATED_SRAM:
        table["memory_mode"] = SHARED_SRAM
    return validate(Platform, merged(table, settings), source)


def as_designed(settings: Mapping[str, Any], npu: str) -> Platform:
    """The preset or file that `settings` start from, without their changes."""
    return resolve_platform({"npu": npu} | {k: v for k, v in settings.items() if k == "preset"})


def _inherited(name: str, base_dir: Path, depth_left: int) -> Table:
    if not depth_left:
        raise BadInput(f"{name}: platform files name each other as 'preset' without end")
    path = platform_path(name, base_dir)
    table = read_toml(path)
    if set(table) == {"platform"} and isinstance(table["platform"], dict):
        table = table["platform"]  # cut out of a scenario
    table.setdefault("name", path.stem)
    if "preset" not in table:
        return table
    parent = _inherited(str(table.pop("preset")), path.parent, depth_left - 1)
    # What a file sets outright must win over what its preset sets for one NPU.
    own = {key: value for key, value in table.items() if key not in ("when", "npu")}
    parent["when"] = {names: merged(c, own) for names, c in parent.get("when", {}).items()}
    return merged(parent, table)


def _npu_names(names: str, source: object) -> list[str]:
    known = [*NPUS, *dict.fromkeys(spec.family for spec in NPUS.values())]
    for name in names.split():
        if name not in known:
            raise BadInput(f"{source}: when.{name}: no such NPU; {suggest(name, known)}")
    return names.split()
