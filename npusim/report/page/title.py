"""What a page calls the file that it is about."""

from pathlib import Path

_COMMON_STEMS = "model", "model_vela"


def title_of(source: Path, name: str) -> str:
    """A file that is only called "model" is known by its folder."""
    if name in _COMMON_STEMS and name == source.stem:
        return f"{source.resolve().parent.name}/{source.name}"
    return name
