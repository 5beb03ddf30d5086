"""The words that a user may add to Vela's command line."""

from collections.abc import Mapping, Sequence
from typing import Any

_KEY = "platform.vela_options"
_WRITES = "npusim chooses what Vela writes, and where; `npusim inspect --save` keeps the build"
_NO_BUILD = "Vela would compile nothing"
_REFUSED = {
    "--output-dir": _WRITES,
    "--output-format": _WRITES,
    "--supported-ops-report": _WRITES,
    "--accelerator-config": "choose the NPU with --npu",
    "--memory-mode": "choose the mode with --memory-mode",
    "--config": "give a Vela ini as --platform",
    "--system-config": "give a Vela ini as --platform",
    "--help": _NO_BUILD,
    "--version": _NO_BUILD,
    "--api-version": _NO_BUILD,
    "--list-config-files": _NO_BUILD,
    "--list-configs": _NO_BUILD,
}


def spells(word: str, option: str) -> bool:
    """Vela also takes the start of an option's name, and a value after an equals sign."""
    return word.startswith("--") and option.startswith(word.partition("=")[0])


def allowed(word: str) -> str:
    if not word.isprintable() or not word:
        raise ValueError(f"{word!r:.60} is not a word of a command line")
    if word == "--" or word.startswith("-h"):
        raise ValueError(f"{word:.60} is refused: {_NO_BUILD}")
    for option, reason in _REFUSED.items():
        if spells(word, option):
            raise ValueError(f"{word:.60} is refused: {reason}")
    return word


def with_vela_options(
    settings: Mapping[str, Any] | None, words: Sequence[str] | None
) -> dict[str, Any]:
    """Add `--vela-option` to the settings, after any words that they have."""
    changed = dict(settings or {})
    if words:
        changed[_KEY] = [*_listed(changed.get(_KEY) or ()), *_listed(words)]
    return changed


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]
