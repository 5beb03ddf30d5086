"""Nested tables of settings: read them from TOML, merge them, and set one key."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from npusim.config.base import suggest
from npusim.errors import BadInput
from npusim.files import decode_text, read_bytes

Table: TypeAlias = dict[str, Any]

_LARGEST_TOML_BYTES = 16 << 20
_DEEPEST_KEY = 32


def read_toml(path: Path) -> Table:
    text = decode_text(read_bytes(path, _LARGEST_TOML_BYTES), path)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise BadInput(f"{path}: not valid TOML: {error}{_shown(text, error)}") from None
    except RecursionError:
        raise BadInput(f"{path}: nested too deeply") from None


def _shown(text: str, error: ValueError) -> str:
    """Quote the line at fault. Before Python 3.14, only the error's text says where that is."""
    if not (place := re.search(r"line (\d+), column (\d+)\)$", str(error))):
        return ""
    line, column = text.split("\n")[int(place[1]) - 1].removesuffix("\r"), int(place[2]) - 1
    quoted, found = f" in {line[max(column - 40, 0) : column + 30]!r}", line[column : column + 1]
    if found and not (found.isascii() and found.isprintable()):
        name = unicodedata.name(found, "a control character").lower()
        return f"{quoted}; replace the character U+{ord(found):04X} ({name})"
    return quoted + "; write a path with / or in single quotes" * ("\\" in line)


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Table:
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both_tables else value
    return result


def flattened(table: Mapping[str, Any], prefix: str) -> Table:
    """Return the values of nested tables by their dotted keys, each of which gets `prefix`."""
    flat: Table = {}
    for key, value in table.items():
        is_table = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if is_table else {prefix + key: value}
    return flat


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself, so that names need no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text.strip()


def with_key(table: Mapping[str, Any], key: str, value: Any) -> Table:
    """Return a copy of the table with a dotted key set.

    In a list, a part of the key picks an entry by its position or its name. Without such a part,
    every entry changes.
    """
    parts = key.strip().split(".")
    if not all(parts) or len(parts) > _DEEPEST_KEY:
        raise BadInput(f"'{key:.80}' is not a key such as platform.npu_mhz")
    result: Table = _assigned(table, parts, value, key)
    return result


def _assigned(node: Any, parts: list[str], value: Any, key: str) -> Any:
    if not parts:
        return value
    part, *rest = parts
    if isinstance(node, list):
        chosen = [
            n
            for n, item in enumerate(node)
            if part == str(n) or (isinstance(item, Mapping) and item.get("name") == part)
        ]
        if not chosen and rest and part.isdigit():
            raise BadInput(f"{key}: there is no entry {part}; they count from 0")
        tables = [item for item in node if isinstance(item, Mapping)]
        names = [str(item["name"]) for item in tables if "name" in item]
        if not chosen and rest and names and not any(part in item for item in tables):
            raise BadInput(f"{key}: nothing is named '{part}'; {suggest(part, names[:20])}")
        if not chosen:
            return [_assigned(item, parts, value, key) for item in node]
        return [
            _assigned(item, rest, value, key) if n in chosen else item
            for n, item in enumerate(node)
        ]
    if not isinstance(node, Mapping):
        raise BadInput(f"{key}: '{part}' is under a value, not a table")
    return {**node, part: _assigned(node.get(part, {}), rest, value, key)}
