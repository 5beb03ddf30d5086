"""Reports as one HTML file that needs no network.

Python supplies the figures as JSON, and the scripts put them on the page only as text.
"""

import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any


def sweep_page(document: Mapping[str, Any]) -> str:
    """The front and the points of a sweep's JSON document."""
    return page(document, "sweep.js")


def page(figures: Mapping[str, Any], *scripts: str) -> str:
    def source(name: str) -> str:
        return files(__name__).joinpath(name).read_text(encoding="utf-8")

    return Template(source("page.html")).substitute(
        style=source("page.css"),
        figures=json.dumps(figures, separators=(",", ":")).replace("<", "\\u003c"),
        script="\n".join(map(source, ("parts.js", *scripts))),
    )
