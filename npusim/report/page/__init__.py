"""Reports as one HTML file that needs no network.

Python supplies the figures as JSON, and the scripts put them on the page only as text. Each folder
of `scripts/` holds one part of a page, and a page's `main.js` puts its parts together.
"""

import json
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

from npusim import __version__

PAGE_START = '<!doctype html>\n<html lang="en" data-made-by="npusim">'
_HERE = files(__name__)


def page(figures: Mapping[str, Any], *scripts: str) -> str:
    """`scripts` names the folders that the page needs, with its own last."""
    whole = {**figures, "terms": terms(), "version": __version__}
    return Template(_HERE.joinpath("page.html").read_text("utf-8")).substitute(
        start=PAGE_START,
        style=_sources("styles"),
        figures=json.dumps(whole, separators=(",", ":")).replace("<", "\\u003c"),
        script="\n".join(_sources("scripts", folder) for folder in ("parts", *scripts)),
    )


def terms() -> dict[str, str]:
    return tomllib.loads(_HERE.joinpath("terms.toml").read_text("utf-8"))


def _sources(*folder: str) -> str:
    found = (
        each for each in _HERE.joinpath(*folder).iterdir() if each.name.endswith((".js", ".css"))
    )
    ordered = sorted(found, key=lambda each: (each.name == "main.js", each.name))
    return "\n".join(each.read_text("utf-8") for each in ordered)
