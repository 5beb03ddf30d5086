"""Write the reference of scenario and platform keys, and their JSON Schemas, from the models.

python tools/reference.py [FOLDER]
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from npusim.config.base import Settings

# Before any model is defined: their descriptions are the docstrings under their fields.
Settings.model_config["use_attribute_docstrings"] = True

from npusim.config.layers import Network  # noqa: E402
from npusim.config.platform import Platform  # noqa: E402
from npusim.config.scenario import Scenario  # noqa: E402

SECTIONS = {
    "Scenario": "The top of a scenario",
    "Job": "`[[jobs]]`",
    "Network": "`[jobs.network]`",
    "Limits": "`[limits]`",
    "SharedMemory": "`[shared_memories.NAME]`",
    "Master": "`[[masters]]`",
    "Platform": "`[platform]`, or the top of a platform file",
    "Memory": "`[platform.memories.NAME]`",
    "DriverCosts": "`[platform.driver]`",
    "NpuTiming": "`[platform.npu_timing]`",
}
INTRODUCTION = """# Scenario and platform keys

`tools/reference.py` writes this page from the models in `npusim/config/`.
[Layers](layers.md) have a page of their own.
A platform's defaults here apply where its preset or file says nothing.
"""
FILE_KEYS = {
    "preset": {
        "type": "string",
        "description": "The preset, platform file or Vela ini to start from.",
    },
    "when": {"type": "object", "description": "In a platform file: changes for some NPUs only."},
}


def definitions() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for model in (Scenario, Platform, Network):
        schema = model.model_json_schema()
        found |= schema.pop("$defs", {}) | {model.__name__: schema}
    found["Platform"]["properties"] = FILE_KEYS | found["Platform"]["properties"]
    for owner, key, model in (("Scenario", "platform", "Platform"), ("Job", "network", "Network")):
        description = found[owner]["properties"][key]["description"]
        found[owner]["properties"][key] = {"$ref": f"#/$defs/{model}", "description": description}
    return found


def schema_of(root: str, known: dict[str, Any]) -> dict[str, Any]:
    """Only what `root` refers to. A preset may supply any key of a platform."""
    used, pending = {}, [root]
    while pending:
        name = pending.pop()
        is_partial = name in ("Platform", "Memory")
        used[name] = {k: v for k, v in known[name].items() if k != "required" or not is_partial}
        text = json.dumps(used[name])
        pending += (each for each in known if f'/{each}"' in text and each not in used)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$ref": f"#/$defs/{root}",
        "$defs": dict(sorted(used.items())),
    }


def kind(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        kinds = (kind(each) for each in field["anyOf"] if each.get("type") != "null")
        return " or ".join(dict.fromkeys(kinds))
    if 0 < len(field.get("enum", ())) <= 5:
        return ", ".join(f"`{value}`" for value in field["enum"])
    return {"array": "list", "object": "table"}.get(name := field.get("type", "object"), name)


def page(known: dict[str, Any]) -> Iterator[str]:
    yield INTRODUCTION
    for name, heading in SECTIONS.items():
        yield f"## {heading}\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|"
        for key, field in known[name]["properties"].items():
            default = field.get("default")
            shown = "" if default in (None, "", []) else f"`{json.dumps(default)}`"
            shown = "required" if key in known[name].get("required", ()) else shown
            meaning = " ".join(field["description"].split())
            yield f"| `{key}` | {kind(field)} | {shown} | {meaning} |"
        yield ""


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs"
    known = definitions()
    (folder / "reference.md").write_text("\n".join(page(known)), encoding="utf-8")
    for root in ("Scenario", "Platform"):
        text = json.dumps(schema_of(root, known), indent=1) + "\n"
        (folder / f"{root.lower()}.schema.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
