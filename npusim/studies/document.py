"""The JSON that every command gives."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from npusim.files import Outputs
from npusim.findings import Finding, findings_json
from npusim.result.records import SCHEMA


class Documented(Protocol):
    def to_json(self) -> dict[str, Any]: ...


def document_of(facts: Mapping[str, Any], findings: Sequence[Finding]) -> dict[str, Any]:
    """Add the keys that all commands share, and leave only the types that JSON has."""
    document = {"schema": SCHEMA, **facts, **findings_json(findings)}
    return dict(json.loads(json.dumps(document)))


def write_json(outputs: Outputs, path: Path | None, record: Documented) -> None:
    if path:
        outputs.write(path, (json.dumps(record.to_json(), indent=2) + "\n").encode())
