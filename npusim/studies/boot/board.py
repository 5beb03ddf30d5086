"""Choose the Corstone that an image boots on, and give it the state that it has at reset."""

from collections.abc import Mapping
from typing import Any

from npusim.config.base import validate
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.config.platform_files import base_preset, resolve_platform, usual_preset
from npusim.config.tables import Table, with_key
from npusim.emulation.adapter import SETTINGS
from npusim.emulation.image import Image
from npusim.emulation.systems import SYSTEMS, System
from npusim.errors import BadInput


def parsed_settings(settings: Mapping[str, Any]) -> tuple[Table, Limits]:
    """The changes to the platform, and the limits. The firmware itself decides all else."""
    table: Table = {"platform": {}, "limits": {}}
    for key, value in settings.items():
        if key.partition(".")[0] not in table or "." not in key:
            raise BadInput(f"{key}: firmware takes only keys of platform and limits")
        table = table if value is None else with_key(table, key, value)
    return table["platform"], validate(Limits, table["limits"], "limits")


def board_for(image: Image, changes: Table) -> tuple[System, Platform]:
    """If no platform is named, it is the Corstone that the image is linked for."""
    npu = str(changes.get("npu", "")).lower()
    if "preset" not in changes:
        fitting = [name for name, system in SYSTEMS.items() if not image.misfit(system)]
        fitting = [name for name in fitting if image.starts_on(SYSTEMS[name])] or fitting
        with_npu = (name for name in fitting if npu in resolve_platform({"preset": name}).npus)
        # Nothing in an image tells a Corstone-315 from the -320, which is the more common.
        usual = [name for name in fitting if name != "corstone-315"] or [usual_preset(npu)]
        changes = {"preset": next(with_npu, usual[0]), **changes}
    preset = base_preset(str(changes["preset"]))
    if preset not in SYSTEMS:
        raise BadInput(
            f"firmware boots only on {', '.join(SYSTEMS)}, and not on {changes['preset']}"
        )
    platform = resolve_platform(changes)
    if platform.spec is None:
        raise BadInput("every Corstone has an NPU; leave --npu out, or name one")
    if misfit := image.misfit(SYSTEMS[preset]):
        others = [name for name, system in SYSTEMS.items() if not image.misfit(system)]
        raise BadInput(misfit + f"; it is linked for {' or '.join(others)}" * bool(others))
    return SYSTEMS[preset], _at_reset(platform, preset, changes)


def _at_reset(platform: Platform, preset: str, changes: Table) -> Platform:
    """The adapters are off until firmware sets them, but for the values that the user has set."""
    stock = resolve_platform({"preset": preset, "npu": platform.npu}).memories
    memories = dict(platform.memories)
    for name in ("sram", "ext"):
        given, memory = changes.get("memories", {}).get(name, {}), memories[name]
        same = (key for key in SETTINGS if getattr(memory, key) == getattr(stock[name], key))
        off = {key: 0 for key in same if key not in given}
        # A cap that stays on needs its period.
        if memory.bandwidth_cap_beats and "bandwidth_cap_beats" not in off:
            off = {key: 0 for key in off if not key.startswith("pulse")}
        memories[name] = memory.replace(**off)
    return platform.replace(memories=memories)
