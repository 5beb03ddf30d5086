"""The keys that a sweep varies and their values, from `--vary` and a scenario's `[sweep]`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from math import prod
from pathlib import Path
from typing import Any

from npusim.config.base import validate
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.config.platform_files import preset_names
from npusim.config.scenario import Job
from npusim.config.tables import parse_value
from npusim.errors import BadInput
from npusim.simulator.target import NETWORK_NAME, Target

NUMBER = r"\s*(-?[0-9]{1,12}(?:\.[0-9]{1,12})?)\s*"
_RANGE = re.compile(rf"{NUMBER}(?:\.\.|:){NUMBER}(?:(?:\.\.|:){NUMBER})?")
_QUOTED = re.compile(r"""\s*("(?:[^"\\]|\\.)*"|'[^']*')""")
_EXAMPLE = "as in --vary platform.npu_mhz=200,400"
_DEEPEST_TABLE = 32


@dataclass(frozen=True)
class VariedKey:
    key: str
    values: Sequence[Any]  # as the user wrote them
    folder: Path = Path()  # that those which are paths start from

    @property
    def is_preset(self) -> bool:
        return bool(re.fullmatch(r"(platform|cores\.[^.]+)\.preset", self.key))

    def setting(self, value: Any) -> Any:
        if not isinstance(value, str) or self.folder == Path():
            return value
        is_platform_file = self.is_preset and value.lower() not in preset_names()
        is_path = is_platform_file or self.key.endswith(".model")
        return str((self.folder / value).absolute()) if is_path else value


@dataclass(frozen=True)
class Grid:
    """Every combination of the axes' values, numbered with the last axis changing fastest."""

    base: Target
    axes: Sequence[VariedKey]
    fixed: Mapping[str, Any]  # the options that `base` has taken
    is_file: bool  # and not a network that was described in Python

    @property
    def overridden(self) -> list[str]:
        """The varied keys that an option also gave one value."""
        return [axis.key for axis in self.axes if self.fixed.get(axis.key) is not None]

    @property
    def size(self) -> int:
        return prod(len(axis.values) for axis in self.axes)

    def positions(self, number: int) -> list[int]:
        positions = []
        for axis in reversed(self.axes):
            number, position = divmod(number, len(axis.values))
            positions.append(position)
        return positions[::-1]

    def settings(self, positions: Sequence[int]) -> dict[str, Any]:
        return {axis.key: axis.values[n] for axis, n in zip(self.axes, positions, strict=True)}

    def changes(self, positions: Sequence[int]) -> dict[str, Any]:
        """The settings, with paths that start from the working directory."""
        return {a.key: a.setting(a.values[n]) for a, n in zip(self.axes, positions, strict=True)}


def parse_varied(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Each text is KEY=A,B,... and a key may come more than once."""
    varied: dict[str, list[Any]] = {}
    for text in texts:
        key, equals, values_text = text.partition("=")
        if not equals:
            raise BadInput(f"--vary {text}: write KEY=A,B,... {_EXAMPLE}")
        varied.setdefault(key.strip(), []).extend(_listed(values_text))
    return varied


def grid_of(
    target: Target,
    settings: Mapping[str, Any],
    varied: Mapping[str, Iterable[Any]],
    searched: str | None = None,
) -> Grid:
    """A key in `settings`, `varied` or `searched` replaces the scenario's own values for it."""
    base = target.with_settings(settings)
    table, own = base.table.get("sweep", {}), {}
    if not isinstance(table, Mapping):
        raise BadInput(f"{base.name}: sweep must be a table of keys, each with a list of values")
    limits = validate(Limits, base.table.get("limits", {}), f"{base.name}: limits")
    for key, values in _flattened(table, "", base.name):
        if settings.get(key) is None and key != searched:
            own[key] = _axis(key, values, base.base_dir, limits)
    axes = own | {key: _axis(key, values, Path(), limits) for key, values in varied.items()}
    if searched in axes:
        raise BadInput(f"{searched} is searched for, so it cannot be varied too")
    if not axes and searched is None:
        raise BadInput(f"nothing to vary; name a key and its values, {_EXAMPLE}")
    for key in filter(None, (*axes, searched)):
        _check_key(key, base)
    rest = {key: value for key, value in base.table.items() if key != "sweep"}
    is_file = target.name != NETWORK_NAME
    grid = Grid(replace(base, table=rest), list(axes.values()), settings, is_file)
    if grid.size > limits.sweep_points:
        raise limits.exceeded("sweep_points", f"a sweep of {grid.size:,} points")
    return grid


def _flattened(table: Mapping[str, Any], path: str, source: str) -> Iterator[tuple[str, list[Any]]]:
    if path.count(".") > _DEEPEST_TABLE:
        raise BadInput(f"{source}: sweep: nested too deeply")
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{path}{key}.", source)
        else:
            yield path + key, value if isinstance(value, list) else [value]


def _split(text: str) -> list[str]:
    """Commas separate values, except inside quotes and brackets."""
    items, start, position, depth = [], 0, 0, 0
    while position < len(text):
        if (depth or position == start) and (quoted := _QUOTED.match(text, position)):
            position = quoted.end()
            continue
        depth = max(0, depth + (text[position] in "[{") - (text[position] in "]}"))
        if text[position] == "," and not depth:
            items.append(text[start:position])
            start = position + 1
        position += 1
    return [item.strip() for item in (*items, text[start:]) if item.strip()]


def _listed(text: str) -> list[Any]:
    items = _split(text)
    if len(items) == 1 and re.fullmatch(r"\[.*\]", items[0]):  # the whole list is in brackets
        items = _split(items[0][1:-1])
    return list(map(_value, items))


def _value(text: str) -> Any:
    return text if _RANGE.fullmatch(text) else parse_value(text)  # TOML reads 10:40:10 as a time


def _check_key(key: str, target: Target) -> None:
    target.check_key(key)
    if key in Platform.model_fields or (key in Job.model_fields and key != "name"):
        table = "platform" if key in Platform.model_fields else "jobs.0"
        raise BadInput(f"there is no key '{key}' to vary; did you mean '{table}.{key}'?")
    if key.partition(".")[0] == "sweep":
        raise BadInput(f"{key}: a sweep cannot vary itself")


def _axis(key: str, items: Iterable[Any], folder: Path, limits: Limits) -> VariedKey:
    values: dict[str, Any] = {}
    for item in items:
        span = _RANGE.fullmatch(item) if isinstance(item, str) else None
        values |= {repr(value): value for value in (_range(key, span, limits) if span else [item])}
        if len(values) > limits.sweep_points:
            raise limits.exceeded("sweep_points", f"the values of {key}")
    if not values:
        raise BadInput(f"{key} has no values to try; list them, {_EXAMPLE}")
    return VariedKey(key, list(values.values()), folder)


def _range(key: str, span: re.Match[str], limits: Limits) -> list[float]:
    first, last, step = (Decimal(number) for number in span.groups("1"))
    if not step:
        raise BadInput(f"{key}: the step of {span[0]} is 0; write FIRST:LAST:STEP")
    step = step.copy_sign(last - first)
    if (count := int((last - first) / step) + 1) > limits.sweep_points:
        raise limits.exceeded("sweep_points", f"the {count:,} values of {key}")
    values = (first + n * step for n in range(count))
    return [int(value) if value == int(value) else float(value) for value in values]
