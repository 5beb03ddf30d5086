"""A calibration as a platform file, which inherits from the platform that it started from."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from npusim.arch.spec import NPUS
from npusim.config.platform_files import (
    as_designed,
    platform_path,
    preset_names,
    resolve_platform,
    toml_text,
)
from npusim.config.tables import Table, merged, with_key
from npusim.config.vela_ini import bundled_ini, split_ini_name
from npusim.models.vela_config import told_to_vela
from npusim.studies.calibrate.records import Calibration, SystemFit

_HEADING = """\
# Written by `npusim calibrate`. What is not set here comes from `preset`.
# The `vela` keys keep uncompiled models compiled as they were for the fit.
"""


def platform_text(calibration: Calibration, folder: Path | None) -> str:
    """The text is for a file in `folder`. Without one, it names other files by absolute paths."""
    given: Table = {}
    for key, value in calibration.settings.items():
        given = with_key(given, key, value)
    own = {key: value for key, value in given["platform"].items() if key != "preset"}
    first = calibration.systems[0].platform
    rows = calibration.rows
    npus = {npu for system in calibration.systems for npu in system.npus}
    own |= sorted(set.intersection(*(set(each.measurement.platform) for each in rows)))
    if all(each.npu == first.npu for each in rows):
        own.setdefault("npu", first.npu)
    table = {
        "preset": _seen_from(folder, calibration.preset),
        "description": f"{first.name}, fitted to {calibration.source}",
        **own,
        "origins": dict.fromkeys(own, "assumed: as in the runs that were fitted"),
    }
    if len(calibration.systems) == 1 and npus >= set(first.npus):
        return _HEADING + toml_text(
            merged(table, _fitted(calibration, calibration.systems[0], own))
        )
    when = {" ".join(each.npus): _fitted(calibration, each, own) for each in calibration.systems}
    return _HEADING + toml_text(table | {"when": when})


def _fitted(calibration: Calibration, system: SystemFit, own: Mapping[str, Any]) -> Table:
    table: Table = {"origins": {}}
    origin = "assumed: poorly fitted" if system.unexplained else "measured: fitted"
    for path, value in system.changes.items():
        table = with_key(table, ".".join(path), value)
        table["origins"][".".join(path)] = f"{origin} to {calibration.source}"
    if claim := system.claim:
        table |= {"measured_error_percent": claim.error_percent, "fitted_only": claim.fitted_only}
        is_left_out = system.expected_error_percent
        how = "with each model left out in turn" if is_left_out else "on the rows that were fitted"
        table["origins"]["measured_error_percent"] = f"measured: {how}"
    elif system.platform.reference_system:  # or it would claim the error of Arm's own model
        table["fitted_only"] = True
    for key, value in _plans_to_keep(calibration.preset, system, merged(own, table)):
        table = with_key(table, key, value)
    return table


def _plans_to_keep(preset: str, system: SystemFit, changes: Table) -> Iterator[tuple[str, float]]:
    """What Vela was told during the fit, wherever the new values would tell it otherwise."""
    npu = system.platform.npu
    designed = as_designed(preset, npu)
    fitted = resolve_platform({**changes, "preset": preset, "npu": npu})
    for name in fitted.memories:
        told = told_to_vela(name, fitted, NPUS[npu], designed)
        afresh = told_to_vela(name, fitted, NPUS[npu], fitted)
        yield from ((f"memories.{name}.vela.{k}", v) for k, v in told.items() if v != afresh[k])


def _seen_from(folder: Path | None, preset: str) -> str:
    if preset.lower() in preset_names():
        return preset.lower()
    path, ini = platform_path(preset), split_ini_name(preset)
    sections = preset[len(ini.file) :] if ini else ""
    if ini and path == bundled_ini():
        return f"Arm/vela.ini{sections}"
    path = path.resolve()
    with suppress(ValueError):  # it is on another drive
        path = Path(os.path.relpath(path, folder.resolve())) if folder else path
    return path.as_posix() + sections
