"""The platforms that `npusim platforms` lists."""

from dataclasses import dataclass
from typing import Any

from npusim.config.platform import Platform
from npusim.config.platform_files import preset_names, resolve_platform
from npusim.studies.document import document_of


@dataclass(frozen=True)
class Presets:
    platforms: list[Platform]

    def to_json(self) -> dict[str, Any]:
        return document_of({"platforms": [p.model_dump(mode="json") for p in self.platforms]}, ())


def presets(name: str | None) -> Presets:
    """Return the one that is named, or else all."""
    names = [name] if name else preset_names()
    return Presets([resolve_platform({"preset": each}) for each in names])
