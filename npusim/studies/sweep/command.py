"""Write the `npusim run` command that repeats one point of a sweep."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from npusim.config.tables import parse_value

_OPTIONS = {
    "platform.preset": "--platform",
    "platform.npu": "--npu",
    "platform.memory_mode": "--memory-mode",
}


def run_command(target: str, settings: Mapping[str, Any]) -> str | None:
    """For a POSIX shell. None if a value from Python has no form on a command line."""
    words = ["npusim", "run", "./" * target.startswith("-") + target, "--timing-only"]
    for key, value in settings.items():
        if key in _OPTIONS and isinstance(value, str):
            words += [_OPTIONS[key], value]
        elif value is not None:
            is_bare = isinstance(value, str) and parse_value(value) == value
            try:
                words += ["--set", f"{key}={value if is_bare else _toml(value)}"]
            except TypeError:
                return None
    return shlex.join(words)


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_toml(key)}={_toml(each)}" for key, each in value.items() if each is not None)
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
